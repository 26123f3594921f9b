"""Telling a backend that refuses some graphs from an adapter that fails on everything."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from tosa_lower.conformance import suite
from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.conformance.results import Result
from tosa_lower.conformance.suite import Test
from tosa_lower.tosa_ir import Target

#: The outcomes of a valid graph that show that the adapter works.
HAS_RUN = ("pass", "mismatch")

#: Nearly every backend runs one of these.
_STAPLES = (("ADD", "int32"), ("CONV2D", "int8"), ("ADD", "fp32"))
_MOST_RELATIVES = 6


def control_tests(refused: Sequence[Test] = ()) -> Iterator[tuple[Recipe, Case]]:
    """Small valid tests: first like the `refused`, since a backend may have no other operators."""
    recipes = [r for r in default_recipes(Target.parse("all")) if r.kind == "operator"]
    types = {test.subject: "".join(map(str, test.input_types[:1])) for test in refused}
    step = -(-len(types) // _MOST_RELATIVES) or 1
    for subject, dtype in dict.fromkeys([*list(types.items())[::step], *_STAPLES]):
        alike = [recipe for recipe in recipes if recipe.subject == subject]
        for recipe in ([r for r in alike if r.variant.startswith(dtype)] or alike)[:1]:
            with np.errstate(all="ignore"):
                case = recipe.make(np.random.default_rng(0))
            yield recipe, case


def discount_blind_refusals(
    results: Sequence[Result],
    tests: Mapping[str, Test],
    run: Callable[[list[Test]], Iterable[Result]],
    *,
    will_be_expected: bool,
) -> None:
    """Turn each refusal that would pass into an error, unless the backend runs a valid graph.

    If it ran none among `results`, it is given a few more, which are not reported.
    `will_be_expected` says that the failures are about to be listed as known.
    """

    def would_pass(result: Result) -> bool:
        if not tests[result.name].is_valid:
            return result.outcome == "pass"
        return result.outcome == "refused" and (will_be_expected or result.expected is not None)

    refusals = list(filter(would_pass, results))
    if not refusals or any(r.outcome in HAS_RUN and tests[r.name].is_valid for r in results):
        return
    with tempfile.TemporaryDirectory() as folder:
        for recipe, case in control_tests([tests[refusal.name] for refusal in refusals]):
            (control,) = run([suite.written_test(Path(folder), recipe, case, "all")])
            if control.outcome in HAS_RUN:
                return
    for refusal in refusals:
        refusal.outcome, refusal.output, refusal.expected = "error", control.output, None
        refusal.message = f"the backend fails on every valid graph tried: {control.message}"
