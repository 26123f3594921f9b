"""Long reductions and transforms, and short ones of which there are many."""

from collections.abc import Iterator
from math import prod

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, row_recipe
from tosa_lower.conformance.recipes.sizes.edges import (
    BATCH,
    CHANNELS,
    IMAGES,
    LONG,
    SIDE,
    main_rows,
    size_recipes,
    telling_places,
)
from tosa_lower.conformance.recipes.sizes.windows import terms
from tosa_lower.conformance.recipes.tensor import transform
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_ir.rules import tensor as rules
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

# A shape, and the axis to reduce.
_LAYOUTS = {
    "over_batches": ((BATCH, 2, 3, 4), 0),
    "over_rows": ((1, SIDE, 3, 4), 1),
    "over_columns": ((1, 3, SIDE, 4), 2),
    "over_channels": ((1, 2, 3, CHANNELS), 3),
    "over_whole_tiles": ((24, 256), 1),
    "every_place": ((BATCH, BATCH), 1),
    "batches": (IMAGES["batches"], 3),
    "rows": (IMAGES["rows"], 2),
    "columns": (IMAGES["columns"], 3),
    "channels": (IMAGES["channels"], 2),
}
_TRANSFORMS = {
    "batches": (BATCH, 2, 2),
    "rows": (1, 512, 2),
    "columns": (1, 2, 512),
    "square": (1, 32, 32),
}


def _lanes(d: Draft, op: Op, dtype: DType, count: int, length: int) -> Array:
    """`count` rows to reduce. In a search, each has its winner in another place."""
    shape, lanes = (count, length), np.arange(count)
    if op is Op.REDUCE_SUM:
        return terms(d, dtype, shape) if dtype.is_float else (terms(d, DType.INT16, shape) // 2) | 1
    if op is Op.REDUCE_PRODUCT:  # too large and too small in turn, so that the product stays near 1
        powers = d.rng.uniform(0.2, 0.25, shape) * (-1) ** np.arange(length)
        return samples.representable(d.rng.choice([-1, 1], shape) * 2**powers, dtype)
    places = telling_places(d.rng, length, count)
    if dtype is DType.BOOL:
        found = np.zeros(shape, bool)
        found[lanes, places] = lanes % 5 != 4
        return found if op is Op.REDUCE_ANY else ~found
    x = d.rng.integers(-120, -60, shape)
    winners = d.rng.integers(-50, 120, count)
    x[lanes, places] = winners
    if op is Op.ARGMAX:  # an equal in a later tile must not win
        x[lanes[1::2], d.rng.integers(places[1::2], length)] = winners[1::2]
    return -x if op is Op.REDUCE_MIN else x


def _reduce(d: Draft, op: Op, row: Row, shape: Shape, axis: int) -> Value:
    others = (*shape[:axis], *shape[axis + 1 :])
    lanes = _lanes(d, op, row.input, prod(others), shape[axis])
    x = np.moveaxis(lanes.reshape(*others, -1), -1, axis)
    result: Value = d.apply(op, d.feed(x, row.input), axis)
    return result


def recipes() -> Iterator[Recipe]:
    for op, signature in OPERATORS.items():
        if signature.rule in (rules.reduction, rules.argmax):
            is_search = op not in (Op.REDUCE_SUM, Op.REDUCE_PRODUCT)
            few = ["over_channels" if is_search else "channels"]
            yield from size_recipes(op, _reduce, _LAYOUTS, few)
            if op is not Op.REDUCE_PRODUCT:
                lanes = 3 if main_rows(op)[0].input.bits <= 8 else 1
                yield row_recipe(
                    op, main_rows(op)[0], "long", _reduce, (lanes, LONG), 1, kind="size"
                )
    for op in (Op.FFT2D, Op.RFFT2D):
        variants = {name: (shape, name == "columns") for name, shape in _TRANSFORMS.items()}
        yield from size_recipes(op, transform, variants, [])
