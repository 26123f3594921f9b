"""Operators that scale elements by a statistic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import Tensor, layers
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
    widened,
)

reads("MeanVarianceNormalization", "RMSNormalization")(by_definition)


class _Standardized(NamedTuple):
    """Each is float32. The statistics keep the reduced axes."""

    values: Tensor
    mean: Tensor
    variance: Tensor
    inverse_deviation: Tensor


def _standardized(op: Node, x: Tensor, axes: Sequence[int]) -> _Standardized:
    wide = widened(op, x)
    mean = reduced(op, "mean", wide, axes)
    centered = sub(op, wide, mean)
    variance = reduced(op, "mean", mul(op, centered, centered), axes)
    inverse = _inverse_deviation(op, variance)
    return _Standardized(mul(op, centered, inverse), mean, variance, inverse)


def _inverse_deviation(op: Node, variance: Tensor) -> Tensor:
    return unary(op, "rsqrt", add(op, variance, op.attribute("epsilon")))


def _by_channel(op: Node, values: Tensor, x: Tensor) -> Tensor:
    """Values in float32, shaped to broadcast along axis 1 of x."""
    trailing = (1,) * (x.info.rank - 1 - values.info.rank)
    return op.reshaped(widened(op, values), (*values.shape, *trailing))


def _scaled(op: Node, x: Tensor) -> Tensor:
    """x times the scale plus the bias, which are inputs 1 and 2."""
    gain, offset = (_by_channel(op, op.input(position), x) for position in (1, 2))
    return add(op, mul(op, x, gain), offset)


@reads("BatchNormalization")
def batch_normalization(op: Node) -> list[Tensor]:
    x = op.input(0)
    op.ignore("spatial")  # without it the statistics have more axes, and broadcast as they are
    if op.attribute("training_mode"):
        return _trained_batch_normalization(op, x)
    op.ignore("momentum")
    gain, offset, mean, variance = (_by_channel(op, t, x) for t in op.inputs()[1:])
    factor = mul(op, gain, _inverse_deviation(op, variance))
    y = add(op, mul(op, widened(op, x), factor), sub(op, offset, mul(op, mean, factor)))
    return [cast(op, y, x.info.dtype)]


def _trained_batch_normalization(op: Node, x: Tensor) -> list[Tensor]:
    """The batch's own statistics are used, and the running ones move towards them."""
    batch, momentum = _standardized(op, x, [0, *range(2, x.info.rank)]), op.attribute("momentum")
    results = [cast(op, _scaled(op, batch.values), x.info.dtype)]
    for running, own in ((op.input(3), batch.mean), (op.input(4), batch.variance)):
        step = cast(op, op.reshaped(mul(op, own, 1 - momentum), running.shape), running.info.dtype)
        results.append(add(op, mul(op, running, momentum), step))
    return results


@reads("InstanceNormalization")
def instance_normalization(op: Node) -> Tensor:
    x = op.input(0)
    require(x.info.rank >= 3, f"{x.info} has no spatial axis")
    return cast(op, _scaled(op, _standardized(op, x, range(2, x.info.rank)).values), x.info.dtype)


@reads("GroupNormalization")
def group_normalization(op: Node) -> Tensor:
    """Before opset 21 the scale and bias are by group, and since then by channel."""
    x, groups = op.input(0), op.attribute("num_groups")
    _require_float32_statistics(op)
    divides = x.info.rank >= 2 and groups > 0 and x.shape[1] % groups == 0
    require(divides, f"{x.info} has no {groups} groups")

    def by_group(values: Tensor) -> Tensor:
        """Each group's mean, for each of its channels. The image itself keeps its shape."""
        means = reduced(op, "mean", values, range(2, x.info.rank))
        means = reduced(op, "mean", op.reshaped(means, (x.shape[0], groups, -1)), [2])
        repeated = op.layer(layers.Tile((1, 1, x.shape[1] // groups)), means)
        return op.reshaped(repeated, (*x.shape[:2], *(1,) * (x.info.rank - 2)))

    wide = widened(op, x)
    centered = sub(op, wide, by_group(wide))
    y = mul(op, centered, _inverse_deviation(op, by_group(mul(op, centered, centered))))
    y = _scaled(op, y if op.opset >= 21 else op.reshaped(y, (x.shape[0], groups, -1)))
    return cast(op, op.reshaped(y, x.shape), x.info.dtype)


@reads("LayerNormalization")
def layer_normalization(op: Node) -> list[Tensor]:
    x, offset = op.input(0), op.optional(2)
    _require_float32_statistics(op)
    first = resolve_axis(op.attribute("axis"), x.info.rank)
    layer = _standardized(op, x, range(first, x.info.rank))
    y = mul(op, layer.values, widened(op, op.input(1)))
    y = add(op, y, widened(op, offset)) if offset else y
    return [cast(op, y, x.info.dtype), layer.mean, layer.inverse_deviation]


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
