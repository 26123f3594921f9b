"""Trying the Quantize of a float input at its ties, which sampled inputs keep clear of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tolerance import tie_clearance
from tosa_lower.verifier.compare.trial import Bench, Trial
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import OperatorTrait

_MOST_RUNS = 256


class TieResult(NamedTuple):
    at_ties: Difference
    fault: Fault | None


def input_quantizers(pairing: Pairing) -> Iterator[Tap]:
    """The layers that do nothing but quantize a float input."""
    source = pairing.source
    for tap in filter(pairing.is_cut, pairing.taps):
        if OperatorTrait.QUANTIZES in source.traits(tap.tensor) and tap.info.dtype.is_narrow:
            operand = source.operators[source.producers[tap.tensor]].inputs[0]
            if operand in source.inputs and source.info(operand).dtype.is_float:
                yield tap


def try_ties(bench: Bench, tap: Tap, *, must_be_exact: bool) -> TieResult:
    """Just beside a tie the code must be right. On it, it may be one off unless `must_be_exact`."""
    source, trial = bench.pairing.source, Trial(bench, tap)
    operand = source.operators[source.producers[tap.tensor]].inputs[0]
    dtype, at_ties = source.info(operand).dtype.numpy, Difference()
    for side in (-1, 1, 0) if dtype == np.float32 else (0,):
        for values in _near_ties(tap.info, side):
            fault = trial.run({operand: values.astype(dtype)})
            if fault and (side or must_be_exact or fault.difference.largest > 1):
                return TieResult(at_ties, fault)
            if not side:
                at_ties += fault.difference if fault else Difference(values.size)
    return TieResult(at_ties, None)


def _near_ties(info: TensorInfo, side: int) -> Iterator[Array]:
    """Real values halfway between two codes, or just to one `side` of that."""
    low, high = info.dtype.limits
    runs = min(-(-(high - low) // info.size), _MOST_RUNS)
    codes = np.linspace(low, high - 1, runs * info.size).round().reshape(runs, *info.shape)
    for run in codes:
        steps = run - info.along_axis(info.offset) + 0.5 + side * tie_clearance(info)
        yield np.asarray(steps * info.along_axis(info.scale))
