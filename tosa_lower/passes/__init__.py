"""Clean-ups from TOSA to TOSA. Each is optional, takes linear time and changes no result."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from inspect import signature

from tosa_lower.editing import require_progress
from tosa_lower.passes.chains import merge_clamps, merge_transposes
from tosa_lower.passes.constants import merge_duplicate_constants
from tosa_lower.passes.dead import remove_dead_operators
from tosa_lower.passes.no_ops import merge_reshapes, remove_no_ops
from tosa_lower.passes.pools import spread_global_pools
from tosa_lower.passes.shared_weights import share_weights
from tosa_lower.tosa_ir import Graph, Target
from tosa_lower.tosa_ir.graph import HasGraph, graph_of

__all__ = [
    "PASSES",
    "merge_duplicate_constants",
    "merge_reshapes",
    "optimize",
    "remove_dead_operators",
    "remove_no_ops",
]

#: Edits a Block in place, and says whether it changed anything. It may also take `target`.
Pass = Callable[..., bool | None]

PASSES: tuple[Pass, ...] = (
    spread_global_pools,
    merge_reshapes,
    merge_transposes,
    merge_clamps,
    remove_no_ops,
    remove_dead_operators,
    merge_duplicate_constants,
    share_weights,
)


def optimize(
    graph: Graph | HasGraph, passes: Iterable[Pass] = PASSES, target: Target | str = "all"
) -> Graph:
    """Run `passes` on each block of a valid graph, in place, until none changes anything.

    A pass with a parameter `target` is given the Target. One that returns None is run only once.
    """
    graph, target = graph_of(graph), Target.parse(target)
    pending = deque((run, "target" in signature(run).parameters) for run in passes)
    unchanged = 0  # passes that have run since the last change
    changes, size = Counter[int](), sum(len(block.operators) for block in graph.blocks.values())
    while unchanged < len(pending):
        run, takes_target = entry = pending.popleft()
        options = {"target": target} if takes_target else {}
        answers = [run(block, **options) for block in graph.blocks.values()]
        if all(isinstance(answer, bool) for answer in answers):
            pending.append(entry)
            unchanged = 0 if any(answers) else unchanged + 1
            changes[id(run)] += any(answers)
            require_progress(run, changes[id(run)], size)
    return graph
