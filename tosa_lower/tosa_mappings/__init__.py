"""One mapping for each layer type, and the driver that splices their blocks together."""

from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand, TensorType, f32

__all__ = ["Context", "Operand", "TensorType", "f32"]
