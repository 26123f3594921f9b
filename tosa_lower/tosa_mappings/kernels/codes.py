"""Quantized codes as plain integers, as bytes, or in another quantization."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup_steps
from tosa_lower.tosa_mappings.operand import Operand

__all__ = ["in_output_scale", "join_bytes", "plain_integers", "split_bytes", "wrap_to_output"]


def plain_integers(b: Context, x: Operand) -> Value:
    """The elements as the network has them, ignoring any scale, as int32. uint8 is 0 to 255."""
    return b.add(b.cast(x.value, DType.INT32), x.lowered_by)


def wrap_to_output(b: Context, x: Value) -> Value:
    """The inverse of `plain_integers`: an int32 in the output's type, wrapping as C does."""
    if not b.out.is_unsigned:
        return b.cast(x, b.out.dtype)
    if b.target.allows(Op.BITWISE_XOR):
        return b.cast(b.bitwise_xor(x, b.out.lowered_by), b.out.dtype)
    unsigned = b.low_bits(b.cast(x, DType.INT32), b.out.dtype.bits)
    return b.narrow(b.sub(unsigned, b.out.lowered_by), b.out.dtype)


def in_output_scale(b: Context, x: Operand) -> Value:
    """`x` with the output's quantization, for a layer that otherwise only moves or picks codes."""
    if not (x.is_quantized and b.out.is_quantized) or x.info.same_quantization(b.out.info):
        return b.cast(x.value, b.out.dtype)
    if not (x.is_unsigned and x.dtype is DType.INT8):
        return b.requantize(x.value, x.scale / b.out.scale, b.out, input_zp=x.zero_point)
    # TFLite concatenates uint8 with float32 arithmetic.
    scale = np.float32(x.scale) * (1 / np.float32(b.out.scale))
    steps = np.arange(256, dtype=np.float32) * scale - np.float32(x.zero_point + 128) * scale
    return lookup_steps(b, x, round_half_away(steps).astype(np.float64))


def split_bytes(b: Context, x: Value) -> list[Value]:
    """The bytes of `x` as int8 tensors, lowest first."""
    wide = b.cast(x, DType.INT32)
    return [b.cast(b.shift_right(wide, 8 * i), DType.INT8) for i in range(x.dtype.bits // 8)]


def join_bytes(b: Context, planes: Sequence[Value]) -> Value:
    """The int32 that the int8 `planes` are the bytes of, lowest first."""
    total = b.cast(planes[-1], DType.INT32)
    for plane in planes[-2::-1]:
        total = b.add(b.shift_left(total, 8), b.low_bits(b.cast(plane, DType.INT32), 8))
    return total
