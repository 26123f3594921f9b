"""One mapping for each layer type, and the driver that splices their blocks together."""

# Importing a family registers its mappings.
from tosa_lower.tosa_mappings import (  # noqa: F401
    activation,
    blocks,
    control,
    convolution,
    elementwise,
    framework_adds,
    indexing,
    layout,
    normalization,
    pooling,
    quantization,
    recurrent,
    reduction,
    resize,
    softmax,
    spectral,
    unary,
)
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand, TensorType

__all__ = ["Context", "Operand", "TensorType"]
