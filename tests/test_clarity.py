"""Rules for readable source that ruff does not have."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from testkit.clarity import bare_operands_of_bit_operators, sequences_times_booleans

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("tosa_lower", "benchmarks", "examples", "tools")
#: Release 0.1.0 made both classes of each of these names public.
PUBLIC_TWINS = {"Operator": 2, "Report": 2}


@pytest.fixture(scope="module")
def trees():
    paths = (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in paths}


def places(trees, find):
    return [f"{name}:{node.lineno}" for name, tree in trees.items() for node in find(tree)]


def test_an_operand_of_a_shift_or_mask_has_parentheses(trees):
    assert places(trees, bare_operands_of_bit_operators) == []


def test_no_string_or_list_is_multiplied_by_a_boolean(trees):
    assert places(trees, sequences_times_booleans) == []


def test_no_two_classes_have_one_name(trees):
    package = [tree for name, tree in trees.items() if name.startswith("tosa_lower/")]
    classes = (node for tree in package for node in tree.body if isinstance(node, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert {name: count for name, count in counts.items() if count > 1} == PUBLIC_TWINS


@pytest.mark.parametrize(
    ("find", "refused", "allowed"),
    [
        (bare_operands_of_bit_operators, "1 << n - 1", "1 << (n - 1)"),
        (bare_operands_of_bit_operators, "(a) + (b) >> n", "((a) + (b)) >> n"),
        (bare_operands_of_bit_operators, "(a << b + (c))", "(a << b) + c"),
        (bare_operands_of_bit_operators, "a >> 8 & 255", "(a >> 8) & 255"),
        (bare_operands_of_bit_operators, "a & n - 1", "a & b & (n - 1)"),
        (sequences_times_booleans, "'s' * (n > 1)", "'-' * n"),
        (sequences_times_booleans, "x.is_float * [a]", "x.is_float * a"),
        (sequences_times_booleans, "f'{a}' * bool(a)", "[0] * len(a)"),
    ],
)
def test_the_rules_tell_the_two_apart(find, refused, allowed):
    assert [len(list(find(ast.parse(text)))) for text in (refused, allowed)] == [1, 0]
