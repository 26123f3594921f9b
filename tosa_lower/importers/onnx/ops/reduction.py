"""Operators that combine the elements along axes."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Shape, resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    cast,
    compare,
    filled,
    mul,
    padded,
    reduced,
    select,
    sub,
    unary,
)

_PLAIN = {"Sum": "sum", "Mean": "mean", "Max": "max", "Min": "min", "Prod": "prod"}
_LOGICAL = {"max": "any", "min": "all"}


@reads(*(f"Reduce{name}" for name in (*_PLAIN, "L1", "L2", "SumSquare", "LogSum", "LogSumExp")))
def reduce(op: Node) -> Tensor:
    x, kind, keep_dims = op.input(0), op.type.removeprefix("Reduce"), bool(op.attribute("keepdims"))
    none_if_empty, given = op.attribute("noop_with_empty_axes"), op.listed_integers("axes", 1)
    axes = layers.Mean(given or (() if none_if_empty else None)).resolved_axes(x.info.rank)
    if kind in _PLAIN:
        return _reduced(op, _PLAIN[kind], x, axes, keep_dims)
    if kind in ("L1", "SumSquare"):
        terms = unary(op, "abs", x) if kind == "L1" else mul(op, x, x)
        return _reduced(op, "sum", terms, axes, keep_dims)
    if kind != "L2" and x.info.dtype.is_integer:
        raise UnsupportedError(
            "ONNX does not say how a logarithm of integers rounds; cast to float"
        )
    real = cast(op, x, DataType.FLOAT32)
    if kind == "L2":
        result = unary(op, "sqrt", _reduced(op, "sum", mul(op, real, real), axes, keep_dims))
    elif kind == "LogSum":
        result = unary(op, "log", _reduced(op, "sum", real, axes, keep_dims))
    else:
        result = _log_sum_exp(op, real, axes, keep_dims)
    return cast(op, result, x.info.dtype)


def _reduced(op: Node, operation: str, x: Tensor, axes: Shape, keep_dims: bool) -> Tensor:
    if x.info.dtype is DataType.BOOLEAN:
        operation = _LOGICAL.get(operation, operation)
    if not axes:
        return x
    result = reduced(op, operation, x, axes, keep_dims=keep_dims)
    if x.info.size:
        return result
    return filled(op, result.shape, _of_no_elements(operation, x.info.dtype), x.info.dtype)


def _of_no_elements(operation: str, dtype: DataType) -> float:
    if operation not in ("max", "min"):
        return 1 if operation in ("prod", "all") else 0
    held = DataType.SIGNED32 if dtype is DataType.SIGNED64 else dtype
    least, most = (-np.inf, np.inf) if dtype.is_float else held.limits
    return least if operation == "max" else most


def _log_sum_exp(op: Node, x: Tensor, axes: Shape, keep_dims: bool) -> Tensor:
    """The greatest element is taken out first, so that no exponential overflows."""
    peak = _reduced(op, "max", x, axes, True)
    peak = select(op, compare(op, "less", unary(op, "abs", peak), np.inf), peak, 0)
    total = _reduced(op, "sum", unary(op, "exp", sub(op, x, peak)), axes, keep_dims)
    return add(op, unary(op, "log", total), op.reshaped(peak, total.shape))


@reads("GlobalAveragePool", "GlobalMaxPool")
def global_pool(op: Node) -> Tensor:
    x = op.input(0)
    require(x.info.rank >= 2, f"{x.info} has no batch and channel axes")
    operation = "max" if op.type == "GlobalMaxPool" else "mean"
    return _reduced(op, operation, x, tuple(range(2, x.info.rank)), True)


@reads("ArgMax", "ArgMin")
def arg_extreme(op: Node) -> Tensor:
    x, from_the_end = op.input(0), op.attribute("select_last_index")
    axis = resolve_axis(op.attribute("axis"), x.info.rank)
    searched = op.layer(layers.ReverseV2((axis,)), x) if from_the_end else x
    function = layers.ArgMinMaxFunction(op.type.removeprefix("Arg"))
    index = op.layer(layers.ArgMinMax(function, axis), searched)
    index = cast(
        op, sub(op, x.shape[axis] - 1, index) if from_the_end else index, DataType.SIGNED64
    )
    kept = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return op.reshaped(index, kept) if op.attribute("keepdims") else index


@reads("CumSum", "CumProd")
def cumulative(op: Node) -> Tensor:
    x, axes = op.input(0), op.integers(1, "axis")
    require(len(axes) == 1, "the axis must be one number")
    axis = resolve_axis(axes[0], x.info.rank)
    exclusive, reverse = (bool(op.attribute(name)) for name in ("exclusive", "reverse"))
    if op.type == "CumSum":
        return op.layer(layers.CumSum(axis, exclusive, reverse), x)

    def delayed(y: Tensor, steps: int) -> Tensor:
        padding = [(0, 0)] * x.info.rank
        padding[axis] = (-steps, steps) if reverse else (steps, -steps)
        return padded(op, y, padding, 1)

    # Each step doubles the number of factors that a product holds.
    products = delayed(x, 1) if exclusive and x.info.size else x
    for doubling in range(max(x.shape[axis] - 1, 0).bit_length()):
        products = mul(op, products, delayed(products, 1 << doubling))
    return products
