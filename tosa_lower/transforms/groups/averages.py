"""The terms of sums, means and average pools."""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from tosa_lower.armnn_graph import Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.transforms.groups.constants import compact
from tosa_lower.transforms.groups.products import Weighted
from tosa_lower.transforms.groups.terms import (
    Build,
    Insertion,
    StaysFloatError,
    Summand,
    is_usable_scale,
)


def reduced(layer: layers.Reduce, x: Summand, source: Shape) -> Summand:
    """The sum or mean of codes of the shape `source`."""
    count = prod(source[axis] for axis in layer.resolved_axes(len(source)))
    share = 1 / count if layer.operation is layers.ReduceOperation.MEAN else 1

    def build(site: Insertion) -> Tensor:
        total = layers.Reduce(layers.ReduceOperation.SUM, layer.axes, layer.keep_dims)
        return site.add(total, site.widened(x.build(site)))

    def finish(gain: Array, offset: Array, result: TensorInfo) -> Build | None:
        shape = layer.infer(result.with_shape(source)).shape
        if gain.size != 1 or offset.any() or result.shape != shape or x.bound * count >= 1 << 31:
            return None
        if not is_usable_scale(scale := gain.item() / share):
            return None
        return lambda site: site.add(layer, site.with_scale(x.build(site), scale), like=result)

    return Summand(x.gain.reshape(()) * share, x.bound * count, build, finish=finish)


def averaged(pool: layers.Pooling2d, x: Summand, source: TensorInfo, result: TensorInfo) -> Summand:
    """An average pool of codes: a mean if it has one window, and else a convolution of ones."""
    layout = pool.data_layout
    (_, sizes, channels), counts = layout.dimensions(source), layout.dimensions(result)[1]
    first = 2 if layout.channels_first else 1
    if pool.pool_size == sizes and not np.any(pool.padding):
        axes = tuple(range(first, first + len(sizes)))
        return reduced(layers.Mean(axes, keep_dims=True), x, source.shape)
    if len(sizes) != 2:
        raise StaysFloatError("an average over windows of three axes has no integer form")
    padding, members = [], []
    counts_padding = pool.padding_method is layers.PaddingMethod.IGNORE_VALUE
    for size, count, span, step, (before, after) in zip(
        sizes, counts, pool.pool_size, pool.stride, pool.padding, strict=True
    ):
        starts = np.arange(count) * step - before
        low, high = (-before, size + after) if counts_padding else (0, size)
        members.append(np.minimum(starts + span, high) - np.maximum(starts, low))
        padding.append((before, max(int(starts[-1]) + span - size, 0)))
    shares = 1 / np.maximum(reduce(np.multiply.outer, members), 1)
    summing = layers.DepthwiseConvolution2d(pool.stride, tuple(padding), data_layout=layout)
    ones = np.ones((1, *pool.pool_size, channels), np.int32)
    sums = Weighted(summing, x, 3, result.shape).term(ones, np.ones(1))
    own_gain = compact(sums.gain * (shares if layout.channels_first else shares[..., None]))

    def finish(gain: Array, offset: Array, to: TensorInfo) -> Build | None:
        """Codes that keep their meaning need no weights: TOSA's own pool rounds them well."""
        is_plain = to.shape == result.shape and not offset.any() and np.array_equal(gain, own_gain)
        if is_plain and x.codes and x.codes.same_quantization(to) and x.gain == to.scale:
            return lambda site: site.add(pool, x.build(site), like=to)
        return sums.finish(gain, offset, to) if sums.finish else None

    return replace(sums, gain=own_gain, finish=finish)
