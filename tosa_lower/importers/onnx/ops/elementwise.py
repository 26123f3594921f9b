"""Arithmetic, comparison and logic on each element."""

from functools import partial, reduce

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import add, binary, cast, compare, div, mul, select, sub, unary
from tosa_lower.importers.onnx.tensors import data_type, numpy_type

_BINARY = {
    "Add": layers.Addition(),
    "Sub": layers.Subtraction(),
    "Mul": layers.Multiplication(),
    "Div": layers.Division(),
    "BitwiseAnd": layers.ElementwiseBinary(layers.BinaryOperation.BITWISE_AND),
    "BitwiseOr": layers.ElementwiseBinary(layers.BinaryOperation.BITWISE_OR),
    "BitwiseXor": layers.ElementwiseBinary(layers.BinaryOperation.BITWISE_XOR),
    "And": layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND),
    "Or": layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_OR),
    "Xor": layers.Comparison(layers.ComparisonOperation.NOT_EQUAL),
}
_VARIADIC = {"Sum": "add", "Mean": "add", "Max": "maximum", "Min": "minimum"}


@reads(*_BINARY)
def arithmetic(op: Node) -> Tensor:
    return op.layer(_BINARY[op.type], op.input(0), op.input(1))


@reads(*_VARIADIC)
def variadic(op: Node) -> Tensor:
    operands = op.inputs()
    result = reduce(partial(binary, op, _VARIADIC[op.type]), operands)
    return div(op, result, len(operands)) if op.type == "Mean" else result


@reads("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(op: Node) -> Tensor:
    return compare(op, op.type, op.input(0), op.input(1))


@reads("Where")
def where(op: Node) -> Tensor:
    return op.layer(layers.Select(), *op.inputs())


@reads("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Round", "Sign", "Sin", "Sqrt")
def function(op: Node) -> Tensor:
    return unary(op, op.type, op.input(0))


@reads("Not")
def logical_not(op: Node) -> Tensor:
    return unary(op, "logical_not", op.input(0))


@reads("BitwiseNot")
def bitwise_not(op: Node) -> Tensor:
    x = op.input(0)
    require(x.info.dtype.is_integer, f"the input must be integers, not {x.info.dtype}")
    return binary(op, "bitwise_xor", x, ~np.zeros((), x.info.dtype.numpy))


@reads("BitShift")
def bit_shift(op: Node) -> Tensor:
    direction = op.attribute("direction")
    require(direction in ("LEFT", "RIGHT"), "the direction must be LEFT or RIGHT")
    return binary(op, f"{direction}_SHIFT", op.input(0), op.input(1))


@reads("Reciprocal")
def reciprocal(op: Node) -> Tensor:
    return div(op, 1, op.input(0))


@reads("Pow")
def power(op: Node) -> Tensor:
    """The result has the base's type, but with a float on either side it is worked out in float."""
    x, known = op.input(0), op.known(1)
    is_float = op.input(1).info.dtype.is_float if known is None else known.dtype.kind not in "iu"
    dtype = DataType.FLOAT32 if is_float and x.info.dtype.is_integer else x.info.dtype
    exponent = cast(op, op.input(1), dtype) if known is None else op.constant(known, dtype)
    return cast(op, binary(op, "power", cast(op, x, dtype), exponent), x.info.dtype)


@reads("Mod")
def modulo(op: Node) -> Tensor:
    """With `fmod` the remainder has the dividend's sign, as in C, and otherwise the divisor's."""
    x, y = op.inputs()
    if not op.attribute("fmod"):
        return binary(op, "floor_mod", x, y)
    if x.info.dtype.is_integer:
        return sub(op, x, mul(op, div(op, x, y), y))
    size = binary(op, "floor_mod", unary(op, "abs", x), unary(op, "abs", y))
    return select(op, compare(op, "less", x, 0), unary(op, "neg", size), size)


@reads("IsNaN")
def is_nan(op: Node) -> Tensor:
    return compare(op, "not_equal", op.input(0), op.input(0))


@reads("IsInf")
def is_infinite(op: Node) -> Tensor:
    x, positive, negative = op.input(0), *map(op.attribute, ("detect_positive", "detect_negative"))
    require(x.info.dtype.is_float, f"the input must be float, not {x.info.dtype}")
    if positive and negative:
        return compare(op, "equal", unary(op, "abs", x), np.inf)
    return compare(op, "equal", x, np.inf if positive else -np.inf if negative else np.nan)


@reads("Cast")
def cast_to(op: Node) -> Tensor | Array:
    return _cast(op, numpy_type(op.attribute("to")))


@reads("CastLike")
def cast_like(op: Node) -> Tensor | Array:
    known = op.known(1)
    return _cast(op, op.input(1).info.dtype.numpy if known is None else known.dtype)


def _cast(op: Node, dtype: np.dtype[np.generic]) -> Tensor | Array:
    op.ignore("saturate", "round_mode")  # they are for 8-bit floats
    known = op.known(0)
    if known is None:
        return cast(op, op.input(0), data_type(dtype))
    if (
        "float8" in dtype.name
        or "float4" in dtype.name
        or {dtype.kind, known.dtype.kind} & {*"OSUc"}
    ):
        raise UnsupportedError(f"a cast from {known.dtype.name} to {dtype.name} is not supported")
    op.session.budget.reserve(known.size * dtype.itemsize)
    return known.astype(dtype, copy=False)


@reads("BitCast")
def bit_cast(op: Node) -> Tensor | Array:
    dtype, known = numpy_type(op.attribute("to")), op.known(0)
    source = op.input(0).info.dtype.numpy if known is None else known.dtype
    is_plain = {source.kind, dtype.kind} <= set("biuf")
    require(is_plain and source.itemsize == dtype.itemsize, f"{source} has not the bits of {dtype}")
    if known is not None:
        return known.view(dtype)
    x = op.input(0)
    numbers = cast(op, x, DataType.QASYMM_U8) if x.info.dtype is DataType.BOOLEAN else x
    if dtype.kind == "b":
        return cast(op, x, DataType.BOOLEAN)
    return op.layer(layers.Bitcast(data_type(dtype)), numbers)


@reads("Tan")
def tangent(op: Node) -> Tensor:
    return div(op, unary(op, "sin", op.input(0)), unary(op, "cos", op.input(0)))


@reads("Atan")
def arctangent(op: Node) -> Tensor:
    return binary(op, "atan2", op.input(0), 1)


@reads("Asin", "Acos")
def arcsine(op: Node) -> Tensor:
    x = op.input(0)
    other_side = unary(op, "sqrt", mul(op, sub(op, 1, x), add(op, 1, x)))
    return binary(op, "atan2", *((x, other_side) if op.type == "Asin" else (other_side, x)))
