"""Finding a RESCALE that equals another way of rounding on every input."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tosa_lower.rescale.scaling import Integers, Scaling, apply_scaling, scale32

#: Takes sums, with a row for each channel, to whole numbers. It must never decrease.
Rounding = Callable[[Integers], NDArray[Any]]

_MOST_STEPS = 1 << 20  # that are compared


def equivalent_scaling(
    rounding: Rounding,
    scale: ArrayLike,
    limits: tuple[int, int],
    bound: int,
    *,
    double_round: bool = False,
) -> Scaling | None:
    """A scaling near `scale` that equals `rounding` on every sum in [-bound, bound), or None.

    Results are compared after saturating to `limits`. Both sides are monotone, so they are equal
    if they agree on each side of every step.
    """
    scales, (least, most) = np.reshape(scale, (-1, 1)), limits
    if scales.size * (most - least) > _MOST_STEPS:
        return None
    steps = step_positions(rounding, scales, np.arange(least + 1, most + 1), bound)
    sums = np.clip(np.hstack([steps - 1, steps]), -bound, bound - 1)
    expected, (nearest, shift) = np.clip(rounding(sums), least, most), scale32(scales)
    multiplier, pending = nearest.copy(), np.arange(scales.size)
    for nudge in (0, 1, -1, 2):
        multiplier[pending] = np.clip(nearest[pending] + nudge, 0, (1 << 31) - 1)
        trial = Scaling(multiplier[pending], shift[pending])
        found = np.clip(apply_scaling(sums[pending], trial, double_round=double_round), least, most)
        pending = pending[(found != expected[pending]).any(axis=1)]
        if not pending.size:
            return Scaling(multiplier.reshape(np.shape(scale)), shift.reshape(np.shape(scale)))
    return None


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
