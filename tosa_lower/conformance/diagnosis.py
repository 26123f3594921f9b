"""Naming the likely cause of wrong outputs, by finding a known mistake that gives the same."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tosa_lower.conformance.generator import ProgressCallback
from tosa_lower.conformance.mistakes import MISTAKES
from tosa_lower.conformance.results import Result, Results
from tosa_lower.conformance.stepping import Mistake, PendingOperator, evaluate_with
from tosa_lower.conformance.suite import Test
from tosa_lower.conformance.tracing import first_wrong_element, given_outputs
from tosa_lower.errors import UnpredictableError, UnsupportedError
from tosa_lower.reference_runner.ops.arithmetic import RequireError
from tosa_lower.tosa_ir import Graph, Op, Operator
from tosa_lower.tosa_ir.types import Array

# Each failure examined costs one evaluation for each mistake.
_EXAMINED_PER_OPERATOR = 48


def _site(operator: Operator) -> str:
    """As in "RESCALE int32 -> int8"."""
    source, result = operator.inputs[0].dtype, operator.outputs[0].dtype
    if source is result and operator.op is not Op.RESCALE:
        return f"{operator.op.name} {source}"
    return f"{operator.op.name} {source} -> {result}"


def _only_at(site: str, mistake: Mistake) -> Mistake:
    def compute(step: PendingOperator) -> Any:
        return mistake.compute(step) if _site(step.operator) == site else None

    return mistake._replace(compute=compute)


def _candidates(graph: Graph) -> Iterator[Mistake]:
    """Each mistake that could apply: in one combination of types at a time, then in all."""
    for mistake in MISTAKES:
        sites = sorted({_site(o) for o in graph.main.operators if o.op in mistake.ops})
        yield from (_only_at(site, mistake) for site in sites)
        if len(sites) > 1:
            yield mistake


def _same(wrong: Array, given: Array | None) -> bool:
    return given is not None and np.array_equal(wrong, given, equal_nan=True)


def explanations(test: Test) -> list[tuple[str, str]]:
    """Each mistake, and where, that gives exactly the outputs that the backend left."""
    given = given_outputs(test)
    if first_wrong_element(test.expectations(), given) is None:
        return []  # as when only a later run is wrong: any harmless mistake would fit this one
    return mistakes_giving(given, test.graph(), test.inputs())


def mistakes_giving(
    given: Sequence[Array | None], graph: Graph, inputs: Sequence[Array]
) -> list[tuple[str, str]]:
    found = []
    for mistake in _candidates(graph):
        with suppress(UnpredictableError, RequireError, UnsupportedError):  # the last for CUSTOM
            outputs, changed = evaluate_with(mistake, graph, inputs)
            if changed and all(map(_same, outputs, given)):
                found.append((mistake.name, " and ".join(dict.fromkeys(map(_site, changed)))))
    return found


def diagnose(
    results: Results, tests: Mapping[str, Test], progress: ProgressCallback | None
) -> None:
    """Fill in causes. Of the mistakes that fit a test, that which fits most tests is named."""
    chosen: list[Result] = []
    for failures in results.groups().values():
        wrong = [failure for failure in failures if failure.outcome == "mismatch"]
        chosen += wrong[:: -(-len(wrong) // _EXAMINED_PER_OPERATOR) or 1]
    examined = []
    for failure in chosen:
        examined.append((failure, explanations(tests[failure.name])))
        if progress:
            progress(len(examined), len(chosen))
    support = Counter(name for _, found in examined for name in dict(found))
    for failure, found in examined:
        if found:
            name, site = max(found, key=lambda explanation: support[explanation[0]])
            failure.cause = f"{name} in {site}"
