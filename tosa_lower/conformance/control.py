"""Telling a backend that refuses invalid graphs from an adapter that fails on everything."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from tosa_lower.conformance import suite
from tosa_lower.conformance.case import Recipe
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.conformance.results import Result
from tosa_lower.conformance.suite import Test
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.tosa_ir import Target, check

_MOST_SUBJECTS = 8
_HAS_RUN = ("pass", "mismatch")


def _valid_relatives(refused: Sequence[Test]) -> Iterator[Recipe]:
    """Tests of the same operators and types, since a backend may have no others; then an ADD."""
    recipes = [r for r in default_recipes(Target.parse("all")) if r.kind == "operator"]
    types = {test.subject: "".join(map(str, test.input_types[:1])) for test in refused}
    step = -(-len(types) // _MOST_SUBJECTS)
    for subject, dtype in [*list(types.items())[::step], ("ADD", "int32")]:
        alike = [recipe for recipe in recipes if recipe.subject == subject]
        yield from ([r for r in alike if r.variant.startswith(dtype)] or alike)[:1]


def _written(recipe: Recipe, folder: Path) -> list[Test]:
    with np.errstate(all="ignore"):
        case = recipe.make(np.random.default_rng(0))
        expected = expectations(case.graph, case.inputs)
    suite.write_test(folder, recipe, case, check(case.graph, "all"), expected)
    return suite.find_tests(folder / recipe.name)


def discount_blind_refusals(
    results: Sequence[Result],
    tests: Mapping[str, Test],
    run: Callable[[list[Test]], Iterable[Result]],
) -> None:
    """Turn each refusal of an invalid graph into an error, unless the backend runs a valid one.

    If it ran none among `results`, it is given a few more, which are not reported.
    """
    refusals = [r for r in results if r.outcome == "pass" and not tests[r.name].is_valid]
    if not refusals or any(r.outcome in _HAS_RUN and tests[r.name].is_valid for r in results):
        return
    with tempfile.TemporaryDirectory() as folder:
        for recipe in _valid_relatives([tests[refusal.name] for refusal in refusals]):
            (control,) = run(_written(recipe, Path(folder)))
            if control.outcome in _HAS_RUN:
                return
    for refusal in refusals:
        refusal.outcome, refusal.output, refusal.expected = "error", control.output, None
        refusal.message = f"the backend fails on valid graphs too: {control.message}"
