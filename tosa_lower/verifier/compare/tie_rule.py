"""Codes that may fall either way, because the unrounded value is right at a tie.

Some formats leave the order of a float sum open, so no one rounding of it is the right one. Such
a code then changes what later layers are given. So each layer is judged on the operands that it
really had, and nothing can add up.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.sources.base import OperatorTrait, Part, Source, Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference


def keeping_groups_whole(source: Source, tensors: Collection[int]) -> set[int]:
    """Without the dequantized tensors whose codes are there too, as integer kernels read those."""

    def has_codes(real: int) -> bool:
        is_dequantized = OperatorTrait.DEQUANTIZES in source.traits(real)
        return is_dequantized and source.operators[source.producers[real]].inputs[0] in tensors

    return {tensor for tensor in tensors if tensor in source.inputs or not has_codes(tensor)}


def hides_ties(pairing: Pairing, tap: Tap) -> bool:
    """Whether a dump lacks rounded codes before a tap, so that nothing says how their ties fell."""
    source = pairing.source
    if not (source.has_ties and pairing.is_reduced):
        return False
    inner = set(source.roundings(pairing.part(tap))) - {tap.tensor}
    return any(cut.tensor in inner for cut in pairing.all_cuts)


class TieRule:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._source = panel, panel.source

    def settled(
        self, tensor: int, operands: Mapping[int, Array], expected: Array, actual: Array
    ) -> Array:
        """`expected`, with the `actual` element wherever a tie that falls otherwise gives it."""
        if not self._source.has_ties or np.array_equal(expected, actual):
            return expected
        settled = expected
        for other in self._results_at_ties(tensor, operands):
            settled = np.where(other.reshape(actual.shape) == actual, actual, settled)
            if np.array_equal(settled, actual):
                break
        return settled

    def reached(self, results: Mapping[Tap, Array], right: Tensors, earlier: set[int]) -> set[int]:
        """`earlier`, the rounded `results` that are not `right`, and all that comes from them."""
        source = self._source
        if not source.has_ties:
            return earlier
        reached = earlier | {
            tap.tensor
            for tap, array in results.items()
            if not np.array_equal(array, right[tap.tensor])
            and source.roundings(source.part([tap.tensor], right))
        }
        for op in source.operators:
            if not reached.isdisjoint(op.inputs):
                reached.update(op.outputs)
        return reached

    def _results_at_ties(self, tensor: int, operands: Mapping[int, Array]) -> Iterator[Array]:
        """The layer's result with the ties of one of its roundings all down, or all up."""
        source, panel = self._source, self._panel
        given = {t: operands[t] for t in keeping_groups_whole(source, operands.keys() - {tensor})}
        for codes in reversed(source.roundings(source.part([tensor], given))):
            if codes in given:
                continue
            part = source.part([codes], given)
            oracle = panel.judges.get(source.producers[codes], panel.leader)
            for side in source.tie_neighbours(part, oracle, self._reals(part, given)) or ():
                if codes == tensor:
                    yield side
                else:
                    rest = Reference(panel, source.part([tensor], {*given, codes}))
                    yield rest.run(given | {codes: side})[tensor]

    def _reals(self, part: Part, given: Tensors) -> list[Array]:
        coded = self._source.coded
        return [
            np.asarray(coded[t].dequantize(given[t]) if t in coded else given[t], order="C")
            for t in part.inputs
        ]
