"""Integers taken apart into bytes, and put together again."""

from collections.abc import Sequence

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context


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
