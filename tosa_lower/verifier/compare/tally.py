"""Adding up, input by input, how each layer compares."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import is_float
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.results import Difference, Known, LayerResult, OutputResult, Status
from tosa_lower.verifier.sources.base import Source, Tensors

_Kind = Literal["wrong", "excused", "drift"]


class Observation(NamedTuple):
    """One input, as the oracle and as the graph or device under test saw it."""

    right: Tensors
    in_network: dict[Tap, Array]
    #: What each layer was given when it ran alone, what it should have made, and what it made.
    operands: Tensors
    right_alone: Tensors
    alone: dict[Tap, Array]
    #: Why TOSA does not define a layer's result.
    undefined: dict[Tap, str]


@dataclass
class Fault:
    """A wrong result. `steps` has the layer's operands, from the start of its stream."""

    tap: Tap
    sample: int | None
    step: int
    steps: list[Mapping[int, Array]]
    expected: Array
    actual: Array
    difference: Difference
    undefined: str = ""
    #: The layer is right, but float rounding before it changed its integers.
    is_drift: bool = False

    def of_the_oracle(self, source: Source) -> Known | None:
        """The explanation, if it is the oracle that is plainly wrong."""
        tensor, operands = self.tap.tensor, self.steps[-1]
        return source.known_oracle_fault(tensor, operands, self.expected, self.actual)


@dataclass
class _TapTally:
    in_network: Difference = field(default_factory=Difference)
    alone: Difference = field(default_factory=Difference)
    first: Array | None = None
    is_wrong: bool = False
    varied: bool = False
    lowest: int = 0
    highest: int = 0

    def watch(self, right: Array) -> None:
        if self.first is None:
            self.first = right
        elif not self.varied:
            self.varied = self.first.tobytes() != right.tobytes()
        if _is_narrow(right):
            self.lowest += int(np.count_nonzero(right == np.iinfo(right.dtype).min))
            self.highest += int(np.count_nonzero(right == np.iinfo(right.dtype).max))


def _is_narrow(array: Array) -> bool:
    return array.dtype.kind in "iu" and array.itemsize <= 2


class Tally:
    """The differences at every tap so far, and the earliest fault of each kind."""

    def __init__(self, pairing: Pairing, judge: Judge) -> None:
        self._pairing, self._judge = pairing, judge
        self._tallies = {tap: _TapTally() for tap in pairing.taps}
        self._order = {tap: position for position, tap in enumerate(pairing.taps)}
        taps = pairing.taps if pairing.source.whole.is_stateful else ()
        self._stateful = {tap: part for tap in taps if (part := pairing.part(tap)).is_stateful}
        self._history: list[Tensors] = []
        self._earliest: dict[_Kind, Fault] = {}
        self._inputs_seen = 0

    def add(self, seen: Observation, sample: int, step: int) -> None:
        self._inputs_seen += 1
        del self._history[step:]
        for tap, tally in self._tallies.items():
            right, right_alone = seen.right[tap.tensor], seen.right_alone[tap.tensor]
            tally.watch(right)
            in_network = alone = self._judge.compare(tap.tensor, seen.in_network[tap], seen.right)
            if seen.alone is not seen.in_network or seen.right_alone is not seen.right:
                alone = self._judge.compare(tap.tensor, seen.alone[tap], seen.right_alone)
            if undefined := seen.undefined.get(tap, ""):
                alone = alone.undefined()
            tally.in_network += in_network
            if alone.differing:
                place = tap, sample, step, self._steps(tap, seen.operands)
                self.add_fault(Fault(*place, right_alone, seen.alone[tap], alone, undefined))
                continue
            tally.alone += alone
            if in_network.differing and not is_float(right):
                place = tap, sample, step, self._steps(tap, seen.operands)
                drift = Fault(*place, right, seen.in_network[tap], in_network, is_drift=True)
                self._keep("drift", drift)
        operands = [tensor for part in self._stateful.values() for tensor in part.inputs]
        self._history.append({tensor: seen.operands[tensor] for tensor in operands})

    def add_fault(self, fault: Fault) -> None:
        tally = self._tallies[fault.tap]
        tally.alone += fault.difference
        is_excused = not fault.undefined and fault.of_the_oracle(self._pairing.source) is not None
        tally.is_wrong |= not is_excused
        self._keep("excused" if is_excused else "wrong", fault)

    @property
    def first_fault(self) -> Fault | None:
        """The earliest wrong layer. Without one, what made an output differ all the same."""
        differing = [out.difference for out in self.outputs() if out.difference.differing]
        kinds = {
            "wrong": True,
            "excused": bool(differing),
            "drift": any(difference.relative is None for difference in differing),
        }
        counted = {kind: fault for kind, fault in self._earliest.items() if kinds[kind]}
        return counted.get("wrong") or counted.get("excused") or counted.get("drift")

    def outputs(self) -> list[OutputResult]:
        source = self._pairing.source
        # An output's own tap comes after the inner one of the same tensor.
        last = {tap.tensor: tally for tap, tally in self._tallies.items()}
        named = zip(source.network.outputs, source.outputs, strict=True)
        return [
            OutputResult(name, last[tensor].in_network) for name, tensor in named if tensor in last
        ]

    def layers(self) -> Iterator[LayerResult]:
        source = self._pairing.source
        worst: dict[int, _TapTally] = {}
        for tap, tally in self._tallies.items():
            if tap.tensor not in worst or tally.alone.differing > worst[tap.tensor].alone.differing:
                worst[tap.tensor] = tally
        by_operator = defaultdict(list)
        for tensor, tally in worst.items():
            by_operator[source.producers.get(tensor)].append(tally)
        for index in source.whole.operators:
            op = source.operators[index]
            layer = LayerResult(
                index, op.type, source.tensors[op.outputs[0]].name if op.outputs else ""
            )
            if index in by_operator:
                self._fill(layer, by_operator[index])
            yield layer

    def _fill(self, layer: LayerResult, tallies: list[_TapTally]) -> None:
        layer.in_network = sum((tally.in_network for tally in tallies), Difference())
        layer.alone = sum((tally.alone for tally in tallies), Difference())
        layer.status = _status(layer.in_network, layer.alone, any(t.is_wrong for t in tallies))
        layer.evidence = "sampled"
        firsts = [tally.first for tally in tallies if tally.first is not None]
        if all(map(_is_narrow, firsts)):
            total = max(layer.in_network.elements, 1)
            lowest, highest = sum(t.lowest for t in tallies), sum(t.highest for t in tallies)
            layer.saturation = lowest / total, highest / total
        if self._inputs_seen > 1:
            layer.varied = any(tally.varied for tally in tallies)
        elif any(first.size > 1 for first in firsts):
            layer.varied = any(bool((first != first.flat[0]).any()) for first in firsts)

    def _keep(self, kind: _Kind, fault: Fault) -> None:
        kept = self._earliest.setdefault(kind, fault)
        if self._order[fault.tap] < self._order[kept.tap]:
            self._earliest[kind] = fault

    def _steps(self, tap: Tap, operands: Tensors) -> list[Mapping[int, Array]]:
        earlier = self._history if tap in self._stateful else []
        return [*(ChainMap(remembered, operands) for remembered in earlier), operands]


def _status(in_network: Difference, alone: Difference, is_wrong: bool) -> Status:
    if alone.differing:
        return "differs" if is_wrong else "excused"
    if in_network.differing:
        return "inherits"
    return "close" if in_network.largest or alone.largest else "exact"
