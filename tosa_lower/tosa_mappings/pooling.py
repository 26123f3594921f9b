"""Pooling."""

from math import prod

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import PaddingMethod, PoolingAlgorithm
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.convolution import channels_last, fit_windows, in_layout
from tosa_lower.tosa_mappings.kernels.floats import square_root
from tosa_lower.tosa_mappings.kernels.quantize import in_float
from tosa_lower.tosa_mappings.layout import in_output_scale
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard

# AVG_POOL2D's reciprocal is high by up to 2**-30, which breaks ties away from zero as TFLite
# does. It changes nothing else while the window's size times the codes' range is below this.
_EXACT_BELOW = 1 << 30


@standard.maps(layers.Pooling2d)
def pooling(b: Context, layer: layers.Pooling2d, x: Operand) -> Value:
    is_max, is_l2 = (layer.algorithm is a for a in (PoolingAlgorithm.MAX, PoolingAlgorithm.L2))
    if not (x.is_float or is_max):
        if is_l2 or x.rank != 4 or not x.info.same_quantization(b.out.info):
            return in_float(b, layer, x)
    elif x.is_quantized != b.out.is_quantized:
        raise InvalidNetworkError("only one of the input and the output has a scale")
    image, padding = channels_last(b, in_output_scale(b, x), layer.data_layout), layer.padding
    image = b.mul(image, image) if is_l2 else image
    if layer.padding_method is PaddingMethod.IGNORE_VALUE and not is_max:
        image = b.pad(image, [(0, 0), *padding, (0, 0)], x.zero_point)
        padding = ((0, 0),) * len(padding)
    counts = layer.data_layout.dimensions(b.out.info)[1]
    if len(counts) == 2:
        result = _pool_plane(b, is_max, image, counts, layer.pool_size, layer.stride, padding)
    else:  # each plane, and then across the planes: both maximum and mean allow that
        batch, depth, *plane, channels = image.shape
        planes = b.reshape(image, (batch * depth, *plane, channels))
        planes = _pool_plane(
            b, is_max, planes, counts[1:], layer.pool_size[1:], layer.stride[1:], padding[1:]
        )
        stack = b.reshape(planes, (batch, depth, 1, -1))
        geometry = (counts[0], 1), (layer.pool_size[0], 1), (layer.stride[0], 1)
        stack = _pool_plane(b, is_max, stack, *geometry, (padding[0], (0, 0)))
        result = b.reshape(stack, (batch, *counts, channels))
    result = square_root(b, result) if is_l2 else result
    return in_layout(b, result, layer.data_layout)


def _pool_plane(
    b: Context, is_max: bool, x: Value, counts: Shape, size: Shape, stride: Shape, padding: Padding
) -> Value:
    x, pad = fit_windows(b, x, counts, size, stride, padding)
    if is_max:
        return b.tosa.max_pool2d(x, kernel=size, stride=stride, pad=pad)
    if x.dtype.is_integer and prod(size) << x.dtype.bits + 1 > _EXACT_BELOW:
        return _divided_sums(b, x, size, stride, pad)
    # TFLite averages the stored codes, so uint8 rounds as if it were never negative.
    zero = -128 * b.out.is_unsigned
    return b.tosa.avg_pool2d(x, kernel=size, stride=stride, pad=pad, input_zp=zero, output_zp=zero)


def _divided_sums(b: Context, x: Value, size: Shape, stride: Shape, pad: list[int]) -> Value:
    """The mean of very large windows, by true division."""
    zero, wide = -128 * b.out.is_unsigned, DType.INT48 if x.dtype is DType.INT16 else DType.INT32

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
