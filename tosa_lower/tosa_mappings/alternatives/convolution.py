"""Alternatives to convolutions."""

from dataclasses import replace

import numpy as np

from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_mappings.alternatives.registry import LACKING, halves, replaces
from tosa_lower.tosa_mappings.alternatives.windows import STRIDE, SlidingOperator
from tosa_lower.tosa_mappings.context import Context

_IMAGE = ("shape", "height", "width", "channels", "output_channels")
_KERNEL = ("kernel_height", "kernel_width", "kernel_area", "weight_sum", "constant_weights")


@replaces(Op.TRANSPOSE_CONV2D, faults=(LACKING, *STRIDE, *_IMAGE, *_KERNEL))
def by_phases(b: Context, *operators: Operator) -> Value | None:
    """Outputs that lie a stride apart use the same weights, so they are a CONV2D's.

    There is one for each row within a stride. The columns within a stride are more channels.
    """
    window, shape = SlidingOperator.of(*operators), operators[0].outputs[0].shape
    if operators[-1].outputs[0].dtype is DType.INT48:
        return None
    (weights, bias), (down, across) = window.operands, window.stride
    (channels, *_, depth), taps, padding, starts = weights.shape, [], [], []
    for axis, (size, step) in enumerate(zip(window.kernel, window.stride, strict=True), start=1):
        taps.append(-(-size // step))
        weights = _lengthened(b, weights, axis, taps[-1] * step, window.zero_points[1])
        origin = -window.padding[axis - 1][0]
        first, last = origin // step, (origin + shape[axis] - 1) // step
        padding.append((taps[-1] - 1 - first, last + 1 - window.x.shape[axis]))
        starts.append(origin % step)
    bias = bias if bias.size == 1 else _tiled(b, bias, across)
    if window.rescale and window.rescale.attributes["per_channel"]:
        x, *scales = window.rescale.inputs[:3]
        tiled = [_tiled(b, value, across) for value in scales]
        inputs = [x, *tiled, *window.rescale.inputs[3:]]
        window = replace(window, rescale=replace(window.rescale, inputs=inputs))
    phases = []
    for row in range(down):
        kernel = b.take(weights, 1, range(row, weights.shape[1], down)[::-1])
        kernel = b.reshape(kernel, (channels, taps[0], taps[1], across, depth))
        kernel = b.move_axis(b.take(kernel, 2, range(taps[1])[::-1]), 3, 0)
        kernel = b.reshape(kernel, (-1, taps[0], taps[1], depth))
        phase = window.on(window.x, tuple(taps), kernel, bias)
        phases.append(replace(phase, op=Op.CONV2D, padding=tuple(padding)).emit(b))
    images, rows, columns, _ = phases[0].shape
    result = b.reshape(b.concat(phases, 2), (images, rows * down, columns * across, channels))
    return b.slice(result, (0, *starts, 0), shape)


def _lengthened(b: Context, weights: Value, axis: int, length: int, zero_point: int) -> Value:
    """Constant weights stay constant, which `b.pad` does not promise."""
    added = length - weights.shape[axis]
    if weights.data is None:
        return b.pad_axis(weights, axis, 0, added, zero_point)
    widths = [(0, added if other == axis else 0) for other in range(weights.rank)]
    return b.const(np.pad(weights.data, widths, constant_values=zero_point), weights.dtype)


def _tiled(b: Context, vector: Value, times: int) -> Value:
    if vector.data is None:
        return b.tosa.tile(vector, [times])
    return b.const(np.tile(vector.data, times), vector.dtype)


@replaces(Op.CONV3D, faults=(LACKING, "kernel_depth", "slides_in_depth", *_IMAGE, *_KERNEL))
def on_planes(b: Context, *operators: Operator) -> Value | None:
    """A CONV2D of an image for each window's planes, which become more channels."""
    window = SlidingOperator.of(*operators)
    if operators[-1].outputs[0].dtype is DType.INT48:
        return None
    (weights, bias), (depth, *kernel) = window.operands, window.kernel
    *_, height, width, channels = window.x.shape
    x = window.unfolded(b, b.pad_axis(window.x, 1, *window.padding[0], window.filler), 1)

    def planes_as_channels(value: Value, *plane: int) -> Value:
        sizes = (value.size // (depth * plane[0] * plane[1] * channels), depth, plane[0] * plane[1])
        moved = b.transpose(value, (0, 2, 1, 3), (*sizes, channels))
        return b.reshape(moved, (-1, *plane, depth * channels))

    planar = replace(
        window,
        op=Op.CONV2D,
        x=planes_as_channels(x, height, width),
        operands=(planes_as_channels(weights, *kernel), bias),
        kernel=tuple(kernel),
        stride=window.stride[1:],
        dilation=window.dilation[1:],
        padding=window.padding[1:],
    )
    return b.reshape(planar.emit(b), operators[0].outputs[0].shape)


@replaces(Op.CONV2D, Op.DEPTHWISE_CONV2D, faults=["constant_weights"])
def with_computed_operands(b: Context, *operators: Operator) -> Value | None:
    """The bias is added apart. Computed weights multiply a copy of each window."""
    window = SlidingOperator.of(*operators)
    if window.x.dtype is not DType.INT8:
        return None
    (weights, bias), (input_zp, weight_zp) = window.operands, window.zero_points
    if weights.is_constant:
        sums = replace(window, operands=(weights, b.const([0], DType.INT32))).sums(b)
    elif window.op is Op.CONV2D:
        columns = b.transpose(b.reshape(weights, (1, weights.shape[0], -1)), (0, 2, 1))
        rows = b.reshape(window.patches(b), (1, -1, columns.shape[1]))
        sums = b.tosa.matmul(rows, columns, a_zp=input_zp, b_zp=weight_zp)
    else:
        factors = b.reshape(b.less_offset(weights, weight_zp), (1, -1, *weights.shape[2:]))
        rows = b.reshape(window.patches(b), (-1, *factors.shape[1:3], 1))
        sums = b.tosa.reduce_sum(b.mul(b.less_offset(rows, input_zp), factors), 1)
    return window.finish(b, b.add(b.reshape(sums, operators[0].outputs[0].shape), bias))


@replaces(Op.CONV2D, faults=["channels", "weight_sum"])
def by_halves_of_the_input(b: Context, *operators: Operator) -> Value | None:
    window = SlidingOperator.of(*operators)
    (weights, bias), depth = window.operands, window.x.shape[3]
    if window.x.dtype is not DType.INT8 or depth == 1:
        return None
    first, second = (
        replace(window, x=x, operands=(kernel, offsets)).sums(b)
        for x, kernel, offsets in zip(
            halves(b, window.x, 3),
            halves(b, weights, 3),
            (bias, b.const([0], DType.INT32)),
            strict=True,
        )
    )
    return window.finish(b, b.add(first, second))


@replaces(Op.CONV2D, faults=["output_channels"])
def by_halves_of_the_output(b: Context, *operators: Operator) -> Value | None:
    window = SlidingOperator.of(*operators)
    weights, bias = window.operands
    if window.x.dtype is not DType.INT8 or weights.shape[0] == 1:
        return None
    biases = halves(b, bias, 0) if bias.size > 1 else [bias, bias]
    parts = zip(halves(b, weights, 0), biases, strict=True)
    return window.finish(b, b.concat([replace(window, operands=x).sums(b) for x in parts], 3))
