"""Removing operators whose results nothing uses."""

from tosa_lower.tosa_ir import Block
from tosa_lower.tosa_ir.edit import BlockEditor


def remove_dead_operators(block: Block) -> bool:
    """Keep what outputs, variables, custom operators and control flow need. Inputs all stay."""
    read = {value for operator in block.operators for value in operator.inputs}
    with BlockEditor(block) as editor:
        editor.erase_unused(*(op for op in block.operators if read.isdisjoint(op.outputs)))
    return editor.changed
