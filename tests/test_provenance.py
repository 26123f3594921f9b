"""Locations and names: the text of released files, and names that imitate it."""

import random

import pytest

from tosa_lower import provenance
from tosa_lower.provenance import Holding, LayoutStep, Origin, holdings, merged, of_operator, parse

PIECES = ['"', " + ", "+", "\\", "fused: ", 'operator 9 ADD "', ", subgraph 1 ", " ", "\n", "é"]


def test_the_text_is_that_of_released_files():
    outer = of_operator(3, "IF", "y")
    assert of_operator(17, "ADD", "block3/add") == 'operator 17 ADD "block3/add"'
    assert of_operator(0, "CALL_ONCE", None) == "operator 0 CALL_ONCE"
    assert (
        of_operator(0, "NEG", "a\nb", caller=outer, subgraph=1)
        == 'operator 3 IF "y", subgraph 1 operator 0 NEG "a\\nb"'
    )
    assert provenance.of_layer(3, "Addition", "x") == 'layer 3 Addition "x"'
    assert provenance.of_layer(3, "Addition", "") == "layer 3 Addition"
    assert provenance.of_tensor("input", "x") == 'input "x"'
    assert provenance.shifted("x") == "x:int8"


@pytest.mark.parametrize(
    ("text", "role", "number", "kind"),
    [
        ('operator 17 ADD "block3/add"', "operator", 17, "ADD"),
        ("operator 2 CALL_ONCE, subgraph 1 operator 0 VAR_HANDLE", "operator", 2, "CALL_ONCE"),
        ('layer 3 Addition "x"', "layer", 3, "Addition"),
        ('state "operator 1 ADD"', "state", None, ""),
        ("loc(unknown)", "", None, ""),
        ("fused: a+b", "", None, ""),
    ],
)
def test_a_single_origin_is_read_and_printed_unchanged(text, role, number, kind):
    (origin,) = parse(text)
    assert (origin.role, origin.number, origin.type, str(origin)) == (role, number, kind, text)


def test_merging_flattens_and_lists_each_origin_once():
    pad, conv, relu = (of_operator(i, kind, "t") for i, kind in enumerate(["PAD", "CONV", "RELU"]))
    assert merged(pad, conv) == 'fused: operator 0 PAD "t" + operator 1 CONV "t"'
    assert merged(merged(pad, conv), "", merged(conv, relu)) == merged(pad, conv, relu)
    assert (merged(pad, pad), merged(), merged("")) == (pad, "", "")


def test_no_name_adds_or_hides_a_member():
    rng = random.Random(0)
    for _ in range(2000):
        names = ["".join(rng.choices(PIECES, k=rng.randrange(6))) for _ in range(rng.randint(1, 4))]
        origins = [of_operator(i, name, name) for i, name in enumerate(names)]
        members = parse(merged(*origins))
        assert [(m.number, str(m)) for m in members] == list(enumerate(origins))


def test_an_inner_operator_is_within_its_caller_only():
    outer = of_operator(3, "IF", "y")
    (inner,) = parse(of_operator(0, "NEG", "n", caller=outer, subgraph=1))
    assert inner.is_within(outer)
    assert not inner.is_within(of_operator(3, "IF", "z"))
    assert not Origin("operator", 3, 'IF "y", "z"').is_within(outer)


def test_suffixes_are_read_in_the_order_in_which_they_were_added():
    name = provenance.shifted(provenance.transposed(provenance.reshaped("x", (2, 3)), (1, 0)))
    held = Holding(
        "x", (LayoutStep("reshaped", (2, 3)), LayoutStep("transposed", (1, 0))), is_shifted=True
    )
    assert (list(holdings(name, {"x"})), str(held)) == ([held], name)
    assert provenance.transposed("", (1, 0)) == ""


def test_a_name_that_looks_like_a_suffix_is_the_models_own_first():
    name = "x:transposed(1,0)"
    assert list(holdings(name, {name})) == [Holding(name)]
    assert [held.source for held in holdings(name, {name, "x"})] == [name, "x"]
    assert list(holdings("x:int8", {"x:int8"})) == [Holding("x:int8")]
    assert list(holdings("x:transposed(one)", {"x"})) == []


@pytest.mark.parametrize("gate", [None, provenance.Gate("gemmlowp", "tanh", -11)])
def test_a_bound_is_on_the_last_part_and_survives_merging(gate):
    pad, conv = 'operator 0 PAD "p"', 'operator 1 CONV_2D "within 9 codes: a + b"'
    location = provenance.bounded(provenance.merged(pad, conv), 2, gate)
    first, last, other = provenance.parse(provenance.merged(location, "operator 2 RELU"))
    assert (first.bound, last.bound, other.bound) == (None, (2, gate), None)
    assert last.is_within(conv)
    assert provenance.without_bounds(location) == provenance.merged(pad, conv)
    assert provenance.parse(conv)[0].bound is None
