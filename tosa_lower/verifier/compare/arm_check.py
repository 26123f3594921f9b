"""Holding our evaluator to Arm's reference model, layer by layer."""

from dataclasses import replace

from tosa_lower import serializer
from tosa_lower.tosa_ir import Graph
from tosa_lower.verifier.arm_model import run_on_arm
from tosa_lower.verifier.arrays import gaps
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.observers import GraphObserver
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.compare.windows import whole_network
from tosa_lower.verifier.results import ArmResult
from tosa_lower.verifier.sources.base import Tensors


class ArmCheck:
    """Arm's model gets a copy of the graph with every tap as an output, and once the file itself.

    It starts each call from the first state, so it can follow only a stream's first step. It takes
    no file with open shapes.
    """

    def __init__(self, bench: Bench, data: bytes) -> None:
        pairing, _, judge, settings = bench
        self._pairing, self._data, self._judge = pairing, data, judge.allowing({})
        self._ours = GraphObserver(pairing, whole_network(pairing), judge, settings)
        main = pairing.graph.main
        inner = [tap.value for tap in pairing.taps if tap.value not in main.inputs]
        self._values = [*main.outputs, *(v for v in dict.fromkeys(inner) if v not in main.outputs)]
        tapped = Graph({**pairing.graph.blocks, "main": replace(main, outputs=self._values)})
        self._tapped = serializer.to_bytes(tapped)
        self.result = ArmResult()

    def add(self, given: Tensors) -> None:
        if not self.result.problem:
            try:
                self.result.problem = self._problem(given)
            except OracleError as refusal:
                self.result.problem = str(refusal)
            self.result.inputs += 1

    def _problem(self, given: Tensors) -> str:
        pairing, source = self._pairing, self._pairing.source
        inputs = [tap.to_graph(given[tap.tensor]) for tap in pairing.inputs] + pairing.states
        takes_file = not (self.result.inputs or pairing.has_open_shapes)
        plain = run_on_arm(self._data, inputs) if takes_file else []
        results = run_on_arm(self._tapped, inputs)
        if any(gaps(a, b).any() for a, b in zip(plain, results, strict=False)):
            return "it gives other outputs for the file than for the graph that we read from it"
        values = dict(
            zip([*pairing.graph.main.inputs, *self._values], inputs + results, strict=True)
        )
        theirs = {tap: tap.to_source(values[tap.value]) for tap in pairing.taps}
        operands = given | {tap.tensor: x for tap, x in theirs.items() if pairing.is_cut(tap)}
        self._ours.reset()
        for tap, ours in self._ours.alone(operands)[0].items():
            difference = self._judge.compare(
                tap.tensor, ours, {**operands, tap.tensor: theirs[tap]}
            )
            if difference.differing:
                index = source.producers.get(tap.tensor)
                return f"{'an output' if index is None else source.origin(index)}: {difference}"
        return ""
