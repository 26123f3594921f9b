"""Following a graph through a network in which codes may fall either way at a tie."""

import numpy as np

from tosa_lower.verifier.compare.observers import GraphObserver, Results
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tally import Observation
from tosa_lower.verifier.compare.tie_rule import keeping_groups_whole
from tosa_lower.verifier.compare.windows import Window
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference


class FollowingObserver:
    """Runs a window as it stands, and gives the oracle the operands that each layer had there."""

    def __init__(
        self, window: Window, pairing: Pairing, panel: Panel, graph: GraphObserver
    ) -> None:
        source, self._pairing, self._graph = pairing.source, pairing, graph
        tapped = [tap.tensor for tap in window.taps]
        given = {*window.part.inputs, *(t for t in tapped if not source.is_constant(t))}
        self._isolated = Reference(panel, source.part(tapped, keeping_groups_whole(source, given)))
        self._keeps_oracle = len(tapped) == len(pairing.taps)

    def reset(self) -> None:
        self._graph.reset()

    def observe(self, right: Tensors, ours: Tensors) -> Observation:
        """`ours` has what the graph computed before this window."""
        results, undefined = self._graph.in_network(ours)
        if undefined:  # what follows from it would be blamed too
            return self._graph.observe(right, ours)
        own = ours | by_tensor(results, self._pairing)
        if all(np.array_equal(array, right[tensor]) for tensor, array in own.items()):
            operands = right_alone = right
        else:
            operands = right | own
            right_alone = self._isolated.run(operands)
        if not self._keeps_oracle:
            self._isolated.unload()
        allowed = self._graph.allowed(operands, results, results, right_alone)
        return Observation(right, results, operands, right_alone, results, {}, allowed)


def by_tensor(results: Results, pairing: Pairing) -> Tensors:
    """Of a tensor with several taps, the result at its cut."""
    cuts = {tap.tensor: array for tap, array in results.items() if pairing.is_cut(tap)}
    return {tap.tensor: array for tap, array in results.items()} | cuts
