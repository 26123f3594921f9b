"""Improving the inputs of a graph whose weights and scales are given."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tosa_lower.conformance.case import Case
from tosa_lower.conformance.rounding import Scale, thresholds
from tosa_lower.conformance.stepping import NO_FUNCTIONS, evaluate
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.conformance.tolerance.sums import windows
from tosa_lower.errors import UnpredictableError
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.reference_runner.ops.quantization import output_range, zero_points
from tosa_lower.tosa_ir import Block, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

_SUMS_TRIED = 600
_PAIRS_TRIED = 12


class _Requantized(NamedTuple):
    convolution: Operator
    rescale: Operator


def _find(block: Block) -> _Requantized | None:
    """The first convolution with constant weights whose sums go to a RESCALE."""
    convolutions: dict[Value, Operator] = {}
    for operator in block.operators:
        if not all(value.is_constant for value in operator.inputs[1:]):
            continue
        if operator.op in (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D):
            convolutions[operator.outputs[0]] = operator
        elif operator.op is Op.RESCALE and operator.inputs[0] in convolutions:
            return _Requantized(convolutions[operator.inputs[0]], operator)
    return None


def _nudge(rng: Generator, x: Array, weights: Array, change: int, limits: tuple[int, int]) -> Array:
    """`x`, moved so that its product with the non-zero `weights` changes by `change`, or nearly."""
    x = x.copy()
    for tap in np.argsort(-np.abs(weights), kind="stable").tolist():
        step = min(max(round(change / weights[tap]), limits[0] - x[tap]), limits[1] - x[tap])
        x[tap] += step
        change -= int(step * weights[tap])
        if not change:
            return x
    # The remaining change is too small for one element to make. Look for two elements whose moves
    # add up to it.
    for first, second in rng.integers(0, len(x), (_PAIRS_TRIED, 2)).tolist():
        firsts = np.clip(x[first] + np.arange(-255, 256), *limits)
        steps, left = np.divmod(change - (firsts - x[first]) * weights[first], weights[second])
        seconds = x[second] + steps
        fits = (left == 0) & (seconds >= limits[0]) & (seconds <= limits[1])
        if first != second and fits.any():
            x[first], x[second] = firsts[fits.argmax()], seconds[fits.argmax()]
            break
    return x


def _aimed(rng: Generator, found: _Requantized, x: Array, sums: Array) -> Array:
    """`x`, with sums whose windows do not overlap each moved onto a rounding step."""
    convolution, rescale = found
    constants = [np.asarray(v.data) for v in (*convolution.inputs[1:], *rescale.inputs[1:])]
    weight, _, _, weight_zp, multipliers, shifts, *offsets = constants
    low, high = np.array(output_range(rescale)) - zero_points(rescale, *offsets)[1]
    places = windows(convolution, np.arange(x.size).reshape(x.shape), -1)
    codes, used = x.astype(np.int64).ravel(), np.zeros(x.size, bool)
    for *position, channel in rng.integers(0, sums.shape, (_SUMS_TRIED, sums.ndim)).tolist():
        taps = places[tuple(position)]
        if convolution.op is Op.DEPTHWISE_CONV2D:
            source, copy = divmod(channel, weight.shape[3])
            taps, weights = taps[source], weight[:, :, source, copy]
        else:
            weights = np.moveaxis(weight[channel], -1, 0)
        weights = weights.astype(np.int64) - weight_zp.item()
        live = (taps >= 0) & (weights != 0)
        taps, weights = taps[live], weights[live]
        if not taps.size or used[taps].any():
            continue
        used[taps] = True
        scale = Scale(
            int(multipliers[channel % multipliers.size]), int(shifts[channel % shifts.size])
        )
        total = int(sums[(*position, channel)])
        result = np.clip([(total * scale.multiplier) >> scale.shift], low, high - 1)
        change = int(rng.choice(thresholds(scale, result))) - total
        codes[taps] = _nudge(rng, codes[taps], weights, change, convolution.inputs[0].dtype.limits)
    return codes.astype(x.dtype)


def aim_at_rounding_steps(
    rng: Generator, case: Case, custom: CustomFunctions = NO_FUNCTIONS
) -> Case | None:
    """Solve for an input that puts a convolution's sums on either side of its rounding steps.

    None if the graph has no such convolution that reads an input as it is, or as unsigned.
    """
    found = _find(case.graph.main)
    if found is None:
        return None
    x, sums = evaluate(case.graph, case.inputs, [found[0].inputs[0], found[0].outputs[0]], custom)
    for index, given in enumerate(case.inputs):
        for flip in (0, np.iinfo(x.dtype).min) if given.dtype == x.dtype else ():
            if np.array_equal(given.ravel() ^ flip, x.ravel()):
                inputs = list(case.inputs)
                inputs[index] = (_aimed(rng, found, x, sums) ^ flip).reshape(given.shape)
                try:
                    evaluate(case.graph, inputs, custom=custom)
                except UnpredictableError:
                    return None
                return Case(case.graph, inputs)
    return None


def undecided(case: Case, custom: CustomFunctions = NO_FUNCTIONS) -> list[Array]:
    """For each integer output that float rounding leaves open anywhere, where it does."""
    return [
        np.not_equal(*expected.limits)
        for expected in expectations(case.graph, case.inputs, custom)
        if expected.limits is not None and not expected.dtype.is_float
    ]


def decided(rng: Generator, case: Case, custom: CustomFunctions = NO_FUNCTIONS) -> Case:
    """In an elementwise graph, replace inputs whose integer result is open by ones whose is not."""
    match undecided(case, custom):
        case [is_open] if not is_open.all() and all(x.shape == is_open.shape for x in case.inputs):
            donors = rng.choice(np.flatnonzero(~is_open), is_open.shape)
            return Case(case.graph, [np.where(is_open, x.take(donors), x) for x in case.inputs])
        case _:
            return case
