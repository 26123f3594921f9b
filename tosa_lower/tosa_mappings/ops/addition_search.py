"""Finding one RESCALE for each operand of an addition, with TFLite's output on every pair.

TFLite shifts both operands left and rescales them. The operand with the larger scale is just
halved, so its term is a multiple of a power of two, the period. The other, fine term is rounded
twice, and one RESCALE rounds it once. That changes an output only if it takes a sum across one of
the output's steps. Modulo the period, the steps are the same whatever the coarse operand is, so
one sorted list of them tells how far each fine term may move.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_lower.rescale.scaling import Integers, Scaling, apply_scaling, scale32
from tosa_lower.rescale.search import fitted_scaling, step_positions

_SLACK = 1 << 10  # the furthest that a fine term may move, which keeps the sums bounded
_SAMPLE = 1 << 10
_MOST_STEPS_TO_NUDGE = 256  # with more output codes, no nearby multiplier is likely to fit


class PlainAddition(NamedTuple):
    """TFLite's sum: (k * period + sign * fine term) * `output`, saturated to `limits`."""

    #: The bits by which the operands are shifted left. The period is half of 2**headroom.
    headroom: int
    #: Each value, less the zero point, that the fine operand can have, and its scale.
    values: Integers
    ratio: float
    #: -1 if the fine term is subtracted, else 1.
    sign: int
    #: The largest magnitude of k.
    reach: int
    output: Scaling
    limits: tuple[int, int]


class ShortAddition(NamedTuple):
    """The RESCALE of the fine operand, which rounds once, and that of the sum."""

    fine: Scaling
    output: Scaling
    double_round: bool


def short_addition(plain: PlainAddition, *, double_round: bool) -> ShortAddition | None:
    """Scalings with the outputs of `plain`, or None. Without `double_round`, all round once."""
    if plain.values.size > _SAMPLE:  # most 16-bit sums have no short form, as a sample soon shows
        values = plain.values[:: plain.values.size // _SAMPLE + 1]
        limits = max(plain.limits[0], -_SAMPLE), min(plain.limits[1], _SAMPLE)
        if not short_addition(plain._replace(values=values, limits=limits), double_round=True):
            return None
    period = 1 << (plain.headroom - 1)
    shifted, apart = plain.values << plain.headroom, scale32(plain.ratio)
    terms = plain.sign * apply_scaling(shifted, apart)
    merged = scale32(plain.ratio * 2**plain.headroom)
    is_merged = terms == plain.sign * apply_scaling(plain.values, merged, double_round=False)
    if double_round and is_merged.all():
        return ShortAddition(merged, plain.output, True)
    bound = plain.reach * period + int(np.abs(terms).max()) + _SLACK + 1
    steps = _steps(plain.output, plain.limits, bound, True)
    for output in _neighbours(plain.output, bound, steps.size):
        is_same = double_round and output is plain.output
        moved = steps if is_same else _steps(output, plain.limits, bound, double_round)
        is_reached = (steps != moved) | (np.abs(steps) < bound)
        low, high = _leeway(terms, steps[is_reached], moved[is_reached], period)
        low, high = (low, high) if plain.sign > 0 else (-high, -low)
        fine = fitted_scaling(plain.values, low, high, merged)
        if fine and _fits_rounded_twice(shifted, low, high, fine, plain.headroom):
            return ShortAddition(fine, output, double_round)
    return None


def _steps(scaling: Scaling, limits: tuple[int, int], bound: int, twice: bool) -> Integers:
    """The least sum that reaches each output."""
    return step_positions(
        lambda sums: apply_scaling(sums, scaling, double_round=twice),
        scaling.real,
        np.arange(limits[0] + 1, limits[1] + 1),
        bound,
    )


def _neighbours(scaling: Scaling, bound: int, steps: int) -> Iterator[Scaling]:
    """`scaling`, then others that move the outermost steps further and further."""
    yield scaling
    if steps <= _MOST_STEPS_TO_NUDGE:
        half_a_sum = max(int(scaling.multiplier) // (2 * bound), 1)
        for distance in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            for change in (distance * half_a_sum, -distance * half_a_sum):
                if 0 < (multiplier := scaling.multiplier + change) < 1 << 31:
                    yield Scaling.of(multiplier, scaling.shift)


def _leeway(
    terms: Integers, steps: Integers, moved: Integers, period: int
) -> tuple[Integers, Integers]:
    """For each term, the least and the greatest that lie among `moved` as it does among `steps`.

    This holds with any multiple of `period` added to both.
    """
    if not steps.size:
        return terms - _SLACK, terms + _SLACK
    order = np.argsort(steps % period)
    before = steps[order] % period
    after = before + (moved - steps)[order]
    # With a period on each side, every term has each step once below it and once above.
    after = np.concatenate([after - period, after, after + period])
    rests = terms % period
    passed = np.searchsorted(before, rests, side="right") + steps.size
    low = np.maximum.accumulate(after)[passed - 1] - rests
    high = np.minimum.accumulate(after[::-1])[::-1][passed] - 1 - rests
    return terms + np.maximum(low, -_SLACK), terms + np.minimum(high, _SLACK)


def _fits_rounded_twice(
    shifted: Integers, low: Integers, high: Integers, fine: Scaling, headroom: int
) -> bool:
    """Whether the outputs are also right on an adder that always rounds its operand twice.

    Vela fuses these RESCALEs into the Ethos-U55's, which has no setting for that rounding.
    """
    shift = np.minimum(fine.shift + headroom, 62)
    terms = apply_scaling(shifted, Scaling(fine.multiplier, shift))
    return bool(((low <= terms) & (terms <= high)).all())
