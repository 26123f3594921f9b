"""Rules for readable source that ruff does not have."""

import ast
from pathlib import Path

import pytest

from testkit.clarity import bare_operands_of_bit_operators, sequences_times_booleans

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("tosa_lower", "benchmarks", "examples", "tools")
NOT_YET_CLEAN = (
    "tosa_lower/armnn_graph/",
    "tosa_lower/cli/",
    "tosa_lower/tosa_ir/",
    "tosa_lower/tosa_mappings/",
    "tosa_lower/verifier/",
)


@pytest.fixture(scope="module")
def trees():
    paths = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    names = (path.relative_to(ROOT).as_posix() for path in paths)
    checked = [name for name in names if not name.startswith(NOT_YET_CLEAN)]
    assert checked
    return {name: ast.parse((ROOT / name).read_bytes()) for name in checked}


def places(trees, find):
    return [f"{name}:{node.lineno}" for name, tree in trees.items() for node in find(tree)]


def test_a_sum_beside_a_shift_has_parentheses(trees):
    assert places(trees, bare_operands_of_bit_operators) == []


def test_no_string_or_list_is_multiplied_by_a_boolean(trees):
    assert places(trees, sequences_times_booleans) == []


@pytest.mark.parametrize(
    ("find", "refused", "allowed"),
    [
        (bare_operands_of_bit_operators, "1 << n - 1", "1 << (n - 1)"),
        (bare_operands_of_bit_operators, "(a) + (b) >> n", "((a) + (b)) >> n"),
        (bare_operands_of_bit_operators, "(a << b + (c))", "(a << b) + c"),
        (sequences_times_booleans, "'s' * (n > 1)", "'-' * n"),
        (sequences_times_booleans, "x.is_float * [a]", "x.is_float * a"),
        (sequences_times_booleans, "f'{a}' * bool(a)", "[0] * len(a)"),
    ],
)
def test_the_rules_tell_the_two_apart(find, refused, allowed):
    assert [len(list(find(ast.parse(text)))) for text in (refused, allowed)] == [1, 0]
