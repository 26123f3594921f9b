"""Solving for the values at which a RESCALE's rounding decides its result."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tosa_lower.tosa_ir.types import Array


class Scale(NamedTuple):
    """multiplier / 2^shift."""

    multiplier: int
    shift: int


def pick_scale(rng: Generator, shift: int, bits: int, style: int, reach: tuple[int, int]) -> Scale:
    """A multiplier of `bits` bits. Styles take turns, since no one multiplier can do it all:

    - few significant bits, so that values land exactly on ties;
    - solved so that a value misses a tie by less than float32 can tell, on either side;
    - any.

    `reach` is the greatest magnitude of a value, and of a result that does not saturate.
    """
    least = 1 << (bits - 1)
    if style % 4 == 0:
        return Scale(int(rng.choice([4, 4, 5, 6, 7])) << (bits - 3), shift)
    multiplier = int(rng.integers(least, 2 * least))
    greatest = min(reach[1], (reach[0] * multiplier) >> shift)
    if style % 4 == 3 or greatest < 1:
        return Scale(multiplier, shift)
    tie = (2 * int(rng.integers(greatest // 2, greatest)) + 1) << (shift - 1)
    value = max(1, tie // multiplier)
    solved = (tie - 1) // value + (style % 4 == 2)
    return Scale(solved if least <= solved < 2 * least else multiplier, shift)


def thresholds(scale: Scale, results: Array) -> list[int]:
    """The values on each side of the step up from each of `results`.

    Single rounding steps at the tie. Double rounding steps 2^30 nearer to zero.
    """
    multiplier, shift = scale
    values = []
    for result in results.tolist():
        tie = (2 * result + 1) << (shift - 1)
        early = tie - (1 << 30 if result >= 0 else -(1 << 30)) * (shift > 31)
        for product in {tie, early}:
            first = -(-product // max(multiplier, 1))
            values += (
                [first - 1, first, first + 1]
                if first * multiplier == product
                else [first - 1, first]
            )
    return sorted(set(values))


def hairline_values(scale: Scale, count: int) -> list[int]:
    """Values whose product is within `count` of a tie: beyond float64, where it has 54 bits."""
    multiplier, shift = scale
    if multiplier % 2 == 0:
        return []
    inverse, half = pow(multiplier, -1, 1 << shift), 1 << (shift - 1)
    return [((half + miss) * inverse + half) % (2 * half) - half for miss in range(-count, count)]


def critical_values(
    rng: Generator, scale: Scale, values: tuple[int, int], results: tuple[int, int], count: int
) -> Array:
    """`count` of the range `values`: at ties of both signs, and where `results` saturates."""
    low, high = values
    least = max(results[0] - 1, (low * scale.multiplier) >> scale.shift)
    greatest = max(least, min(results[1], (high * scale.multiplier) >> scale.shift))
    ends = np.array([least, least + 1, -2, -1, 0, 1, greatest - 1, greatest])
    every = greatest - least < count
    steps = np.arange(least, greatest + 1) if every else rng.integers(least, greatest, count)
    first = [low, high, 0, 1, -1, *thresholds(scale, ends), *hairline_values(scale, 4)]
    others = rng.permutation(np.array([v for v in thresholds(scale, steps) if low <= v <= high]))
    filler = rng.integers(low, high, count, endpoint=True) >> rng.integers(0, 16, count)
    chosen = [v for v in first if low <= v <= high] + others.tolist() + filler.tolist()
    return rng.permutation(np.array(chosen[:count], np.int64).clip(low, high))
