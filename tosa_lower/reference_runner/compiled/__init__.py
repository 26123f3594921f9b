"""The compiled engine: runs of operators as one native, threaded call.

Each family of operators has kernels, the record of a task for them, and the planning that fills in
such records. Whatever no family takes stays with the NumPy kernels, which also explain any REQUIRE
that fails here. Importing a module of this package imports llvmlite.

To add a family, write a `machine_code.kernel` in the `language`, give `Program.add` its tasks, and
list the family in `families`. `pooling` is a short example.
"""
