"""Working through a wrong element of a backend's output, as `verify` does for a layer's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_lower.api.arrays import load_npy
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.stepping import all_elements
from tosa_lower.conformance.suite import Test, as_type
from tosa_lower.conformance.tolerance.expectation import Expectation
from tosa_lower.errors import InputError, UnsupportedError
from tosa_lower.tosa_ir import Graph
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.diagnose.element_trace import trace_element, trace_lines
from tosa_lower.verifier.results import Element


class WrongElement(NamedTuple):
    output: int
    position: tuple[int, ...]


def given_outputs(test: Test) -> list[Array | None]:
    """What the backend left for a test, with None for a file that is absent or of a wrong type."""
    given: list[Array | None] = []
    for path, dtype in zip(test.result_files, test.output_types, strict=True):
        try:
            given.append(as_type(load_npy(path), dtype))
        except InputError:
            given.append(None)
    return given


def first_wrong_element(
    expected: Sequence[Expectation], given: Sequence[Array | None]
) -> WrongElement | None:
    """None if all are right, or if the first wrong output has a wrong type or shape."""
    for output, (expectation, array) in enumerate(zip(expected, given, strict=False)):
        if array is None or array.shape != expectation.result.shape:
            return None
        if (wrong := expectation.mismatches(array)).any():
            position = np.unravel_index(wrong.argmax(), wrong.shape)
            return WrongElement(output, tuple(map(int, position)))
    return None


def trace(case: Case, wrong: WrongElement | None) -> list[str]:
    """The inputs of an element, and each step by which a right backend computes it."""
    if wrong is None:
        return []
    try:
        values = all_elements(case.graph, case.inputs)
    except UnsupportedError:  # a CUSTOM operator, whose plug-in is not at hand
        return []
    block = replace(case.graph.main, outputs=[case.graph.main.outputs[wrong.output]])
    element = Element(list(wrong.position), expected=0, actual=0)  # the message has these two
    with np.errstate(all="ignore"):
        trace_element(element, Graph({"main": block}), values, set())
    return list(trace_lines(element))


def trace_of_test(test: Test) -> list[str]:
    """For the outputs that a backend has left in the test's folder."""
    wrong = first_wrong_element(test.expectations(), given_outputs(test))
    return trace(Case(test.graph(), test.inputs()), wrong)
