"""The NumPy kernels: the statement of what each operator means.

Constants, variables, control flow and CUSTOM need more than their operands, so the evaluator
handles those itself.
"""

from collections.abc import Mapping
from types import MappingProxyType

from tosa_lower.reference_runner.ops import (
    activation,
    convolution,
    elementwise,
    movement,
    pooling,
    quantization,
    reduction,
    resize,
)
from tosa_lower.reference_runner.ops.arithmetic import Kernel
from tosa_lower.tosa_ir import Op

_FAMILIES = (
    activation,
    convolution,
    elementwise,
    movement,
    pooling,
    quantization,
    reduction,
    resize,
)

KERNELS: Mapping[Op, Kernel] = MappingProxyType(
    {op: kernel for family in _FAMILIES for op, kernel in family.KERNELS.items()}
)
