"""Sums of products in every pairing of types, and their rescaling to the output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import DataType
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.rescale import Scaling, apply_scaling, narrow_to_16, scale32
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.long_multiply import Part, scaled_sum
from tosa_lower.tosa_mappings.operand import Operand

_MOST_STEPS = 1 << 22  # that are compared in the search for a single RESCALE


class Factor(NamedTuple):
    value: Value
    zero_point: int


#: Emits the sums for an input, weights and a bias, with the output channels last.
Emit = Callable[[Factor, Factor, Value], Value]


def sum_of_products(
    b: Context,
    emit: Emit,
    x: Factor,
    weights: Factor,
    bias: Operand | None,
    channels: int,
    scale: Array | None,
    *,
    as_float: bool = False,
    has_int48: bool = True,
) -> Value:
    """The layer's result. `scale` is None for floats, and for sums that stay as they are.

    `as_float` rounds once, as C's `round((double)sum * scale)` does. `has_int48` says that `emit`
    can deliver int48.
    """
    dtype = x.value.dtype

    def bias_as(dtype: DType) -> Value:
        if bias is None:
            return b.const(np.zeros(channels, dtype.numpy), dtype)
        return (
            b.reshape(bias.value, [channels])
            if bias.data is None
            else b.const(bias.data.ravel(), dtype)
        )

    if dtype.is_float:
        return emit(x, weights, bias_as(dtype))
    known = (
        bias.data.ravel().astype(np.int64)
        if bias and bias.data is not None
        else np.zeros(1, np.int64)
    )
    is_computed = bias is not None and bias.data is None
    bound = _largest_sum(x, weights, channels) + (1 << 31 if is_computed else _largest(known)) + 1
    is_narrow = dtype is weights.value.dtype is DType.INT8
    long_multiplier = is_narrow or (bias is not None and bias.info.dtype is DataType.SIGNED32)
    if is_narrow:
        if _largest(known) > 1 << 31:
            raise UnsupportedError("the bias of an 8-bit layer does not fit int32")
        sums = emit(x, weights, bias_as(DType.INT32))
    elif (
        has_int48
        and b.target.has("int16")
        and weights.value.dtype is DType.INT8
        and not (x.zero_point or is_computed)
        and bound < 1 << (31 if as_float else 47)
    ):
        sums = emit(x, weights, bias_as(DType.INT48))
        if scale is not None and not (long_multiplier or as_float):
            return b.rescale_wide(sums, narrow_to_16(scale32(scale)), b.out.dtype, b.out.zero_point)
        sums = b.narrow_sums(sums)
    else:
        parts = _bytewise(b, emit, x, weights, channels)
        if is_computed:
            parts.append((bias_as(DType.INT32), 0))
        if scale is not None and (as_float or not long_multiplier):
            exact = scale if as_float else narrow_to_16(scale32(scale)).real
            return _saturated(b, scaled_sum(b, parts, known, exact, bound, as_float=as_float))
        sums = b.const(known, DType.INT32)
        for value, bits in parts:
            sums = b.add(sums, b.shift_left(value, bits))
    if scale is None:
        return sums
    bound = min(bound, 1 << 31)
    return (
        _rounded_once(b, sums, scale, bound)
        if as_float
        else b.requantize(sums, scale, b.out, bound=bound)
    )


def _largest(values: Array) -> int:
    return max(-int(values.min()), int(values.max()))


def _largest_sum(x: Factor, weights: Factor, channels: int) -> int:
    reach_x, reach_w = ((1 << f.value.dtype.bits - 1) + abs(f.zero_point) for f in (x, weights))
    return reach_x * reach_w * (weights.value.size // channels)


def _saturated(b: Context, result: Value) -> Value:
    if b.out.dtype is DType.INT32:
        raise UnsupportedError("sums of this width cannot be rescaled to int32")
    return b.saturate(result, b.out, bound=1 << 18)


def _bytewise(b: Context, emit: Emit, x: Factor, weights: Factor, channels: int) -> list[Part]:
    """The sums as several of int8 factors, since TOSA can do little with an int48."""

    def bytes_of(factor: Factor) -> list[Factor]:
        value, zero = factor
        if value.dtype is DType.INT8:
            return [factor]
        if value.data is None:
            low, high = b.bitwise_xor(value, 128), b.shift_right(value, 8)
            low, high = b.cast(low, DType.INT8), b.cast(high, DType.INT8)
        else:
            low, high = (
                b.tosa.const(a.astype(np.int8)) for a in (value.data ^ 128, value.data >> 8)
            )
        return [Factor(low, (zero & 255) - 128), Factor(high, zero >> 8)]

    no_bias, of_weights = b.const(np.zeros(channels, np.int32), DType.INT32), bytes_of(weights)
    return [
        (emit(x_byte, weight_byte, no_bias), 8 * (i + j))
        for i, x_byte in enumerate(bytes_of(x))
        for j, weight_byte in enumerate(of_weights)
    ]


def _rounded_once(b: Context, sums: Value, scale: Array, bound: int) -> Value:
    scaling = _equivalent_scaling(b, scale, bound)
    if scaling is None:
        return _saturated(b, scaled_sum(b, [(sums, 0)], np.zeros(1), scale, bound, as_float=True))
    zero_point = b.out.zero_point
    return b.rescale(
        sums, scaling, b.out.dtype, output_zp=zero_point, bound=bound, double_round=False
    )


def _equivalent_scaling(b: Context, scale: Array, bound: int) -> Scaling | None:
    """A single-rounding RESCALE that equals `round(sum * scale)` on every sum, if there is one.

    Both are monotone, so they are equal if they agree on each side of every step.
    """
    least, most = (limit - b.out.zero_point for limit in b.out.dtype.limits)
    scales = scale.reshape(-1, 1)
    if scales.size * (most - least) > _MOST_STEPS:
        return None
    codes = np.arange(least + 1, most + 1)

    def wanted(sums: Array) -> Array:
        return np.asarray(np.clip(round_half_away(sums * scales), least, most))

    steps = np.clip(np.ceil((codes - 0.5) / scales), -bound, bound)
    steps -= wanted(steps - 1) >= codes
    steps += wanted(steps) < codes
    sums = np.clip(np.hstack([steps - 1, steps]), -bound, bound - 1).astype(np.int64)
    expected, (nearest, shift) = wanted(sums), scale32(scales)
    multiplier, pending = nearest.copy(), np.arange(scales.size)
    for nudge in (0, 1, -1, 2):
        multiplier[pending] = np.clip(nearest[pending] + nudge, 0, (1 << 31) - 1)
        trial = Scaling(multiplier[pending], shift[pending])
        found = np.clip(apply_scaling(sums[pending], trial, double_round=False), least, most)
        pending = pending[(found != expected[pending]).any(axis=1)]
        if not pending.size:
            return Scaling(multiplier.reshape(scale.shape), shift.reshape(scale.shape))
    return None
