"""Finding the sums on both sides of every step of a graph's rescaling."""

from collections.abc import Callable

import numpy as np

from tosa_lower.tosa_ir.types import Array

#: Gives the results for sums [m, n], with a column for each of n channels.
StepFunction = Callable[[Array], Array]

_SUMS_AT_ONCE = 1 << 15


def by_bisection(function: StepFunction, low: Array, high: Array) -> Array:
    """For a function that never falls: the ends of the range, and the sums around each step."""
    least, greatest = function(np.stack([low, high]))
    rises = np.arange(1, max(int((greatest - least).max()), 1) + 1)
    levels = np.minimum(least + rises[:, None], greatest)
    first, last = _first_reaching(function, levels[[0, -1]], low, high)
    # The steps are almost evenly spaced, so a guess saves most of the search.
    share = (levels - levels[0]) / np.maximum(levels[-1] - levels[0], 1)
    guess = first + np.rint((last - first) * share).astype(np.int64)
    below, above = np.maximum(guess - 2, low), np.minimum(guess + 2, high)
    below = np.where((function(below) < levels) | (least == greatest), below, low)
    above = np.where(function(above) >= levels, above, high)
    steps = _first_reaching(function, levels, below, above)
    return np.concatenate([[low, high], np.maximum(steps - 1, low), steps])


def _first_reaching(function: StepFunction, levels: Array, below: Array, above: Array) -> Array:
    """The least sums whose results reach `levels`. Those of `below` do not, and of `above` do."""
    below, above = (np.broadcast_to(x, levels.shape) for x in (below, above))
    while (above - below > 1).any():
        middle = (below + above) >> 1
        reaches = function(middle) >= levels
        below, above = np.where(reaches, below, middle), np.where(reaches, middle, above)
    return above


def by_enumeration(function: StepFunction, low: Array, high: Array) -> Array:
    """The same for any function of one channel, by trying every sum."""
    found = [low, high]
    for start in range(low.item(), high.item(), _SUMS_AT_ONCE):
        sums = np.arange(start, min(start + _SUMS_AT_ONCE, high.item()) + 1)
        before = sums[np.flatnonzero(np.diff(function(sums[:, None])[:, 0]))]
        found += [before, before + 1]
    return np.concatenate(found)[:, None]
