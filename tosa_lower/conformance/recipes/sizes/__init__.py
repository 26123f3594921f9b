"""Tests that cross the sizes at which hardware starts a new tile, or runs out of a counter."""

from collections.abc import Iterator

from tosa_lower.conformance.case import Recipe
from tosa_lower.conformance.recipes.sizes import elementwise, layout, reductions, windows


def recipes() -> Iterator[Recipe]:
    for family in (elementwise, windows, reductions, layout):
        yield from family.recipes()
