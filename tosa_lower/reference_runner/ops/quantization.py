"""CAST and RESCALE."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, fitted, require, widened
from tosa_lower.tosa_ir import DType, Op, Operator, RoundingMode
from tosa_lower.tosa_ir.types import Array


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


def rescale(
    op: Operator, x: Array, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array
) -> Array:
    """INEXACT_ROUND rounds once, which is within what it allows."""
    in_offset, out_offset = zero_points(op, input_zp, output_zp)
    multiplier, shift = widened(multiplier), widened(shift)
    require(multiplier >= 0, "multiplier {} is negative", multiplier, shape=x.shape)
    require((shift >= 2) & (shift <= 62), "shift {} is outside 2 to 62", shift, shape=x.shape)
    codes = np.atleast_1d(_read_as(x, op.attributes["input_unsigned"]))
    value = codes.astype(np.int64)
    if in_offset:
        value -= in_offset
    half = 1 << shift - 1
    if op.attributes["scale32"]:
        if max(in_offset - int(codes.min()), int(codes.max()) - in_offset) >= half.min():
            require((-half <= value) & (value < half), "{} is too large for shift {}", value, shift)
        if op.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND and shift.max() > 31:
            # The second rounding moves the first one's threshold away from zero.
            nudge = (shift > 31) << 30
            half = ((value >> 63) & -2 * nudge) + (half + nudge)
    value *= multiplier
    value += half
    value >>= shift
    if not op.attributes["scale32"]:
        fitted(fitted(value, DType.INT32, "the result") + out_offset, DType.INT32, "the result")
    result = value.astype(np.int32)
    result += out_offset
    return result.clip(*output_range(op), out=result).reshape(x.shape)


KERNELS: dict[Op, Kernel] = {Op.CAST: cast, Op.RESCALE: rescale}
