"""Convolutions and matrix products."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import DataLayout
from tosa_lower.armnn_graph.layers.windows import dilated
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.products import Emit, Factor, sum_of_products
from tosa_lower.tosa_mappings.kernels.requantization import product_scale
from tosa_lower.tosa_mappings.kernels.windows import channels_last, fit_windows, restore_layout
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.grids import rows_and_columns
from tosa_lower.tosa_mappings.registry import standard

_Sliding = layers.Convolution2d | layers.DepthwiseConvolution2d | layers.Convolution3d


def _scale(b: Context, x: Operand, weights: Operand) -> Array | None:
    return product_scale(b, x.scale, weights.scales) if b.out.info.is_quantized else None


def _finish(
    b: Context,
    layout: DataLayout,
    emit: Emit,
    x: Factor,
    kernel: Value,
    operands: tuple[Operand, Operand, Operand | None],
    is_reshaped: bool = False,
) -> Value:
    source, weights, bias = operands
    scale = _scale(b, source, weights)
    factor, channels = Factor(kernel, weights.zero_point), layout.dimensions(b.out.info)[2]
    int48_for = () if is_reshaped else (DType.INT8,)  # TOSA cannot join or cut int48 sums
    result = sum_of_products(
        b,
        emit,
        x,
        factor,
        bias,
        channels,
        scale,
        rounding=b.arithmetic.requantize,
        int48_for=int48_for,
    )
    return restore_layout(b, result, layout)


def _sliding(
    b: Context, layer: _Sliding, method: Callable[..., Value], x: Operand, kernel: Sequence[int]
) -> tuple[Factor, Emit]:
    """The input, fitted to the windows, and the function that convolves it."""
    counts, spans = layer.data_layout.dimensions(b.out.info)[1], dilated(kernel, layer.dilation)
    image = channels_last(b, x.value, layer.data_layout)
    image, pad = fit_windows(b, image, counts, spans, layer.stride, layer.padding, x.zero_point)

    def emit(x: Factor, weights: Factor, bias: Value) -> Value:
        return method(
            x.value,
            weights.value,
            bias,
            pad=pad,
            stride=layer.stride,
            dilation=layer.dilation,
            input_zp=x.zero_point,
            weight_zp=weights.zero_point,
        )

    return Factor(image, x.zero_point), emit


@standard.maps(layers.Convolution2d)
def convolution2d(
    b: Context,
    layer: layers.Convolution2d,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
) -> Value:
    """reference/integer_ops/conv.h: M(sum(x * w) + bias, sx * sw / so).

    For int16, the sum has 64 bits unless the bias is int32, and is then rescaled with one rounding
    by a 16-bit multiplier. Groups of one input channel are a DEPTHWISE_CONV2D; other groups take a
    CONV2D each.
    """
    layout, operands = layer.data_layout, (x, weights, bias)
    kernel = channels_last(b, weights.value, layout)
    channels, height, width, depth = kernel.shape
    groups = layout.dimensions(x.info)[2] // depth
    if groups > 1 and depth == 1:
        kernel = b.reshape(b.move_axis(kernel, 0, -1), (height, width, groups, -1))
        image, emit = _sliding(b, layer, b.tosa.depthwise_conv2d, x, (height, width))
        return _finish(b, layout, emit, image, kernel, operands)
    image, emit = _sliding(b, layer, b.tosa.conv2d, x, (height, width))
    outputs = channels // groups

    def grouped(x: Factor, weights: Factor, bias: Value) -> Value:
        sums = [
            emit(
                x._replace(value=b.slice_axis(x.value, 3, group * depth, depth)),
                weights._replace(value=b.slice_axis(weights.value, 0, group * outputs, outputs)),
                b.slice_axis(bias, 0, group * outputs, outputs),
            )
            for group in range(groups)
        ]
        return b.concat(sums, 3)

    return _finish(b, layout, grouped, image, kernel, operands, is_reshaped=groups > 1)


@standard.maps(layers.DepthwiseConvolution2d)
def depthwise_convolution2d(
    b: Context,
    layer: layers.DepthwiseConvolution2d,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
) -> Value:
    """reference/integer_ops/depthwise_conv.h: M(sum(x * w) + bias, sx * sw / so), per channel."""
    size, depth = weights.shape[1:3], layer.data_layout.dimensions(x.info)[2]
    image, emit = _sliding(b, layer, b.tosa.depthwise_conv2d, x, size)
    kernel = b.reshape(weights.value, (*size, depth, -1))
    return _finish(b, layer.data_layout, emit, image, kernel, (x, weights, bias))


@standard.maps(layers.Convolution3d)
def convolution3d(
    b: Context,
    layer: layers.Convolution3d,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
) -> Value:
    """CONV3D. TFLite has it only for floats, so codes are rescaled as in `convolution2d`."""
    image, emit = _sliding(b, layer, b.tosa.conv3d, x, weights.shape[:3])
    kernel = b.move_axis(weights.value, -1, 0)
    return _finish(b, layer.data_layout, emit, image, kernel, (x, weights, bias))


@standard.maps(layers.TransposeConvolution2d)
def transpose_convolution2d(
    b: Context,
    layer: layers.TransposeConvolution2d,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
) -> Value:
    """reference/integer_ops/transpose_conv.h: M(sum(x * w) + bias, sx * sw / so).

    Padding that TRANSPOSE_CONV2D cannot express is cut from its result.
    """
    layout = layer.data_layout
    image, kernel = (channels_last(b, t.value, layout) for t in (x, weights))
    out_pad, cuts = [], []
    for axis, wanted in enumerate(layout.dimensions(b.out.info)[1]):
        size, before = kernel.shape[1 + axis], -layer.padding[axis][0]
        after = wanted - before - (image.shape[1 + axis] - 1) * layer.stride[axis] - size
        kept = [max(edge, 1 - size) for edge in (before, after)]  # out_pad cuts less than a kernel
        out_pad += kept
        cuts.append((before - kept[0], after - kept[1]))

    def emit(x: Factor, weights: Factor, bias: Value) -> Value:
        sums = b.tosa.transpose_conv2d(
            x.value,
            weights.value,
            bias,
            out_pad=out_pad,
            stride=layer.stride,
            input_zp=x.zero_point,
            weight_zp=weights.zero_point,
        )
        return b.pad(sums, [(0, 0), *cuts, (0, 0)])

    image_factor, is_cut = Factor(image, x.zero_point), any(map(any, cuts))
    return _finish(
        b,
        layout,
        emit,
        image_factor,
        kernel,
        (x, weights, bias),
        is_reshaped=is_cut,
    )


def _as_pixels(b: Context, rows: Value, depth: int) -> Value:
    """Rows of `depth` elements as the pixels of an image."""
    count, is_for_npu = rows.size // depth, b.optimize and rows.dtype.is_integer
    return b.reshape(rows, (1, *(rows_and_columns(count) if is_for_npu else (count, 1)), depth))


def _pointwise(b: Context, x: Factor, weights: Factor, bias: Value) -> Value:
    return b.tosa.conv2d(
        x.value, weights.value, bias, input_zp=x.zero_point, weight_zp=weights.zero_point
    )


@standard.maps(layers.FullyConnected)
def fully_connected(
    b: Context,
    layer: layers.FullyConnected,
    x: Operand,
    weights: Operand,
    bias: Operand | None = None,
) -> Value:
    """reference/integer_ops/fully_connected.h, as a CONV2D with a 1x1 kernel.

    With t = sum(x * w) + bias and s = sx * sw / so, TFLite Micro gives M(t, s), and LiteRT gives
    round(t * s) in float64. `Arithmetic.fully_connected` chooses.
    """
    matrix = weights.value if layer.transpose_weight_matrix else b.transpose(weights.value, (1, 0))
    channels, depth = matrix.shape

    rows = Factor(_as_pixels(b, x.value, depth), x.zero_point)
    kernel = Factor(b.reshape(matrix, (channels, 1, 1, depth)), weights.zero_point)
    emit = partial(_pointwise, b)
    rounding = b.arithmetic.requantize
    if b.out.is_quantized and weights.dtype is DType.INT8:
        rounding = b.arithmetic.fully_connected
    scale = _scale(b, x, weights)
    result = sum_of_products(b, emit, rows, kernel, bias, channels, scale, rounding=rounding)
    return b.reshape(result, b.out.shape)


@standard.maps(layers.BatchMatMul)
def batch_matmul(b: Context, layer: layers.BatchMatMul, x: Operand, y: Operand) -> Value:
    """reference/batch_matmul.h: M(sum(x * y), sx * sy / so), as one MATMUL over all batches."""
    batches, (rows, columns) = b.out.shape[:-2], b.out.shape[-2:]
    lhs, rhs = (
        b.move_axis(operand.value, -1, -2) if transposed else operand.value
        for operand, transposed in ((x, layer.transpose_x), (y, layer.transpose_y))
    )
    depth, scale, rounding = lhs.shape[-1], _scale(b, x, y), b.arithmetic.requantize
    is_one_matrix = prod(rhs.shape[:-2]) == 1
    has_weights = is_one_matrix and y.data is not None and y.dtype is DType.INT8
    if b.optimize and has_weights and b.target.allows(Op.CONV2D, x.dtype):
        # An NPU compresses a convolution's weights, and some have no unit for MATMUL at all.
        kernel = b.reshape(b.move_axis(rhs, -1, -2), (columns, 1, 1, depth))
        factors = Factor(_as_pixels(b, lhs, depth), x.zero_point), Factor(kernel, y.zero_point)
        int48_for = [DType.INT8] if x.dtype is DType.INT16 else []
        result = sum_of_products(
            b,
            partial(_pointwise, b),
            *factors,
            None,
            columns,
            scale,
            rounding=rounding,
            int48_for=int48_for,
        )
        return b.reshape(b.cast(result, b.out.dtype), b.out.shape)
    if is_one_matrix:  # the batches share y, so they become more rows of one product
        lhs, rhs = b.reshape(lhs, (1, -1, depth)), b.reshape(rhs, (1, depth, columns))
    else:
        lhs = b.reshape(b.broadcast_to(lhs, (*batches, rows, depth)), (-1, rows, depth))
        rhs = b.reshape(b.broadcast_to(rhs, (*batches, depth, columns)), (-1, depth, columns))

    def emit(left: Factor, right: Factor, no_bias: Value) -> Value:
        if left.value.dtype is DType.INT16 and right.value.dtype is DType.INT8:
            right = Factor(b.rescale(right.value, 1.0, DType.INT16, input_zp=right.zero_point), 0)
        return b.tosa.matmul(left.value, right.value, a_zp=left.zero_point, b_zp=right.zero_point)

    left, right = Factor(lhs, x.zero_point), Factor(rhs, y.zero_point)
    types = [DType.INT8] if y.zero_point else [DType.INT8, DType.INT16]
    int48_for = types if x.dtype is DType.INT16 and b.target.allows(Op.MATMUL, x.dtype) else []
    result = sum_of_products(
        b,
        emit,
        left,
        right,
        None,
        columns,
        scale,
        rounding=rounding,
        int48_for=int48_for,
        depth=depth,
    )
    return b.reshape(b.cast(result, b.out.dtype), b.out.shape)
