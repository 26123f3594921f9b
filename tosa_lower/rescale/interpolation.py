"""Fitting the 513 entries of an int16 TABLE to wanted results, for the least worst error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tosa_lower.rescale.scaling import Integers

__all__ = ["Fit", "fit_table"]

Floats = NDArray[np.floating[Any]]

_SEGMENTS, _WIDTH = 512, 128
_LEAST, _MOST = -(1 << 15), (1 << 15) - 1
#: What may be added to the first guess of each entry.
_MOVES = np.arange(-3, 4)


class Fit(NamedTuple):
    """A table's 513 entries, and its largest distance from a wanted result."""

    entries: Integers
    error: int


def interpolate(entries: Integers, positions: Integers) -> Integers:
    """What TABLE, and then a RESCALE by 1 / 128, make of each int16."""
    segment, fraction = np.divmod(positions - _LEAST, _WIDTH)
    return np.asarray(entries[segment] + ((np.diff(entries)[segment] * fraction + 64) >> 7))


def fit_table(positions: Integers, wanted: Integers, guess: Integers | None = None) -> Fit | None:
    """The table that best takes each of `positions` to `wanted`, or None if it is too steep.

    The table is read as by TABLE and a RESCALE by 1 / 128. Among the entries within 3 of `guess`,
    which by default follows the results, the search finds the least worst error, and with that
    error the least sum of squares. The error that it reports is measured anew at every position.
    """
    low, high = np.full(1 << 16, np.inf, np.float32), np.full(1 << 16, -np.inf, np.float32)
    np.minimum.at(low, positions - _LEAST, wanted.astype(np.float32))
    np.maximum.at(high, positions - _LEAST, wanted.astype(np.float32))
    guess = _first_guess(low, high) if guess is None else guess
    worst, squares = _segment_errors(guess, low, high)
    least_worst = _cheapest_path(worst, np.maximum)[0]
    moves = _cheapest_path(np.where(worst <= least_worst, squares, np.inf), np.add)[1]
    entries = np.clip(guess + moves, _LEAST, _MOST)
    if np.abs(np.diff(entries)).max() > _MOST:  # TABLE requires slopes that fit int16
        return None
    return Fit(entries, int(np.abs(interpolate(entries, positions) - wanted).max()))


def _first_guess(low: Floats, high: Floats) -> Integers:
    """The curve at each knot, moved by half the distance between the curve and its chords."""
    used = np.flatnonzero(low <= high)
    curve = np.interp(np.arange(0, (1 << 16) + 1, _WIDTH // 2), used, (low[used] + high[used]) / 2)
    knots, middles = curve[::2], curve[1::2]
    sag = np.pad(middles - (knots[:-1] + knots[1:]) / 2, 1)
    moved = np.round(knots + (sag[:-1] + sag[1:]) / 4)
    return np.asarray(np.clip(moved, _LEAST, _MOST), np.int64)


def _segment_errors(guess: Integers, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The worst error and the sum of squares, by segment, move of its start and move of its end."""
    is_used = (low <= high).reshape(_SEGMENTS, _WIDTH)
    low, high = (
        side.reshape(_SEGMENTS, _WIDTH) - guess[:-1, None].astype(np.float32)
        for side in (low, high)
    )
    middle = (np.where(is_used, low, 0) + np.where(is_used, high, 0)) / 2
    # Moving both ends alike only shifts the errors, so each change of slope is worked out once.
    tilts = np.arange(2 * _MOVES[0], 2 * _MOVES[-1] + 1)
    slopes = (np.diff(guess)[:, None, None] + tilts[:, None]).astype(np.int32)
    ramps = ((slopes * np.arange(_WIDTH, dtype=np.int32) + 64) >> 7).astype(np.float32)
    gaps = (ramps - middle[:, None]) * is_used[:, None]
    start, tilt = _MOVES[:, None], _MOVES - _MOVES[:, None] - tilts[0]
    above = (ramps - low[:, None]).max(-1)[:, tilt] + start
    below = (high[:, None] - ramps).max(-1)[:, tilt] - start
    squares = (gaps * gaps).sum(-1)[:, tilt] + 2 * start * gaps.sum(-1)[:, tilt]
    squares += start**2 * is_used.sum(-1)[:, None, None]
    moved = guess[:, None] + _MOVES
    fits = (moved >= _LEAST) & (moved <= _MOST)
    return np.where(fits[:-1, :, None] & fits[1:, None], np.maximum(above, below), np.inf), squares


def _cheapest_path(costs: Floats, combine: np.ufunc) -> tuple[float, Integers]:
    """The least combined cost of all segments, and the move of each entry that gives it."""
    totals, choices = np.zeros(_MOVES.size), []
    for cost in costs:
        options = combine(totals[:, None], cost)
        choices.append(options.argmin(0))
        totals = options.min(0)
    path = [totals.argmin()]
    for choice in reversed(choices):
        path.append(choice[path[-1]])
    return float(totals.min()), _MOVES[path[::-1]]
