"""Tests of what a compiler does before anything runs: folding, merging, and planning memory."""

from collections.abc import Iterator, Sequence

from tosa_lower.conformance.case import Recipe
from tosa_lower.conformance.recipes.compilers import (
    cancelling,
    folding,
    identities,
    memory,
    merging,
    pairs,
    surroundings,
    weights,
)


def recipes(operator_tests: Sequence[Recipe]) -> Iterator[Recipe]:
    yield from folding.recipes(operator_tests)
    yield from surroundings.recipes(operator_tests)
    for family in (identities, weights, merging, cancelling, pairs, memory):
        yield from family.recipes()
