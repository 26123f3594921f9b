"""Booleans as masks, which are int32 zeros and ones, for a target that has no SELECT."""

from collections.abc import Container

import numpy as np

from tosa_lower.tosa_ir import Builder, DType, Op, Operator, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_mappings.context import Context, Driver

_MOVES = (Op.CONCAT, Op.IDENTITY, Op.RESHAPE, Op.REVERSE, Op.SLICE, Op.TILE, Op.TRANSPOSE)


def compute_with_masks(editor: BlockEditor, driver: Driver, spared: Container[Operator]) -> None:
    """Give each boolean a mask, and compute from it the numbers that depend on the boolean.

    The booleans themselves are then dead, unless they are outputs.
    """
    masks: dict[Value, Value] = {}
    for operator in editor.nodes():
        values = [*operator.inputs, *operator.outputs]
        booleans = [value for value in operator.inputs if value.dtype is DType.BOOL]
        if (
            operator in spared
            or all(value.dtype is not DType.BOOL for value in values)
            or any(value.dtype.is_float or value.variable for value in values)
            or any(value not in masks for value in booleans)
        ):
            continue
        with editor.building(before=operator) as tosa:
            result = _computed(driver, tosa, operator, [masks.get(x, x) for x in operator.inputs])
        if result is not None and operator.outputs[0].dtype is DType.BOOL:
            masks[operator.outputs[0]] = result
        elif result is not None:
            editor.forward(operator, result)


def _computed(driver: Driver, tosa: Builder, operator: Operator, xs: list[Value]) -> Value | None:
    """The operator's result, or its mask, from inputs `xs` that have masks for booleans."""
    b, attributes = Context(driver, tosa, [], is_rounded=False), operator.attributes
    if operator.op in _MOVES:
        result = Value("", DType.INT32, operator.outputs[0].shape)
        tosa.block.operators.append(Operator(operator.op, xs, [result], attributes, tosa.location))
        return result
    match operator.op:
        case Op.CONST:
            return b.const(np.asarray(operator.outputs[0].data, np.int32), DType.INT32)
        case Op.PAD:
            padding = np.reshape(np.asarray(xs[1].data), (-1, 2)).tolist()
            return tosa.pad(xs[0], padding, xs[2])
        case Op.GATHER:
            return tosa.gather(*xs)
        case Op.CAST if operator.outputs[0].dtype is DType.BOOL:
            return tosa.abs(b.clamp(b.cast(xs[0], DType.INT32), -1, 1))
        case Op.CAST:
            return b.narrow(tosa.identity(xs[0]), operator.outputs[0].dtype)  # a tensor of its own
        case Op.SELECT:
            mask, first, second = (b.cast(x, DType.INT32) for x in xs)
            chosen = b.add(b.mul(first, mask), b.mul(second, b.sub(1, mask)))
            return b.narrow(chosen, xs[1].dtype)
        case Op.GREATER:
            return _greater(b, *xs)
        case Op.GREATER_EQUAL:
            return b.sub(1, _greater(b, xs[1], xs[0]))
        case Op.EQUAL:
            return b.sub(b.sub(1, _greater(b, *xs)), _greater(b, xs[1], xs[0]))
        case Op.LOGICAL_NOT:
            return b.sub(1, xs[0])
        case Op.LOGICAL_AND:
            return b.minimum(*xs)
        case Op.LOGICAL_OR:
            return b.maximum(*xs)
        case Op.LOGICAL_XOR:
            return tosa.abs(b.sub(*xs))
        case Op.REDUCE_ALL:
            return b.sub(1, b.minimum(tosa.reduce_sum(b.sub(1, xs[0]), attributes["axis"]), 1))
        case Op.REDUCE_ANY:
            return b.minimum(tosa.reduce_sum(xs[0], attributes["axis"]), 1)
    return None


def _greater(b: Context, x: Value, y: Value) -> Value:
    """x, clamped to y and y + 1, less y. Nothing overflows, even where y is the greatest int32."""
    above = b.add(b.minimum(y, DType.INT32.limits[1] - 1), 1)
    return b.sub(b.maximum(b.minimum(x, above), y), y)
