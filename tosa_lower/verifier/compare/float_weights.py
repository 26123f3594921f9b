"""Measuring what it changes that dynamic-range weights are converted to floats."""

from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference


class FloatWeightsGap:
    """Between the oracle's outputs with float weights, and those of the unchanged model."""

    def __init__(self, bench: Bench) -> None:
        self._source, self._judge = bench.pairing.source, bench.judge
        source, names = self._source, bench.panel.names
        able = [name for name in names if not source.foreseen_refusal(name, source.whole)]
        self._unchanged = Reference(Panel(source, able or names), source.whole, unchanged=True)
        self._gap: Difference | None = Difference()

    def add(self, inputs: Tensors, right: Tensors, step: int) -> None:
        if self._gap is None:
            return
        if step == 0:
            self._unchanged.reset()
        try:
            tensors = self._unchanged.run(inputs)
        except OracleError:
            self._gap = None
            return
        for tensor in (tensor for tensor in self._source.outputs if tensor in right):
            self._gap += self._judge.compare(tensor, right[tensor], tensors)

    def note(self) -> str:
        gap = self._gap
        note = (
            "dynamic-range weights convert to floats, so the oracle ran with its own reading of"
            " them as floats."
        )
        if gap is None:
            return f"{note} It cannot run the unchanged model"
        outputs = f"{gap.relative:.1e} of their magnitude" if gap.relative else f"{gap.largest:g}"
        return (
            f"{note} Left to itself it also quantizes the activations that meet them, which moves"
            f" its outputs by up to {outputs}"
        )
