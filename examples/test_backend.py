"""A conformance suite under pytest, with one pytest test for each of its tests.

    tosa-lower testgen -o suite
    TOSA_SUITE=suite pytest examples/test_backend.py -k rescale

Copy this file, and put your backend in. A command, such as "my-backend {desc}", will do too.
"""

import os
from pathlib import Path

import pytest

from tosa_lower import Runner
from tosa_lower.conformance import conform, list_tests

TESTS = list_tests(os.environ.get("TOSA_SUITE", "suite"))
KNOWN_FAILURES = Path(__file__).with_name("known_failures.txt")


def backend(graph, inputs):
    return Runner(graph, engine="numpy").run(inputs)


@pytest.mark.parametrize("name", TESTS)
def test_conforms(name, tmp_path):
    expect = KNOWN_FAILURES if KNOWN_FAILURES.exists() else None
    results = conform(TESTS[name], backend, results=tmp_path, expect=expect, strict=True)
    for known in results.expected_failures:
        pytest.xfail(known.expected)
    assert results.passed, str(results)
