"""Pooling."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import PaddingMethod, PoolingAlgorithm
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.rescale.search import equivalent_scaling
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import in_output_scale
from tosa_lower.tosa_mappings.kernels.floats import square_root
from tosa_lower.tosa_mappings.kernels.quantization import lower_in_float
from tosa_lower.tosa_mappings.kernels.windows import channels_last, fit_windows, restore_layout
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard

# AVG_POOL2D's reciprocal is high by up to 2**-30, which breaks ties away from zero as TFLite
# does. It changes nothing else while the window's size times the codes' range is below this.
_EXACT_BELOW = 1 << 30


@standard.maps(layers.Pooling2d)
def pooling(b: Context, layer: layers.Pooling2d, x: Operand) -> Value:
    """reference/integer_ops/pooling.h: each window's greatest code, or its rounded mean code.

    The mean is (sum +- count // 2) / count, truncated, so ties go away from zero. L2 pools, and
    means that are 3-D or change the scale, go through float32.
    """
    if layer.algorithm is PoolingAlgorithm.L2:
        if x.dtype is not DType.FP32:  # half-precision squares overflow
            return lower_in_float(b, layer, x)
        return square_root(b, _pooled(b, layer, b.mul(x.value, x.value)))
    if x.is_quantized != b.out.is_quantized:
        raise InvalidNetworkError("only one of the input and the output has a scale")
    is_like_tflite = x.rank == 4 and x.info.same_quantization(b.out.info)
    if not (x.is_float or is_like_tflite or layer.algorithm is PoolingAlgorithm.MAX):
        return lower_in_float(b, layer, x)
    return _pooled(b, layer, in_output_scale(b, x))


def _pooled(b: Context, layer: layers.Pooling2d, x: Value) -> Value:
    """TOSA refuses windows that hold only padding. They give zero, so they are padded on after."""
    image, padding, counts, zeros = channels_last(b, x, layer.data_layout), [], [], []
    for axis, count in enumerate(layer.data_layout.dimensions(b.out.info)[1]):
        (before, after), step = layer.padding[axis], layer.stride[axis]
        first = max(0, (before - layer.pool_size[axis]) // step + 1)
        end = min(count, (before + image.shape[1 + axis] - 1) // step + 1)
        if end <= first:
            return b.broadcast_to(b.const(b.out.zero_point, x.dtype), b.out.shape)
        before -= first * step
        image = b.pad_axis(image, 1 + axis, min(before, 0), 0)
        padding.append((max(before, 0), after))
        counts.append(end - first)
        zeros.append((first, count - end))
    result = _pool_windows(b, layer, image, tuple(counts), tuple(padding))
    return restore_layout(b, _zero_padded(b, result, tuple(zeros)), layer.data_layout)


def _zero_padded(b: Context, image: Value, padding: Padding) -> Value:
    if not any(map(any, padding)):
        return image
    return b.pad(image, [(0, 0), *padding, (0, 0)], b.out.zero_point)


def _pool_windows(
    b: Context, layer: layers.Pooling2d, image: Value, counts: Shape, padding: Padding
) -> Value:
    is_max, size, stride = layer.algorithm is PoolingAlgorithm.MAX, layer.pool_size, layer.stride
    if layer.padding_method is PaddingMethod.IGNORE_VALUE and not is_max:
        if summed := _padded_mean_by_convolution(b, layer, image, counts, padding):
            return summed
        image, padding = _zero_padded(b, image, padding), ((0, 0),) * len(padding)
    if len(counts) == 2:
        return _pool_plane(b, is_max, image, counts, size, stride, padding)
    # A 3-D window is pooled within each plane, and then across the planes.
    batch, depth, *plane, channels = image.shape
    planes = b.reshape(image, (batch * depth, *plane, channels))
    planes = _pool_plane(b, is_max, planes, counts[1:], size[1:], stride[1:], padding[1:])
    stack = b.reshape(planes, (batch, depth, 1, -1))
    geometry = (counts[0], 1), (size[0], 1), (stride[0], 1), (padding[0], (0, 0))
    return b.reshape(_pool_plane(b, is_max, stack, *geometry), (batch, *counts, channels))


def _padded_mean_by_convolution(
    b: Context, layer: layers.Pooling2d, image: Value, counts: Shape, padding: Padding
) -> Value | None:
    """AVG_POOL2D never counts its padding, but a convolution of ones does, and so needs no PAD."""
    if not (b.optimize and image.dtype is DType.INT8 and len(counts) == 2 and np.any(padding)):
        return None
    if layer.rounding is not layers.OutputShapeRounding.FLOOR:  # a last window may count fewer
        return None
    size, zero_point, least = layer.pool_size, b.out.zero_point, -b.out.lowered_by
    count, limits = prod(size), (-128 - least, 127 - least)
    scaling = equivalent_scaling(
        lambda sums: round_half_away(sums / count), 1 / count, limits, 256 * count
    )
    image, pad = fit_windows(b, image, counts, size, layer.stride, padding, zero_point)
    if scaling is None or not b.target.allows(Op.DEPTHWISE_CONV2D, DType.INT8):
        return None
    ones = b.const(np.ones((*size, image.shape[3], 1), np.int8), DType.INT8)
    offset = b.const([count * (zero_point - least)], DType.INT32)  # TFLite sums the stored codes
    sums = b.tosa.depthwise_conv2d(
        image, ones, offset, pad=pad, stride=layer.stride, input_zp=zero_point
    )
    return b.rescale(
        sums, scaling, DType.INT8, output_zp=least, bound=256 * count, double_round=False
    )


def _pool_plane(
    b: Context, is_max: bool, x: Value, counts: Shape, size: Shape, stride: Shape, padding: Padding
) -> Value:
    x, pad = fit_windows(b, x, counts, size, stride, padding)
    if is_max:
        return b.tosa.max_pool2d(x, kernel=size, stride=stride, pad=pad)
    if x.dtype.is_integer and prod(size) << (x.dtype.bits + 1) > _EXACT_BELOW:
        return _divided_sums(b, x, size, stride, pad)
    # TFLite averages the stored codes, so uint8 rounds as if it were never negative.
    # AVG_POOL2D takes no zero point for int16.
    zero = -b.out.lowered_by if x.dtype is DType.INT8 else 0
    return b.tosa.avg_pool2d(x, kernel=size, stride=stride, pad=pad, input_zp=zero, output_zp=zero)


def _divided_sums(b: Context, x: Value, size: Shape, stride: Shape, pad: list[int]) -> Value:
    """The mean of very large windows, by true division."""
    zero, wide = (0, DType.INT48) if x.dtype is DType.INT16 else (-b.out.lowered_by, DType.INT32)

    def sums(image: Value, zero: int) -> Value:
        ones = b.broadcast_to(b.const(1, DType.INT8), (*size, image.shape[3], 1))
        total = b.tosa.depthwise_conv2d(
            image, ones, b.const([0], wide), pad=pad, stride=stride, input_zp=zero
        )
        return b.narrow_sums(total)

    total, count = (
        sums(x, zero),
        sums(b.broadcast_to(b.const(1, x.dtype), (1, *x.shape[1:3], 1)), 0),
    )
    half = b.mul(b.shift_right(count, 1), b.clamp(total, -1, 1))
    return b.cast(b.add(b.tosa.intdiv(b.add(total, half), count), zero), x.dtype)
