from functools import partial

import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F16,
    F32,
    FLOATS,
    I32,
    I64,
    REALS,
    ROUNDED_TWICE,
    S8,
    check,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.armnn_graph.layers import ArgMinMax, Mean, Reduce

OPERATIONS = ["sum", "mean", "max", "min"]


@types(*REALS)
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(("axes", "keep"), [((0, -1), False), ((1,), True), (None, False)])
def test_reduce(name, dtype, axes, keep):
    meaning = partial(getattr(np, name), axis=axes, keepdims=keep)
    check(Reduce(name, axes, keep), meaning, sample(dtype, (3, 4, 5)), steps=ROUNDED_TWICE)


@types(*CODES)
@pytest.mark.parametrize("name", OPERATIONS)
def test_another_output_scale(name, dtype):
    meaning = partial(getattr(np, name), axis=1)
    check(Reduce(name, (1,)), meaning, sample(dtype, (40, 3)), refit=True, steps=ROUNDED_TWICE)


@types(*REALS)
def test_product(dtype):
    # TFLite rounds after each factor, and its multiplier has 15 bits.
    steps = 1 if dtype.is_float or dtype.numpy.itemsize == 1 else 4
    check(Reduce("prod", (1,)), partial(np.prod, axis=1), sample(dtype, (30, 3)), steps=steps)


@types(I32, I64)
@pytest.mark.parametrize("name", [*OPERATIONS, "prod"])
def test_plain_integers(name, dtype):
    x = sample(dtype, (6, 5), -20, 20)
    check(Reduce(name, (1,)), lambda x: np.trunc(getattr(np, name)(x, 1)), x)


@types(F32, S8)
def test_mean_is_a_layer_of_its_own(dtype):
    x = sample(dtype, (2, 3, 4, 5))
    check(Mean((1, 2)), partial(np.mean, axis=(1, 2)), x, steps=ROUNDED_TWICE)


def test_a_half_precision_mean_does_not_overflow():
    check(Mean(), np.mean, sample(F16, (400,), 20000, 60000))


@types(*FLOATS, *CODES, I32)
@pytest.mark.parametrize("function", ["max", "min"])
@pytest.mark.parametrize("axis", [0, -1])
def test_arg_min_max_takes_the_first(function, dtype, axis):
    low, high = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    x = given(np.random.default_rng(0).choice([low, 1, 2, high], (9, 4)), dtype)
    check(ArgMinMax(function, axis), partial(getattr(np, f"arg{function}"), axis=axis), x)


def test_arg_max_into_signed64():
    check(ArgMinMax(), np.argmax, sample(F32, (9,)), output=TensorInfo((), I64))
