"""TFLite's int16 logistic and tanh on arrays, from reference/integer_ops/logistic.h and tanh.h.

Both interpolate one table of the logistic function, since tanh(x) is 2 * logistic(2 * x) - 1.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import fixed_point


class Gain(NamedTuple):
    """The multiplier and the rounding right shift that bring a code to units of 1 / 12288."""

    multiplier: int
    shift: int

    @classmethod
    def of_scale(cls, scale: float, *, tanh: bool) -> "Gain":
        """As the LOGISTIC and TANH operators work it out."""
        exponent = math.log2(scale) + 12
        if round(exponent) in (0, tanh) and abs(exponent - round(exponent)) < 1e-3:
            return cls(3 << round(exponent), 0)
        gain, shift = scale * 4096 * 3, 0
        while gain <= 32767 / 2 and shift <= 30:
            gain, shift = gain * 2, shift + 1
        return cls(min(int(gain), (1 << 31) - 1), shift)

    @classmethod
    def of_exponent(cls, exponent: int) -> "Gain":
        """As TFLite Micro's LSTM works it out, for the scale 2**exponent."""
        return cls(3 << max(exponent + 12, 0), max(-exponent - 12, 0))

    @property
    def wraps(self) -> bool:
        """Whether the product of some code overflows int32, as with a scale above 16 / 3."""
        return self.multiplier > 1 << 16

    def arguments(self) -> Array:
        """Of every int16, in order."""
        products = np.arange(-1 << 15, 1 << 15) * self.multiplier + ((1 << self.shift) >> 1)
        return products.astype(np.int32).astype(np.int64) >> self.shift


def knots() -> Array:
    """65536 * logistic(i / 24), each raised by half the error that interpolation makes after it."""
    ends, middles = (65536 / (1 + np.exp(-(np.arange(256) + part) / 24)) for part in (0, 0.5))
    corrected = ends[:-1] + (middles[:-1] - (ends[:-1] + ends[1:]) / 2) / 2
    return np.append(np.round(corrected), 65535).astype(np.int64)


def fraction_bits(*, tanh: bool) -> int:
    """How many bits of an argument give its position between two knots."""
    return 8 if tanh else 9


def results_at(arguments: Array, *, tanh: bool) -> Array:
    bits, heights = fraction_bits(tanh=tanh), knots() - 32768
    index, fraction = np.divmod(np.minimum(np.abs(arguments), 255 << bits), 1 << bits)
    size = (heights[index] << bits) + fraction * np.diff(heights, append=heights[-1])[index]
    if tanh:
        return np.asarray(np.sign(arguments) * ((size + 128) >> 8))
    return np.asarray(np.sign(arguments) * np.minimum((size + 512) >> 10, 16383) + 16384)


@cache
def gate_results(kernel: str, function: str, exponent: int) -> Array:
    """An LSTM's "logistic" or "tanh" of x * 2**exponent, for every int16 x in order.

    `kernel` is "interpolated", as in TFLite Micro, or "gemmlowp", as in LiteRT.
    """
    if kernel == "interpolated":
        return results_at(Gain.of_exponent(exponent).arguments(), tanh=function == "tanh")
    curve = fixed_point.tanh if function == "tanh" else fixed_point.logistic
    return curve(np.arange(-1 << 15, 1 << 15), 15 + exponent, bits=15)
