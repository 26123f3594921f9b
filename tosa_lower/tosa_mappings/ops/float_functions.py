"""C's pow and atan2, from TOSA's float operators."""

import math

import numpy as np

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.floats import divide, is_finite

_MOST_MULTIPLIED_POWER = 16


def _has_sign(b: Context, x: Value) -> Value:
    """Whether x is negative, or is -0.0, which its reciprocal shows."""
    return b.greater(0.0, b.add(x, b.tosa.reciprocal(x)))


def whole_power(b: Context, x: Value, exponent: int) -> Value:
    """x ** exponent by squaring and multiplying, for a positive exponent."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = b.mul(result, result)
        result = b.mul(result, x) if bit == "1" else result
    return result


def power(b: Context, x: Value, y: Value) -> Value:
    """C's pow. TOSA's POW takes only finite operands and a base that is not negative."""
    x, y = b.align(x, y)
    if y.data is not None and y.size == 1:
        exponent = float(y.data.item())
        if exponent.is_integer() and 0 < exponent <= _MOST_MULTIPLIED_POWER:
            return whole_power(b, x, int(exponent))
    size = b.tosa.abs(x)
    ordinary = b.tosa.logical_and(
        b.tosa.logical_and(is_finite(b, x), b.greater(size, 0.0)), is_finite(b, y)
    )
    result = b.tosa.pow(b.select(ordinary, size, 1.0), b.select(ordinary, y, 0.0))
    limit = b.tosa.exp(b.mul(y, b.tosa.log(size)))  # zero, infinity or NaN
    is_one = b.tosa.logical_or(b.equal(y, 0.0), b.equal(b.select(b.equal(y, y), size, x), 1.0))
    result = b.select(ordinary, result, b.select(is_one, 1.0, limit))
    half = b.mul(y, 0.5)
    signed = b.select(b.equal(half, b.tosa.floor(half)), result, b.tosa.negate(result))
    of_negative = b.select(b.equal(y, b.tosa.floor(y)), signed, b.select(ordinary, np.nan, result))
    return b.select(_has_sign(b, x), of_negative, result)


def arctangent(b: Context, y: Value, x: Value) -> Value:
    """atan2(y, x): the angle is folded into [-pi/8, pi/8], where the Taylor series is short."""
    size_x, size_y = b.tosa.abs(x), b.tosa.abs(y)
    larger, smaller = b.maximum(size_x, size_y), b.minimum(size_x, size_y)
    # The reciprocal of a subnormal can overflow, and two infinities have no quotient.
    gain = 2.0**10 if x.dtype is DType.FP16 else 2.0**24
    lift = b.select(b.greater(2.0**-14, larger), b.const(gain, x.dtype), 1.0)
    ratio = divide(b, b.mul(smaller, lift), b.mul(larger, lift))
    ratio = b.select(b.equal(larger, 0.0), 0.0, b.select(b.equal(smaller, larger), 1.0, ratio))
    is_far = b.greater(ratio, math.tan(math.pi / 8))
    t = b.select(is_far, divide(b, b.sub(ratio, 1.0), b.add(ratio, 1.0)), ratio)
    square = b.mul(t, t)
    series = b.mul(square, 1 / 17)
    for n in range(7, 0, -1):
        series = b.mul(b.add(series, (-1) ** n / (2 * n + 1)), square)
    angle = b.add(t, b.mul(series, t))
    angle = b.select(is_far, b.add(angle, math.pi / 4), angle)
    angle = b.select(b.greater(size_y, size_x), b.sub(math.pi / 2, angle), angle)
    angle = b.select(_has_sign(b, x), b.sub(math.pi, angle), angle)
    return b.select(_has_sign(b, y), b.tosa.negate(angle), angle)
