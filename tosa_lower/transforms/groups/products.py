"""The terms of convolutions, matrix products and the product of two tensors."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import Descriptor, Layer, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.accumulators import channel_axis
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.tensor_info import Array, Shape, data_type_of
from tosa_lower.transforms.groups.constants import centred, compact, constant_codes, real_values
from tosa_lower.transforms.groups.terms import (
    INT32,
    Build,
    Insertion,
    StaysFloatError,
    Summand,
    WeightedSum,
    along,
    is_usable_scale,
)

#: A bias may move by this share of the output's range, as it could by float32's own rounding.
_NEGLIGIBLE = 2.0**-22
_MOST_DIGITS = 127 << 16  # that three signed bytes hold, with room for their carries


class Weighted:
    """A layer that sums products of the codes `x` and constant weights."""

    def __init__(self, descriptor: Descriptor, x: Summand, axis: int, shape: Shape) -> None:
        """`axis` is that of the weights' output channels, and `shape` is the result's."""
        self._descriptor, self._x, self._axis, self._shape = descriptor, x, axis, shape
        layout = getattr(descriptor, "data_layout", layers.DataLayout.NHWC)
        self._result_axis = 1 if layout.channels_first else len(shape) - 1

    def by_channel(self, values: Array) -> Array:
        """One value for each output channel, shaped to broadcast against the result."""
        return compact(
            np.reshape(values, (-1,) + (1,) * (len(self._shape) - 1 - self._result_axis))
        )

    def term(self, weights: Array, scales: Array) -> Summand:
        """For weights that are whole numbers within 16 bits, times a scale for each channel."""
        bound = self._x.bound * int(self._rows(np.abs(weights)).sum(axis=1).max())

        def build(site: Insertion) -> Tensor:
            operands = self._x.build(site), self._constant(site, weights, np.ones(1))
            return site.add(self._descriptor, *operands, like=INT32)

        gain = self._x.gain.reshape(()) * self.by_channel(scales)
        return Summand(gain, bound, build, finish=partial(self._finish, weights))

    def of_any(self, weights: Array) -> WeightedSum:
        """For real weights: 23 bits of each, as three layers with a byte apiece."""
        peaks = self._rows(np.abs(weights)).max(axis=1)
        if not np.isfinite(peaks).all():
            raise StaysFloatError("a weight is not finite")
        units = np.where(peaks > 0, peaks / _MOST_DIGITS, 1)
        rest = np.rint(np.moveaxis(weights, self._axis, -1) / units).astype(np.int32)
        rest, terms = np.moveaxis(rest, -1, self._axis), []
        for place in range(3):
            digits = rest.astype(np.int8).astype(np.int32)
            terms.append(self.term(digits, units * 256**place * (peaks > 0)))
            rest = (rest - digits) >> 8
        return WeightedSum.of(*terms)

    def _rows(self, weights: Array) -> Array:
        return np.moveaxis(weights, self._axis, 0).reshape(weights.shape[self._axis], -1)

    def _constant(self, site: Insertion, weights: Array, scales: Array) -> Tensor:
        """In 8 bits if one zero point brings them all there, and otherwise in 16."""
        least, most = int(weights.min()), int(weights.max())
        limits = np.iinfo(np.int8 if max(most, 0) - min(least, 0) < 256 else np.int16)
        zero_point = max(limits.min - least, 0) + min(limits.max - most, 0)
        codes = (weights + zero_point).astype(limits.dtype)
        info = TensorInfo(codes.shape, data_type_of(codes), compact(scales), zero_point, self._axis)
        return site.constant(codes, info)

    def _finish(
        self, weights: Array, gain: Array, offset: Array, result: TensorInfo
    ) -> Build | None:
        """One layer, if the offset is a whole number of the sums' units for each channel."""
        gains, offsets = (along(a, self._shape, self._result_axis) for a in (gain, offset))
        assert self._x.codes is not None
        scale = np.asarray(self._x.codes.scale)
        if gains is None or offsets is None or result.shape != self._shape:
            return None
        if not (is_usable_scale(gains) and is_usable_scale(gains / scale)):
            return None
        units = gains.astype(np.float32)  # as a quantizer works out the scale of a bias
        bias = np.rint(offsets / units)
        span = np.asarray(result.scale) * 256**result.dtype.numpy.itemsize
        is_whole = np.abs(offsets - bias * units) <= _NEGLIGIBLE * np.maximum(span, np.abs(offsets))
        takes_bias = not isinstance(self._descriptor, layers.BatchMatMul)
        if not is_whole.all() or np.abs(bias).max() > (2**31 if takes_bias else 0):
            return None

        def build(site: Insertion) -> Tensor:
            descriptor, x, lift = self._without_zero_point(site)
            total = bias.astype(np.int64) + lift * self._rows(weights).sum(axis=1, dtype=np.int64)
            operands = [x, self._constant(site, weights, gains / scale)]
            operands += [site.constant(total)] if total.any() else []
            return site.add(descriptor, *operands, like=result)

        return build

    def _without_zero_point(self, site: Insertion) -> tuple[Descriptor, Tensor, int]:
        """TOSA multiplies int16 only as it is stored. So the bias takes over its zero point.

        Returns the layer, its input, and how much too low that input's values now are.
        """
        descriptor: Any = self._descriptor
        x = self._x.build(site)
        info, middle = x.info, x.info.dtype.limits[0] + (1 << 15)
        has_every_tap = not isinstance(
            descriptor, layers.TransposeConvolution2d | layers.BatchMatMul
        )
        if info.dtype.numpy.itemsize == 1 or info.offset == middle or not has_every_tap:
            return descriptor, x, 0
        padding: Padding = getattr(descriptor, "padding", ())
        if np.any(padding):
            is_first = descriptor.data_layout.channels_first
            edges = ((0, 0), (0, 0), *padding) if is_first else ((0, 0), *padding, (0, 0))
            x = site.add(layers.Pad(edges), x)
            descriptor = replace(descriptor, padding=((0, 0),) * (len(edges) - 2))
        x = site.add(layers.Cast(), x, like=TensorInfo(x.shape, info.dtype, info.scale, middle))
        return descriptor, x, middle - int(np.asarray(info.offset))


def with_constant_weights(layer: Layer, x: Summand) -> WeightedSum:
    """The result of a layer with weights, whose weights and bias are known."""
    descriptor, (_, weights, *biases) = layer.descriptor, layer.inputs
    axis = (channel_axis(layer) or 0) % weights.info.rank
    is_one_matrix = weights.info.rank == 2
    if isinstance(descriptor, layers.BatchMatMul) and is_one_matrix and not descriptor.transpose_x:
        descriptor = layers.FullyConnected(descriptor.transpose_y, keep_dims=True)  # takes a bias
    weighted, codes = Weighted(descriptor, x, axis, layer.outputs[0].shape), constant_codes(weights)
    whole = None if codes is None or codes.info.axis not in (None, axis) else centred(codes)
    if codes and whole is not None and max(whole.max(), 0) - min(whole.min(), 0) < 1 << 16:
        sums = WeightedSum.of(weighted.term(whole, np.asarray(codes.info.scale)))
    else:
        sums = weighted.of_any(real_values(weights))
    return sums.plus(weighted.by_channel(real_values(biases[0]))) if biases else sums


def with_computed_weights(layer: Layer, x: Summand, weights: Summand) -> WeightedSum:
    """The same for weights that are codes, as in the matrix products of attention."""
    descriptor, (_, kernel, *biases) = layer.descriptor, layer.inputs
    shape, axis = layer.outputs[0].shape, channel_axis(layer) or 0
    depth = kernel.info.size // kernel.shape[axis]
    if isinstance(descriptor, layers.BatchMatMul):
        depth = kernel.shape[-1 if descriptor.transpose_y else -2]

    def build(site: Insertion) -> Tensor:
        return site.add(descriptor, x.build(site), weights.build(site), like=INT32)

    gain, bound = x.gain.reshape(()) * weights.gain.reshape(()), x.bound * weights.bound * depth
    sums = WeightedSum.of(
        Summand(gain, bound, build, finish=partial(_paired, descriptor, x, weights, shape))
    )
    by_channel = Weighted(descriptor, x, axis, shape).by_channel
    return sums.plus(by_channel(real_values(biases[0]))) if biases else sums


def product(x: Summand, y: Summand, shape: Shape) -> WeightedSum:
    """The elementwise product of two tensors of codes."""
    gain, multiply = x.gain * y.gain, layers.Multiplication()

    def times(factor: Build) -> Build:
        return lambda site: site.add(multiply, site.widened(x.build(site)), factor(site))

    def whole(site: Insertion) -> Tensor:
        return site.widened(y.build(site))

    if x.bound * y.bound < 1 << 31:
        has_one_type = x.codes and y.codes and x.codes.dtype is y.codes.dtype
        finish = partial(_paired, multiply, x, y, shape) if has_one_type else None
        return WeightedSum.of(Summand(gain, x.bound * y.bound, times(whole), finish=finish))

    def high(site: Insertion) -> Tensor:
        shift = layers.ElementwiseBinary(layers.BinaryOperation.RIGHT_SHIFT)
        return site.add(shift, whole(site), site.constant(np.asarray(8, np.int32)))

    def low(site: Insertion) -> Tensor:
        rounded = site.add(multiply, high(site), site.constant(np.asarray(256, np.int32)))
        return site.add(layers.Subtraction(), whole(site), rounded)

    bound = x.bound * 256  # int32 cannot hold the product, so y is split into its bytes
    return WeightedSum.of(Summand(gain * 256, bound, times(high)), Summand(gain, bound, times(low)))


def _paired(
    descriptor: Descriptor,
    x: Summand,
    y: Summand,
    shape: Shape,
    gain: Array,
    offset: Array,
    result: TensorInfo,
) -> Build | None:
    """One quantized layer on two tensors of codes. The scale of the first makes up the gain."""
    assert y.codes is not None
    scale = gain / np.asarray(y.codes.scale)
    if gain.size != 1 or offset.any() or result.shape != shape or not is_usable_scale(scale):
        return None
    return lambda site: site.add(
        descriptor, site.with_scale(x.build(site), scale.item()), y.build(site), like=result
    )
