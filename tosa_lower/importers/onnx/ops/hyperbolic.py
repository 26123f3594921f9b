"""Hyperbolic functions, in forms that neither cancel near zero nor overflow early."""

import math

from tosa_lower.armnn_graph import Tensor
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    activation,
    add,
    cast,
    compare,
    div,
    mul,
    select,
    sub,
    unary,
    widened,
)

_LARGE = 128  # from here on, x * x + 1 differs too little from x * x to change the logarithm


@reads("Cosh", "Sinh", "Acosh", "Asinh", "Atanh")
def hyperbolic(op: Node) -> Tensor:
    formulas = {"Cosh": _cosh, "Sinh": _sinh, "Acosh": _acosh, "Asinh": _asinh, "Atanh": _atanh}
    x = op.input(0)
    return cast(op, formulas[op.type](op, widened(op, x)), x.info.dtype)


def _cosh(op: Node, x: Tensor) -> Tensor:
    half_exp = unary(op, "exp", sub(op, unary(op, "abs", x), math.log(2)))
    return add(op, half_exp, div(op, 0.25, half_exp))


def _sinh(op: Node, x: Tensor) -> Tensor:
    return mul(op, activation(op, "tanh", x), _cosh(op, x))


def _asinh(op: Node, x: Tensor) -> Tensor:
    size = unary(op, "abs", x)
    square = mul(op, size, size)
    beyond_one = div(op, square, add(op, 1, unary(op, "sqrt", add(op, square, 1))))
    result = _unless_large(op, size, _log1p(op, add(op, size, beyond_one)), 0.25)
    return select(op, compare(op, "less", x, 0), unary(op, "neg", result), result)


def _acosh(op: Node, x: Tensor) -> Tensor:
    above = sub(op, x, 1)
    root = mul(op, unary(op, "sqrt", above), unary(op, "sqrt", add(op, x, 1)))
    return _unless_large(op, x, _log1p(op, add(op, above, root)), -0.25)


def _atanh(op: Node, x: Tensor) -> Tensor:
    return mul(op, 0.5, sub(op, _log1p(op, x), _log1p(op, unary(op, "neg", x))))


def _unless_large(op: Node, x: Tensor, usual: Tensor, correction: float) -> Tensor:
    """For a large x the result is log(2 * x) + correction / x**2."""
    rest = add(op, math.log(2), div(op, div(op, correction, x), x))
    return select(op, compare(op, "greater", x, _LARGE), add(op, unary(op, "log", x), rest), usual)


def _log1p(op: Node, x: Tensor) -> Tensor:
    """Dividing by what 1 + x really added undoes the rounding of that sum."""
    total = add(op, x, 1)
    corrected = mul(op, unary(op, "log", total), div(op, x, sub(op, total, 1)))
    return select(op, compare(op, "equal", total, 1), x, corrected)
