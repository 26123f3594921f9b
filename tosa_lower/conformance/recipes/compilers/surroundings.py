"""Each operator among others: with operands that are needed again, and running more than once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from tosa_lower.conformance.case import Case, Draft, Recipe, drafted
from tosa_lower.conformance.recipes import control
from tosa_lower.tosa_ir import DType, Value

# One small test of an operator in which every operand that can be is an input.
_SOURCES = re.compile(
    r"/(?:(?:conv.d|\w+_conv2d|matmul|avg_pool2d|negate)_int8\w*_dynamic|table_int8_random"
    r"|\w+_(?:int8|int32|bool|fp32)\w*_(?:crossed|rank6|batched|3x7x19_axis1|3x4x8)"
    r"|max_pool2d_int8_same3x3|clamp_int8_inner|resize_int8_nearest_double"
    r"|rescale_int8_single_scale32_3|cast_int8_to_int32_edges)$"
)


def _copied(d: Draft, source: Case, operands: Sequence[Value]) -> list[Value]:
    """Add the source's operators, with `operands` for its inputs."""
    block = source.graph.main
    copies = dict(zip(block.inputs, operands, strict=True))
    for operator in block.operators:
        copies |= {value: replace(value, name="") for value in operator.outputs}
        inputs, outputs = (
            [copies[v] for v in side] for side in (operator.inputs, operator.outputs)
        )
        d.block.operators.append(replace(operator, inputs=inputs, outputs=outputs))
    return [copies[value] for value in block.outputs]


def _flipped(d: Draft, x: Value) -> Value:
    return d.reverse(x, len(x.shape) - 1)


def _needed_again(d: Draft, recipe: Recipe) -> list[Value]:
    """Every operand is an intermediate tensor, and is read once more after the operator."""
    source = recipe.make(d.rng)
    pairs = zip(source.inputs, source.graph.main.inputs, strict=True)
    operands = [_flipped(d, d.feed(np.flip(array, -1), value.dtype)) for array, value in pairs]
    return [*_copied(d, source, operands), *(_flipped(d, operand) for operand in operands[:3])]


def _in_a_loop(d: Draft, recipe: Recipe) -> list[Value]:
    """Every operand changes between the two passes, so nothing may be kept from the first."""
    source = recipe.make(d.rng)
    block = source.graph.main
    operands = [
        d.feed(x, value.dtype) for x, value in zip(source.inputs, block.inputs, strict=True)
    ]
    results = [d.const(np.zeros(value.shape), value.dtype) for value in block.outputs]

    def step(body: Draft, values: list[Value]) -> list[Value]:
        given = values[: len(operands)]
        return [*(_flipped(body, operand) for operand in given), *_copied(body, source, given)]

    return control.repeated(d, 2, [*operands, *results], step)[len(operands) :]


def _reordered(d: Draft, order: Sequence[int]) -> list[Value]:
    """Carried values that only change places, as if all were copied at once."""
    carried = [d.sample(DType.INT32, (3, 5)) for _ in order]
    return control.repeated(d, 5, carried, lambda body, old: [body.identity(old[i]) for i in order])


def recipes(operator_tests: Sequence[Recipe]) -> Iterator[Recipe]:
    sources: dict[str, Recipe] = {}
    for recipe in operator_tests:
        if _SOURCES.search(recipe.name):
            sources.setdefault(recipe.subject, recipe)
    for subject, source in sources.items():
        yield drafted("compiler", subject, "operands_needed_again", _needed_again, source)
        yield drafted("compiler", subject, "in_a_loop", _in_a_loop, source)
        if subject in ("CONV2D", "MATMUL", "ADD", "GATHER"):
            yield source._replace(kind="compiler", variant="several_runs", runs=2)
    for order in permutations(range(3)):
        variant = "order_" + "".join(map(str, order))
        yield drafted("compiler", "WHILE_LOOP", variant, _reordered, order)
