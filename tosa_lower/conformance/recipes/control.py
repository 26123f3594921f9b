"""Tests of control flow and variables. CUSTOM has none: the specification gives it no meaning."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import RUNS, Draft, Recipe, drafted, row_recipe
from tosa_lower.tosa_ir import Block, DType, Op, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Shape

_SHAPE = (3, 5)


def _inner(d: Draft, name: str, like: list[Value]) -> tuple[Draft, list[Value]]:
    builder = d.nested(name)
    return builder, [builder.input("", value.dtype, value.shape) for value in like]


def _returning(d: Draft, *outputs: Value) -> Block:
    d.block.outputs += outputs
    return d.block


def branch(d: Draft, condition: Value, x: Value, y: Value, prefix: str = "") -> list[Value]:
    then, (a, b) = _inner(d, f"{prefix}then", [x, y])
    then_block = _returning(then, then.reverse(a, 0), then.identity(b))
    otherwise, (a, b) = _inner(d, f"{prefix}else", [x, y])
    else_block = _returning(otherwise, otherwise.reverse(b, 1), otherwise.identity(a))
    return d.cond_if(condition, [x, y], then_block, else_block)


def _cond_if(d: Draft, dtype: DType, taken: bool) -> list[Value]:
    condition = d.feed(taken if dtype.is_float else [taken], DType.BOOL)
    return branch(d, condition, d.sample(dtype, _SHAPE), d.sample(dtype, _SHAPE))


def loop(d: Draft, iterations: int, nested: bool = False) -> list[Value]:
    """Fibonacci's recurrence: its two carried values change places on each pass."""
    carried = [d.feed([iterations], DType.INT32)]
    carried += [d.feed(samples.between(d.rng, -99, 99, _SHAPE), DType.INT32) for _ in range(2)]
    test, (count, _, _) = _inner(d, "condition", carried)
    condition = _returning(test, test.greater(count, test.const([0])))
    body, (count, a, b) = _inner(d, "body", carried)
    if nested:
        is_odd = body.cast(body.bitwise_and(count, body.const([1])), DType.BOOL)
        a, b = branch(body, is_odd, a, b, "inner_")
    block = _returning(body, body.sub(count, body.const([1])), body.identity(b), body.add(a, b))
    return d.while_loop(carried, condition, block)


def repeated(
    d: Draft, passes: int, values: list[Value], step: Callable[[Draft, list[Value]], list[Value]]
) -> list[Value]:
    """`values` after a WHILE_LOOP has taken them through `step` so many times."""
    carried = [d.feed([passes], DType.INT32), *values]
    test, (count, *_) = _inner(d, "condition", carried)
    condition = _returning(test, test.greater(count, test.const([0])))
    body, (count, *given) = _inner(d, "body", carried)
    block = _returning(body, body.sub(count, body.const([1])), *step(body, given))
    return d.while_loop(carried, condition, block)[1:]


def _variable(d: Draft, op: Op, row: Row) -> list[Value]:
    """VARIABLE gives the initial value; WRITE replaces it; READ tells two variables apart."""
    first, second = (
        d.variable(name, samples.anything(d.rng, row.input, _SHAPE), row.input)
        for name in ("first", "second")
    )
    if op is Op.VARIABLE:
        return [d.read(first)]
    d.write(first, d.sample(row.input, _SHAPE))
    return [d.read(first)] if op is Op.VARIABLE_WRITE else [d.read(second), d.read(first)]


def _update(d: Draft, op: Op, row: Row) -> Value:
    """As a stateful network does: read, compute, write back. The write must not come early."""
    state = d.variable("state", samples.anything(d.rng, row.input, _SHAPE), row.input)
    history = d.concat([d.read(state), d.sample(row.input, (1, _SHAPE[1]))], 0)
    d.write(state, d.slice(history, (1, 0), _SHAPE))
    return d.reverse(history, 1)


def _history(d: Draft, row: Row, shape: Shape) -> Value:
    """A row goes in on each run, and the oldest comes out."""
    state = d.variable("state", samples.anything(d.rng, row.input, shape), row.input)
    history = d.concat([d.read(state), d.sample(row.input, (1, shape[1]))], 0)
    d.write(state, d.slice(history, (1, 0), shape))
    return d.slice(history, (0, 0), (1, shape[1]))


def _exchange(d: Draft, row: Row) -> list[Value]:
    """Two variables with equal initial values, one of which takes the other's on each run."""
    initial = samples.anything(d.rng, row.input, _SHAPE)
    first, second = (d.variable(name, initial, row.input) for name in ("first", "second"))
    old = [d.read(first), d.read(second)]
    d.write(first, d.sample(row.input, _SHAPE))
    d.write(second, old[0])
    return old


def _written_twice(d: Draft, row: Row) -> list[Value]:
    """No output of this run depends on the last write, which must not be dropped for that."""
    state = d.variable("state", np.zeros(_SHAPE), row.input)
    before = d.read(state)
    d.write(state, d.sample(row.input, _SHAPE))
    between = d.read(state)
    d.write(state, d.reverse(between, 1))
    return [before, between]


def _never_written(d: Draft, row: Row) -> Value:
    state = d.variable("state", samples.anything(d.rng, row.input, _SHAPE), row.input)
    return d.concat([d.reverse(d.read(state), 0), d.sample(row.input, _SHAPE)], 0)


def _accumulated(d: Draft, row: Row) -> Value:
    state = d.variable("sum", np.zeros(_SHAPE), row.input)
    x = d.feed(samples.moderate(d.rng, row.input, _SHAPE), row.input)
    if row.input.is_float:
        total = d.add(d.read(state), x)
    else:
        wide = d.add(d.cast(d.read(state), DType.INT32), d.cast(x, DType.INT32))
        total = d.rescale(wide, row.input, 3 << 29, 31)
    d.write(state, total)
    return total


def _stateful_recipes() -> Iterator[Recipe]:
    drafts: dict[str, tuple[Any, ...]] = {
        "history": (_history, _SHAPE),
        "long_history": (_history, (2, 2053)),
        "exchange": (_exchange,),
        "written_twice": (_written_twice,),
        "never_written": (_never_written,),
        "accumulated": (_accumulated,),
    }
    for row, (name, (draft, *rest)) in product(OPERATORS[Op.VARIABLE].rows, drafts.items()):
        variant = f"{row.input}_{name}_runs"
        yield drafted("operator", Op.VARIABLE.name, variant, draft, row, *rest)._replace(runs=RUNS)


def recipes() -> Iterator[Recipe]:
    for dtype, taken in product((DType.INT8, DType.INT32, DType.FP16, DType.FP32), (True, False)):
        variant = f"{dtype}_{'then' if taken else 'else'}"
        yield drafted("operator", Op.COND_IF.name, variant, _cond_if, dtype, taken)
    for iterations in (0, 1, 2, 20):
        yield drafted("operator", Op.WHILE_LOOP.name, f"{iterations}_passes", loop, iterations)
    yield drafted("operator", Op.WHILE_LOOP.name, "nested", loop, 5, True)
    for op in (Op.VARIABLE, Op.VARIABLE_WRITE, Op.VARIABLE_READ):
        for row in OPERATORS[op].rows:
            yield row_recipe(op, row, "once", _variable)
            if op is Op.VARIABLE_WRITE:
                yield row_recipe(op, row, "update", _update)
    yield from _stateful_recipes()
