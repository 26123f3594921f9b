"""Loops inside one layer's mapping."""

from collections.abc import Callable, Sequence
from copy import copy

from tosa_lower.tosa_ir import Block, DType, Op, Value
from tosa_lower.tosa_mappings.context import Context

#: Takes a context and the loop's values, and gives new ones for the first few; the rest stay.
#: It runs in a block of its own, so it can use no other value.
Body = Callable[..., Sequence[Value]]


def can_loop(b: Context) -> bool:
    return b.target.allows(Op.WHILE_LOOP)


def loop(b: Context, goes_on: Callable[..., Value], body: Body, *values: Value) -> list[Value]:
    """The values after `body` has run for as long as `goes_on` gives true."""

    def condition(inner: Context, *current: Value) -> list[Value]:
        return [inner.reshape(goes_on(inner, *current), ())]

    def iteration(inner: Context, *current: Value) -> list[Value]:
        return _updated(current, body(inner, *current))

    return b.tosa.while_loop(values, _block(b, condition, values), _block(b, iteration, values))


def repeat(b: Context, steps: range, body: Body, *values: Value) -> list[Value]:
    """The values after a run of `body` for each step, which it gets first, as an int32 [1, 1].

    The steps are unrolled for a target without WHILE_LOOP.
    """
    if len(steps) < 2 or not can_loop(b):
        current = list(values)
        for step in steps:
            current = _updated(current, body(b, b.const([[step]], DType.INT32), *current))
        return current

    def goes_on(inner: Context, step: Value, *_: Value) -> Value:
        return inner.tosa.logical_not(inner.equal(step, steps[-1] + steps.step))

    def counted(inner: Context, step: Value, *current: Value) -> list[Value]:
        return [inner.add(step, steps.step), *body(inner, step, *current)]

    return loop(b, goes_on, counted, b.const([[steps.start]], DType.INT32), *values)[1:]


def filled(b: Context, length: int, value: float, dtype: DType) -> Value:
    """A row [1, length] in which a loop collects its results."""
    return b.broadcast_to(b.const(value, dtype), (1, length))


def with_entry(b: Context, row: Value, index: Value, entry: Value) -> Value:
    """A row [1, length] with `entry` at `index`. Both are [1, 1]."""
    written = b.tosa.scatter(b.reshape(row, (1, -1, 1)), index, b.with_rank(entry, 3))
    return b.reshape(written, row.shape)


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
