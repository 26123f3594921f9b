"""A sample of what tools/differential.py runs at length."""

from pathlib import Path

import numpy as np
import pytest

import tosa_lower
from testkit.cases import CASES
from testkit.differential import Trial, check, difference, oracle_stream, runner_stream
from testkit.operators_page import page
from testkit.tflite_builder import Model

# Rows that every network uses, or that have many options, get more than one model a type.
MORE_SEEDS = {"convolution": 3, "recurrent": 4, "resize": 3, "chains": 8}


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
    monkeypatch.setattr(tosa_lower, "convert", lambda model, match: convert(model, match="micro"))
    trials = (Trial(CASES["FULLY_CONNECTED"], "int16", seed) for seed in range(20))
    assert any("wrong by up to 1" in trial.check("litert").problem for trial in trials)


def test_an_infinite_sum_stays_infinite_where_litert_clamps_it():
    m, stream = Model(), [[np.float32([np.inf, -np.inf])]]
    x = m.input("float32", [2])
    model = m.output(m.op("ADD", [x, x], m.like(x), fused_activation_function="NONE")).to_bytes()
    [[ours]] = runner_stream(tosa_lower.convert(model), stream)
    [[theirs]] = oracle_stream("litert", model, stream)
    assert np.isinf(ours).all()
    assert theirs.tolist() == np.nan_to_num(ours).tolist()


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
