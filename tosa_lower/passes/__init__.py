"""Clean-ups from TOSA to TOSA. Each is optional, takes linear time and changes no result."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from inspect import signature

from tosa_lower.passes.chains import merge_clamps, merge_transposes
from tosa_lower.passes.constants import merge_duplicate_constants
from tosa_lower.passes.dead import remove_dead_operators
from tosa_lower.passes.no_ops import merge_reshapes, remove_no_ops
from tosa_lower.passes.pools import spread_global_pools
from tosa_lower.passes.shared_weights import share_weights
from tosa_lower.tosa_ir import Graph, Target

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


def optimize(graph: Graph, passes: Iterable[Pass] = PASSES, target: Target | str = "all") -> Graph:
    """Run `passes` on each block of a valid graph, in place, until none changes anything.

    A pass with a parameter `target` is given the Target. One that returns None is run only once.
    """
    pending = deque(
        partial(run, target=Target.parse(target)) if "target" in signature(run).parameters else run
        for run in passes
    )
    unchanged = 0  # passes that have run since the last change
    while unchanged < len(pending):
        run = pending.popleft()
        answers = [run(block) for block in graph.blocks.values()]
        if all(isinstance(answer, bool) for answer in answers):
            pending.append(run)
            unchanged = 0 if any(answers) else unchanged + 1
    return graph
