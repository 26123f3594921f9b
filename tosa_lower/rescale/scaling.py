"""A real scale as RESCALE's multiplier and shift."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tosa_lower.errors import InvalidNetworkError

Integers = NDArray[np.int64]

MIN_SHIFT, MAX_SHIFT = 2, 62


class Scaling(NamedTuple):
    """multiplier / 2 ** shift. Both are int64 arrays: scalars, or with an entry per channel."""

    multiplier: Integers
    shift: Integers

    @classmethod
    def of(cls, multiplier: ArrayLike, shift: ArrayLike) -> "Scaling":
        multipliers, shifts = np.broadcast_arrays(multiplier, shift)
        return cls(multipliers.astype(np.int64), shifts.astype(np.int64))

    @property
    def real(self) -> NDArray[np.float64]:
        return np.asarray(np.ldexp(self.multiplier.astype(np.float64), -self.shift))


def round_half_away(values: ArrayLike) -> NDArray[Any]:
    """C's round(): exact, also where adding one half would round."""
    whole = np.trunc(values)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(np.subtract(values, whole)) >= 0.5, whole + np.sign(values), whole)


def quantized_codes(
    real: NDArray[Any], scale: NDArray[Any], *, ties_to_even: bool = False
) -> NDArray[Any]:
    """real / scale in float32, rounded to whole numbers, as float64. NaN counts as lowest."""
    steps = real.astype(np.float32) / scale.astype(np.float32)
    codes = np.rint(steps) if ties_to_even else round_half_away(steps)
    return np.nan_to_num(codes.astype(np.float64), nan=-np.inf)


def _quantize(scale: ArrayLike, bits: int) -> Scaling:
    scales = np.asarray(scale, np.float64)
    if not (scales >= 0).all():
        raise InvalidNetworkError(f"a scale cannot be {scales[~(scales >= 0)][0]:g}")
    largest = ((1 << bits) - 1) / (1 << MIN_SHIFT)
    fraction, exponent = np.frexp(np.minimum(scales, largest))
    multiplier = np.floor(np.ldexp(fraction, bits) + 0.5).astype(np.int64)
    carried = multiplier >> bits
    shift = bits - exponent - carried
    vanishes = (shift > MAX_SHIFT) | (multiplier == 0)
    return Scaling(
        np.where(vanishes, 0, multiplier >> carried), np.where(vanishes, MAX_SHIFT, shift)
    )


def scale32(scale: ArrayLike) -> Scaling:
    """The nearest 31-bit multiplier, with a shift from 2 to 62, for one scale or for several.

    A scale below 2**-32 rounds every int32 to zero, and gets the multiplier 0. One of 2**29 or
    more gets the largest scaling, which still saturates any 8- or 16-bit result.
    """
    return _quantize(scale, 31)


def power_of_two(exponent: int | Integers) -> Scaling:
    """The scaling by 2**exponent, for one exponent or for several."""
    return Scaling.of(1 << 30, 30 - exponent)


def scale16(scale: ArrayLike) -> Scaling:
    """The nearest 15-bit multiplier. Scales below 2**-48 become 0; none exceeds 2**13."""
    return _quantize(scale, 15)


def narrow_to_16(scaling: Scaling) -> Scaling:
    """TFLite's 15-bit multiplier for 64-bit sums: it rounds the 31-bit one, and never carries."""
    multiplier = np.minimum((scaling.multiplier + (1 << 15)) >> 16, (1 << 15) - 1)
    return Scaling.of(multiplier, scaling.shift - 16)


def apply_scaling(values: ArrayLike, scaling: Scaling, *, double_round: bool = True) -> Integers:
    """What RESCALE makes of `values`, before the zero point and saturation."""
    wide = np.asarray(values, np.int64)
    nudge = np.int64(1) << (scaling.shift - 1)
    if double_round:
        nudge = nudge + np.where(wide < 0, -1 << 30, 1 << 30) * (scaling.shift > 31)
    return np.asarray((wide * scaling.multiplier + nudge) >> scaling.shift)
