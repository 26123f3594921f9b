"""Convolutions and matrix products."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.layers.windows import Padding, check_window, dilated, same_padding
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.model import enum_names
from tosa_lower.importers.tflite.operator import Operator, Options, reads
from tosa_lower.importers.tflite.ops.layout import spread
from tosa_lower.importers.tflite.quant_spec import real_operands


def window_padding(options: Options, sizes: Shape, spans: Shape, stride: Shape) -> Padding:
    if enum_names("Padding")[options.padding] == "SAME":
        return same_padding(sizes, spans, stride)
    return ((0, 0),) * len(sizes)


def _window(options: Options, sizes: Shape, kernel: Shape) -> tuple[Shape, Padding, Shape]:
    axes = "dhw"[-len(sizes) :]
    stride = tuple(getattr(options, f"stride_{axis}") for axis in axes)
    dilation = tuple(getattr(options, f"dilation_{axis}_factor") for axis in axes)
    return stride, window_padding(options, sizes, dilated(kernel, dilation), stride), dilation


def _operands(op: Operator, rank: int, position: int = 0) -> tuple[Tensor, Tensor]:
    x = op.input(position)
    weights = op.weights(1, x)
    require_rank(x.info, rank)
    require_rank(weights.info, rank, "the weights")
    return x, weights


def _bias(op: Operator, position: int, options: Options, weights: Tensor) -> Tensor | None:
    """The bias. Its type sets the width of an int16 layer's sums, so a zero one may be added."""
    bias = op.optional(position)
    if bias is not None and bias.info.size:
        return bias
    is_int32 = enum_names("TensorType")[options.quantized_bias_type] == "INT32"
    if is_int32 and weights.info.dtype.is_integer and weights.shape:
        return op.constant(np.zeros(weights.shape[0], np.int32))
    return None


@reads("CONV_2D")
def conv_2d(op: Operator) -> Tensor:
    options, (x, weights) = op.options("Conv2DOptions"), _operands(op, 4)
    descriptor = layers.Convolution2d(*_window(options, x.shape[1:3], weights.shape[1:3]))
    bias = _bias(op, 2, options, weights)
    return op.result(descriptor, x, weights, bias, activation=options.fused_activation_function)


@reads("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(op: Operator) -> Tensor:
    options, (x, weights) = op.options("DepthwiseConv2DOptions"), _operands(op, 4)
    descriptor = layers.DepthwiseConvolution2d(*_window(options, x.shape[1:3], weights.shape[1:3]))
    activation = options.fused_activation_function
    return op.result(descriptor, x, weights, op.optional(2), activation=activation)


@reads("CONV_3D")
def conv_3d(op: Operator) -> Tensor:
    options, (x, weights) = op.options("Conv3DOptions"), _operands(op, 5)
    descriptor = layers.Convolution3d(*_window(options, x.shape[1:4], weights.shape[:3]))
    activation = options.fused_activation_function
    return op.result(descriptor, x, weights, op.optional(2), activation=activation)


def _output_size(op: Operator, rank: int) -> Shape:
    shape = op.output_shape(0)
    require(len(shape) == rank and min(shape) > 0, f"{list(shape)} is no output shape")
    return shape[1:-1]


@reads("TRANSPOSE_CONV")
def transpose_conv(op: Operator) -> Tensor:
    options, (x, weights) = op.options("TransposeConvOptions"), _operands(op, 4, position=2)
    size, stride = _output_size(op, 4), (options.stride_h, options.stride_w)
    padding = window_padding(options, size, weights.shape[1:3], stride)
    descriptor = layers.TransposeConvolution2d(stride, padding, size)
    bias = _bias(op, 3, options, weights)
    return op.result(descriptor, x, weights, bias, activation=options.fused_activation_function)


@reads("CONV_3D_TRANSPOSE")
def conv_3d_transpose(op: Operator) -> Tensor:
    """A plain convolution, by the mirrored kernel, of the input spread out by the stride."""
    options, (x, weights) = op.options("Conv3DOptions"), _operands(op, 5, position=2)
    size, kernel = _output_size(op, 5), weights.shape[:3]
    stride, cut, dilation = _window(options, size, kernel)
    check_window(3, cut, stride=stride, dilation=dilation)
    x = spread(op, x, (1, *stride, 1), op.constant(0, x.info))
    padding = tuple(
        (span - 1 - before, max(0, wanted + before - length))
        for span, (before, _), wanted, length in zip(
            dilated(kernel, dilation), cut, size, x.shape[1:4], strict=True
        )
    )
    weights = op.layer(layers.ReverseV2((0, 1, 2)), weights)
    weights = op.layer(layers.Transpose((0, 1, 2, 4, 3)), weights)
    full = op.result(
        layers.Convolution3d((1, 1, 1), padding, dilation),
        x,
        weights,
        op.optional(3),
        activation=options.fused_activation_function,
    )
    return op.layer(layers.Slice((0,) * 5, (-1, *size, -1)), full)


@reads("FULLY_CONNECTED")
def fully_connected(op: Operator) -> Tensor:
    options, x = op.options("FullyConnectedOptions"), op.input(0)
    if options.weights_format:
        raise UnsupportedError("weights in the shuffled format are not supported")
    if options.quant_spec:
        x, weights = real_operands(op, bytes(options.quant_spec))
    else:
        weights = op.weights(1, x)
    bias = _bias(op, 2, options, weights)
    descriptor = layers.FullyConnected(keep_dims=options.keep_num_dims)
    return op.result(descriptor, x, weights, bias, activation=options.fused_activation_function)


@reads("BATCH_MATMUL")
def batch_matmul(op: Operator) -> Tensor:
    options, x = op.options("BatchMatMulOptions"), op.input(0)
    descriptor = layers.BatchMatMul(options.adj_x, options.adj_y)
    if op.declared().dtype is DataType.SIGNED32:  # the sums of the codes, whatever they stand for
        codes = (op.relabelled(t, TensorInfo((), t.info.dtype, 1.0)) for t in (x, op.input(1)))
        return op.layer(descriptor, *codes, like=TensorInfo((), DataType.SIGNED32))
    return op.result(descriptor, x, op.weights(1, x))
