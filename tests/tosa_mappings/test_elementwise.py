import numpy as np
import pytest

from testkit.layer_check import (
    BOOL,
    CODES,
    F32,
    FLOATS,
    I32,
    I64,
    REALS,
    ROUNDED_TWICE,
    S16,
    check,
    covering,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph import layers

ARITHMETIC = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "SqDiff": lambda x, y: np.square(x - y),
    "Power": np.power,
}
COMPARISONS = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


@types(*REALS)
@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("match", ["micro", "litert"])
def test_arithmetic(name, dtype, match):
    x = sample(dtype, (9, 1, 8), 0.2 if name == "Power" else -3)
    y = sample(dtype, (7, 8), 0.5 if name == "Div" else -1, 2.5)
    if (name, dtype) == ("SqDiff", S16):
        # TFLite Micro's kernel halves each operand first, which loses nothing only of even codes
        # that share a scale. The differential test holds other operands to that kernel.
        x, y = (given(t.data & ~1, S16, x.info.scale) for t in (x, y))
    steps = 1.1 if name == "SqDiff" else ROUNDED_TWICE  # TFLite rounds before it squares
    check(layers.ElementwiseBinary(name), ARITHMETIC[name], x, y, steps=steps, match=match)


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (layers.Addition(), "Add"),
        (layers.Subtraction(), "Sub"),
        (layers.Multiplication(), "Mul"),
        (layers.Division(), "Div"),
        (layers.Maximum(), "Maximum"),
        (layers.Minimum(), "Minimum"),
    ],
)
def test_layers_of_one_operation_with_a_constant_scalar(layer, name):
    check(layer, ARITHMETIC[name], sample(F32, (2, 5)), given(1.5, F32).constant)
    check(layer, ARITHMETIC[name], given(1.5, F32).constant, sample(F32, (2, 5)))


@types(I32, I64)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_plain_integers(name, dtype):
    x, y = sample(dtype, (12, 1), -30, 30), given([1, 2, 3, 5], dtype)
    meaning = (lambda x, y: np.trunc(x / y)) if name == "Div" else ARITHMETIC[name]
    check(layers.ElementwiseBinary(name), meaning, x, y)


@types(*FLOATS)
def test_powers_of_zero_and_of_negative_numbers(dtype):
    x, y = given([[-2], [0], [-1], [1]], dtype), given([-1, 0, 2, 3, 0.5], dtype)
    with np.errstate(all="ignore"):
        check(layers.ElementwiseBinary("Power"), np.power, x, y)


@types(*CODES)
def test_a_quantized_power_with_no_real_value_is_zero(dtype):
    x, y = given([0, 18], dtype, 1.0, 9), given([1], dtype, 0.5)
    check(layers.ElementwiseBinary("Power"), lambda x, y: np.array([0, 3]), x, y, output=x.info)


@types(*FLOATS, I32, BOOL)
@pytest.mark.parametrize("name", COMPARISONS)
def test_comparison(name, dtype):
    values = [-np.inf, -1, 0, 2, np.nan] if dtype.is_float else [0, 1, -1]
    x, y = given(np.reshape(values, (-1, 1)), dtype), given(values, dtype)
    check(layers.Comparison(name), COMPARISONS[name], x, y)


@types(*CODES)
@pytest.mark.parametrize("name", COMPARISONS)
def test_comparison_of_codes_with_different_scales(name, dtype):
    offset = 0 if dtype is S16 else 20
    x, y = given(np.arange(60)[:, None], dtype, 0.25, offset), given(np.arange(40), dtype, 0.5)
    check(layers.Comparison(name), COMPARISONS[name], x, y)


@pytest.mark.parametrize("name", ["logical_and", "logical_or"])
def test_logic(name):
    x, y = given([[False], [True]]), given([False, True])
    check(layers.LogicalBinary(name), getattr(np, name), x, y)


@types(*CODES)
@pytest.mark.parametrize("into", CODES, ids=str)
@pytest.mark.parametrize("name", ["Add", "Mul", "Maximum"])
def test_an_output_of_another_type(name, dtype, into):
    x, y = sample(dtype, (50,)), sample(dtype, (50,), -1, 2, seed=1)
    output = covering(into, (50,), -5, 7)
    check(
        layers.ElementwiseBinary(name), ARITHMETIC[name], x, y, output=output, steps=ROUNDED_TWICE
    )
