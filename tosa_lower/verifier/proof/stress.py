"""Trying a layer that cannot be proved on many more operands than the network gives it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice

import numpy as np

from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.reference_runner.ops.arithmetic import RequireError
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import at_boundary, from_boundary, gaps
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.stacked import run_stacked
from tosa_lower.verifier.proof.unit import Unit
from tosa_lower.verifier.sources.base import OperatorTrait

_ELEMENTS = 1 << 18
_LEAST_RUNS, _MOST_RUNS = 2, 128
_FLOAT_SIZES = (300, 10, 1, 0.03)
_STACKED_ELEMENTS, _STACKS = 1 << 16, 16


def stress(unit: Unit) -> Fault | None:
    """For a layer of 8- or 16-bit codes, or of float32 throughout. Others may take indices."""
    infos, rng = [cut.info for cut in unit.cuts], np.random.default_rng(0)
    runs = min(max(_ELEMENTS // max(unit.size, unit.tap.info.size), _LEAST_RUNS), _MOST_RUNS)
    if infos and all(info.is_quantized and info.dtype.is_narrow for info in infos):
        candidates = _telling_codes(unit, rng, runs)
    elif infos and all(info.dtype is DataType.FLOAT32 for info in (*infos, unit.tap.info)):
        sizes = islice(cycle(_FLOAT_SIZES), min(runs, 4 * len(_FLOAT_SIZES)))
        candidates = ((rng.random(unit.size, np.float32) * 2 - 1) * size for size in sizes)
    else:
        return None
    # An oracle refuses some operands, as those below zero for a root.
    with suppress(OracleError, UnprovableError):
        for operands in candidates:
            fault = unit.attempt(operands - unit.zero_point)
            if fault and not fault.of_the_oracle(unit.source):
                return fault
    return None


def _telling_codes(unit: Unit, rng: np.random.Generator, runs: int) -> Iterator[Array]:
    """Operands for one run each: those on which a stack has differed, or else random ones."""
    with suppress(OracleError, UnprovableError, RequireError):
        yield from _differing_in_stacks(unit, rng)
        return
    yield from np.hstack([_codes(rng, cut.info, runs) for cut in unit.cuts])


def _differing_in_stacks(unit: Unit, rng: np.random.Generator) -> Iterator[Array]:
    """A softmax has few elements and rare faults, but it can take any number of rows."""
    source, result, (cut, *others) = unit.source, unit.tap.tensor, unit.cuts
    count = _STACKED_ELEMENTS // unit.size
    is_alone = len(unit.operators) == 1 and unit.part.inputs == [cut.tensor] and not others
    if not (count and is_alone and OperatorTrait.ALONG_ROWS in source.traits(result)):
        raise UnprovableError("it cannot be stacked")
    shape = (count * unit.size // cut.info.shape[-1], cut.info.shape[-1])
    oracle = unit.oracle(unit.part, dict.fromkeys((cut.tensor, result), shape))
    block, graph = unit.layer.graph.main, unit.graph(combine=False)
    for _ in range(_STACKS):
        codes = _codes(rng, cut.info, count)
        rows = codes.astype(cut.info.dtype.numpy)
        expected = oracle.run({cut.tensor: rows.reshape(shape)})[result].reshape(count, -1)
        stack = at_boundary(rows).reshape(count, *cut.info.shape)
        actual = from_boundary(run_stacked(block, graph, {block.inputs[0]: stack}), expected.dtype)
        if (gap := gaps(actual.reshape(count, -1), expected).max(axis=1)).any():
            yield codes[gap.argmax()]


def _codes(rng: np.random.Generator, info: TensorInfo, runs: int) -> Array:
    """A row for each run. Every other one has codes that lie close together, as scores do."""
    low, high = info.dtype.limits
    widths = np.rint((high - low) ** rng.uniform(0.3, 1, (runs, 1))).astype(np.int64)
    widths[::2] = high - low
    starts = rng.integers(low, high - widths, endpoint=True)
    return np.asarray(rng.integers(starts, starts + widths, (runs, info.size), endpoint=True))
