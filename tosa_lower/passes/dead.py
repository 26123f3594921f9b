"""Removing operators whose results nothing uses."""

from tosa_lower.tosa_ir import Block, Op

# A custom operator may do anything, and a called block may write a variable.
_MAY_HAVE_EFFECTS = frozenset({Op.CUSTOM, Op.COND_IF, Op.WHILE_LOOP})


def remove_dead_operators(block: Block) -> None:
    """Keep what outputs, variables, custom operators and control flow need. Inputs all stay."""
    live = set(block.outputs)
    kept = []
    for operator in reversed(block.operators):
        if operator.op in _MAY_HAVE_EFFECTS or any(
            value in live or value.variable is not None for value in operator.outputs
        ):
            live.update(operator.inputs)
            kept.append(operator)
    block.operators[:] = reversed(kept)
