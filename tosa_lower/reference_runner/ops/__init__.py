"""The NumPy kernels: the statement of what each operator means.

Constants, variables, control flow and CUSTOM need more than their operands, so the evaluator
handles those itself.
"""

from collections.abc import Mapping
from types import MappingProxyType

from tosa_lower.families import import_families
from tosa_lower.reference_runner.ops.arithmetic import Kernel
from tosa_lower.tosa_ir import Op

KERNELS: Mapping[Op, Kernel] = MappingProxyType(
    {
        op: kernel
        for family in import_families(__name__)
        for op, kernel in getattr(family, "KERNELS", {}).items()  # files of helpers have none
    }
)
