"""The runs after the first, which show whether a backend keeps its variables."""

from typing import NamedTuple

import numpy as np

from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.tolerance.expectation import Expectation, expectations_of_runs
from tosa_lower.tosa_ir.types import Array


class Run(NamedTuple):
    inputs: list[Array]
    expected: list[Expectation]


def later_runs(recipe: Recipe, case: Case) -> list[Run]:
    """Each has the first run's elements moved one place further, so it is as valid as that."""
    if recipe.runs == 1:
        return []
    inputs = [[np.roll(array, run) for array in case.inputs] for run in range(recipe.runs)]
    return list(map(Run, inputs, expectations_of_runs(case.graph, inputs, recipe.custom)))[1:]
