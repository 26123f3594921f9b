"""gemmlowp's logistic and tanh in 16 bits, which LiteRT's integer LSTM uses. Results are Q0.15."""

import math
from functools import partial

import numpy as np

from tosa_lower.rescale.fixed_point import high_multiply, round_shift, saturating_shift
from tosa_lower.rescale.scaling import Integers

_ONE = (1 << 15) - 1
_TWO_BIT_ONE = 1 << 13  # in Q2.13
_times = partial(high_multiply, bits=15)


def _fixed(value: float, integer_bits: int = 0) -> int:
    return round(value * (1 << 15 - integer_bits))


def _decay(magnitude: Integers, integer_bits: int) -> Integers:
    """exp(-magnitude): a series for the last quarter, times a constant for each higher bit."""
    quarter = 1 << 13 - integer_bits
    quarters = (magnitude - 1) // quarter
    t = _fixed(1 / 8) - ((magnitude - quarters * quarter) << integer_bits)
    square = _times(t, t)
    tail = _times(round_shift(_times(square, square), 2) + _times(square, t), _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = np.minimum(centre + _times(centre, t + round_shift(tail + square, 1)), _ONE)
    for bit in range(min(integer_bits + 2, 7)):
        factor = _fixed(math.exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, _times(result, factor), result)
    return np.where(magnitude > 128 * quarter, 0, result)


def _twice_logistic(magnitude: Integers, integer_bits: int) -> Integers:
    """2 / (1 + exp(-magnitude)) in Q2.13, by Newton's method."""
    half = (_decay(magnitude, integer_bits) + _ONE + 1) >> 1
    inverse = _fixed(48 / 17, 2) + _times(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        inverse = inverse + 4 * _times(inverse, _TWO_BIT_ONE - _times(half, inverse))
    return inverse


def logistic(x: Integers, integer_bits: int) -> Integers:
    upper = saturating_shift(_twice_logistic(np.abs(x), integer_bits), 1, bits=15)
    return np.select([x > 0, x < 0], [upper, _ONE - upper], _fixed(0.5))


def tanh(x: Integers, integer_bits: int) -> Integers:
    excess = _twice_logistic(np.abs(x), integer_bits + 1) - _TWO_BIT_ONE
    return np.asarray(np.sign(x) * saturating_shift(excess, 2, bits=15))
