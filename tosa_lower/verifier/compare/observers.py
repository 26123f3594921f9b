"""What is held against the oracle: a graph on our evaluator, or tensors from a device."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float
from tosa_lower.verifier.compare.bounds import Bounds
from tosa_lower.verifier.compare.gates import with_exact_gates
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.compare.rounding import disturbed, widen
from tosa_lower.verifier.compare.tally import Observation
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tie_rule import hides_ties, keeping_groups_whole
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.compare.windows import Window
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference

Results = dict[Tap, Array]


class GraphObserver:
    """Runs a window as it stands, and again with the right operands put before every layer."""

    def __init__(
        self,
        pairing: Pairing,
        window: Window,
        judge: Judge,
        settings: EvaluatorSettings,
        *,
        exact_gates: bool = False,
    ) -> None:
        """With `exact_gates`, an LSTM that runs alone has none of its gates' allowed error."""
        self._pairing, self._window, self._judge = pairing, window, judge
        self._cuts = list(filter(pairing.is_cut, window.taps))
        self._whole = Probe(window.graph, pairing.states, settings)
        isolated = with_exact_gates(window.graph) if exact_gates else window.graph
        #: The two runs' states can then part while their results are still equal.
        self._has_other_gates = isolated is not window.graph
        self._isolated = Probe(isolated, pairing.states, settings)
        self._is_stateful = bool(pairing.states or window.graph.variables())
        self._has_diverged = self._has_other_gates
        self._rng = np.random.default_rng(0)
        self._before_alone = self._isolated.remember()

    def reset(self) -> None:
        self._whole.reset()
        self._isolated.reset()
        self._has_diverged = self._has_other_gates

    def observe(self, right: Tensors, ours: Tensors) -> Observation:
        """`ours` has what the graph computed before this window."""
        before = self._whole.remember()
        results, undefined = self.in_network(ours)
        if not self._has_diverged:  # so far, every layer has had the right operands
            given = {tap: ours[tap.tensor] for tap in self._window.inputs}
            if not undefined and _is_identical(given | results, right):
                return Observation(right, results, right, right, results, {}, {})
            self._isolated.restore(before)
            self._has_diverged = self._is_stateful
        alone, undefined = self.alone(right)
        allowed = self.allowed(right, alone, alone, right)
        return Observation(right, results, right, right, alone, undefined, allowed)

    def in_network(self, ours: Tensors) -> tuple[Results, dict[Tap, str]]:
        """Each layer's result as the graph stands, and why any of them is undefined."""
        return self._step(self._whole, ours, ())

    def alone(self, operands: Tensors) -> tuple[Results, dict[Tap, str]]:
        """Each layer's result from `operands`, and why any of them is undefined."""
        self._before_alone = self._isolated.remember()
        return self._step(self._isolated, operands, self._cuts)

    def allowed(self, operands: Tensors, alone: Results, found: Results, right: Tensors) -> Results:
        """The gap that each float in `found` may have. `alone` has just come from `operands`."""
        judge, allowed, beyond = self._judge, {}, {}
        for tap, array in found.items():
            if is_float(array) and (gap := gaps(array, right[tap.tensor])).any():
                allowed[tap] = judge.least_allowed(tap.tensor, right)
                gap[gap > judge.ceiling(tap.tensor, right)] = 0  # nothing can excuse these
                beyond[tap] = gap
        widen(allowed, beyond, self._movements(operands, {tap: alone[tap] for tap in beyond}))
        return {t: np.minimum(x, judge.ceiling(t.tensor, right)) for t, x in allowed.items()}

    def _movements(self, operands: Tensors, steady: Results) -> Iterator[Results]:
        """How far results move when their operands and state do so by the tolerance."""

        def shake(array: Array) -> Array:
            return disturbed(array, self._judge.share(array), self._rng)

        probe, after = self._isolated, self._isolated.remember()
        states, variables = self._before_alone
        read = {cut.tensor for tap in steady for cut in self._pairing.cuts_read(tap)}
        while True:
            probe.restore((list(map(shake, states)), {k: shake(x) for k, x in variables.items()}))
            shaken = operands | {tensor: shake(operands[tensor]) for tensor in sorted(read)}
            moved, _ = self._step(probe, shaken, self._cuts)
            probe.restore(after)
            yield {tap: gaps(moved[tap], array) for tap, array in steady.items()}

    def _step(
        self, probe: Probe, given: Tensors, replaced: Iterable[Tap]
    ) -> tuple[Results, dict[Tap, str]]:
        window = self._window
        inputs = [tap.to_graph(given[tap.tensor]) for tap in window.inputs]
        replacements = {tap.value: tap.to_graph(given[tap.tensor]) for tap in replaced}
        wanted = [tap.value for tap in window.taps]
        values, computed, failures = probe.step(inputs, wanted, replacements)
        results, undefined = {}, {}
        for tap in window.taps:
            is_own = self._pairing.is_result(tap)
            arrays = computed if is_own and tap.value in computed else values
            results[tap] = tap.to_source(arrays[tap.value])
            if tap.value in failures and (is_own or tap.value not in computed):
                undefined[tap] = failures[tap.value]
        return results, undefined


class DumpObserver:
    """Judges a device's layers by giving the oracle the operands that the device really had."""

    def __init__(
        self, window: Window, pairing: Pairing, panel: Panel, graph: GraphObserver, bounds: Bounds
    ) -> None:
        self._window, self._graph = window, graph
        self._held_to_graph = bounds.held_to_graph.intersection(window.taps)
        self._held_to_graph.update(tap for tap in window.taps if hides_ties(pairing, tap))
        given = keeping_groups_whole(pairing.source, pairing.cuts)
        self._part = pairing.source.part([tap.tensor for tap in window.taps], given)
        self._isolated = Reference(panel, self._part)
        self._has_floats = any(tap.info.dtype.is_float for tap in window.taps)

    def reset(self) -> None:
        self._isolated.reset()
        self._graph.reset()

    def observe(self, right: Tensors, dumped: Tensors) -> Observation:
        """`dumped` has the device's tensors of this window, and those that it reads."""
        results = {tap: dumped[tap.tensor] for tap in self._window.taps}
        is_right = all(np.array_equal(array, right[tensor]) for tensor, array in dumped.items())
        if is_right and not self._part.is_stateful:
            return Observation(right, results, right, right, results, {}, {})
        operands = right | dumped
        right_alone, allowed = self._isolated.run(operands), {}
        if not self._part.is_stateful:
            self._isolated.unload()
        if self._has_floats or self._held_to_graph:
            alone, _ = self._graph.alone(operands)
            right_alone = right_alone | {tap.tensor: alone[tap] for tap in self._held_to_graph}
            # The graph shows how the device's rounding can spread.
            allowed = self._graph.allowed(operands, alone, results, right_alone)
        return Observation(right, results, operands, right_alone, results, {}, allowed)


def _is_identical(results: Mapping[Tap, Array], right: Tensors) -> bool:
    return all(np.array_equal(array, right[tap.tensor]) for tap, array in results.items())
