"""Arithmetic, logic and activations."""

import numpy as np
from onnx import helper

from testkit.onnx_cases.sketch import case

_DOMAINS = {
    **dict.fromkeys(("Log", "Sqrt", "Reciprocal"), (0.01, 30)),
    **dict.fromkeys(("Asin", "Acos"), (-1, 1)),
    "Atanh": (-0.99, 0.99),
    "Acosh": (1, 300),
    "Asinh": (-300, 300),
    "Tan": (-1.4, 1.4),
}


@case("Abs Neg Sign Ceil Floor Round Exp Log Sqrt Reciprocal Erf Not BitwiseNot Identity")
@case("Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh")
@case("Relu LeakyRelu Elu Selu Celu ThresholdedRelu Shrink Sigmoid HardSigmoid Tanh")
@case("HardSwish Swish Mish Gelu Softplus Softsign")
def function(d):
    least, most = _DOMAINS.get(d.operator, (-6, 6))
    settings = {name: d.uniform(0.1, 2) for name in ("alpha", "beta", "gamma", "lambd")}
    settings |= {"bias": float(d.randint(0, 1)), "approximate": d.choice(["none", "tanh"])}
    d.node(d.data(d.shape(), least=least, most=most), **d.sometimes(**settings))


@case("IsNaN IsInf")
def special_values(d):
    x = d.rng.choice([np.nan, np.inf, -np.inf, 0, 1], d.shape(1)).astype(d.dtype)
    signs = d.sometimes(detect_positive=d.randint(0, 1), detect_negative=d.randint(0, 1))
    d.node(d.either(x), **signs)


def _pair(d, **limits):
    shape = d.shape()
    shapes = d.sample([shape, d.broadcasting_to(shape)], 2)
    return [d.values(each, **limits) for each in shapes]


@case("Add Sub Mul And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
@case("Equal Greater GreaterOrEqual Less LessOrEqual")
def binary(d):
    reach = 100 if d.dtype.kind in "iu" and d.chance() else 3
    d.node(*map(d.either, _pair(d, least=-reach, most=reach)))


@case("Div Mod")
def quotient(d):
    x, y = _pair(d, least=-20, most=20)
    mode = {"fmod": 1 if d.dtype.kind == "f" else d.randint(0, 1)} if d.has("fmod") else {}
    d.node(d.either(x), d.either(np.where(np.abs(y) < 0.1, d.dtype.type(3), y)), **mode)


@case("BitShift")
def shift(d):
    x, y = _pair(d, most=255)
    d.node(d.either(x), d.either(np.asarray(y % 8)), direction=d.choice(["LEFT", "RIGHT"]))


@case("Pow")
def power(d):
    shape, dtype = d.shape(), d.type_of_input(1) if d.opset >= 12 else d.dtype
    is_whole = d.dtype.kind != "f" or dtype.kind != "f"
    exponent = d.values(d.broadcasting_to(shape), "int32" if is_whole else dtype, 0, 3)
    d.node(d.data(shape, least=-3 if is_whole else 0), d.either(exponent.astype(dtype)))


@case("Sum Mean Max Min")
def variadic(d):
    shape = d.shape()
    others = [d.broadcasting_to(shape) if d.opset > 7 else shape for _ in range(d.randint(0, 3))]
    d.node(*map(d.data, [shape, *others]))


@case("Where")
def where(d):
    d.dtype = d.type_of_input(1)
    x, y = _pair(d)
    d.node(d.data(d.broadcasting_to(x.shape), dtype="bool"), d.either(x), d.either(y))


@case("PRelu")
def prelu(d):
    shape = d.shape(1)
    d.node(d.data(shape), d.either(d.values(d.broadcasting_to(shape))))


@case("Clip")
def clip(d):
    x = d.data(d.shape())
    if d.has("min"):
        d.node(x, **d.sometimes(min=d.uniform(-2, 0), max=d.uniform(0, 2)))
    else:
        d.node(x, *(d.either(d.values([])) if d.chance(0.7) else "" for _ in range(2)))


@case("Cast CastLike")
def cast(d):
    dtype = d.type_of_input(0)
    x = d.data(d.shape(), least=0 if dtype.kind == "u" else -9, most=9)
    if d.has("to"):
        d.node(x, to=helper.np_dtype_to_tensor_dtype(dtype))
    else:
        d.node(x, d.data([2], dtype=dtype))


@case("BitCast")
def bit_cast(d):
    d.dtype, other = d.sample([np.dtype("int8"), np.dtype("uint8")], 2)
    d.node(d.data(d.shape(), least=-128, most=127), to=helper.np_dtype_to_tensor_dtype(other))
