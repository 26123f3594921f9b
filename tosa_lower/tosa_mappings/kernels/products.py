"""Sums of products in every pairing of types, and their rescaling to the output."""

from collections.abc import Callable, Container
from functools import reduce
from typing import NamedTuple

import numpy as np

from tosa_lower.arithmetic import Requantizing
from tosa_lower.armnn_graph import DataType
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.rescale import Scaling, narrow_to_16, scale32
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.rescale.search import equivalent_scaling
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.long_multiply import Part, scaled_sum
from tosa_lower.tosa_mappings.kernels.requantization import requantize_sums
from tosa_lower.tosa_mappings.operand import Operand

__all__ = ["Factor", "sum_of_products"]

_INT32_MAX = (1 << 31) - 1


class Factor(NamedTuple):
    """The input or the weights of a sum of products."""

    value: Value
    zero_point: int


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
    rounding: Requantizing = Requantizing.DOUBLE_ROUND,
    int48_for: Container[DType] = (DType.INT8,),
    depth: int | None = None,
) -> Value:
    """The result of a convolution or matrix product: its sums, rescaled to the output's type.

    `emit(x, weights, bias)` emits the sums, with the output's `channels` on the last axis. For
    int16 it may be called once for each byte. `scale` is one number or one for each channel; it is
    None for floats, and for sums that stay as they are. `int48_for` has the types of weights for
    which `emit` can give int48. `depth` is the length of a sum, if that is less than the number
    of weights for a channel.
    """
    as_float = rounding is Requantizing.FLOAT64_TIES_AWAY
    offsets = _Bias(b, bias, channels)
    if x.value.dtype.is_float:
        return emit(x, weights, offsets.value(x.value.dtype))
    depth = depth or weights.value.size // channels
    bound = _largest_magnitude(x) * _largest_magnitude(weights) * depth + offsets.largest + 1
    is_narrow = x.value.dtype is weights.value.dtype is DType.INT8
    # TFLite keeps an int16 layer's sums in int32 only with int8 weights and an int32 bias.
    has_int32_bias = bias is not None and bias.info.dtype is DataType.SIGNED32
    in_32_bits = is_narrow or (has_int32_bias and weights.value.dtype is DType.INT8)
    fits_int48 = (
        weights.value.dtype in int48_for
        and b.target.has("int16")
        and not (x.zero_point or offsets.is_computed)
        and (weights.value.is_constant or not b.target.constant_weights)
    )
    if scale is not None and rounding.has_float32_scale:
        sums_of = _Sums(b, emit, x, weights, fits_int48)
        return _with_float32_scale(b, sums_of, offsets, scale, rounding, depth)
    if scale is not None and as_float and not (is_narrow or (fits_int48 and bound < 1 << 31)):
        parts = _bytewise(b, emit, x, weights, offsets)
        return _saturated(b, scaled_sum(b, parts, offsets.known, scale, bound, as_float=True))
    if scale is not None and not (as_float or in_32_bits):
        scaling = narrow_to_16(scale32(scale))
        if fits_int48 and bound * max(scaling.real.max(), 2**-16) < 1 << 31:
            sums = emit(x, weights, offsets.value(DType.INT48))
            return b.rescale_wide(sums, scaling, b.out.dtype, b.out.zero_point)
        parts = _bytewise(b, emit, x, weights, offsets)
        result = scaled_sum(b, parts, offsets.known, scaling.real, bound, as_float=False)
        return _saturated(b, result)
    sums = _Sums(b, emit, x, weights, fits_int48).in_int32(offsets)
    if scale is None:
        return sums
    if as_float:
        return _rounded_once(b, sums, scale, min(bound, 1 << 31))
    return b.requantize(sums, scale, b.out, bound=bound)


class _Bias:
    """A bias that is absent, constant, or computed at run time."""

    def __init__(self, b: Context, operand: Operand | None, channels: int) -> None:
        self._b, self._operand, self.channels = b, operand, channels
        data = None if operand is None else operand.data
        self.is_computed = operand is not None and data is None
        #: The part of it that is constant.
        self.known: Array = np.zeros(channels, np.int64) if data is None else data.ravel()

    @property
    def largest(self) -> int:
        if self.is_computed:
            return 1 << 31
        return max(-int(self.known.min()), int(self.known.max()))

    def value(self, dtype: DType) -> Value:
        if self._operand is not None and self.is_computed:
            return self._b.reshape(self._operand.value, [self.channels])
        if dtype.is_integer and self.known.itemsize == 8 and self.largest >> (dtype.bits - 1):
            raise UnsupportedError(f"the bias does not fit {dtype}")
        return self._b.const(self.known, dtype)


class _Sums(NamedTuple):
    """The sums of products, before they are emitted."""

    b: Context
    emit: Emit
    x: Factor
    weights: Factor
    fits_int48: bool

    def in_int32(self, bias: _Bias) -> Value:
        b, emit, x, weights, fits_int48 = self
        if x.value.dtype is weights.value.dtype is DType.INT8:
            return emit(x, weights, bias.value(DType.INT32))
        if fits_int48:
            return b.narrow_sums(emit(x, weights, bias.value(DType.INT48)))
        terms = [b.shift_left(*part) for part in _bytewise(b, emit, x, weights, bias)]
        return reduce(b.add, terms, b.const(bias.known, DType.INT32))

    def shifted_right(self, bias: _Bias, bits: int) -> Value:
        """The sums over 2**bits, rounded with ties up, for up to 8 bits and a constant bias."""
        b, emit, x, weights, fits_int48 = self
        if fits_int48:
            sums = emit(x, weights, bias.value(DType.INT48))
            return b.rescale_wide(sums, Scaling.of(1 << 14, 14 + bits), DType.INT32)
        (lowest, _), *others = _bytewise(b, emit, x, weights, bias)
        total = b.shift_right(b.add(lowest, bias.known & ((1 << bits) - 1)), bits, round=True)
        terms = (b.shift_left(part, shift - bits) for part, shift in others)
        return b.add(reduce(b.add, terms, total), bias.known >> bits)


def _with_float32_scale(
    b: Context, sums: _Sums, bias: _Bias, scale: Array, rounding: Requantizing, depth: int
) -> Value:
    """The roundings of ONNX Runtime, which has integer kernels only for an input of 8 bits."""
    reach = _largest_sum(sums.x, sums.weights, bias.channels, depth)
    if bias.is_computed:
        return requantize_sums(b, sums.in_int32(bias), scale, 1 << 31, rounding)
    if sums.x.value.dtype is not DType.INT8:
        rounding = Requantizing.SINGLE_ROUND
    if reach < _INT32_MAX <= reach + bias.largest and bias.largest <= 1 << 31:
        if rounding is Requantizing.FLOAT32_TIES_TO_EVEN:
            total = _wrapping_sum(b, sums.in_int32(_Bias(b, None, bias.channels)), bias.known)
            return requantize_sums(b, total, scale, 1 << 31, rounding)
        if reach < 1 << 30:
            bias.known, scale = _smaller_bias(b, bias.known, scale, reach)
    bound = reach + bias.largest + 1
    if bound < 1 << 31:
        return requantize_sums(b, sums.in_int32(bias), scale, bound, rounding)
    excess = bound.bit_length() - 30
    if excess <= 8 and scale.max() * 2**excess <= 2.0 ** (b.out.dtype.bits - 21):
        coarse = sums.shifted_right(bias, excess)  # what this drops is a tiny part of a step
        return requantize_sums(b, coarse, scale * 2**excess, 1 << 31, Requantizing.SINGLE_ROUND)
    parts = _bytewise(b, sums.emit, sums.x, sums.weights, bias)
    return _saturated(b, scaled_sum(b, parts, bias.known, scale, bound, as_float=False))


def _largest_magnitude(factor: Factor) -> int:
    return (1 << (factor.value.dtype.bits - 1)) + abs(factor.zero_point)


def _largest_sum(x: Factor, weights: Factor, channels: int, depth: int) -> int:
    """A bound on every partial sum, by the weights' own values where they are known."""
    # The two bytes of an int16 can be larger, apart, than it is.
    x_margin, margin = (512 if factor.value.dtype is DType.INT16 else 0 for factor in (x, weights))
    total = _largest_magnitude(weights) * depth
    if weights.value.data is not None:
        sizes = np.abs(weights.value.data.astype(np.int32) - weights.zero_point)
        # The channels are the first axis or the last.
        first, last = sizes.reshape(channels, -1).sum(1), sizes.reshape(-1, channels).sum(0)
        total = min(total, int(max(first.max(), last.max())))
    return (_largest_magnitude(x) + x_margin) * (total + margin * depth)


def _smaller_bias(b: Context, bias: Array, scale: Array, reach: int) -> tuple[Array, Array]:
    """A bias that leaves room in int32 for sums up to `reach`, and the scale that makes up for it.

    Quantizers give a dead channel tiny weights, and so a bias at the end of int32. The larger
    scale also enlarges its sums, so this is done only if that moves no result by 2**-10 of a step.
    """
    room = _INT32_MAX - reach - 1
    growth = np.maximum(np.abs(bias.astype(np.float64)) / room, 1)
    saturates = scale * (room - reach) > 1 << b.out.dtype.bits
    if not (saturates | (scale * reach * (growth - 1) <= 2.0**-10)).all():
        return bias, scale
    return np.clip(bias, -room, room), np.asarray(scale * growth)


def _wrapping_sum(b: Context, sums: Value, bias: Array) -> Value:
    """sums + bias, wrapping as ONNX Runtime does. ADD may not overflow, so it gets halves."""
    low = b.add(b.low_bits(sums, 1), bias & 1)
    high = b.add(b.add(b.shift_right(sums, 1), bias >> 1), b.shift_right(low, 1))
    return b.add(b.shift_left(high, 1), b.low_bits(low, 1))


def _saturated(b: Context, result: Value) -> Value:
    if b.out.dtype is DType.INT32:
        raise UnsupportedError("sums of this width cannot be rescaled to int32")
    return b.saturate(result, b.out, bound=1 << 18)


def _bytewise(b: Context, emit: Emit, x: Factor, weights: Factor, bias: _Bias) -> list[Part]:
    """Partial sums over the factors' bytes, each with its shift. TOSA can do little with int48."""

    def bytes_of(factor: Factor) -> list[Factor]:
        value, zero = factor
        if value.dtype is DType.INT8:
            return [factor]
        if value.data is None:
            wide = b.cast(value, DType.INT32)
            low, high = (b.cast(v, DType.INT8) for v in (b.sub(wide, 128), b.shift_right(wide, 8)))
        else:
            low, high = (
                b.tosa.const(a.astype(np.int8)) for a in (value.data ^ 128, value.data >> 8)
            )
        return [Factor(low, (zero & 255) - 128), Factor(high, zero >> 8)]

    no_bias, of_weights = b.const(np.zeros(bias.channels, np.int32), DType.INT32), bytes_of(weights)
    parts = [
        (emit(x_byte, weight_byte, no_bias), 8 * (i + j))
        for i, x_byte in enumerate(bytes_of(x))
        for j, weight_byte in enumerate(of_weights)
    ]
    return [*parts, (bias.value(DType.INT32), 0)] if bias.is_computed else parts


def _rounded_once(b: Context, sums: Value, scale: Array, bound: int) -> Value:
    least, most = (limit - b.out.zero_point for limit in b.out.dtype.limits)
    scales = scale.reshape(-1, 1)
    scaling = equivalent_scaling(lambda x: round_half_away(x * scales), scale, (least, most), bound)
    if scaling is None:
        return _saturated(b, scaled_sum(b, [(sums, 0)], np.zeros(1), scale, bound, as_float=True))
    zero_point = b.out.zero_point
    return b.rescale(
        sums, scaling, b.out.dtype, output_zp=zero_point, bound=bound, double_round=False
    )
