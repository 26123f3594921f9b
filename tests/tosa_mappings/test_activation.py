import math

import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F16,
    F32,
    REALS,
    ROUNDED_ONCE,
    ROUNDED_TWICE,
    S8,
    S16,
    U8,
    check,
    network_of,
    sample,
    types,
)
from tosa_lower import convert
from tosa_lower.armnn_graph.layers import Activation, Prelu
from tosa_lower.errors import MappingError

erf = np.vectorize(math.erf)
MEANINGS = {
    Activation("ReLu"): lambda x: np.maximum(x, 0),
    Activation("BoundedReLu", 2.5, -1): lambda x: np.clip(x, -1, 2.5),
    Activation("LeakyReLu", 0.25): lambda x: np.where(x > 0, x, 0.25 * x),
    Activation("LeakyReLu", -1.5): lambda x: np.where(x > 0, x, -1.5 * x),
    Activation("Sigmoid"): lambda x: 1 / (1 + np.exp(-x)),
    Activation("TanH"): np.tanh,
    Activation("TanH", 2, 0.5): lambda x: 2 * np.tanh(0.5 * x),
    Activation("HardSwish"): lambda x: x * np.clip(x + 3, 0, 6) / 6,
    Activation("Gelu"): lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    Activation("Elu"): lambda x: np.where(x < 0, np.expm1(x), x),
    Activation("Elu", 0.5): lambda x: np.where(x < 0, 0.5 * np.expm1(x), x),
    Activation("Linear", -2, 0.75): lambda x: -2 * x + 0.75,
    Activation("SoftReLu"): lambda x: np.logaddexp(x, 0),
    Activation("Abs"): np.abs,
    Activation("Sqrt"): np.sqrt,
    Activation("Square"): np.square,
}
functions = pytest.mark.parametrize("layer", MEANINGS, ids=lambda x: f"{x.function}-{x.a:g}")

# Where TFLite's kernel, which defines the result, is further from the real function.
KERNEL_STEPS = {
    **{(name, dtype): ROUNDED_TWICE for name in ("leaky_relu", "abs") for dtype in CODES},
    **{("sqrt", dtype): 1.01 for dtype in CODES},  # it truncates
    **{("hard_swish", dtype): 1 for dtype in (U8, S8)},  # 16-bit fixed point
    **{(name, S16): 3 for name in ("sigmoid", "tanh", "gelu")},  # interpolated tables
}


@types(*REALS)
@functions
@pytest.mark.parametrize("match", ["micro", "litert"])
def test_function(layer, dtype, match):
    x = sample(dtype, (40, 25), 0 if layer.function == "sqrt" else -3.5)
    steps = KERNEL_STEPS.get((layer.function, dtype), ROUNDED_ONCE)
    check(layer, MEANINGS[layer], x, steps=steps, match=match)


@types(*CODES)
@pytest.mark.parametrize("layer", [x for x in MEANINGS if x.bounds or x.function in "sigmoid tanh"])
def test_another_output_scale(layer, dtype):
    steps = ROUNDED_TWICE if layer.bounds else ROUNDED_ONCE
    check(layer, MEANINGS[layer], sample(dtype, (500,)), refit=True, steps=steps)


@types(F32, F16)
@functions
def test_large_inputs_do_not_overflow(layer, dtype):
    x = sample(dtype, (50,), 0 if layer.function == "sqrt" else -200, 200)
    check(layer, MEANINGS[layer], x)


@types(*REALS)
@pytest.mark.parametrize(("shape", "is_constant"), [((5,), True), ((4, 1, 1, 1), False)])
def test_prelu(dtype, shape, is_constant):
    x, alpha = sample(dtype, (3, 4, 5)), sample(dtype, shape, -1, 2)
    alpha = alpha._replace(is_constant=is_constant)
    check(Prelu(), lambda x, a: np.where(x < 0, x * a, x), x, alpha, steps=ROUNDED_TWICE)


@types(*REALS)
def test_a_new_function_fails_until_it_is_implemented(dtype):
    layer, x = Activation("Square"), sample(dtype, (4,))
    net = network_of(layer, x, output=x.info)
    object.__setattr__(layer, "function", "softsign")
    with pytest.raises(MappingError, match="softsign"):
        convert(net, optimize=False)
    with pytest.raises(AssertionError, match="softsign"):
        layer.evaluate(x.data)
