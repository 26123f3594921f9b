"""Proving every layer of a network, and saying what that shows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from tosa_lower.verifier.compare.tally import Tally
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.trial import Bench
from tosa_lower.verifier.proof.outcome import Proof
from tosa_lower.verifier.proof.prover import prove
from tosa_lower.verifier.results import LayerResult


class NetworkProof:
    """Each layer is proved from the tensors before it, so together they prove the network."""

    def __init__(
        self, bench: Bench, tally: Tally, progress: Callable[[str, int, int], None]
    ) -> None:
        """A fault that a proof finds goes to `tally`."""
        self._pairing = pairing = bench.pairing
        self._proofs: dict[Tap, Proof] = {}
        for done, tap in enumerate(pairing.taps, start=1):
            proof = Proof(False, "")
            if not tally.differs(tap):
                proof = prove(bench, tap, partial(progress, "runs to prove one layer"))
            if proof.fault:
                tally.add_fault(proof.fault)
            self._proofs[tap] = proof
            progress("proving layers", done, len(pairing.taps))

    def is_whole(self, layers: Sequence[LayerResult]) -> bool:
        if self._pairing.source.whole.is_stateful or self._pairing.unread_operators():
            return False
        is_sampled = any(layer.evidence == "sampled" for layer in layers)
        return not is_sampled and all(proof.is_proved for proof in self._proofs.values())

    def mark_tapped(self, layers: Sequence[LayerResult]) -> None:
        """A layer is proved if every tap of its results is."""
        by_operator = defaultdict(list)
        for tap, proof in self._proofs.items():
            by_operator[self._pairing.source.producers.get(tap.tensor)].append(proof)
        for layer in layers:
            if layer.evidence and (proofs := by_operator.get(layer.operator)):
                weakest = min(proofs, key=lambda proof: proof.is_proved)
                is_proved = weakest.is_proved and layer.status in ("exact", "inherits", "close")
                layer.evidence = "proved" if is_proved else "sampled"
                layer.remark = layer.remark or weakest.remark

    def mark_untapped(self, layers: Sequence[LayerResult]) -> None:
        """One that left no tensor in the graph is proved if every unit that has it is."""
        pairing, source = self._pairing, self._pairing.source
        tapped = {tap.tensor for tap in (*pairing.inputs, *pairing.taps)}
        is_proved: dict[int, bool] = {}
        for tap, proof in self._proofs.items():
            for index in source.part([tap.tensor], tapped).operators:
                is_proved[index] = is_proved.get(index, True) and proof.is_proved
        for layer in layers:
            if layer.evidence is None and is_proved.get(layer.operator):
                layer.status, layer.evidence = "exact", "proved"
                layer.remark = "as part of the layers that read it"
