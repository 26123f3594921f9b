"""Activation functions, and softmax."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    activation,
    binary,
    cast,
    compare,
    div,
    mul,
    positions,
    select,
    widened,
)

_PLAIN = {
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "HardSwish": "hard_swish",
}

_LARGEST = {
    DataType.FLOAT16: 65504.0,
    DataType.BFLOAT16: (2 - 2**-7) * 2.0**127,
    DataType.FLOAT32: (2 - 2**-23) * 2.0**127,
}

reads("Mish", "Shrink", "Softsign", "Swish")(by_definition)


@reads(*_PLAIN)
def plain(op: Node) -> Tensor:
    return activation(op, _PLAIN[op.type], op.input(0))


@reads("Softplus")
def softplus(op: Node) -> Tensor:
    x = op.input(0)
    return cast(op, activation(op, "soft_relu", widened(op, x)), x.info.dtype)


@reads("LeakyRelu", "Elu")
def with_alpha(op: Node) -> Tensor:
    return activation(op, op.type, op.input(0), op.attribute("alpha"))


@reads("Selu")
def selu(op: Node) -> Tensor:
    return mul(op, activation(op, "elu", op.input(0), op.attribute("alpha")), op.attribute("gamma"))


@reads("Celu")
def celu(op: Node) -> Tensor:
    x, alpha = op.input(0), op.attribute("alpha")
    if not alpha > 0:
        raise UnsupportedError(f"alpha must be positive, not {alpha:g}")
    below = activation(op, "elu", div(op, x, alpha), alpha)
    return select(op, compare(op, "less", x, 0), below, x)


@reads("ThresholdedRelu")
def thresholded_relu(op: Node) -> Tensor:
    return select(op, compare(op, "greater", op.input(0), op.attribute("alpha")), op.input(0), 0)


@reads("HardSigmoid")
def hard_sigmoid(op: Node) -> Tensor:
    line = activation(op, "linear", op.input(0), op.attribute("alpha"), op.attribute("beta"))
    return activation(op, "bounded_relu", line, 1, 0)


@reads("Gelu", "com.microsoft.Gelu")
def gelu(op: Node) -> Tensor:
    form = op.attribute("approximate", "none")
    require(form in ("none", "tanh"), 'approximate must be "none" or "tanh"')
    return activation(op, "gelu" if form == "none" else "gelu_tanh", op.input(0))


@reads("PRelu")
def prelu(op: Node) -> Tensor:
    x, slope = op.inputs()
    if x.info.dtype.is_float:
        return op.layer(layers.Prelu(), x, slope)
    return select(op, compare(op, "less", x, 0), mul(op, x, slope), x)


@reads("Clip")
def clip(op: Node) -> Tensor:
    """A bound that is left out is the type's finite limit. Crossed bounds give the upper one."""
    x = op.input(0)
    dtype = x.info.dtype
    bounds: list[Tensor | None]
    if "min" in op.schema.attributes:
        bounds = [op.constant(op.attribute(name), dtype) for name in ("min", "max")]
    else:
        largest = _LARGEST.get(dtype)
        defaults = (None, None) if largest is None else (-largest, largest)
        bounds = [
            op.optional(position) or (None if default is None else op.constant(default, dtype))
            for position, default in zip((1, 2), defaults, strict=True)
        ]
    require(all(t is None or t.info.size == 1 for t in bounds), "each bound must be one number")
    known = [float(t.data.reshape(())) for t in bounds if t and t.data is not None]
    if dtype.is_float and len(known) == 2 and not np.isnan(known).any():
        return activation(op, "bounded_relu", x, known[1], min(known))
    for operation, bound in zip(("maximum", "minimum"), bounds, strict=True):
        if bound and bound.data is not None and dtype is DataType.SIGNED64:  # TOSA holds int32
            bound = op.constant(bound.data.clip(*DataType.SIGNED32.limits), dtype)
        x = binary(op, operation, x, op.reshaped(bound, ())) if bound else x
    return x


@reads("Softmax", "LogSoftmax", "Hardmax")
def softmax(op: Node) -> Tensor:
    x = op.input(0)
    rows, axis = softmax_rows(op, x, op.attribute("axis"), flattens=op.opset < 13)
    if op.type == "Hardmax":
        return op.reshaped(_hardmax(op, rows, axis), x.shape)
    kind = layers.Softmax if op.type == "Softmax" else layers.LogSoftmax
    return op.reshaped(op.layer(kind(axis=axis), rows), x.shape)


def softmax_rows(op: Node, x: Tensor, axis: int, *, flattens: bool) -> tuple[Tensor, int]:
    """x, and the axis to normalize. Before opset 13, that `flattens` all axes from `axis` on."""
    axis = resolve_axis(axis, x.info.rank)
    if flattens and prod(x.shape[axis + 1 :]) > 1:
        return op.reshaped(x, (*x.shape[:axis], prod(x.shape[axis:]))), axis
    return x, axis


def _hardmax(op: Node, x: Tensor, axis: int) -> Tensor:
    first = op.layer(layers.ArgMinMax(layers.ArgMinMaxFunction.MAX, axis), x)
    first = op.reshaped(first, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return cast(op, compare(op, "equal", first, positions(x.shape, axis)), x.info.dtype)
