"""Softmax and LogSoftmax."""

import math

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import scale32
from tosa_lower.rescale.fixed_point import exp_of_negative, fixed, high_multiply
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.context.elementwise import Term
from tosa_lower.tosa_mappings.kernels import fixed_point
from tosa_lower.tosa_mappings.kernels.quantization import lower_in_float
from tosa_lower.tosa_mappings.kernels.tables import interpolate, interpolation_table
from tosa_lower.tosa_mappings.operand import Operand, f32
from tosa_lower.tosa_mappings.ops.accurate_softmax import accurate_softmax
from tosa_lower.tosa_mappings.ops.grids import unit_rescale
from tosa_lower.tosa_mappings.ops.softmax_rows import Rows
from tosa_lower.tosa_mappings.registry import standard

_SUM_BITS = 12  # integer bits of the sum of exponentials
_MOST_SHORT_GAIN = 1 << 12  # times a distance between int16 codes, it stays within 2**28


def has_output(b: Context, scale: float, zero_point: int) -> bool:
    """Whether the output has the quantization that one of TFLite's kernels takes for granted."""
    return b.out.zero_point == zero_point and math.isclose(b.out.scale, scale, rel_tol=1e-3)


def _exponents(b: Context, x: Value, beta: float, axis: int) -> Value:
    """beta * x, less its maximum, in float32."""
    x = b.cast(x, DType.FP32)
    peak = b.tosa.reduce_max(x, axis) if beta >= 0 else b.tosa.reduce_min(x, axis)
    return b.sub(x, peak) if beta == 1 else b.mul(b.sub(x, peak), beta)


def _exponent_table(gain: float) -> tuple[Array, Array]:
    """For x - max(x) from -255 to 0: the exponent in Q5.26, and whether TFLite counts its term."""
    multiplier, shift = scale32(min(gain * 2**26, 2**31 - 1) / 2**31)
    distances, left = np.arange(-255, 1), 62 - int(shift)
    counts = distances >= -((31 << 26) >> left)
    return high_multiply((distances * counts) << left, multiplier), counts


def _exponentials(b: Context, rows: Rows, gain: float) -> tuple[Value, Value, Term]:
    """exp() in Q0.31, its packed sum, and the number of integer bits in that sum."""
    exponents, counts = _exponent_table(gain)
    powers = rows.looked_up(exp_of_negative(exponents, 5) * counts)

    def total(bits: Term) -> Value:
        return rows.packed(b.tosa.reduce_sum(b.shift_right(powers, bits, round=True), rows.axis))

    if rows.length < 1 << _SUM_BITS:
        return powers, total(_SUM_BITS), _SUM_BITS
    # The sum could overflow, so its size is estimated first.
    bits = b.maximum(b.sub(26, b.tosa.clz(total(24))), _SUM_BITS)
    return powers, total(rows.spread(bits)), bits


@standard.maps(layers.Softmax)
def softmax(b: Context, layer: layers.Softmax, x: Operand) -> Value:
    """reference/softmax.h: e / sum(e), where e = exp(beta * (x - max(x))).

    For 8 bits, e is a table of gemmlowp's exp, and the reciprocal takes Newton-Raphson steps. For
    int16, both are interpolated tables. Codes that neither kernel takes go through float32.
    """
    axis = layer.axis % x.rank
    if x.is_float:
        powers = b.tosa.exp(_exponents(b, x.value, layer.beta, axis))
        return b.cast(b.mul(powers, b.tosa.reciprocal(b.tosa.reduce_sum(powers, axis))), x.dtype)
    if b.arithmetic.accurate_softmax and layer.beta > 0:
        return accurate_softmax(b, x, layer.beta * x.scale, axis)
    width, least = b.out.dtype.bits, b.out.dtype.limits[0]
    if x.dtype is DType.INT16 and width == 16 and has_output(b, 2**-15, 0) and layer.beta > 0:
        return _softmax16(b, x, f32(layer.beta), axis)
    fits_kernel = x.dtype is DType.INT8 and width <= 16 and layer.beta * x.scale > 2**-26
    if not (fits_kernel and has_output(b, 2.0**-width, least)):
        return lower_in_float(b, layer, x)
    rows = Rows(b, x, axis)
    powers, total, bits = _exponentials(b, rows, f32(layer.beta) * x.scale)
    inverse, zeros = fixed_point.reciprocal(b, total)
    may_pass_31 = rows.length >= 2 << width
    if b.optimize:
        shift = b.sub(
            b.add(bits, 31 - width) if isinstance(bits, Value) else bits + 31 - width, zeros
        )
        if may_pass_31:  # every result of such a row is zero, which its reciprocal can see to
            inverse, shift = b.mul(inverse, b.clamp(b.sub(32, shift), 0, 1)), b.minimum(shift, 31)
        shares = fixed_point.high_multiply(b, powers, rows.spread(inverse))
    else:
        shares = fixed_point.high_multiply(b, powers, inverse)
        shift = b.add(b.sub(bits, zeros), 31 - width)
        if may_pass_31:
            shares, shift = fixed_point.limit_shift(b, shares, shift)
    steps = b.shift_right(shares, rows.spread(shift), round=True)
    return rows.restored(b.saturate(steps, b.out, bound=2 << width))


def _softmax16(b: Context, x: Operand, beta: float, axis: int) -> Value:
    """Both exp(t), for t from -10 to 0, and 1 / (1 + t), for t from 0 to 1, are tables."""
    real = np.dtype(b.arithmetic.softmax_precision).type
    exps = interpolation_table(
        lambda t: np.exp(t.astype(np.float64)).astype(real), 10 / 65535, 32767, 2 / 65535, real
    )
    inverses = interpolation_table(lambda t: 1 / (1 + t), 1 / 65535, -32768, 2 / 65535, real)
    rows, gain = Rows(b, x, axis), x.scale * beta / (10 / 65535)
    distance = rows.below_maximum()
    # An NPU saturates, reads a TABLE and sums in fewer passes if the tensors between are int16.
    is_short = b.optimize and gain < _MOST_SHORT_GAIN
    held = DType.INT16 if is_short else DType.INT32

    def narrowed(value: Value) -> Value:
        return b.rescale(value, 1.0, DType.INT16, bound=1 << 29, double_round=False)

    if is_short:
        position = narrowed(b.add(b.rescale(distance, gain, bound=1 << 16), 32767))
    else:
        position = b.rescale(distance, gain, DType.INT16, output_zp=32767, bound=1 << 16)
    powers = interpolate(b, position, exps, held)
    total = b.tosa.reduce_sum(unit_rescale(b, powers) if is_short else powers, rows.axis)
    total = rows.packed(total)
    zeros = b.tosa.clz(total)
    normal = b.shift_right(b.shift_left(total, b.sub(zeros, 1)), 14, round=True)
    position = b.sub(normal, 3 << 15)
    position = narrowed(position) if is_short else b.cast(b.minimum(position, 32767), DType.INT16)
    shares = b.mul(powers, rows.spread(interpolate(b, position, inverses, held)))
    steps = b.shift_right(shares, rows.spread(b.sub(31, zeros)), round=True)
    return rows.restored(b.saturate(steps, b.out, bound=1 << 17))


@standard.maps(layers.LogSoftmax)
def log_softmax(b: Context, layer: layers.LogSoftmax, x: Operand) -> Value:
    """reference/log_softmax.h: d - log(sum(exp(d))), where d = beta * (x - max(x)).

    For 8 bits, d and the logarithm are in Q5.26. Other codes go through float32.
    """
    axis = layer.axis % x.rank
    if x.is_float:
        exponents = _exponents(b, x.value, layer.beta, axis)
        total = b.tosa.reduce_sum(b.tosa.exp(exponents), axis)
        return b.cast(b.sub(exponents, b.tosa.log(total)), x.dtype)
    fits_kernel = x.dtype is b.out.dtype is DType.INT8 and layer.beta * x.scale > 2**-26
    if not (fits_kernel and has_output(b, 1 / 16, 127)):
        return lower_in_float(b, layer, x)
    rows, gain = Rows(b, x, axis), f32(layer.beta) * x.scale
    _, total, bits = _exponentials(b, rows, gain)
    table, counts = _exponent_table(gain)
    lowest = fixed(-17, 5)  # below the output's range, yet safe from overflow
    exponents = rows.looked_up(np.where(counts, np.maximum(table, lowest), lowest))
    result = b.sub(exponents, rows.spread(fixed_point.logarithm(b, total, bits)))
    return rows.restored(b.saturate(fixed_point.round_shift(b, result, 22), b.out, bound=1 << 10))
