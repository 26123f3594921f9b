"""Adding up, input by input, how each layer compares."""

import zlib
from collections import ChainMap, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tie_rule import TieRule
from tosa_lower.verifier.compare.tolerance import Judge, tie_clearance
from tosa_lower.verifier.results import Difference, Known, LayerResult, OutputResult, Status
from tosa_lower.verifier.sources.base import OperatorTrait, Source, Tensors

_Kind = Literal["wrong", "excused", "tie", "drift", "output"]


class Observation(NamedTuple):
    """Some layers on one input, as the oracle and as the graph or device under test saw them."""

    right: Tensors
    in_network: dict[Tap, Array]
    #: What each layer was given when it ran alone, what it should have made, and what it made.
    operands: Tensors
    right_alone: Tensors
    alone: dict[Tap, Array]
    #: Why TOSA does not define a layer's result.
    undefined: dict[Tap, str]
    #: For floats that are not equal alone, the gap that each element may have.
    allowed: dict[Tap, Array]


@dataclass
class Fault:
    """A wrong result. `steps` has the layer's operands, from the start of its stream."""

    tap: Tap
    #: The input's number, or None for operands that were made for this layer.
    sample: int | None
    step: int
    steps: list[Mapping[int, Array]]
    expected: Array
    actual: Array
    difference: Difference
    undefined: str = ""
    allowed: Array | None = None
    #: The layer is right, but floats before it were off. A float output's has no `steps`.
    is_drift: bool = False
    #: From a proof: the wrong element, its sum and channel, and what was found.
    index: tuple[int, ...] | None = None
    sum: int | None = None
    channel: int | None = None
    finding: str = ""

    def is_at_inner_ties(self, source: Source) -> bool:
        """Whether a Quantize is one code off, and only for computed floats that lie on a tie."""
        tensor, info = self.tap.tensor, self.tap.info
        if OperatorTrait.QUANTIZES not in source.traits(tensor) or self.difference.largest != 1:
            return False
        operand = source.operators[source.producers[tensor]].inputs[0]
        x = self.steps[-1].get(operand)
        if x is None or not is_float(x) or operand in source.inputs or not info.dtype.is_narrow:
            return False
        steps = x.astype(np.float64) / info.along_axis(info.scale) + info.along_axis(info.offset)
        distance = np.abs(steps - (self.expected.astype(np.float64) + self.actual) / 2)
        return bool((distance[self.expected != self.actual] < tie_clearance(info)).all())

    def of_the_oracle(self, source: Source) -> Known | None:
        """The explanation, if it is the oracle that is plainly wrong."""
        tensor, operands = self.tap.tensor, self.steps[-1]
        return source.known_oracle_fault(tensor, operands, self.expected, self.actual)


@dataclass
class _TapTally:
    in_network: Difference = field(default_factory=Difference)
    alone: Difference = field(default_factory=Difference)
    is_wrong: bool = False
    ties: int = 0
    #: Why the oracle is at fault, or why a difference is no fault.
    excuse: str = ""
    #: Checksums of the oracle's results. Two are enough to show that they vary.
    checksums: set[int] = field(default_factory=set)
    is_uniform: bool = True
    lowest: int = 0
    highest: int = 0

    def watch(self, right: Array) -> None:
        if not self.checksums:
            self.is_uniform = not (right != right.flat[0]).any()
        if len(self.checksums) < 2:
            self.checksums.add(zlib.crc32(np.ascontiguousarray(right).view(np.uint8).data))
        if right.dtype.kind in "iu" and right.itemsize <= 2:
            self.lowest += int(np.count_nonzero(right == np.iinfo(right.dtype).min))
            self.highest += int(np.count_nonzero(right == np.iinfo(right.dtype).max))


class Tally:
    """The differences at every tap so far, and the earliest fault of each kind."""

    def __init__(
        self,
        pairing: Pairing,
        judge: Judge,
        tie_rule: TieRule,
        traded: Container[int] = (),
        *,
        tolerates_ties: bool,
    ) -> None:
        """`traded` has the tensors that an allowed error can reach, and so may drift."""
        self._traded, self._strict = traded, judge.allowing({})
        self._pairing, self._judge, source = pairing, judge, pairing.source
        #: The graph does not claim to quantize a float on a tie as the oracle does.
        self._tolerates_ties = tolerates_ties and not source.has_ties
        self._tie_rule = tie_rule
        #: In this run, what comes from codes that are not the oracle's, and so may drift too.
        self._after_ties: set[int] = set()
        self._tallies = {tap: _TapTally() for tap in pairing.taps}
        self._order = {tap: position for position, tap in enumerate(pairing.taps)}
        taps = pairing.taps if source.whole.is_stateful else ()
        self._stateful = {tap: part for tap in taps if (part := pairing.part(tap)).is_stateful}
        #: By tensor. An output's own tap comes after the inner one of the same tensor.
        self.output_taps = {t.tensor: t for t in pairing.taps if t.tensor in source.outputs}
        self._float_outputs: dict[Tap, Difference] = defaultdict(Difference)
        #: The float tensors in which no run has had a finite element, so that any result passed.
        self.blind = {
            tap.tensor
            for tap in (*pairing.inputs, *pairing.taps)
            if tap.info.dtype.is_float
            and not source.is_constant(tap.tensor)
            and source.is_needed(tap.tensor)
        }
        #: Whether rounding has changed an integer in this stream.
        self.has_flips = False
        self._history: list[Tensors] = []
        self._earliest: dict[_Kind, Fault] = {}
        self._runs = self._sample = self._step = 0

    def start_run(self, inputs: Tensors, sample: int, step: int) -> None:
        self._runs, self._sample, self._step = self._runs + 1, sample, step
        self.has_flips &= step > 0
        del self._history[step:]
        self._look_for_numbers(inputs)
        self._after_ties.clear()

    def add(self, seen: Observation) -> None:
        self._look_for_numbers(seen.right)
        self._after_ties |= self._tie_rule.reached(seen.in_network, seen.right, self._after_ties)
        for tap, ours in seen.in_network.items():
            tally, right = self._tallies[tap], seen.right[tap.tensor]
            tally.watch(right)
            in_network = alone = self._strict.compare(tap.tensor, ours, seen.right)
            allowed, right_alone = seen.allowed.get(tap), self._with_ties_settled(tap, seen)
            if seen.alone is not seen.in_network or right_alone is not seen.right:
                alone = self._judge.compare(tap.tensor, seen.alone[tap], right_alone, allowed)
            if undefined := seen.undefined.get(tap, ""):
                alone = alone.undefined()
            tally.in_network += in_network
            place = tap, self._sample, self._step, self._steps(tap, seen.operands)
            if alone.differing:
                results = right_alone[tap.tensor], seen.alone[tap]
                fault = Fault(*place, *results, alone, undefined, allowed)
                if not (self._tolerates_ties and fault.is_at_inner_ties(self._pairing.source)):
                    self.add_fault(fault)
                    continue
                remedy = f"only --match {self._pairing.source.match_for_ties} is exact"
                tally.excuse, self.has_flips = f"a float fell on a tie, where {remedy}", True
                alone = replace(alone, differing=0)
                self._keep("tie", fault)
            tally.alone += alone
            if in_network.differing and not is_float(right):
                self.has_flips = True
                self._keep("drift", Fault(*place, right, ours, in_network, is_drift=True))
        operands = [tensor for part in self._stateful.values() for tensor in part.inputs]
        self._history.append({tensor: seen.operands[tensor] for tensor in operands})

    def _with_ties_settled(self, tap: Tap, seen: Observation) -> Tensors:
        expected = seen.right_alone[tap.tensor]
        settled = self._tie_rule.settled(tap.tensor, seen.operands, expected, seen.alone[tap])
        if settled is expected:
            return seen.right_alone
        self._tallies[tap].ties += int(np.count_nonzero(gaps(settled, expected)))
        return seen.right_alone | {tap.tensor: settled}

    def may_drift(self, tensor: int) -> bool:
        """Whether an allowed error, or in this run a tie, has reached a tensor."""
        return tensor in self._traded or tensor in self._after_ties

    def add_fault(self, fault: Fault) -> None:
        tally = self._tallies[fault.tap]
        tally.alone += fault.difference
        known = None if fault.undefined else fault.of_the_oracle(self._pairing.source)
        tally.is_wrong |= not known
        tally.excuse = known.explanation if known else ""
        self._keep("excused" if known else "wrong", fault)

    def add_output(self, tap: Tap, actual: Array, right: Tensors, allowed: Array) -> None:
        """Hold a float output of the whole network to the gaps that rounding explains."""
        difference = self._judge.compare(tap.tensor, actual, right, allowed)
        self._float_outputs[tap] += difference
        if difference.differing:
            fault = Fault(tap, self._sample, self._step, [], right[tap.tensor], actual, difference)
            self._keep("output", replace(fault, allowed=allowed, is_drift=True))

    def differs(self, tap: Tap) -> bool:
        return bool(self._tallies[tap].alone.differing)

    @property
    def has_wrong_layer(self) -> bool:
        return "wrong" in self._earliest

    def inexact_taps(self) -> list[Tap]:
        """Those whose floats have differed at all, given the right operands."""
        return [tap for tap, tally in self._tallies.items() if tally.alone.relative]

    @property
    def first_fault(self) -> Fault | None:
        """The earliest wrong layer. Without one, what made an output differ all the same."""
        differing = [out.difference for out in self.outputs() if out.difference.differing]
        counts: dict[_Kind, bool] = {
            "wrong": True,
            "excused": bool(differing),
            "tie": bool(differing),
            "drift": any(difference.relative is None for difference in differing),
            "output": True,
        }
        return next((self._earliest[k] for k in counts if counts[k] and k in self._earliest), None)

    def outputs(self) -> list[OutputResult]:
        source, results = self._pairing.source, []
        for name, tensor in zip(source.network.outputs, source.outputs, strict=True):
            if tap := self.output_taps.get(tensor):
                difference = self._float_outputs.get(tap, self._tallies[tap].in_network)
                results.append(OutputResult(name, difference))
        return results

    def layers(self) -> Iterator[LayerResult]:
        source = self._pairing.source
        worst: dict[int, Tap] = {}
        for tap, tally in self._tallies.items():
            other = worst.setdefault(tap.tensor, tap)
            if tally.alone.differing > self._tallies[other].alone.differing:
                worst[tap.tensor] = tap
        by_operator = defaultdict(list)
        for tensor, tap in worst.items():
            if tensor not in self.blind or self._tallies[tap].alone.differing:
                by_operator[source.producers.get(tensor)].append(tap)
        for index in source.whole.operators:
            op = source.operators[index]
            layer = LayerResult(
                index, op.type, source.tensors[op.outputs[0]].name if op.outputs else ""
            )
            if index in by_operator:
                self._fill(layer, by_operator[index])
            yield layer

    def _fill(self, layer: LayerResult, taps: list[Tap]) -> None:
        tallies = [self._tallies[tap] for tap in taps]
        layer.in_network = sum((tally.in_network for tally in tallies), Difference())
        layer.alone = sum((tally.alone for tally in tallies), Difference())
        layer.status = _status(layer.in_network, layer.alone, any(t.is_wrong for t in tallies))
        layer.evidence = "sampled"
        if layer.status != "differs":
            layer.remark = next((tally.excuse for tally in tallies if tally.excuse), "")
        layer.ties = sum(tally.ties for tally in tallies)
        if layer.ties and not layer.alone.differing:
            layer.status, layer.remark = "close", "some codes fell the other way at a tie"
        if all(tap.info.dtype.is_narrow for tap in taps):
            total = max(layer.in_network.elements, 1)
            lowest, highest = sum(t.lowest for t in tallies), sum(t.highest for t in tallies)
            layer.saturation = lowest / total, highest / total
        if self._runs > 1:
            layer.varied = any(len(tally.checksums) > 1 for tally in tallies)
        elif any(tap.info.size > 1 for tap in taps):
            layer.varied = not all(tally.is_uniform for tally in tallies)

    def _look_for_numbers(self, right: Tensors) -> None:
        self.blind -= {t for t in self.blind if t in right and np.isfinite(right[t]).any()}

    def _keep(self, kind: _Kind, fault: Fault) -> None:
        if fault.is_drift and self.may_drift(fault.tap.tensor):
            return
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
