"""Each common operator after each other one, since any pair may be fused or exchanged."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations, product

from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes.compilers.identities import Form
from tosa_lower.conformance.recipes.compilers.links import (
    LINKS,
    MOVES,
    REQUANTIZED,
    Link,
    customary,
)
from tosa_lower.tosa_ir import DType, Op, Value

# Equal axes, so that a rewrite which takes one for another still fits.
_IMAGE = (2, 4, 4, 4)
_DRAWS = 8
# These only follow themselves.
_RARE = {Op.TILE, Op.REVERSE}

_INNER = {Op.ADD, Op.MUL, Op.NEGATE, Op.CLAMP}

_CUBE = (4, 4, 4)
# Moves that keep the shape of a cube, so that one can be taken for another, or for none.
_CUBE_MOVES: dict[Op, list[Form]] = {
    Op.TRANSPOSE: [partial(Draft.transpose, perms=perms) for perms in permutations(range(3))],
    Op.REVERSE: [partial(Draft.reverse, axis=axis) for axis in range(3)],
    Op.RESHAPE: [lambda d, x: d.reshape(d.transpose(d.reshape(x, (8, 8)), (1, 0)), _CUBE)],
    Op.SLICE: [lambda d, x: d.slice(d.concat([d.reverse(x, 1), x], 2), (0, 0, 3), _CUBE)],
    Op.PAD: [lambda d, x: d.pad(d.slice(x, (0, 0, 0), (4, 3, 3)), [(0, 0), (0, 1), (1, 0)])],
}


def _joined(d: Draft, values: list[Value]) -> Value:
    """One output for many results, which keeps a test's folder small."""
    return d.concat([d.reshape(value, (-1,)) for value in values], 0)


def _pair(d: Draft, first: Link, second: Link) -> list[Value]:
    """Many draws of the pair's attributes. In the last, the tensor between them is an output."""
    x = d.feed(customary(d, first.input, _IMAGE), first.input)
    results = [second(d, middle := first(d, x)) for _ in range(_DRAWS)]
    return [_joined(d, results), middle]


def _with_moves(d: Draft, op: Op, dtype: DType, moves: list[Form]) -> Value:
    """An operator on matrices, with each move before each operand, and after its result."""
    x, y = (d.feed(customary(d, dtype, _CUBE), dtype) for _ in range(2))
    indices = d.const([d.rng.permutation(4) for _ in range(4)])

    def apply(x: Value, y: Value) -> Value:
        if op is Op.MATMUL:
            return d.matmul(x, y, a_zp=0 if dtype.is_float else 9, b_zp=0 if dtype.is_float else -4)
        if op is Op.ARGMAX:
            return d.tile(d.reshape(d.argmax(x, 1), (4, 1, 4)), (1, 4, 1))
        return d.gather(x, indices) if op is Op.GATHER else d.sub(x, y)

    results = []
    for move in moves:
        results += [apply(move(d, x), y), move(d, apply(x, y))]
        if op in (Op.MATMUL, Op.SUB):
            results += [apply(x, move(d, y)), apply(move(d, x), moves[-1](d, y))]
    return _joined(d, results)


def _rejoining(d: Draft, op: Op, dtype: DType) -> Value:
    """A tensor with a function of itself, as in an activation but with any constants."""
    x = d.feed(customary(d, dtype, (1, 1, 2, 8)), dtype)
    links = [link for link in LINKS if link.input is link.output is dtype and link.op in _INNER]
    results = []
    for link, order, _ in product(links, (1, -1), range(4)):
        results.append(d.apply(op, *[x, link(d, x)][::order]))
    return _joined(d, results)


def recipes() -> Iterator[Recipe]:
    for first, second in product([*LINKS, REQUANTIZED], LINKS):
        only_moves = first.op in MOVES and second.op in MOVES and first.input is not DType.INT8
        is_rare = bool({first.op, second.op} & _RARE) and first.op is not second.op
        if first.output is second.input and not only_moves and not is_rare:
            names = [first.op.name, *(["RESCALE"] if first is REQUANTIZED else []), second.op.name]
            variant = f"{first.input}_{first.output}_{second.output}_drawn"
            yield drafted("compiler", "_".join(names), variant, _pair, first, second)
    int8, fp32 = DType.INT8, DType.FP32
    users = (
        (Op.MATMUL, int8),
        (Op.MATMUL, fp32),
        (Op.GATHER, int8),
        (Op.ARGMAX, int8),
        (Op.SUB, DType.INT32),
    )
    for (op, dtype), (move, forms) in product(users, _CUBE_MOVES.items()):
        subject = f"{move.name}_{op.name}"
        yield drafted("compiler", subject, f"{dtype}_every_form", _with_moves, op, dtype, forms)
    for op, dtype in product((Op.MAXIMUM, Op.MINIMUM, Op.ADD, Op.SUB, Op.MUL), (DType.INT32, fp32)):
        yield drafted("compiler", op.name, f"{dtype}_rejoining", _rejoining, op, dtype)
