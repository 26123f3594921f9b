"""The TOSA operators of one layer, cut out as a graph with the source's types and shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tosa_lower.tosa_ir import Block, Builder, Graph, Operator, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.tosa_mappings.boundary import to_signed, to_unsigned
from tosa_lower.verifier.pairing import Pairing, Tap, at_boundary
from tosa_lower.verifier.probe import Probe, Reading, Settings


class Piece:
    """What leads to `tap` from the cuts before it, with whatever keeps its state."""

    def __init__(self, pairing: Pairing, tap: Tap) -> None:
        self._pairing, self.tap = pairing, tap
        main, count = pairing.graph.main, len(pairing.states)
        carried = main.inputs[len(main.inputs) - count :], main.outputs[len(main.outputs) - count :]
        self._following = dict(zip(*carried, strict=True))
        #: The graph's own operators and the cuts that they read, each in order.
        self.operators, self.inputs, self._states = self._walk()
        first = dict(zip(carried[0], pairing.states, strict=True))
        self.first_states = [first[value] for value in self._states]
        self._copies: dict[Value, Value] = {}
        self.graph = self._standalone()

    def run(self, steps: Sequence[Mapping[int, Array]], settings: Settings) -> Reading:
        """Every value of `graph` after the last step. A step has arrays by source tensor."""
        return run_stream(self.graph, self.first_states, self.arguments(steps), settings)

    def arguments(self, steps: Sequence[Mapping[int, Array]]) -> list[list[Array]]:
        return [[at_boundary(step[tap.tensor]) for tap in self.inputs] for step in steps]

    def _walk(self) -> tuple[list[Operator], list[Tap], list[Value]]:
        pairing, main = self._pairing, self._pairing.graph.main
        cuts = {tap.value: tap for tap in pairing.cuts.values()}
        if pairing.is_cut(self.tap):
            del cuts[self.tap.value]
        pending, seen, found = [self.tap.value], set[Value](), set[Operator]()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if value in self._following:
                pending.append(self._following[value])
            elif value not in cuts:
                makers = self._makers(value)
                found.update(makers)
                pending += [operand for maker in makers for operand in maker.inputs]
        # An operand that the source takes stays an input, even if the graph has no use for it.
        tensors = {cuts[value].tensor for value in seen if value in cuts}
        tensors.update(set(pairing.part(self.tap).inputs) - {self.tap.tensor})
        return (
            [op for op in main.operators if op in found],
            [pairing.cuts[tensor] for tensor in sorted(tensors)],
            [value for value in self._following if value in seen],
        )

    def _makers(self, value: Value) -> list[Operator]:
        if value.variable is None:
            return [self._pairing.makers[value]]
        operators = self._pairing.graph.main.operators
        return [op for op in operators if any(v.variable == value.variable for v in op.outputs)]

    def _copy(self, value: Value) -> Value:
        if value not in self._copies:
            self._copies[value] = replace(value)
        return self._copies[value]

    def _standalone(self) -> Graph:
        block, tensors = Block(), self._pairing.source.tensors
        for tap in self.inputs:
            b = Builder(block, "input")
            value = b.input(tensors[tap.tensor].name, tap.value.dtype, tap.info.shape)
            value = to_signed(b, value) if tap.is_lowered else value
            self._copies[tap.value] = _reshaped(b, value, tap.value.shape)
        block.inputs += map(self._copy, self._states)
        for op in self.operators:
            inputs = [self._copy(value) for value in op.inputs]
            # Another result of the same operator may be a cut, which has its copy already.
            outputs = [self._copy(value) for value in op.outputs]
            outputs = [replace(v, name="") if v in block.inputs else v for v in outputs]
            block.operators.append(replace(op, inputs=inputs, outputs=outputs))
        b = Builder(block, "output")
        value = _reshaped(b, self._copy(self.tap.value), self.tap.info.shape)
        value = to_unsigned(b, value, None) if self.tap.is_lowered else value
        value = b.identity(value) if value in block.inputs else value
        for other in self._copies.values():
            other.name = "" if other.name == tensors[self.tap.tensor].name else other.name
        value.name = tensors[self.tap.tensor].name
        block.outputs = [value, *(self._copy(self._following[state]) for state in self._states)]
        return Graph({"main": block, **self._called(block)})

    def _called(self, block: Block) -> dict[str, Block]:
        found = {}
        for name in (name for op in block.operators for name in op.called_blocks):
            found[name] = self._pairing.graph.blocks[name]
            found |= self._called(found[name])
        return found


def _reshaped(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    return value if value.shape == shape else b.reshape(value, shape)


def run_stream(
    graph: Graph, states: Sequence[Array], steps: Sequence[Sequence[Array]], settings: Settings
) -> Reading:
    """Every value of a graph's entry block after the last of `steps`."""
    made = [value for op in graph.main.operators for value in op.outputs if not value.variable]
    probe = Probe(graph, states, settings)
    for inputs in steps:
        reading = probe.step(inputs, [*graph.main.inputs, *made])
    return reading
