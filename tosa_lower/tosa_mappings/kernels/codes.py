"""Stored codes as plain integers, or under another quantization."""

import numpy as np

from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import from_steps
from tosa_lower.tosa_mappings.operand import Operand


def plain_integers(b: Context, x: Operand) -> Value:
    """The stored codes of the source's type, as int32."""
    return b.add(b.cast(x.value, DType.INT32), 128 * x.is_unsigned)


def wrapped(b: Context, x: Value) -> Value:
    """Integers in the output's type, wrapping as C does."""
    return b.cast(b.bitwise_xor(x, 128) if b.out.is_unsigned else x, b.out.dtype)


def in_output_scale(b: Context, x: Operand) -> Value:
    """`x` with the output's quantization, for a layer that otherwise only moves or picks codes."""
    if not (x.is_quantized and b.out.is_quantized) or x.info.same_quantization(b.out.info):
        return b.cast(x.value, b.out.dtype)
    if not x.is_unsigned:
        return b.requantize(x.value, x.scale / b.out.scale, b.out, input_zp=x.zero_point)
    # TFLite concatenates uint8 with float32 arithmetic.
    scale = np.float32(x.scale) * (1 / np.float32(b.out.scale))
    steps = np.arange(256, dtype=np.float32) * scale - np.float32(x.zero_point + 128) * scale
    return from_steps(b, x, round_half_away(steps).astype(np.float64))
