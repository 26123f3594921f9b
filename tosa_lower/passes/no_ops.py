"""Removing operators that give back their input."""

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, NanMode, Op, Operator
from tosa_lower.tosa_ir.edit import BlockEditor

_SAME_WHEN_SHAPE_IS = frozenset({Op.IDENTITY, Op.RESHAPE, Op.SLICE, Op.PAD, Op.TILE, Op.CONCAT})


def _clamps_nothing(operator: Operator) -> bool:
    dtype, attributes = operator.inputs[0].dtype, operator.attributes
    bounds = attributes["min_val"], attributes["max_val"]
    if dtype.is_integer:
        return bounds == dtype.limits
    return bounds == (float("-inf"), float("inf")) and attributes["nan_mode"] == NanMode.PROPAGATE


def _rescales_nothing(operator: Operator) -> bool:
    x, *parameters = operator.inputs
    multiplier, shift, input_zp, output_zp = (value.data for value in parameters)
    if multiplier is None or shift is None or input_zp is None or output_zp is None:
        return False
    is_signed = not (
        operator.attributes["input_unsigned"] or operator.attributes["output_unsigned"]
    )
    # A wider value may be too large for the shift, which is an error that must stay.
    keeps_type = x.dtype is operator.outputs[0].dtype and x.dtype.bits <= 16
    if not (is_signed and keeps_type and input_zp == output_zp):
        return False
    return bool((shift >= 17).all() and (multiplier == 2.0**shift).all())


def _changes_nothing(operator: Operator) -> bool:
    if not operator.inputs:
        return False
    if operator.op is Op.RESCALE:
        return _rescales_nothing(operator)
    if operator.op in _SAME_WHEN_SHAPE_IS:
        shape = operator.inputs[0].shape
        return shape == operator.outputs[0].shape and -1 not in shape
    if operator.op is Op.TRANSPOSE:
        return all(axis == place for place, axis in enumerate(operator.attributes["perms"]))
    return operator.op is Op.CLAMP and _clamps_nothing(operator)


def remove_no_ops(block: Block) -> bool:
    """Remove clamps to a type's whole range, rescales by one, and reshapes that move nothing."""
    with BlockEditor(block) as editor:
        for operator in filter(_changes_nothing, editor.nodes()):
            editor.forward(operator, operator.inputs[0])
    return editor.changed


def merge_reshapes(block: Block) -> bool:
    """Make each reshape of a reshape read the first one's input."""
    with BlockEditor(block) as editor:
        for operator in editor.nodes():
            first = editor.producer(operator.inputs[0]) if operator.op is Op.RESHAPE else None
            if first and first.op is Op.RESHAPE and first.inputs[0].variable is None:
                editor.set_inputs(operator, [first.inputs[0], *operator.inputs[1:]])
                _keep_name(editor, first)
    return editor.changed


def _keep_name(editor: BlockEditor, reshape: Operator) -> None:
    """A reshape that goes may have the only name by which a source tensor can be found."""
    operand, result = reshape.inputs[0], reshape.outputs[0]
    is_free = not operand.name and operand.data is None and not editor.is_output(operand)
    if not is_free or editor.is_used(result):
        return
    name, result.name = result.name, ""
    stem = provenance.unshifted(name)
    reshaped = provenance.reshaped(stem, operand.shape) + name.removeprefix(stem)
    operand.name = name if provenance.has_steps(name) else reshaped
