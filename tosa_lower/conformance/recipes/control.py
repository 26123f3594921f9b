"""Tests of control flow and variables. CUSTOM has none: the specification gives it no meaning."""

from collections.abc import Iterator
from itertools import product

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted, row_recipe
from tosa_lower.tosa_ir import Block, DType, Op, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS

_SHAPE = (3, 5)


def _inner(d: Draft, name: str, like: list[Value]) -> tuple[Draft, list[Value]]:
    inner = d.nested(name)
    return inner, [inner.input("", value.dtype, value.shape) for value in like]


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
