"""Running the operators that no output depends on, since they too can make a run undefined."""

from tosa_lower.errors import UnpredictableError, printable
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.sources.base import Tensors


class UnreadCheck:
    """A conversion has no such operators, so for most graphs this does nothing."""

    def __init__(self, pairing: Pairing, settings: EvaluatorSettings) -> None:
        self._pairing = pairing
        self._values = [value for op in pairing.unread_operators() for value in op.outputs]
        self._probe = Probe(pairing.graph, pairing.states, settings)

    def add(self, inputs: Tensors, step: int) -> None:
        """Raise UnpredictableError if one of them is undefined in this run."""
        if not self._values:
            return
        if step == 0:
            self._probe.reset()
        arrays = [tap.to_graph(inputs[tap.tensor]) for tap in self._pairing.inputs]
        failures = self._probe.step(arrays, self._values).failures
        if reason := next((failures[value] for value in self._values if value in failures), ""):
            raise UnpredictableError(
                printable(
                    f"an operator that no output depends on makes the run unpredictable ({reason});"
                    " remove it, or convert the model again"
                )
            )
