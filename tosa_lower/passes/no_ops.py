"""Removing operators that give back their input."""

from tosa_lower.passes.rewrite import forward
from tosa_lower.tosa_ir import Block, NanMode, Op, Operator, Value

_SAME_WHEN_SHAPE_IS = frozenset({Op.IDENTITY, Op.RESHAPE, Op.SLICE, Op.PAD, Op.TILE, Op.CONCAT})


def _clamps_nothing(operator: Operator) -> bool:
    dtype, attributes = operator.inputs[0].dtype, operator.attributes
    bounds = attributes["min_val"], attributes["max_val"]
    if dtype.is_integer:
        return bounds == dtype.limits
    return bounds == (float("-inf"), float("inf")) and attributes["nan_mode"] == NanMode.PROPAGATE


def _unchanged_input(operator: Operator) -> Value | None:
    if operator.op in _SAME_WHEN_SHAPE_IS:
        shape = operator.inputs[0].shape
        unchanged = shape == operator.outputs[0].shape and -1 not in shape
    elif operator.op is Op.TRANSPOSE:
        unchanged = all(axis == place for place, axis in enumerate(operator.attributes["perms"]))
    else:
        unchanged = operator.op is Op.CLAMP and _clamps_nothing(operator)
    return operator.inputs[0] if unchanged else None


def remove_no_ops(block: Block) -> None:
    """Remove clamps to a type's whole range, and reshapes and the like that move nothing."""
    forward(block, _unchanged_input)


def merge_reshapes(block: Block) -> None:
    """Make each reshape of a reshape read the first one's input."""
    sources: dict[Value, Value] = {}
    for operator in block.operators:
        if operator.op is Op.RESHAPE:
            source = operator.inputs[0] = sources.get(operator.inputs[0], operator.inputs[0])
            if source.variable is None and operator.outputs[0].variable is None:
                sources[operator.outputs[0]] = source
