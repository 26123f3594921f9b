"""A sample of what tools/differential.py runs at length."""

from pathlib import Path

import numpy as np
import pytest

import tosa_lower
from testkit import differential
from testkit.cases import CASES, narrowings
from testkit.cases.micro import micro_types
from testkit.differential import Trial, check, difference
from testkit.operators_page import page
from tosa_lower.verifier.oracles import OracleError

# Rows that every network uses, or that have many options, get more than one model a type.
MORE_SEEDS = {"convolution": 3, "recurrent": 4, "resize": 3, "chains": 8, "islands": 12}
ALWAYS_WRONG_IN_MICRO = {("ADD", "int32"), ("GREATER", "int16")}


@pytest.mark.parametrize("operator", CASES)
def test_random_models_agree_with_the_oracles(operator):
    case = CASES[operator]
    problems = [
        f"--type '{type_name}' --seed {seed} --match {outcome.mode}: {outcome.problem}"
        for type_name in case.types
        for seed in range(MORE_SEEDS.get(case.family, 1))
        for outcome in check(case, type_name, seed, arm=True)
        if outcome.problem
    ]
    assert not problems, "\n".join(
        [f"python tools/differential.py --op {operator} --count 1", *problems]
    )


def test_the_wrong_rounding_is_noticed(monkeypatch):
    convert = tosa_lower.convert
    monkeypatch.setattr(
        tosa_lower, "convert", lambda m, **how: convert(m, **how | {"match": "micro"})
    )
    trials = (Trial(CASES["FULLY_CONNECTED"], "int16", seed) for seed in range(20))
    assert any("wrong by up to 1" in trial.check("litert").problem for trial in trials)


def test_every_row_that_micro_judges_fails_when_micro_does(monkeypatch):
    def refuse(name, model, stream):
        raise OracleError(f"{name} is out of order")

    monkeypatch.setattr(differential, "oracle_stream", refuse)
    for case in CASES.values():
        for type_name in micro_types(case):
            trials = (Trial(case, type_name, seed) for seed in range(60))
            problems = (trial.check("micro").problem for trial in trials)
            is_noticed = "OracleError: micro is out of order" in problems
            assert is_noticed != ((case.operator, type_name) in ALWAYS_WRONG_IN_MICRO), (
                f"{case.operator} {type_name}"
            )


@pytest.mark.parametrize("operator", ["ADD", "GELU", "SOFTMAX"])
def test_micro_does_lack_the_types_that_it_is_said_to(operator):
    case = CASES[operator]
    for type_name in set(case.types) - set(micro_types(case)):
        with pytest.raises(OracleError):
            Trial(case, type_name, 0).expected("micro")


def test_a_narrowing_must_name_the_operator_that_uses_it():
    with pytest.raises(AssertionError, match="ADD is not in"):
        CASES["ADD"].draw("int8", 0).avoids(narrowings.WIDE_ALPHA)


def test_extreme_floats_are_drawn():
    streams = (Trial(CASES["ADD"], "float32", seed).stream for seed in range(20))
    x = np.hstack([array.ravel() for stream in streams for step in stream for array in step])
    size, limits = np.abs(x), np.finfo(np.float32)
    is_subnormal, is_negative_zero = (size > 0) & (size < limits.tiny), (x == 0) & np.signbit(x)
    for found in (np.isnan(x), np.isinf(x), size == limits.max, is_subnormal, is_negative_zero):
        assert found.any()


@pytest.mark.parametrize("operator", ["ADD", "MUL", "CONV_2D", "FULLY_CONNECTED"])
def test_large_tensors(operator):
    trial = Trial(CASES[operator], "int8", 0, large=True)
    assert [trial.check(mode).problem for mode in ("litert", "micro")] == ["", ""]


def test_a_model_that_the_oracle_refuses_does_not_pass():
    assert "OracleError" in Trial(CASES["CEIL"], "int32", 0).check("litert").problem


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (np.int32([2**30 + 1]), np.int32([2**30])),
        (np.float32([1.0001]), np.float32([1])),
        (np.float32([np.nan]), np.float32([1])),
        (np.float32([3e38]), np.float32([np.inf])),
        (np.int8([[1]]), np.int8([1])),
        (np.int16([1]), np.int8([1])),
    ],
)
def test_the_comparison_is_strict(got, want):
    assert difference([[got]], [[want]])
    assert not difference([[want]], [[want]])


def test_a_seed_always_gives_the_same_model():
    first, again, other = (Trial(CASES["CHAIN"], "int8", seed).model for seed in (5, 5, 6))
    assert first == again != other


def test_the_page_of_operators_is_current():
    written = Path(__file__).parents[1] / "docs" / "operators.md"
    assert written.read_text(encoding="utf-8") == page(), "run: python tools/operators_page.py"
