"""Large tensors, offsets and indices for the operators that move elements."""

from collections.abc import Iterator

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Drafter, Recipe, row_recipe
from tosa_lower.conformance.recipes.layout import concatenated, constant, moved, padded
from tosa_lower.conformance.recipes.sizes.edges import (
    BATCH,
    CHANNELS,
    IMAGES,
    LONG,
    VOLUME,
    Variants,
    main_rows,
    size_recipes,
    telling_places,
)
from tosa_lower.tosa_ir import DType, Op, ResizeMode, Value
from tosa_lower.tosa_ir.rules.layout import resize_type
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Shape

# Each shape with its longest axis.
_SHAPES = {
    name: (shape, int(np.argmax(shape)))
    for name, shape in {**IMAGES, "volume": VOLUME, "long": (1, LONG)}.items()
}
# The input's shape, then the scale, offset and border.
_RESIZES = {
    "batches": ((BATCH, 2, 2, 1), (2, 1, 2, 1), (0, 0), (0, 0)),
    "rows": ((1, BATCH, 2, 2), (4, 2, 1, 1), (-1, 0), (1, 0)),
    "columns": ((1, 2, BATCH, 2), (1, 1, 4, 2), (0, -1), (0, 1)),
    "fewer_rows": ((1, CHANNELS, 2, 1), (5, 19, 1, 1), (0, 0), (0, 0)),
    "fewer_columns": ((1, 2, CHANNELS, 1), (1, 1, 5, 19), (0, 0), (0, 0)),
    "fine_rows": ((1, 684, 1, 2), (2048, 683, 1, 1), (0, 0), (0, 0)),
    "fine_columns": ((1, 1, 684, 2), (1, 1, 2048, 683), (0, 0), (0, 0)),
    "greatest_scale": ((1, 2, 2, 1), (19, 1, 256, 1), (0, 0), (0, 0)),
    "channels": ((1, 1, 2, CHANNELS), (1, 1, 2, 1), (0, 0), (0, 0)),
    "volume": ((1, 34, 31, 17), (2, 1, 2, 1), (0, 0), (0, 0)),
}
# The shape of the values, and the number of indices.
_INDEXED = {
    "batches": ((BATCH, 3, 2), 2),
    "rows": ((2, CHANNELS, 2), CHANNELS),
    "channels": ((1, 3, CHANNELS), 2),
    "long": ((1, LONG, 1), 67),
    "volume": ((2, BATCH, 131), BATCH),
}


def _on(axis: int, rank: int, value: int, others: int) -> Shape:
    return tuple(value if index == axis else others for index in range(rank))


def _indexed(d: Draft, op: Op, row: Row, shape: Shape, count: int) -> Value:
    batch, rows, channels = shape
    places = [telling_places(d.rng, rows, count) for _ in range(batch)]
    if op is Op.GATHER:
        return d.gather(d.sample(row.input, shape), d.feed(places, DType.INT32))
    if count < rows:  # no row may be written twice
        places = (
            [np.unique(places[0])]
            if batch == 1
            else [d.rng.permutation(rows)[:count] for _ in places]
        )
    updates = d.sample(row.input, (batch, len(places[0]), channels))
    return d.scatter(d.sample(row.input, shape), d.feed(places, DType.INT32), updates)


def _resize(d: Draft, op: Op, row: Row, name: str, mode: ResizeMode) -> Value:
    shape, scale, offset, border = _RESIZES[name]
    x = d.feed(samples.moderate(d.rng, row.input, shape), row.input)
    return d.resize(x, scale=scale, offset=offset, border=border, mode=mode)


def _variants() -> dict[Op, tuple[Drafter, Variants]]:
    concat, pad, reshape, reverse, slices, tile, transpose = (
        dict[str, tuple[object, ...]]() for _ in range(7)
    )
    for name, (shape, axis) in _SHAPES.items():
        rank, length = len(shape), shape[axis]
        short = (axis + 1) % rank if shape[(axis + 1) % rank] > 1 else (axis - 1) % rank
        concat[name] = shape, axis, (length - 2, 3)
        pad[name] = shape, np.repeat(_on(axis, rank, 2, 0), 2), False
        reshape[name] = shape, (shape[short], -1)
        reverse[name] = shape, axis
        slices[name] = shape, _on(axis, rank, 1, 0), np.subtract(shape, _on(axis, rank, 2, 0))
        transpose[name] = shape, np.roll(range(rank), 1)
        if name not in ("volume", "whole_tiles"):
            small = np.minimum(shape, 2)
            pad[f"{name}_of_padding"] = small, np.repeat(_on(axis, rank, length, 0), 2), False
            slices[f"{name}_at_the_end"] = shape, np.subtract(shape, small), small
            tile[f"{name}_of_copies"] = small, _on(axis, rank, length, 1)
        if name != "long":
            tile[name] = shape, _on(short, rank, 2, 1)
        if name not in ("volume", "long", "whole_tiles"):
            concat[f"{name}_side_by_side"] = shape, short, (1, 2)
            pad[f"{name}_at_the_side"] = shape, np.repeat(_on(short, rank, 1, 0), 2), False
            reverse[f"{name}_across"] = shape, short
    transpose["matrix"] = (BATCH, BATCH + 2), (1, 0)
    return {
        Op.CONCAT: (concatenated, concat),
        Op.PAD: (padded, pad),
        Op.RESHAPE: (moved, reshape),
        Op.REVERSE: (moved, reverse),
        Op.SLICE: (moved, slices),
        Op.TILE: (moved, tile),
        Op.TRANSPOSE: (moved, transpose),
        Op.GATHER: (_indexed, _INDEXED),
        Op.SCATTER: (_indexed, _INDEXED),
        Op.CONST: (constant, {"channels": (IMAGES["channels"],), "long": ((LONG,),)}),
    }


def recipes() -> Iterator[Recipe]:
    for op, (draft, variants) in _variants().items():
        yield from size_recipes(op, draft, variants, ["channels"], main_rows(op)[:1])
        if "volume" in variants and op in (Op.TRANSPOSE, Op.CONCAT):
            yield row_recipe(
                op, main_rows(op)[1], "volume", draft, *variants["volume"], kind="size"
            )
    for row in OPERATORS[Op.RESIZE].rows:
        if row.input in (DType.FP16, DType.BF16):
            continue
        names = _RESIZES if row.input is DType.INT8 else ["fine_rows", "columns", "channels"]
        for mode in ResizeMode:
            for name in names if resize_type(row.input, mode) is row.output else ():
                variant = f"{mode.name.lower()}_{name}"
                yield row_recipe(Op.RESIZE, row, variant, _resize, name, mode, kind="size")
