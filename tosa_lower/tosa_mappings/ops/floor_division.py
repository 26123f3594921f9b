"""Float FLOOR_DIV and FLOOR_MOD, exact over the whole range of float32.

Scaling by a power of two is exact, and so is the product of two numbers of 12 bits. Those keep
every step clear of overflow and of rounding.
"""

import math

import numpy as np

from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import floats

_BITS_PER_STEP = 11.9  # each step of the long division shortens the remainder by this many bits
_LONGEST_QUOTIENT = 115  # bits; splitting a longer one into halves would overflow
_LEAST_EXPONENT = 128 - _LONGEST_QUOTIENT  # a divisor this large keeps every quotient that short
_SHIFT = 54  # three such shifts lift the least subnormal to that exponent


def _is_power_of_two_from_one(y: Value) -> bool:
    if y.data is None:
        return False
    fraction, exponent = np.frexp(y.data)
    return bool(((np.abs(fraction) == 0.5) & (exponent >= 1)).all())


def _factor(b: Context, condition: Value, factor: float, like: Value) -> Value:
    """`factor` where the condition holds, else one."""
    return b.select(condition, b.const(factor, like.dtype), 1.0)


def floor_divide(b: Context, x: Value, y: Value) -> Value:
    """reference/floor_div.h: the floor of the float64 quotient, rounded to float32."""
    size = b.tosa.abs(y)
    dividend = b.mul(x, _factor(b, b.greater(0.0, y), -1, y))
    is_negative = b.tosa.logical_and(*b.align(b.greater(0.0, dividend), floats.is_finite(b, y)))
    of_fraction = b.select(is_negative, b.const(-1, x.dtype), 0.0)
    if _is_power_of_two_from_one(y):
        whole = b.tosa.floor(floats.divide(b, x, y))
    else:
        whole = _whole_quotient(b, dividend, size)
    return b.select(b.greater(size, b.tosa.abs(x)), of_fraction, whole)


def _whole_quotient(b: Context, x: Value, y: Value) -> Value:
    """floor(x / y), where |x| >= y > 0."""
    # With y between 2**-75 and 1, x overflows only if the quotient does.
    for factor in (2.0**-64, 2.0**-64, 2.0**75):
        is_outside = b.greater(y, 1.0) if factor < 1 else b.greater(1 / factor, y)
        scale = _factor(b, is_outside, factor, y)
        x, y = b.mul(x, scale), b.mul(y, scale)
    is_long = b.greater(b.tosa.abs(x), b.mul(y, 2.0**100))
    x = b.mul(x, _factor(b, is_long, 2.0**-32, x))

    # The quotient is high + low. Both are whole, and their sum is rounded once.
    high = b.tosa.floor(floats.divide(b, x, y, exact=True))
    rest = floats.residual(b, x, high, y)
    low = b.tosa.floor(floats.divide(b, rest, y, exact=True))
    lower = b.sub(low, 1.0)
    # The kernel's float64 quotient rounds up to a whole number that is within half its last place.
    # That shows only where `lower` is half the last place of `high`, which is 2**29 times as much.
    slack = b.mul(b.mul(b.tosa.abs(lower), -(2.0**-29)), y)
    is_over = b.greater(slack, floats.residual(b, rest, low, y))
    # From 2**24 on, low only decides how the sum rounds. So long a quotient is never a tie, and
    # a low that would make one, being a power of two, was itself rounded towards zero.
    is_short = b.equal(low, floats.leading_half(b, low))
    low = b.select(
        b.greater(2.0**24, b.tosa.abs(low)),
        b.select(is_over, lower, low),
        b.mul(low, _factor(b, is_short, 1 + 2.0**-23, low)),
    )
    return b.mul(floats.add_if_finite(b, high, low), _factor(b, is_long, 2.0**32, x))


def floor_modulo(b: Context, x: Value, y: Value) -> Value:
    """reference/floor_mod.h: C's fmod, which is exact, plus y if their signs differ."""
    if _is_power_of_two_from_one(y):
        rest = b.sub(x, b.mul(floats.truncate(b, floats.divide(b, x, y)), y))
    else:
        size, modulus = b.tosa.abs(x), b.tosa.abs(y)
        rest = _modulo(b, size, modulus, _least_exponent(y))
        rest = b.select(b.greater(0.0, x), b.tosa.negate(rest), rest)
        rest = b.select(b.greater(modulus, size), x, rest)
    differs = b.greater(0.0, b.mul(rest, _factor(b, b.greater(0.0, y), -1, y)))
    return b.select(differs, b.add(rest, y), rest)


def _least_exponent(y: Value) -> int:
    """A lower bound on log2(abs(y)), wherever y is not zero."""
    if y.data is None:
        return -149
    return int(np.frexp(y.data)[1].min()) - 1


def _modulo(b: Context, x: Value, y: Value, least_exponent: int) -> Value:
    """x mod y, where x >= y > 0.

    A small y is shifted up, to y * s. Then x mod y is ((x mod (y * s)) * s mod (y * s)) / s.
    """
    shifts = []
    for _ in range(math.ceil((_LEAST_EXPONENT - least_exponent) / _SHIFT)):
        is_small = b.greater(2.0**_LEAST_EXPONENT, y)
        shifts.append(is_small)
        y = b.mul(y, _factor(b, is_small, 2.0**_SHIFT, y))
    is_huge = b.greater(b.maximum(x, y), 2.0**100)  # a product could pass the largest float
    headroom = _factor(b, is_huge, 2.0**-16, x)
    x, y = b.mul(x, headroom), b.mul(y, headroom)
    inverse, y_high = b.tosa.reciprocal(y), floats.leading_half(b, y)
    halves = y_high, b.sub(y, y_high)

    def reduced(value: Value, quotient_bits: int) -> Value:
        """Long division, by digits of 12 bits."""
        rest = value
        for _ in range(math.ceil(quotient_bits / _BITS_PER_STEP)):
            digit = b.tosa.floor(floats.leading_half(b, b.mul(rest, inverse)))
            for half in halves:
                rest = b.sub(rest, b.mul(digit, half))
        rest = b.select(b.greater(0.0, rest), b.add(rest, y), rest)
        return b.select(b.greater(y, value), value, rest)

    x = reduced(x, _LONGEST_QUOTIENT)
    for is_small in shifts:
        x = reduced(b.mul(x, _factor(b, is_small, 2.0**_SHIFT, y)), _SHIFT)
    x = b.mul(x, _factor(b, is_huge, 2.0**16, x))
    for is_small in shifts:
        x = b.mul(x, _factor(b, is_small, 2.0**-_SHIFT, y))
    return x
