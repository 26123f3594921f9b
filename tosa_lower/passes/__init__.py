"""Clean-ups from TOSA to TOSA. Each is optional, takes linear time and changes no result."""

from collections.abc import Callable, Iterable

from tosa_lower.passes.constants import merge_duplicate_constants
from tosa_lower.passes.dead import remove_dead_operators
from tosa_lower.passes.no_ops import merge_reshapes, remove_no_ops
from tosa_lower.tosa_ir import Block, Graph

__all__ = [
    "PASSES",
    "merge_duplicate_constants",
    "merge_reshapes",
    "optimize",
    "remove_dead_operators",
    "remove_no_ops",
]

Pass = Callable[[Block], None]

PASSES: tuple[Pass, ...] = (
    merge_reshapes,
    remove_no_ops,
    remove_dead_operators,
    merge_duplicate_constants,
)


def optimize(graph: Graph, passes: Iterable[Pass] = PASSES) -> Graph:
    """Run `passes` on each block of a valid graph, in place, and return the graph."""
    for run in passes:
        for block in graph.blocks.values():
            run(block)
    return graph
