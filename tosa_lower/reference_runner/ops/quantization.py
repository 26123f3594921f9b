"""CAST and RESCALE."""

from typing import Any

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, fitted, magnitude, require, widened
from tosa_lower.tosa_ir import DType, Op, Operator, RoundingMode
from tosa_lower.tosa_ir.types import Array

# RESCALE makes several passes in int64; over this many elements they stay in the cache.
_BLOCK_ELEMENTS = 8192


def cast(op: Operator, x: Array) -> Array:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if not source.is_float:
        return x.astype(np.int32) if target is DType.BF16 else x
    if target.is_float:
        return widened(x)
    require(x == x, "NaN has no integer value")
    exact = x.astype(np.float64) if target is DType.INT32 else widened(x)
    return np.asarray(np.clip(np.rint(exact), *target.limits))


def _read_as(x: Array, unsigned: bool) -> Array:
    return x.view(f"u{x.itemsize}") if unsigned else x


def zero_points(op: Operator, input_zp: Array, output_zp: Array) -> tuple[int, int]:
    """RESCALE's zero points as numbers."""
    return (
        _read_as(input_zp, op.attributes["input_unsigned"]).item(),
        _read_as(output_zp, op.attributes["output_unsigned"]).item(),
    )


def output_range(op: Operator) -> tuple[int, int]:
    """Where RESCALE saturates."""
    low, high = op.outputs[0].dtype.limits
    return (0, high - low) if op.attributes["output_unsigned"] else (low, high)


def rounds_twice(op: Operator) -> bool:
    return op.attributes["rounding_mode"] is RoundingMode.DOUBLE_ROUND


def _scaled(
    codes: Array,
    zero_point: int,
    multiplier: Array,
    shift: Array,
    twice: bool,
    into: Any,
    *,
    negatives: bool = True,
) -> Array:
    """(code - zero point) * multiplier / 2^shift, with the parameters along the last axis.

    Without `negatives`, a result below zero may be one too high, which saves a third of the work.
    """
    rows = min(codes.size, max(_BLOCK_ELEMENTS, len(shift))) // len(shift)
    multiplier, shift = np.tile(multiplier, rows), np.tile(shift, rows)
    # Rounding once sends halves up. Rounding twice also nudges each value away from zero.
    nudge = (shift > 31) * (twice << 30)
    up, down = (1 << (shift - 1)) + nudge, -2 * nudge
    flat, result = codes.reshape(-1), np.empty(codes.size, into)
    for start in range(0, codes.size, len(shift)):
        value = flat[start : start + len(shift)].astype(np.int64)
        part = slice(len(value))
        if zero_point:
            value -= zero_point
        value *= multiplier[part]
        if twice and negatives:
            value += (value >> 63) & down[part]
        value += up[part]
        value >>= shift[part]
        result[start : start + len(value)] = value
    return result.reshape(codes.shape)


def rescale(
    op: Operator, x: Array, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array
) -> Array:
    """INEXACT_ROUND rounds once, which is within what it allows."""
    in_offset, out_offset = zero_points(op, input_zp, output_zp)
    multiplier, shift = widened(multiplier), widened(shift)
    require(multiplier >= 0, "multiplier {} is negative", multiplier, shape=x.shape)
    require((shift >= 2) & (shift <= 62), "shift {} is outside 2 to 62", shift, shape=x.shape)
    codes = _read_as(x, op.attributes["input_unsigned"])
    if op.attributes["scale32"]:
        half = 1 << (shift - 1)
        if shift.min() < 32 and magnitude(codes, np.array(in_offset)) >= half.min():
            value = codes.astype(np.int64) - in_offset
            require((-half <= value) & (value < half), "{} is too large for shift {}", value, shift)
        # After a ReLU the zero point is the least code, so every negative result saturates.
        twice, negatives = rounds_twice(op), out_offset > output_range(op)[0]
        result = _scaled(codes, in_offset, multiplier, shift, twice, np.int32, negatives=negatives)
    else:
        result = _scaled(codes, in_offset, multiplier, shift, False, np.int64)
        fitted(fitted(result, DType.INT32, "the result") + out_offset, DType.INT32, "the result")
    result += out_offset
    return result.clip(*output_range(op), out=result)


KERNELS: dict[Op, Kernel] = {Op.CAST: cast, Op.RESCALE: rescale}
