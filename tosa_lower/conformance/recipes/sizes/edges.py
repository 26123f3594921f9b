"""The sizes to cross, and the types that cross them."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from tosa_lower.conformance.case import Drafter, Recipe, row_recipe
from tosa_lower.tosa_ir import DType, Op
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

# Each is odd and a little past a power of two, so that the last tile of any size is partly full.
KERNEL, BATCH, SIDE, CHANNELS, DEPTH, LONG = 19, 259, 517, 2053, 4099, 65543

#: Images that are long on one axis, and one whose tiles are all full.
IMAGES: dict[str, Shape] = {
    "batches": (BATCH, 1, 2, 2),
    "rows": (1, SIDE, 2, 2),
    "columns": (1, 2, SIDE, 2),
    "channels": (1, 1, 2, CHANNELS),
    "whole_tiles": (1, 2, 4, 256),
}
#: Past 65,536 elements, though no axis is long.
VOLUME = (2, 37, 29, 31)

_BULKY = re.compile("volume|long|whole_tiles|every_")
# Each of these is stored as another float type is.
LIKE_ANOTHER = {DType.BF16, DType.FP8E5M2}

Variants = Mapping[str, tuple[Any, ...]]


def main_rows(op: Op) -> list[Row]:
    """An operator's first row without floats, and its first in fp32."""
    rows = OPERATORS[op].rows
    rows = tuple(row for row in rows if DType.BOOL not in (row.input, row.output)) or rows
    integers = [row for row in rows if not row.input.is_float]
    return integers[:1] + [row for row in rows if row.input is DType.FP32][:1]


def size_recipes(
    op: Op,
    draft: Drafter,
    variants: Variants,
    few: Collection[str],
    main: Sequence[Row] | None = None,
) -> Iterator[Recipe]:
    """Rows share the variants so that the suite stays small.

    The first of the `main` rows has them all, the rest of those have all but the bulky ones, and
    other rows have just a `few`.
    """
    main = main or main_rows(op)
    for row, (name, arguments) in product(OPERATORS[op].rows, variants.items()):
        is_main = row == main[0] or (row in main and not _BULKY.search(name))
        if is_main or (name in few and not {row.input, row.output} & LIKE_ANOTHER):
            yield row_recipe(op, row, name, draft, *arguments, kind="size")


def telling_places(rng: Generator, length: int, count: int) -> Array:
    """`count` indices: all if they fit, else the ends, those around powers of two, and any."""
    if count >= length:
        return np.resize(rng.permutation(length), count)
    powers = 1 << np.arange(length.bit_length())[::-1]
    near = (powers[:, None] + [0, -1, 1]).ravel()
    places = [length - 1, 0, *near[near < length], *rng.integers(0, length, count)]
    return np.array(places[:count])
