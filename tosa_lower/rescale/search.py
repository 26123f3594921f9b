"""Finding a RESCALE that equals another way of rounding on every input."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tosa_lower.rescale.scaling import Integers, Scaling, scale32

__all__ = ["equivalent_scaling", "fitted_scaling", "saturating_to", "step_positions"]

Rounding = Callable[[Integers], NDArray[Any]]

_MOST_STEPS = 1 << 20  # the search gives up if channels * output codes is more
_MOST_MULTIPLIER = (1 << 31) - 1


def equivalent_scaling(
    rounding: Rounding,
    scale: ArrayLike,
    limits: tuple[int, int],
    bound: int,
    *,
    double_round: bool = False,
) -> Scaling | None:
    """A scaling near `scale` that equals `rounding` on every sum in [-bound, bound), or None.

    `rounding` takes sums, with a row for each channel, to whole numbers. It must never decrease.
    Results are compared after saturating to `limits`. Both sides are monotone, so they are equal
    if they agree on each side of every step.
    """
    scales, (least, most) = np.reshape(scale, (-1, 1)), limits
    if scales.size * (most - least) > _MOST_STEPS:
        return None
    steps = step_positions(rounding, scales, np.arange(least + 1, most + 1), bound)
    sums = np.clip(np.hstack([steps - 1, steps]), -bound, bound - 1)
    expected = np.clip(rounding(sums), least, most).astype(np.int64)
    wanted = saturating_to(expected, limits)
    found = fitted_scaling(sums, *wanted, scale32(scales), double_round=double_round)
    return found and Scaling(*(part.reshape(np.shape(scale)) for part in found))


def saturating_to(expected: Integers, limits: tuple[int, int]) -> tuple[Integers, Integers]:
    """The least and the greatest int32 that saturate to each of `expected`."""
    return (
        np.where(expected <= limits[0], -1 << 31, expected),
        np.where(expected >= limits[1], (1 << 31) - 1, expected),
    )


def fitted_scaling(
    values: Integers, low: Integers, high: Integers, near: Scaling, *, double_round: bool = False
) -> Scaling | None:
    """The scaling nearest to `near`, with its shift, that takes `values` into [low, high].

    Each value confines the multiplier to an interval, so this finds one if there is any. Where
    `near` has a row for each channel, so have the other arrays.
    """
    multiplier, shift = near
    nudge = np.where(values < 0, -1 << 30, 1 << 30) * (shift > 31) if double_round else 0
    product = values * multiplier + (1 << (shift - 1)) + nudge
    result, rest = product >> shift, product & ((1 << shift) - 1)
    far = 1 << (62 - shift)  # further than any multiplier moves a result, and safe to shift
    # What may be added to each product. That is the value times the change of multiplier.
    down = (np.clip(low - result, -far, far) << shift) - rest
    up = (np.clip(high + 1 - result, -far, far) << shift) - rest - 1
    down, up = np.where(values < 0, -up, down), np.where(values < 0, -down, up)
    size, is_zero = np.maximum(np.abs(values), 1), values == 0
    least = np.where(is_zero, 0, multiplier - (-down // size)).max(-1, keepdims=True, initial=0)
    most = np.where(is_zero, _MOST_MULTIPLIER, multiplier + up // size)
    most = most.min(-1, keepdims=True, initial=_MOST_MULTIPLIER)
    if (least > most).any() or (is_zero & ((down > 0) | (up < 0))).any():
        return None
    return Scaling(np.clip(multiplier, least, most).reshape(multiplier.shape), shift)


def step_positions(
    rounding: Rounding, scales: NDArray[np.float64], codes: Integers, bound: int
) -> Integers:
    """For each channel and code, the least sum in [-bound, bound) that reaches it, else `bound`."""
    with np.errstate(all="ignore"):
        guess = np.clip(np.ceil((codes - 0.5) / scales), -bound, bound).astype(np.int64)
    # The step lies in (low, high]. Most are beside the guess; the others are found by bisection.
    low, high = np.maximum(guess - 2, -bound - 1), np.minimum(guess + 2, bound)
    low = np.where(rounding(np.maximum(low, -bound)) >= codes, -bound - 1, low)
    high = np.where(rounding(np.minimum(high, bound - 1)) < codes, bound, high)
    while (is_open := high - low > 1).any():
        middle = np.maximum((low + high) >> 1, -bound)
        reaches = rounding(middle) >= codes
        low = np.where(is_open & ~reaches, middle, low)
        high = np.where(is_open & reaches, middle, high)
    return np.asarray(high)
