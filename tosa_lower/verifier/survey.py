"""Adding up, input by input, how each layer compares."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.comparison import Difference, Judge, is_float
from tosa_lower.verifier.pairing import Pairing, Tap
from tosa_lower.verifier.report import Layer, Output, Status
from tosa_lower.verifier.source import Tensors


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
    steps: list[Tensors]
    expected: Array
    actual: Array
    difference: Difference
    undefined: str = ""
    #: The layer is right, but float rounding before it changed its integers.
    is_drift: bool = False


@dataclass
class _Tally:
    in_network: Difference = field(default_factory=Difference)
    alone: Difference = field(default_factory=Difference)
    first: Array | None = None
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


class Survey:
    def __init__(self, pairing: Pairing, judge: Judge) -> None:
        self._pairing, self._judge = pairing, judge
        self._tallies = {tap: _Tally() for tap in pairing.taps}
        self._order = {tap: position for position, tap in enumerate(pairing.taps)}
        parts = map(pairing.part, pairing.taps if pairing.source.whole.is_stateful else ())
        self._remembered = {t for part in parts if part.is_stateful for t in part.inputs}
        self._history: list[Tensors] = []
        self._fault: Fault | None = None
        self._drift: Fault | None = None
        self.inputs_seen = 0

    def add(self, seen: Observation, sample: int, step: int) -> None:
        self.inputs_seen += 1
        del self._history[step:]
        for tap, tally in self._tallies.items():
            tally.watch(seen.right[tap.tensor])
            in_network = alone = self._judge.compare(tap.tensor, seen.in_network[tap], seen.right)
            if seen.alone is not seen.in_network or seen.right_alone is not seen.right:
                alone = self._judge.compare(tap.tensor, seen.alone[tap], seen.right_alone)
            if tap in seen.undefined:
                alone = alone.undefined()
            tally.in_network += in_network
            tally.alone += alone
            if alone.differing and self._precedes(tap, self._fault):
                arrays = seen.right_alone[tap.tensor], seen.alone[tap]
                steps = self._steps(tap, seen.operands)
                self._fault = Fault(tap, sample, step, steps, *arrays, alone)
                self._fault.undefined = seen.undefined.get(tap, "")
            is_integer = not is_float(seen.right[tap.tensor])
            if in_network.differing and is_integer and self._precedes(tap, self._drift):
                arrays = seen.right[tap.tensor], seen.in_network[tap]
                steps = self._steps(tap, seen.operands)
                self._drift = Fault(tap, sample, step, steps, *arrays, in_network, is_drift=True)
        self._history.append({tensor: seen.operands[tensor] for tensor in self._remembered})

    def add_fault(self, fault: Fault) -> None:
        """Count a fault that the search of all inputs found."""
        self._tallies[fault.tap].alone += fault.difference
        if self._precedes(fault.tap, self._fault):
            self._fault = fault

    @property
    def first_fault(self) -> Fault | None:
        """The earliest wrong layer. Without one, where an integer output began to differ."""
        changed = [o.difference for o in self.outputs() if o.difference.relative is None]
        return self._fault or (self._drift if any(d.differing for d in changed) else None)

    def outputs(self) -> list[Output]:
        source = self._pairing.source
        # An output's own tap comes after the inner one of the same tensor.
        last = {tap.tensor: tally for tap, tally in self._tallies.items()}
        named = zip(source.network.outputs, source.outputs, strict=True)
        return [Output(name, last[tensor].in_network) for name, tensor in named if tensor in last]

    def layers(self) -> Iterator[Layer]:
        source = self._pairing.source
        worst: dict[int, _Tally] = {}
        for tap, tally in self._tallies.items():
            if tap.tensor not in worst or tally.alone.differing > worst[tap.tensor].alone.differing:
                worst[tap.tensor] = tally
        by_operator = defaultdict(list)
        for tensor, tally in worst.items():
            by_operator[source.producers.get(tensor)].append(tally)
        for index in source.whole.operators:
            op = source.operators[index]
            layer = Layer(index, op.type, source.tensors[op.outputs[0]].name if op.outputs else "")
            if index in by_operator:
                self._fill(layer, by_operator[index])
            yield layer

    def _fill(self, layer: Layer, tallies: list[_Tally]) -> None:
        layer.in_network = sum((tally.in_network for tally in tallies), Difference())
        layer.alone = sum((tally.alone for tally in tallies), Difference())
        layer.status, layer.evidence = _status(layer.in_network, layer.alone), "sampled"
        firsts = [tally.first for tally in tallies if tally.first is not None]
        if all(map(_is_narrow, firsts)):
            total = max(layer.in_network.elements, 1)
            lowest, highest = sum(t.lowest for t in tallies), sum(t.highest for t in tallies)
            layer.saturation = lowest / total, highest / total
        if self.inputs_seen > 1:
            layer.varied = any(tally.varied for tally in tallies)
        elif any(first.size > 1 for first in firsts):
            layer.varied = any(bool((first != first.flat[0]).any()) for first in firsts)

    def _precedes(self, tap: Tap, fault: Fault | None) -> bool:
        return fault is None or self._order[tap] < self._order[fault.tap]

    def _steps(self, tap: Tap, operands: Tensors) -> list[Tensors]:
        earlier = self._history if self._pairing.part(tap).is_stateful else []
        return [*(operands | remembered for remembered in earlier), operands]


def _status(in_network: Difference, alone: Difference) -> Status:
    if alone.differing:
        return "differs"
    if in_network.differing:
        return "inherits"
    return "close" if in_network.largest or alone.largest else "exact"
