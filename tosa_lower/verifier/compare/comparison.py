"""Running a model and its graph side by side, one window of layers at a time."""

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float
from tosa_lower.verifier.compare.bounds import Bounds
from tosa_lower.verifier.compare.dumped import dumped_tensors
from tosa_lower.verifier.compare.following import FollowingObserver, by_tensor
from tosa_lower.verifier.compare.observers import DumpObserver, GraphObserver
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings
from tosa_lower.verifier.compare.rounding import NetworkRounding
from tosa_lower.verifier.compare.tally import Observation, Tally
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tie_rule import TieRule
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.compare.unread import UnreadCheck
from tosa_lower.verifier.compare.windows import Window, windows_of
from tosa_lower.verifier.inputs.dumps import Dump
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference

_Observer = GraphObserver | DumpObserver | FollowingObserver


class LayerComparison:
    """Adds each run to `tally`. No tensor outlives the last window that reads it."""

    def __init__(
        self,
        pairing: Pairing,
        panel: Panel,
        judge: Judge,
        settings: EvaluatorSettings,
        *,
        of_dumps: bool,
        bounds: Bounds,
        tolerates_ties: bool,
    ) -> None:
        self._pairing, self._judge = pairing, judge
        ties = TieRule(panel)
        self.tally = Tally(pairing, judge, ties, bounds.reached, tolerates_ties=tolerates_ties)
        self._rounding = NetworkRounding(pairing, judge, settings)
        self._unread = UnreadCheck(pairing, settings)
        self._windows: list[tuple[Window, Reference, _Observer]] = []
        for window in windows_of(pairing, settings.limits):
            graph = GraphObserver(pairing, window, judge, settings, exact_gates=not of_dumps)
            observer: _Observer = graph
            if of_dumps:
                observer = DumpObserver(window, pairing, panel, graph, bounds)
            elif pairing.source.has_ties:
                observer = FollowingObserver(window, pairing, panel, graph)
            self._windows.append((window, Reference(panel, window.part), observer))

    def add(self, inputs: Tensors, sample: int, step: int, dump: Dump | None = None) -> Tensors:
        """Compare one run, and give the oracle's outputs."""
        pairing, tally = self._pairing, self.tally
        tally.start_run(inputs, sample, step)
        self._rounding.start_run(inputs, step)
        right, ours = inputs, inputs
        outputs: dict[Tap, Array] = {}
        allowed: dict[Tap, Array] = {}
        for window, reference, observer in self._windows:
            if step == 0:
                reference.reset()
                observer.reset()
            right = reference.run(right)
            if len(self._windows) > 1:
                reference.unload()
            if dump:
                ours = ours | dumped_tensors(dump, pairing, window.taps)
            seen = observer.observe(right, ours)
            tally.add(seen)
            for tap in self._float_outputs(seen):
                outputs[tap], allowed[tap] = seen.in_network[tap], self._own_rounding(tap, seen)
            ours = ours | by_tensor(seen.in_network, pairing)
            right, ours = ({t: x for t, x in d.items() if t in window.kept} for d in (right, ours))
            del seen
        self._judge_outputs(outputs, allowed, right)
        if not (dump or tally.has_wrong_layer):
            self._unread.add(inputs, step)
        return right

    def _float_outputs(self, seen: Observation) -> list[Tap]:
        taps = self.tally.output_taps.values()
        return [tap for tap in taps if tap in seen.in_network and is_float(seen.in_network[tap])]

    def _own_rounding(self, tap: Tap, seen: Observation) -> Array:
        """What an output's last layer may add, whatever came before it."""
        own = gaps(seen.alone[tap], seen.right_alone[tap.tensor])
        if tap in seen.allowed:
            own[own > seen.allowed[tap]] = 0
        return self._judge.least_allowed(tap.tensor, seen.right) + own

    def _judge_outputs(
        self, outputs: dict[Tap, Array], allowed: dict[Tap, Array], right: Tensors
    ) -> None:
        tally = self.tally
        if not tally.has_wrong_layer:  # with one, there is nothing left to explain
            found = {
                tap: gaps(array, right[tap.tensor])
                for tap, array in outputs.items()
                if not tally.may_drift(tap.tensor)
            }
            self._rounding.allow(allowed, found, tally.inexact_taps(), tally.has_flips)
        for tap, array in outputs.items():
            tally.add_output(tap, array, right, allowed[tap])
