"""One layer, or several that are compared as one, on both sides and over the same unknowns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.compare.layer_graph import LayerGraph
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.trial import Bench, Trial
from tosa_lower.verifier.proof import algebra
from tosa_lower.verifier.proof.algebra import UnprovableError, ValueRange
from tosa_lower.verifier.proof.graph_sums import GraphSums
from tosa_lower.verifier.sources.base import Part, Tensors
from tosa_lower.verifier.sources.reference import Reference
from tosa_lower.verifier.sources.sums import LinearForm


class Unit:
    """The unknowns are the elements of the cuts that the graph really reads.

    The model's side starts from those same tensors, so a proof also checks the wiring.
    """

    def __init__(self, bench: Bench, tap: Tap) -> None:
        pairing = bench.pairing
        self.bench, self.tap, self.source = bench, tap, pairing.source
        self.cuts = pairing.cuts_read(tap)
        #: For each tensor that a cut holds, the unknown at each of its elements.
        self.numbers: dict[int, Array] = {}
        self.size = 0
        earlier = pairing.taps[: pairing.taps.index(tap)]
        for cut in self.cuts:
            numbers = np.arange(self.size, self.size + cut.info.size).reshape(cut.info.shape)
            self.size += cut.info.size
            held = _of_numbers(cut).to_graph(numbers)
            for other in earlier:
                if other.value is cut.value and other.is_shifted == cut.is_shifted:
                    self.numbers[other.tensor] = _of_numbers(other).to_source(held)
            self.numbers[cut.tensor] = numbers
        infos = [cut.info for cut in self.cuts]
        self.zero_point = next((i.offset for i in infos if isinstance(i.offset, int)), 0)
        ends = [end - self.zero_point for info in infos for end in _limits(info)]
        self.span = ValueRange(min([0, *ends]), max([0, *ends]))

    @cached_property
    def operators(self) -> list[int]:
        """The model's operators that compute the result from the unknowns."""
        source, found = self.source, set()
        pending = [self.tap.tensor]
        while pending:
            tensor = pending.pop()
            if tensor in self.numbers or source.is_constant(tensor):
                continue
            if tensor in source.inputs or tensor not in source.producers:
                raise UnprovableError("the graph computes it from other tensors")
            if (index := source.producers[tensor]) not in found:
                op = source.operators[index]
                if op.variables or not all(map(source.is_plain, op.inputs)):
                    raise UnprovableError("it reads a variable, a list, or packed or complex data")
                found.add(index)
                pending += source.operands(index)
        made = {tensor for index in found for tensor in source.operators[index].outputs}
        if any(cut.tensor in made for cut in self.cuts):
            raise UnprovableError("the graph computes one of its results from another")
        return sorted(found)

    @cached_property
    def part(self) -> Part:
        return self.part_of(self.operators, [self.tap.tensor])

    def part_of(self, operators: Iterable[int], outputs: Iterable[int]) -> Part:
        """These operators with what prepares their constants, which may need a tensor's shape."""
        source = self.source
        inner = {tensor for index in operators for tensor in source.operators[index].outputs}
        return source.part(outputs, source.computed_tensors - (inner - self.numbers.keys()))

    @cached_property
    def layer(self) -> LayerGraph:
        return LayerGraph(self.bench.pairing, self.tap)

    def known(self) -> dict[int, LinearForm]:
        return {t: algebra.unknowns(x, self.zero_point) for t, x in self.numbers.items()}

    def graph(self, *, combine: bool) -> GraphSums:
        main, known = self.layer.graph.main, self.known()
        pairs = zip(main.inputs, self.layer.inputs, strict=True)
        inputs = {value: known[tap.tensor] for value, tap in pairs if tap in self.cuts}
        return GraphSums(main, inputs, self.span, combine=combine)

    def oracle(self, part: Part, shapes: Mapping[int, Shape] | None = None) -> "PartOracle":
        return PartOracle(self.bench, part, shapes or {})

    def constant(self, tensor: int) -> Array:
        """A tensor that depends on no input, as the oracle has it."""
        return self.oracle(self.part_of([], [tensor])).run({})[tensor]

    def random_unknowns(self) -> Array:
        rng = np.random.default_rng(0)
        codes = [rng.integers(*_limits(c.info), c.info.size, endpoint=True) for c in self.cuts]
        return np.concatenate(codes) - self.zero_point

    def attempt(self, unknowns: Array) -> Fault | None:
        """Run the real layer on both sides, with these values of the unknowns."""
        codes = unknowns + self.zero_point
        types = {tensor: self.source.info(tensor).dtype.numpy for tensor in self.numbers}
        operands = {t: np.asarray(codes[x]).astype(types[t]) for t, x in self.numbers.items()}
        return self._trial.run(operands)

    @cached_property
    def _trial(self) -> Trial:
        return Trial(self.bench, self.tap, self.part)


class PartOracle:
    """A part on its oracle. An input that is left out is needed only for its shape."""

    def __init__(self, bench: Bench, part: Part, shapes: Mapping[int, Shape]) -> None:
        infos = {tensor: bench.pairing.source.info(tensor) for tensor in part.inputs}
        self._zeros = {t: np.zeros(info.shape, info.dtype.numpy) for t, info in infos.items()}
        self._reference = Reference(bench.panel, part, shapes=shapes)

    def run(self, operands: Tensors) -> Tensors:
        return self._reference.run(self._zeros | operands)


def _of_numbers(tap: Tap) -> Tap:
    """The same layout, for the numbers of the elements."""
    return replace(tap, info=TensorInfo(tap.info.shape, DataType.SIGNED32), is_shifted=False)


def _limits(info: TensorInfo) -> tuple[int, int]:
    """Wider types are only copied, or refused for having too many values."""
    if info.dtype is DataType.BOOLEAN:
        return 0, 1
    return info.dtype.limits if info.dtype.is_narrow else (-(1 << 31), (1 << 31) - 1)
