"""Fourier transforms."""

from tosa_lower.armnn_graph import layers
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.RealFft2d)
def real_fft2d(b: Context, layer: layers.RealFft2d, x: Operand) -> list[Value]:
    """RFFT2D, with the leading axes flattened into its batch."""
    parts = b.tosa.rfft2d(b.reshape(x.value, (-1, *x.shape[-2:])))
    return [b.reshape(part, b.out.shape) for part in parts]
