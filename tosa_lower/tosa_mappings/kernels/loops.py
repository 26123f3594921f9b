"""Loops inside one layer's mapping."""

from collections.abc import Callable, Sequence
from copy import copy

from tosa_lower.tosa_ir import Block, DType, Op, Value
from tosa_lower.tosa_mappings.context import Context

__all__ = ["loop", "repeat"]

Body = Callable[..., Sequence[Value]]


def loop(b: Context, condition: Callable[..., Value], body: Body, *values: Value) -> list[Value]:
    """A WHILE_LOOP: the values after `body` has run for as long as `condition` gives true.

    Both take a Context and the loop's values. They run in blocks of their own, so they can use no
    other value. `body` returns new values for the first few; the rest stay as they are.
    """

    def scalar_condition(inner: Context, *current: Value) -> list[Value]:
        return [inner.reshape(condition(inner, *current), ())]

    def iteration(inner: Context, *current: Value) -> list[Value]:
        return _updated(current, body(inner, *current))

    return b.tosa.while_loop(
        values, _block(b, scalar_condition, values), _block(b, iteration, values)
    )


def repeat(b: Context, steps: range, body: Body, *values: Value) -> list[Value]:
    """The values after `body(b, step, *values)` has run for each step, an int32 [1, 1].

    `body` is otherwise as for `loop`. The steps are unrolled for a target without WHILE_LOOP.
    """
    if len(steps) < 2 or not b.target.allows(Op.WHILE_LOOP):
        current = list(values)
        for step in steps:
            current = _updated(current, body(b, b.const([[step]], DType.INT32), *current))
        return current

    def condition(inner: Context, step: Value, *_: Value) -> Value:
        return inner.tosa.logical_not(inner.equal(step, steps[-1] + steps.step))

    def counted(inner: Context, step: Value, *current: Value) -> list[Value]:
        return [inner.add(step, steps.step), *body(inner, step, *current)]

    return loop(b, condition, counted, b.const([[steps.start]], DType.INT32), *values)[1:]


def _updated(values: Sequence[Value], changed: Sequence[Value]) -> list[Value]:
    return [*changed, *values[len(changed) :]]


def _block(b: Context, body: Body, like: Sequence[Value]) -> Block:
    inner, name = copy(b), f"block{len(b.tosa.blocks)}"
    inner.tosa = b.tosa.nested(name)
    block = b.tosa.blocks[name] = inner.tosa.block
    inputs = [inner.tosa.input("", value.dtype, value.shape) for value in like]
    for result in body(inner, *inputs):
        is_taken = result in block.inputs or result in block.outputs or result.data is not None
        block.outputs.append(inner.tosa.identity(result) if is_taken else result)
    return block
