"""The TOSA operators of one layer, cut out as a graph with the source's types and layouts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, Builder, Graph, Operator, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import at_boundary
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe, Reading
from tosa_lower.verifier.compare.tap import Tap


class LayerGraph:
    """What leads to `tap` from the cuts before it, with whatever keeps its state."""

    def __init__(self, pairing: Pairing, tap: Tap) -> None:
        self._pairing, self.tap = pairing, tap
        main, count = pairing.graph.main, len(pairing.states)
        state_inputs = main.inputs[len(main.inputs) - count :]
        state_outputs = main.outputs[len(main.outputs) - count :]
        self._next_state = dict(zip(state_inputs, state_outputs, strict=True))
        #: The graph's own operators, the cuts that they read, and their states, each in order.
        self.operators, self.inputs, self._states = self._walk()
        first = dict(zip(state_inputs, pairing.states, strict=True))
        self.first_states = [first[value] for value in self._states]
        self.graph = self._standalone()

    def run(self, steps: Sequence[Mapping[int, Array]], settings: EvaluatorSettings) -> Reading:
        """Every value of `graph` after the last step. A step has arrays by source tensor."""
        return run_stream(self.graph, self.first_states, self.arguments(steps), settings)

    def arguments(self, steps: Sequence[Mapping[int, Array]]) -> list[list[Array]]:
        return [[at_boundary(step[tap.tensor]) for tap in self.inputs] for step in steps]

    def _walk(self) -> tuple[list[Operator], list[Tap], list[Value]]:
        pairing, cuts = self._pairing, self._pairing.cuts_before(self.tap)
        states: list[Value] = []
        while True:  # the next value of one state may need another state
            wanted = [self.tap.value, *(self._next_state[state] for state in states)]
            operators = pairing.editor.upstream(wanted, cuts)
            read = {value for operator in operators for value in operator.inputs}.union(wanted)
            if (needed := [state for state in self._next_state if state in read]) == states:
                break
            states = needed
        # An operand that the source takes stays an input, even if the graph has no use for it.
        tensors = {cuts[value].tensor for value in read if value in cuts}
        tensors.update(set(pairing.part(self.tap).inputs) - {self.tap.tensor})
        return operators, [pairing.cuts[tensor] for tensor in sorted(tensors)], states

    def _standalone(self) -> Graph:
        """A copy of the operators, between conversions from and to the source's own form."""
        pairing, tensors = self._pairing, self._pairing.source.tensors
        next_states = [self._next_state[state] for state in self._states]
        inner, copies = pairing.editor.extract(
            [*(tap.value for tap in self.inputs), *self._states],
            [self.tap.value, *next_states],
            pairing.graph.blocks,
        )
        block, converted = Block(), {}
        for tap in self.inputs:
            name = tensors[tap.tensor].name
            b = Builder(block, provenance.of_tensor("input", name))
            given = b.input(name, tap.value.dtype, tap.info.shape)
            converted[copies[tap.value]] = tap.build_to_graph(b, given)
        block.inputs += [copies[state] for state in self._states]
        for operator in inner.main.operators:
            inputs = [converted.get(value, value) for value in operator.inputs]
            block.operators.append(replace(operator, inputs=inputs))
        result, *next_states = (converted.get(value, value) for value in inner.main.outputs)
        name = tensors[self.tap.tensor].name
        b = Builder(block, provenance.of_tensor("output", name))
        result = self.tap.build_to_source(b, result)
        result = b.identity(result) if result in block.inputs else result
        for namesake in (value for value in copies.values() if value.name == name):
            namesake.name = ""
        result.name = name
        block.outputs = [result, *next_states]
        return Graph({**inner.blocks, "main": block})


def run_stream(
    graph: Graph,
    states: Sequence[Array],
    steps: Sequence[Sequence[Array]],
    settings: EvaluatorSettings,
) -> Reading:
    """Every value of a graph's entry block after the last of `steps`."""
    made = [value for op in graph.main.operators for value in op.outputs if not value.variable]
    probe = Probe(graph, states, settings)
    for inputs in steps:
        reading = probe.step(inputs, [*graph.main.inputs, *made])
    return reading
