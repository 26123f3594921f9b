import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F16,
    F32,
    REALS,
    ROUNDED_ONCE,
    S16,
    check,
    sample,
    types,
)
from tosa_lower.armnn_graph.layers import LogSoftmax, Softmax

options = pytest.mark.parametrize(("beta", "axis"), [(1.0, -1), (0.4, 1), (-1.5, 0)])


def logarithms(x, beta=1.0, axis=-1):
    return beta * x - np.logaddexp.reduce(beta * x, axis, keepdims=True)


@types(*REALS)
@options
def test_softmax(dtype, beta, axis):
    # TFLite's int16 kernel interpolates two tables of 513 entries.
    steps = 6 if dtype is S16 and beta > 0 else ROUNDED_ONCE
    x = sample(dtype, (3, 5, 7))
    check(Softmax(beta, axis), lambda x: np.exp(logarithms(x, beta, axis)), x, steps=steps)


@types(*REALS)
@options
def test_log_softmax(dtype, beta, axis):
    check(LogSoftmax(beta, axis), lambda x: logarithms(x, beta, axis), sample(dtype, (3, 5, 7)))


@types(*CODES)
def test_another_output_scale(dtype):
    check(Softmax(), lambda x: np.exp(logarithms(x)), sample(dtype, (8, 6)), refit=True)
    check(LogSoftmax(), logarithms, sample(dtype, (8, 6)), refit=True)


@types(F32, F16)
def test_large_inputs_do_not_overflow(dtype):
    check(Softmax(), lambda x: np.exp(logarithms(x)), sample(dtype, (4, 6), 900, 910))
    check(LogSoftmax(), logarithms, sample(dtype, (4, 6), -900, 900))
