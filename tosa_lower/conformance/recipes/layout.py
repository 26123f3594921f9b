"""Tests of the operators that move elements."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Drafter, Recipe, drafted, row_recipe
from tosa_lower.tosa_ir import DType, Op, ResizeMode, Value
from tosa_lower.tosa_ir.rules.layout import resize_type
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Shape

_RANK6 = (2, 3, 2, 3, 4, 5)

# The input's height and width, then the scale, offset and border.
_RESIZES = {
    "double": ((4, 5), (2, 1, 2, 1), (0, 0), (1, 1)),
    "half_pixel": ((5, 4), (4, 2, 8, 2), (-1, -3), (1, 3)),
    "align_corners": ((4, 6), (8, 3, 12, 5), (0, 0), (0, 0)),
    "shrink": ((16, 31), (2, 4, 2, 30), (1, 0), (-1, 0)),
    "uneven": ((6, 7), (3, 2, 5, 7), (4, -5), (-3, 0)),
    "fine": ((3, 4), (2048, 683, 2047, 1024), (-1, 2), (1, 5)),
    "one_pixel": ((1, 1), (6, 2, 4, 1), (-2, 0), (2, 3)),
}


def moved(d: Draft, op: Op, row: Row, shape: Shape, *arguments: Any) -> Value:
    result: Value = d.apply(op, d.sample(row.input, shape, specials=True), *arguments)
    return result


def concatenated(d: Draft, op: Op, row: Row, shape: Shape, axis: int, sizes: Shape) -> Value:
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    values = [d.sample(row.input, part, specials=True) for part in shapes]
    return d.concat(values + values[:1] * (len(values) == 3), axis)


def padded(d: Draft, op: Op, row: Row, shape: Shape, padding: Shape, dynamic: bool) -> Value:
    x = d.sample(row.input, shape, specials=True)
    candidates = samples.anything(d.rng, row.input, (64,))
    value = d.parameter(candidates[candidates != 0][0], row.input, dynamic)
    return d.pad(x, np.reshape(padding, (-1, 2)).tolist(), value)


def _gather(d: Draft, op: Op, row: Row, shape: Shape, count: int) -> Value:
    indices = d.feed(samples.between(d.rng, 0, shape[1] - 1, (shape[0], count)), DType.INT32)
    return d.gather(d.sample(row.input, shape, specials=True), indices)


def scattered(d: Draft, op: Op, row: Row, shape: Shape, count: int) -> Value:
    batch, rows, channels = shape
    indices = d.feed([d.rng.permutation(rows)[:count] for _ in range(batch)], DType.INT32)
    updates = d.sample(row.input, (batch, count, channels), specials=True)
    return d.scatter(d.sample(row.input, shape, specials=True), indices, updates)


def _resize(d: Draft, op: Op, row: Row, name: str, mode: ResizeMode) -> Value:
    size, scale, offset, border = _RESIZES[name]
    x = d.feed(samples.moderate(d.rng, row.input, (2, *size, 5)), row.input)
    return d.resize(x, scale=scale, offset=offset, border=border, mode=mode)


def constant(d: Draft, op: Op, row: Row, shape: Shape) -> Value:
    return d.const(samples.anything(d.rng, row.input, shape, specials=True), row.input)


def _shared_shape(d: Draft) -> list[Value]:
    """One CONST_SHAPE in two roles."""
    x = d.sample(DType.INT8, (2, 3))
    results = [d.reshape(x, (3, 2)), d.tile(x, (3, 2))]
    reshape, _, tile = d.block.operators[1:]
    tile.inputs[1] = reshape.inputs[1]
    del d.block.operators[2]
    return results


_INDEXED = {"batched": ((3, 11, 5), 7), "long": ((1, 700, 2), 301), "all": ((2, 9, 33), 9)}
_VARIANTS: dict[Op, tuple[Drafter, dict[str, tuple[Any, ...]]]] = {
    Op.CONCAT: (
        concatenated,
        {
            "single": ((4, 5), 1, (5,)),
            "first_axis": ((0, 3, 5), 0, (2, 1)),
            "channels": ((2, 3, 3, 0), 3, (3, 17, 1)),
            "rank6": (_RANK6, 2, (1, 2)),
            "longest_list": ((2, 0), 1, (1, 2) * 32),
        },
    ),
    Op.PAD: (
        padded,
        {
            "rank1": ((7,), (3, 0), False),
            "image": ((2, 4, 5, 3), (0, 0, 1, 2, 2, 1, 0, 0), False),
            "rank6": (_RANK6, (1, 0, 0, 1, 0, 0, 2, 0, 0, 0, 1, 2), False),
            "nothing": ((3, 4), (0, 0, 0, 0), False),
            "dynamic": ((3, 4), (0, 2, 1, 1), True),
        },
    ),
    Op.RESHAPE: (
        moved,
        {
            "flatten": ((2, 3, 5, 7), (2, 105)),
            "rank6": ((24, 30), _RANK6),
            "to_rank0": ((1, 1), ()),
            "from_rank0": ((), (1, 1, 1)),
        },
    ),
    Op.REVERSE: (
        moved,
        {
            "rank1": ((67,), 0),
            "rank6": (_RANK6, 3),
            **{f"axis{i}": ((4, 5, 19), i) for i in range(3)},
        },
    ),
    Op.SLICE: (
        moved,
        {
            "last": ((67,), (66,), (1,)),
            "inner": ((3, 6, 7, 21), (1, 2, 1, 3), (2, 3, 5, 17)),
            "rank6": (_RANK6, (1, 0, 1, 1, 0, 2), (1, 2, 1, 2, 4, 3)),
            "whole": ((4, 5), (0, 0), (4, 5)),
        },
    ),
    Op.TILE: (
        moved,
        {
            "rank1": ((5,), (7,)),
            "each_axis": ((2, 3, 5), (3, 2, 4)),
            "rank6": ((2, 1, 2, 3, 1, 2), (1, 3, 2, 1, 2, 2)),
        },
    ),
    Op.TRANSPOSE: (
        moved,
        {
            "matrix": ((19, 35), (1, 0)),
            "cube": ((4, 4, 4), (1, 2, 0)),
            "to_nchw": ((2, 5, 7, 3), (0, 3, 1, 2)),
            "rank6": (_RANK6, (4, 0, 5, 2, 1, 3)),
            "unchanged": ((3, 4), (0, 1)),
        },
    ),
    Op.GATHER: (_gather, _INDEXED),
    Op.SCATTER: (scattered, _INDEXED),
    Op.CONST: (constant, {"rank0": ((),), "odd": ((3, 5, 7),), "large": ((41, 101),)}),
}


def recipes() -> Iterator[Recipe]:
    for op, (draft, variants) in _VARIANTS.items():
        for row in OPERATORS[op].rows:
            for name, arguments in variants.items():
                yield row_recipe(op, row, name, draft, *arguments)
    for row in OPERATORS[Op.RESIZE].rows:
        for mode in ResizeMode:
            for name in _RESIZES if resize_type(row.input, mode) is row.output else ():
                yield row_recipe(Op.RESIZE, row, f"{mode.name.lower()}_{name}", _resize, name, mode)
    yield drafted("operator", Op.CONST_SHAPE.name, "shared", _shared_shape)
