"""Merging an operator with one of its kind just before it."""

from collections.abc import Iterator

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, Op, Operator
from tosa_lower.tosa_ir.edit import BlockEditor


def merge_clamps(block: Block) -> bool:
    """A clamp of a clamp is one, from the first one's bounds as the second clamps them."""
    with BlockEditor(block) as editor:
        for first, second in _pairs(editor, Op.CLAMP):
            if first.attributes["nan_mode"] == second.attributes["nan_mode"]:
                least, most = second.attributes["min_val"], second.attributes["max_val"]
                for bound in ("min_val", "max_val"):
                    second.attributes[bound] = min(max(first.attributes[bound], least), most)
                _absorb(editor, first, second)
    return editor.changed


def merge_transposes(block: Block) -> bool:
    """A transpose of a transpose is one. `remove_no_ops` removes it if it then moves nothing."""
    with BlockEditor(block) as editor:
        for first, second in _pairs(editor, Op.TRANSPOSE):
            order = first.attributes["perms"]
            second.attributes["perms"] = tuple(order[axis] for axis in second.attributes["perms"])
            _absorb(editor, first, second)
    return editor.changed


def _pairs(editor: BlockEditor, op: Op) -> Iterator[tuple[Operator, Operator]]:
    """Operators of one kind, of which the second is all that uses the first."""
    for second in editor.nodes():
        first = editor.producer(second.inputs[0]) if second.op is op else None
        is_pair = first and first.op is op and first.inputs[0].variable is None
        if first and is_pair and editor.only_user(first.outputs[0]):
            yield first, second


def _absorb(editor: BlockEditor, first: Operator, second: Operator) -> None:
    second.location = provenance.merged(first.location, second.location)
    editor.set_inputs(second, first.inputs)
    editor.erase(first)
