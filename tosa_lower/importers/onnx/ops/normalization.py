"""Operators that scale elements by a statistic."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    cast,
    compare,
    div,
    mul,
    reduced,
    select,
    sub,
    unary,
)

reads("MeanVarianceNormalization", "RMSNormalization")(by_definition)


def _by_channel(op: Node, values: Tensor, x: Tensor) -> Tensor:
    """A statistic in the type of `x`, shaped to broadcast along its axis 1."""
    trailing = (1,) * (x.info.rank - 1 - values.info.rank)
    return op.reshaped(cast(op, values, x.info.dtype), (*values.shape, *trailing))


def _centered(op: Node, x: Tensor, axes: range | list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """x less its mean, that mean, and the variance. Half precision is widened first."""
    require(x.info.dtype.is_float, f"the input must be float, not {x.info.dtype}")
    wide = cast(op, x, DataType.FLOAT32)
    mean = reduced(op, "mean", wide, axes)
    centered = sub(op, wide, mean)
    return centered, mean, reduced(op, "mean", mul(op, centered, centered), axes)


def _inverse_deviation(op: Node, variance: Tensor) -> Tensor:
    return unary(op, "rsqrt", add(op, variance, op.attribute("epsilon")))


@reads("BatchNormalization")
def batch_normalization(op: Node) -> list[Tensor]:
    x, momentum = op.input(0), op.attribute("momentum")
    op.ignore("spatial")  # without it the statistics have more axes, and broadcast as they are
    gain, offset, mean, variance = (_by_channel(op, t, x) for t in op.inputs()[1:])
    if not op.attribute("training_mode"):
        factor = mul(op, gain, _inverse_deviation(op, variance))
        return [add(op, mul(op, x, factor), sub(op, offset, mul(op, mean, factor)))]
    centered, *found = _centered(op, x, [0, *range(2, x.info.rank)])
    normal = cast(op, mul(op, centered, _inverse_deviation(op, found[1])), x.info.dtype)
    running = [
        add(
            op,
            mul(op, old, momentum),
            mul(op, op.reshaped(cast(op, new, old.info.dtype), old.shape), 1 - momentum),
        )
        for old, new in zip(op.inputs()[3:], found, strict=True)
    ]
    return [add(op, mul(op, normal, gain), offset), *running]


@reads("InstanceNormalization")
def instance_normalization(op: Node) -> Tensor:
    x, gain, offset = op.inputs()
    require(x.info.rank >= 3, f"{x.info} has no spatial axis")
    centered, _, variance = _centered(op, x, range(2, x.info.rank))
    normal = cast(op, mul(op, centered, _inverse_deviation(op, variance)), x.info.dtype)
    return add(op, mul(op, normal, _by_channel(op, gain, x)), _by_channel(op, offset, x))


@reads("GroupNormalization")
def group_normalization(op: Node) -> Tensor:
    """Before opset 21 the scale and bias are by group, and since then by channel."""
    (x, gain, offset), groups = op.inputs(), op.attribute("num_groups")
    _require_float32_statistics(op)
    require(x.info.rank >= 2 and groups > 0, f"{x.info} has no {groups} groups")
    require(x.shape[1] % groups == 0, f"{x.info} has no {groups} groups")
    centered, _, variance = _centered(op, op.reshaped(x, (x.shape[0], groups, -1)), [2])
    y = cast(op, mul(op, centered, _inverse_deviation(op, variance)), x.info.dtype)
    y = op.reshaped(y, x.shape) if op.opset >= 21 else y
    y = add(op, mul(op, y, _by_channel(op, gain, y)), _by_channel(op, offset, y))
    return op.reshaped(y, x.shape)


@reads("LayerNormalization")
def layer_normalization(op: Node) -> list[Tensor]:
    x, offset = op.input(0), op.optional(2)
    _require_float32_statistics(op)
    axes = range(resolve_axis(op.attribute("axis"), x.info.rank), x.info.rank)
    centered, mean, variance = _centered(op, x, axes)
    inverse = _inverse_deviation(op, variance)
    y = mul(op, cast(op, mul(op, centered, inverse), x.info.dtype), op.input(1))
    return [add(op, y, offset) if offset else y, mean, inverse]


def _require_float32_statistics(op: Node) -> None:
    if op.attribute("stash_type", 1) != 1:
        raise UnsupportedError("its statistics must be float32 (stash_type 1)")


@reads("LpNormalization")
def lp_normalization(op: Node) -> Tensor:
    x, order = op.input(0), op.attribute("p")
    require(order in (1, 2), f"p must be 1 or 2, not {order}")
    terms = unary(op, "abs", x) if order == 1 else mul(op, x, x)
    total = reduced(op, "sum", terms, [op.attribute("axis")])
    norm = total if order == 1 else unary(op, "sqrt", total)
    return div(op, x, select(op, compare(op, "equal", norm, 0), np.inf, norm))


@reads("LRN")
def local_response_normalization(op: Node) -> Tensor:
    x, size = op.input(0), op.attribute("size")
    require(x.info.rank >= 2 and size > 0, f"{x.info} has no {size} neighbouring channels")
    if size % 2 == 0:
        raise UnsupportedError(f"the size must be odd, as in ONNX Runtime, not {size}")
    alpha, beta, bias = (op.attribute(name) for name in ("alpha", "beta", "bias"))
    layer = layers.Normalization(size, alpha / size, beta, bias, data_layout=layers.DataLayout.NCHW)
    image = x if x.info.rank == 4 else op.reshaped(x, (*x.shape[:2], 1, -1))
    return op.reshaped(op.layer(layer, image), x.shape)
