"""What a graph that was converted with `allow_error` claims of its layers, tap by tap."""

from tosa_lower import provenance
from tosa_lower.api.trades import Trade, checked_allowance, trades_of
from tosa_lower.verifier.compare.gates import approximate_gates, worst_error
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.results import VerifyResults
from tosa_lower.verifier.sources.base import OperatorTrait


class Bounds:
    """With `of_dumps`, it is a device's tensors that are judged."""

    def __init__(self, pairing: Pairing, *, of_dumps: bool = False) -> None:
        self._pairing = pairing
        self._trades = {
            trade.operator: trade
            for trade in (() if pairing.locations.foreign else trades_of(pairing.graph))
            if trade.operator is not None and provenance.parse(trade.layer)[0].role == "operator"
        }
        #: By tensor, the codes by which its layer may be off, given the right operands.
        self.steps: dict[int, int] = {}
        #: The dumped tensors that no bound holds for, so that they must equal the graph's.
        self.held_to_graph: set[Tap] = set()
        #: None for a unit that goes on to compute with a traded result, as in a partial dump.
        self._by_operator: dict[int, Trade | None] = {}
        for tap in pairing.taps if self._trades else ():
            self._add(tap, of_dumps)
        #: The tensors that a traded layer's error can reach.
        self.reached = self._reached()

    def apply(self, report: VerifyResults, allowed: int | None) -> None:
        """Give each traded layer its bound. It is not exact, even if no input shows its error."""
        broken = self._broken(None if allowed is None else checked_allowance(allowed))
        for layer in report.layers:
            if layer.evidence and layer.operator in self._by_operator:
                if trade := self._by_operator[layer.operator]:
                    layer.bound, layer.bound_applies_to = trade.bound, trade.applies_to
                if layer.status not in ("differs", "excused"):
                    layer.status = "bounded"
            if problem := broken.get(layer.operator):
                layer.status = "differs"
                report.broken_bounds.append(f"operator {layer.operator} {layer.type}: {problem}")

    def _broken(self, allowed: int | None) -> dict[int, str]:
        """By source operator, a claim that is more than `allowed`, or that a gate does not keep."""
        found = {
            operator: f"it claims a bound of {trade.bound}, and --allow-error is {allowed}"
            for operator, trade in self._trades.items()
            if allowed is not None and trade.bound > allowed
        }
        for gate in approximate_gates(self._pairing.editor) if self._trades else ():
            if (error := worst_error(gate)) > gate.steps and gate.origin.number is not None:
                found[gate.origin.number] = (
                    f"its {gate.gate.function} gate is up to {error:g} codes off, and its bound is"
                    f" {gate.steps}"
                )
        return found

    def _add(self, tap: Tap, of_dumps: bool) -> None:
        pairing, source = self._pairing, self._pairing.source
        computing, own = source.computing(pairing.part(tap)), pairing.fused_with(tap)
        members = {*computing, *(own if pairing.is_result(tap) else ())}
        traded = sorted(members & self._trades.keys())
        if not traded:
            return
        trade = max((self._trades[index] for index in traded), key=lambda t: t.bound)
        fused = own if traded[0] in own else set()
        after = [source.operators[i] for i in computing if i > traded[0] and i not in fused]
        ends_here = len(traded) == 1 and all(OperatorTrait.COPIES in op.traits for op in after)
        self._by_operator[source.producers.get(tap.tensor, -1)] = trade if ends_here else None
        if of_dumps and not (ends_here and trade.applies_to == "output"):
            self.held_to_graph.add(tap)
        elif trade.applies_to == "output":
            self.steps[tap.tensor] = trade.bound

    def _reached(self) -> set[int]:
        source, reached = self._pairing.source, set[int]()
        if self._trades and source.whole.is_stateful:  # any layer may read what a later one wrote
            return set(range(len(source.tensors)))
        for index in source.whole.operators if self._trades else ():
            op = source.operators[index]
            if index in self._trades or not reached.isdisjoint(op.inputs):
                reached.update(op.outputs)
        return reached
