"""gemmlowp's fixed-point functions on arrays, for filling tables as TFLite's kernels would.

Qm.n is an int32 with m integer bits and n = 31 - m fractional bits. Arrays hold them in int64.
With `bits=15` the numbers are int16, as in LiteRT's integer LSTM.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.rescale.scaling import Integers

__all__ = [
    "exp_of_negative",
    "fixed",
    "high_multiply",
    "inverse_sqrt",
    "logistic",
    "round_shift",
    "saturating_shift",
    "tanh",
]

ONE = (1 << 31) - 1  # the greatest Q0.31 number, which stands for 1


def fixed(value: float, integer_bits: int = 0, bits: int = 31) -> int:
    """`value` as the nearest fixed-point number."""
    return round(value * (1 << (bits - integer_bits)))


def high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 31) -> Integers:
    """a * b / 2**bits, with ties rounded up."""
    product = np.multiply(a, b, dtype=np.int64)
    return np.asarray(np.minimum((product + (1 << (bits - 1))) >> bits, (1 << bits) - 1))


def round_shift(x: ArrayLike, shift: ArrayLike) -> Integers:
    """x / 2**shift, with ties rounded away from zero."""
    half = np.left_shift(1, shift, dtype=np.int64) >> 1
    return np.asarray(np.sign(x) * ((np.abs(x) + half) >> shift))


def saturating_shift(x: ArrayLike, shift: int, bits: int = 31) -> Integers:
    """x * 2**shift, kept within `bits` bits and a sign."""
    wide = np.left_shift(x, min(shift, bits), dtype=np.int64)
    return np.asarray(np.clip(wide, -1 << bits, (1 << bits) - 1))


def exp_of_negative(x: Integers, integer_bits: int, bits: int = 31) -> Integers:
    """exp(x) with no integer bits, for x <= 0."""
    times, constant = partial(high_multiply, bits=bits), partial(fixed, bits=bits)
    one = (1 << bits) - 1
    quarter = constant(1 / 4, integer_bits)
    fraction = (x & (quarter - 1)) - quarter
    # `fraction` is x plus a whole number of quarters, and lies in [-1/4, 0). Its exponential is a
    # Taylor series around -1/8.
    t = (fraction << integer_bits) + constant(1 / 8)
    t2 = times(t, t)
    cubic = round_shift(times(t2, t2), 2) + times(t2, t)
    series = t + round_shift(times(cubic, constant(1 / 3)) + t2, 1)
    centre = constant(math.exp(-1 / 8))
    result = np.minimum(centre + times(centre, series), one)
    # The quarters left over are a sum of powers of two. Each multiplies by exp(-2**power).
    for power in range(-2, min(integer_bits, 5)):
        factor = constant(math.exp(-(2.0**power)))
        is_set = (fraction - x) & (quarter << (power + 2))
        result = np.where(is_set, times(result, factor), result)
    if integer_bits > 5:
        result = np.where(x < constant(-32, integer_bits), 0, result)
    return np.where(x == 0, one, result)


def _twice_logistic(x: Integers, integer_bits: int, bits: int) -> Integers:
    """2 / (1 + exp(-|x|)) with two integer bits: three Newton-Raphson steps."""
    times, constant = partial(high_multiply, bits=bits), partial(fixed, integer_bits=2, bits=bits)
    half_sum = (exp_of_negative(-np.abs(x), integer_bits, bits) + (1 << bits)) >> 1
    estimate = constant(48 / 17) + times(half_sum, constant(-32 / 17))
    for _ in range(3):
        error = constant(1) - times(half_sum, estimate)
        estimate = estimate + saturating_shift(times(estimate, error), 2, bits)
    return estimate


def logistic(x: Integers, integer_bits: int, bits: int = 31) -> Integers:
    """1 / (1 + exp(-x)) with no integer bits."""
    upper = saturating_shift(_twice_logistic(x, integer_bits, bits), 1, bits)
    return np.select([x > 0, x < 0], [upper, (1 << bits) - 1 - upper], fixed(0.5, bits=bits))


def tanh(x: Integers, integer_bits: int, bits: int = 31) -> Integers:
    """tanh(x) with no integer bits."""
    excess = _twice_logistic(x, integer_bits + 1, bits) - fixed(1, 2, bits)
    return np.asarray(np.sign(x) * saturating_shift(excess, 2, bits))


def inverse_sqrt(x: Integers) -> tuple[Integers, Integers]:
    """1 / sqrt(x) for whole numbers below 2**29, as a Q0.31 multiplier and a right shift."""
    pairs = (31 - np.frexp(np.maximum(x, 1))[1].astype(np.int64)) // 2 - 1
    half_input = round_shift((x << (2 * pairs)) >> 1, 1)
    estimate = np.full_like(x, fixed(1, 3))
    for _ in range(5):
        cube = saturating_shift(high_multiply(high_multiply(estimate, estimate), estimate), 6)
        step = high_multiply(fixed(1.5, 3), estimate) - high_multiply(half_input, cube)
        estimate = saturating_shift(step, 3)
    multiplier = high_multiply(estimate, fixed(math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    return np.where(x <= 1, ONE, multiplier), np.where(x <= 1, 0, np.maximum(11 - pairs, 0))
