"""Integer sums that can overflow, as far as the constants alone show."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import DataLayout
from tosa_lower.armnn_graph.network import Layer, Network, Tensor
from tosa_lower.armnn_graph.tensor_info import Array, DataType, TensorInfo


class _Products(NamedTuple):
    """For each index along the weights' `axis`, a sum of products with x, plus a bias."""

    x: TensorInfo
    weights: Tensor
    bias: Tensor | None
    axis: int
    bits: int
    name: str = ""  # of the weights, in a layer that has several


def overflows(network: Network) -> Iterator[tuple[str, str]]:
    """The origin of each layer in which some input would overflow a sum, and a warning."""
    needed = network.needed()
    for layer in network.layers:
        if needed.isdisjoint(layer.outputs):
            continue
        for parameter in vars(layer.descriptor).values():
            if isinstance(parameter, Network):
                yield from overflows(parameter)
        warnings = (_warning(layer, products) for products in _sums_of_products(layer))
        if warning := next(filter(None, warnings), None) or _reduction_warning(layer):
            yield layer.origin, warning


def _sums_of_products(layer: Layer) -> Iterator[_Products]:
    descriptor, axis = layer.descriptor, channel_axis(layer)
    if isinstance(descriptor, layers.QLstm):
        descriptor = descriptor.as_lstm(len(layer.inputs) - 3)
    if isinstance(descriptor, layers.Lstm):
        yield from _gate_sums(descriptor, *layer.inputs)
    elif isinstance(descriptor, layers.QuantizedLstm):
        x, _, weights, bias = layer.inputs
        yield _Products(x.info, weights, bias, 0, 32)
    elif isinstance(descriptor, layers.Svdf):  # its sums over time wrap, as TFLite's do
        yield _Products(layer.inputs[0].info, layer.inputs[2], None, 0, 32, "feature")
    elif axis is not None:
        x, weights, *others = layer.inputs
        yield _Products(x.info, weights, next(iter(others), None), axis, _accumulator_bits(layer))


def _gate_sums(cell: layers.Lstm, x: Tensor, state: Tensor, *others: Tensor) -> Iterator[_Products]:
    given, bits = cell.named(others[1:]), 32 if x.info.dtype.numpy.itemsize == 1 else 48
    for gate in cell.gates:
        bias = None if cell.layer_norm else given[f"{gate}_bias"]  # else it is added later
        name = f"input_to_{gate}"
        yield _Products(x.info, given[name], bias, 0, bits, name)
        name = f"recurrent_to_{gate}"
        yield _Products(state.info, given[name], None, 0, bits, name)
    if cell.projection and x.info.is_quantized:
        hidden = TensorInfo((), DataType.QASYMM_S8, 1.0, cell.hidden_offset)
        yield _Products(
            hidden, given["projection"], given.get("projection_bias"), 0, bits, "projection"
        )


def _reduction_warning(layer: Layer) -> str | None:
    """A sum or mean of codes is taken in int32."""
    descriptor, sums = layer.descriptor, (layers.ReduceOperation.SUM, layers.ReduceOperation.MEAN)
    if not (isinstance(descriptor, layers.Reduce) and descriptor.operation in sums):
        return None
    x = layer.inputs[0].info
    if not (x.is_quantized and x.dtype.is_narrow):
        return None
    count = prod(x.shape[axis] for axis in descriptor.resolved_axes(x.rank))
    least, most = (count * limit for limit in _centred_limits(x))
    if least >= -(2**31) and most < 2**31:
        return None
    return (
        f"a sum of {count:,} codes can overflow int32, where TOSA's result is unpredictable;"
        " reduce the tensor in two steps"
    )


def channel_axis(layer: Layer) -> int | None:
    """The axis of the weights that lists the output channels, for a layer that has weights."""
    match layer.descriptor:
        case layers.Convolution2d() | layers.TransposeConvolution2d():
            return 0
        case layers.DepthwiseConvolution2d() | layers.Convolution3d():
            return -1
        case layers.FullyConnected(transpose_weight_matrix=is_transposed):
            return 0 if is_transposed else 1
        case layers.BatchMatMul(transpose_y=is_transposed):
            return -2 if is_transposed else -1
        case _:
            return None


def _warning(layer: Layer, products: _Products) -> str | None:
    x, weights, bias, axis, bits, name = products
    if not (x.is_quantized and weights.info.size):
        return None
    channels = weights.shape[axis]
    offsets = np.zeros(channels) if bias is None or bias.data is None else bias.data.ravel()
    offsets, limit = offsets.astype(np.float64), 2.0 ** (bits - 1)
    largest_product = np.abs(np.outer(_centred_limits(x), _centred_limits(weights.info))).max()
    if largest_product * (weights.info.size // channels) + np.abs(offsets).max() < limit:
        return None  # the usual case: too few weights to overflow, whatever their values
    low, high = _extreme_sums(layer, products)
    low, high = low + np.minimum(offsets, 0), high + np.maximum(offsets, 0)
    at_risk = np.flatnonzero((low < -limit) | (high >= limit))
    if not at_risk.size:
        return None
    first = at_risk[0]
    extreme = high[first] if high[first] >= limit else low[first]
    cause = f" with its bias of {offsets[first]:,.0f}" if offsets[first] else ""
    count = f" ({at_risk.size} of {channels} channels can)" if at_risk.size > 1 else ""
    channel = f"channel {first} of {name}" if name else f"channel {first}"
    return (
        f"the sum of {channel} can overflow int{bits}{count}: it can reach {extreme:,.0f}"
        f"{cause}, where TOSA's result is unpredictable; quantize the weights with a larger scale"
    )


def _accumulator_bits(layer: Layer) -> int:
    """48 for int16 operands, unless the sum is itself the output or the bias is int32; else 32."""
    x, weights, *others = layer.inputs
    if not layer.outputs[0].info.is_quantized:
        return 32
    has_int32_bias = any(bias.info.dtype is DataType.SIGNED32 for bias in others)
    is_input_narrow, are_weights_narrow = (t.info.dtype.numpy.itemsize == 1 for t in (x, weights))
    return 32 if are_weights_narrow and (is_input_narrow or has_int32_bias) else 48


def _centred_limits(info: TensorInfo) -> tuple[float, float]:
    """The least and greatest code, less the zero point."""
    (least, most), offsets = info.dtype.limits, np.asarray(info.offset)
    return float(least - offsets.max()), float(most - offsets.min())


def _extreme_sums(layer: Layer, products: _Products) -> tuple[Array, Array]:
    """The least and greatest sum of each channel, without its bias."""
    x, weights, axis = products.x, products.weights, products.axis
    if weights.data is None:
        corners = np.outer(_centred_limits(x), _centred_limits(weights.info))
        least, most = (
            np.broadcast_to(end, weights.shape) for end in (corners.min(), corners.max())
        )
    else:
        centred = weights.data - weights.info.along_axis(weights.info.offset).astype(np.int32)
        ends = [centred * end for end in _centred_limits(x)]
        least, most = np.minimum(*ends), np.maximum(*ends)
    return -_greatest_sum(layer, -least, axis), _greatest_sum(layer, most, axis)


def _greatest_sum(layer: Layer, terms: Array, axis: int) -> Array:
    """For each channel, the greatest sum of those terms that meet in one output."""
    descriptor, terms = layer.descriptor, np.moveaxis(terms, axis, 0)
    if isinstance(descriptor, layers.BatchMatMul):  # each matrix of a batch has its own sums
        return np.asarray(terms.sum(axis=-1).reshape(len(terms), -1).max(axis=1))
    parts = [terms]
    if isinstance(descriptor, layers.TransposeConvolution2d):  # only taps a stride apart meet
        terms = np.moveaxis(terms, 1, -1) if descriptor.data_layout is DataLayout.NCHW else terms
        down, across = descriptor.stride
        starts = product(range(min(down, terms.shape[1])), range(min(across, terms.shape[2])))
        parts = [terms[:, row::down, column::across] for row, column in starts]
    return np.asarray(np.max([part.reshape(len(part), -1).sum(axis=1) for part in parts], axis=0))
