"""gemmlowp's fixed-point functions as int32 TOSA operators, for values known only at run time.

Qm.n is an int32 with m integer bits and n fractional bits.
"""

import math

from tosa_lower.rescale.fixed_point import ONE, fixed
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.context.elementwise import Term

__all__ = ["high_multiply", "inverse_sqrt", "limit_shift", "logarithm", "reciprocal", "round_shift"]


def high_multiply(b: Context, x: Value, y: Term) -> Value:
    """x * y / 2**31, with ties rounded up: the product of two Q0.31 numbers."""
    return b.mul(x, y, shift=31)


def round_shift(b: Context, x: Value, bits: Value | int) -> Value:
    """x / 2**bits with ties away from zero, for bits from 0 to 31."""
    if isinstance(bits, int) and not bits:
        return x
    sign = b.shift_right(x, 31)
    if isinstance(bits, Value):
        sign = b.mul(sign, b.minimum(bits, 1))
    return b.shift_right(b.add(x, sign), bits, round=True)


def limit_shift(b: Context, x: Value, bits: Value) -> tuple[Value, Value]:
    """`x` and `bits` for a rounding shift, changed so that `bits` may pass 31. That gives zero."""
    return b.shift_right(x, b.clamp(b.sub(bits, 31), 0, 2)), b.clamp(bits, 0, 31)


def _doubled(b: Context, x: Value) -> Value:
    """2 * x, saturated, for a positive x."""
    return b.add(b.minimum(x, (1 << 30) - 1), b.minimum(x, 1 << 30))


def _inverse_of_double(b: Context, half: Value) -> Value:
    """1 / (2 * half) in Q0.31, for `half` from 0.5 to 1: three Newton-Raphson steps."""
    estimate = b.add(high_multiply(b, half, fixed(-32 / 17, 2)), fixed(48 / 17, 2))
    for _ in range(3):
        error = b.sub(fixed(1, 2), high_multiply(b, half, estimate))
        estimate = b.add(estimate, b.mul(high_multiply(b, estimate, error), 4))
    return _doubled(b, estimate)


def reciprocal(b: Context, x: Value) -> tuple[Value, Value]:
    """For a positive x with z leading zeros: 2**(31 - z) / x in Q0.31, and z."""
    zeros = b.tosa.clz(x)
    return _inverse_of_double(b, b.shift_left(x, b.sub(zeros, 1))), zeros


def inverse_sqrt(b: Context, x: Value) -> tuple[Value, Value]:
    """1 / sqrt(x) for whole numbers, as a Q0.31 multiplier and a right shift. Zero counts as 1."""
    is_trivial, x = b.greater_equal(1, x), b.maximum(x, 2)
    pairs = b.sub(b.shift_right(b.sub(b.tosa.clz(x), 1), 1), 1)
    bits = b.add(pairs, pairs)
    normal = b.shift_right(b.shift_left(x, b.maximum(bits, 0)), b.maximum(b.sub(0, bits), 0))
    half_input = b.shift_right(b.shift_right(normal, 1), 1, round=True)
    estimate = b.const(fixed(1, 3), x.dtype)
    for _ in range(5):
        cube = b.mul(high_multiply(b, high_multiply(b, estimate, estimate), estimate), 64)
        step = b.sub(high_multiply(b, estimate, fixed(1.5, 3)), high_multiply(b, half_input, cube))
        estimate = b.mul(step, 8)
    multiplier = high_multiply(b, estimate, fixed(math.sqrt(0.5)))
    multiplier = b.shift_left(multiplier, b.maximum(b.sub(pairs, 11), 0))
    shift = b.maximum(b.sub(11, pairs), 0)
    return b.select(is_trivial, ONE, multiplier), b.select(is_trivial, 0, shift)


def logarithm(b: Context, x: Value, integer_bits: Term) -> Value:
    """ln(x) in Q5.26, for x >= 1. It is k * ln(2) plus a rational function of x / 2**k."""
    root, fourth_root, unit = fixed(math.sqrt(0.5)), 2**0.25, 1 << 25  # exponents are Q6.25
    zeros = b.tosa.clz(x)
    normal = b.shift_left(x, b.sub(zeros, 1))
    headroom = b.sub(b.tosa.clz(high_multiply(b, x, root)), 1)
    # x is reduced in two ways that differ by a factor of sqrt(2). One of them saturates, so
    # the smaller is the one in range.
    overflows = b.add(b.sub(headroom, zeros), 1)
    reduced = b.minimum(
        _doubled(b, high_multiply(b, normal, root)), b.maximum(normal, b.mul(overflows, ONE))
    )
    exponent = b.maximum(
        b.add(b.mul(b.sub(integer_bits, zeros), unit), unit // 4),
        b.sub(b.mul(b.sub(integer_bits, headroom), unit), unit // 4),
    )
    centre = fixed(1 / fourth_root)
    mean = b.add(b.shift_right(reduced, 1), (centre + 1) // 2)
    gap = b.mul(b.sub(reduced, centre), 2)
    square = high_multiply(b, gap, gap)
    cubic = high_multiply(b, high_multiply(b, gap, square), fixed(11 / 240 * fourth_root))
    numerator = b.add(high_multiply(b, gap, reduced), cubic)
    factor = b.add(gap, fixed(2 / fourth_root - fourth_root))
    factor = b.add(factor, high_multiply(b, square, fixed(fourth_root / 20)))
    above_one = b.add(high_multiply(b, mean, factor), high_multiply(b, gap, fixed(fourth_root / 4)))
    inverse = _inverse_of_double(b, b.add(b.shift_right(above_one, 1), 1 << 30))
    fraction = high_multiply(b, round_shift(b, numerator, 6), inverse)
    return b.mul(b.add(high_multiply(b, exponent, fixed(math.log(2))), fraction), 2)
