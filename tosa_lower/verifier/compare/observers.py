"""What is held against the oracle: a graph on our evaluator, or tensors from a device."""

from collections.abc import Iterable

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.compare.tally import Observation
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.reference import Reference


def _is_identical(results: dict[Tap, Array], right: Tensors) -> bool:
    return all(np.array_equal(array, right[tap.tensor]) for tap, array in results.items())


class GraphObserver:
    """Runs the graph as it stands, and again with the right operands put before every layer."""

    def __init__(self, pairing: Pairing, settings: EvaluatorSettings) -> None:
        self._pairing = pairing
        self._whole = Probe(pairing.graph, pairing.states, settings)
        self._isolated = Probe(pairing.graph, pairing.states, settings)
        self._is_stateful = bool(pairing.states or pairing.graph.variables())
        self._has_diverged = False

    def reset(self) -> None:
        self._whole.reset()
        self._isolated.reset()
        self._has_diverged = False

    def observe(self, right: Tensors) -> Observation:
        before = self._whole.remember()
        results, undefined = self._step(self._whole, right, ())
        if not self._has_diverged:  # so far, every layer has had the right operands
            if not undefined and _is_identical(results, right):
                return Observation(right, results, right, right, results, {})
            self._isolated.restore(before)
            self._has_diverged = self._is_stateful
        return Observation(right, results, right, right, *self.alone(right))

    def alone(self, operands: Tensors) -> tuple[dict[Tap, Array], dict[Tap, str]]:
        """Each layer's result from `operands`, and why any of them is undefined."""
        return self._step(
            self._isolated, operands, filter(self._pairing.is_cut, self._pairing.taps)
        )

    def _step(
        self, probe: Probe, given: Tensors, replaced: Iterable[Tap]
    ) -> tuple[dict[Tap, Array], dict[Tap, str]]:
        pairing = self._pairing
        inputs = [tap.to_graph(given[tap.tensor]) for tap in pairing.inputs]
        replacements = {tap.value: tap.to_graph(given[tap.tensor]) for tap in replaced}
        values, computed, failures = probe.step(
            inputs, [t.value for t in pairing.taps], replacements
        )
        results, undefined = {}, {}
        for tap in pairing.taps:
            is_own = pairing.is_result(tap)
            arrays = computed if is_own and tap.value in computed else values
            results[tap] = tap.to_source(arrays[tap.value])
            if tap.value in failures and (is_own or tap.value not in computed):
                undefined[tap] = failures[tap.value]
        return results, undefined


class DumpObserver:
    """Judges a device's layers by giving the oracle the operands that the device really had."""

    def __init__(self, pairing: Pairing, oracle: str) -> None:
        self._pairing, self._oracle = pairing, oracle
        self._part = pairing.source.part([tap.tensor for tap in pairing.taps], pairing.cuts)
        self._isolated: Reference | None = None

    def reset(self) -> None:
        if self._isolated:
            self._isolated.reset()

    def observe(self, right: Tensors, dumped: Tensors) -> Observation:
        results = {tap: dumped[tap.tensor] for tap in self._pairing.taps}
        if not self._part.is_stateful and _is_identical(results, right):
            return Observation(right, results, right, right, results, {})
        self._isolated = self._isolated or Reference(self._pairing.source, self._part, self._oracle)
        operands = right | dumped
        return Observation(right, results, operands, self._isolated.run(operands), results, {})
