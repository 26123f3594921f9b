"""How deeply blocks call each other."""

from graphlib import CycleError, TopologicalSorter

from tosa_lower.tosa_ir.graph import Graph


def block_depths(graph: Graph) -> dict[str, int] | None:
    """The deepest nesting at which each block runs, callers first; None if they form a cycle."""
    callers: dict[str, list[str]] = {name: [] for name in graph.blocks}
    for name, block in graph.blocks.items():
        for operator in block.operators:
            for called in operator.called_blocks if operator.attributes else ():
                if called in callers:
                    callers[called].append(name)
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(callers).static_order():
            depths[name] = max((depths[caller] + 1 for caller in callers[name]), default=0)
    except CycleError:
        return None
    return depths
