"""The compiled engine: runs of integer and elementwise operators as one native, threaded call.

Each family's module holds a Numba kernel, the record of a task for it, and the planning that fills
in such records. Whatever no family takes stays with the NumPy kernels, which also explain any
REQUIRE that fails here. Importing a module of this package imports Numba.
"""
