"""gemmlowp's fixed-point functions on arrays, for filling tables as TFLite's kernels would.

Qm.n is an int32 with m integer bits and n = 31 - m fractional bits. Arrays hold them in int64.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.rescale.scaling import Integers

ONE = (1 << 31) - 1  # as near to 1 as Q0.31 comes


def fixed(value: float, integer_bits: int = 0) -> int:
    return round(value * (1 << 31 - integer_bits))


def high_multiply(a: ArrayLike, b: ArrayLike, bits: int = 31) -> Integers:
    """a * b / 2**bits, with ties rounded up."""
    product = np.multiply(a, b, dtype=np.int64)
    return np.asarray(np.minimum((product + (1 << bits - 1)) >> bits, (1 << bits) - 1))


def round_shift(x: ArrayLike, shift: ArrayLike) -> Integers:
    """x / 2**shift, with ties rounded away from zero."""
    half = np.left_shift(1, shift, dtype=np.int64) >> 1
    return np.asarray(np.sign(x) * ((np.abs(x) + half) >> shift))


def saturating_shift(x: ArrayLike, shift: int, bits: int = 31) -> Integers:
    """x * 2**shift, kept within `bits` bits and a sign."""
    wide = np.left_shift(x, min(shift, bits), dtype=np.int64)
    return np.asarray(np.clip(wide, -1 << bits, (1 << bits) - 1))


def exp_of_negative(x: Integers, integer_bits: int) -> Integers:
    """exp(x) in Q0.31, for x <= 0."""
    quarter = 1 << 29 - integer_bits
    fraction = (x & quarter - 1) - quarter
    # A Taylor series around -1/8 covers the last quarter...
    t = (fraction << integer_bits) + fixed(1 / 8)
    t2 = high_multiply(t, t)
    cubic = round_shift(high_multiply(t2, t2), 2) + high_multiply(t2, t)
    series = t + round_shift(high_multiply(cubic, fixed(1 / 3)) + t2, 1)
    centre = fixed(math.exp(-1 / 8))
    result = centre + high_multiply(centre, series)
    # ...and each higher bit of the argument contributes a constant factor.
    for power in range(-2, min(integer_bits, 5)):
        factor = fixed(math.exp(-(2.0**power)))
        is_set = (fraction - x) & (quarter << power + 2)
        result = np.where(is_set, high_multiply(result, factor), result)
    if integer_bits > 5:
        result = np.where(x < fixed(-32, integer_bits), 0, result)
    return np.where(x == 0, ONE, result)


def _inverse_of_half_sum(x: Integers) -> Integers:
    """2 / (1 + x) in Q2.29, for x from 0 to 1: three Newton-Raphson steps."""
    half_sum = (x + ONE + 1) >> 1
    estimate = fixed(48 / 17, 2) + high_multiply(half_sum, fixed(-32 / 17, 2))
    for _ in range(3):
        error = fixed(1, 2) - high_multiply(half_sum, estimate)
        estimate = estimate + saturating_shift(high_multiply(estimate, error), 2)
    return estimate


def logistic(x: Integers, integer_bits: int) -> Integers:
    """1 / (1 + exp(-x)) in Q0.31."""
    upper = saturating_shift(_inverse_of_half_sum(exp_of_negative(-np.abs(x), integer_bits)), 1)
    return np.where(x == 0, fixed(0.5), np.where(x > 0, upper, ONE - upper))


def tanh(x: Integers, integer_bits: int) -> Integers:
    """tanh(x) in Q0.31."""
    inverse = _inverse_of_half_sum(exp_of_negative(-np.abs(x), integer_bits + 1))
    return np.asarray(np.sign(x) * saturating_shift(inverse - fixed(1, 2), 2))


def inverse_sqrt(x: Integers) -> tuple[Integers, Integers]:
    """1 / sqrt(x) for whole numbers below 2**29, as a Q0.31 multiplier and a right shift."""
    pairs = (31 - np.frexp(np.maximum(x, 1))[1].astype(np.int64)) // 2 - 1
    half_input = round_shift((x << 2 * pairs) >> 1, 1)
    estimate = np.full_like(x, fixed(1, 3))
    for _ in range(5):
        cube = saturating_shift(high_multiply(high_multiply(estimate, estimate), estimate), 6)
        step = high_multiply(fixed(1.5, 3), estimate) - high_multiply(half_input, cube)
        estimate = saturating_shift(step, 3)
    multiplier = high_multiply(estimate, fixed(math.sqrt(0.5))) << np.maximum(pairs - 11, 0)
    return np.where(x <= 1, ONE, multiplier), np.where(x <= 1, 0, np.maximum(11 - pairs, 0))
