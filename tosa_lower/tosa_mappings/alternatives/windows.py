"""Alternatives that convolutions and pools share, and those of pools alone."""

from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from tosa_lower.armnn_graph.layers.windows import Padding, dilated
from tosa_lower.rescale import Scaling
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.quantities import Site
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.tosa_mappings.alternatives.registry import halves, number, replaces, with_inputs
from tosa_lower.tosa_mappings.context import Context

CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
STRIDE = ("stride", "image_stride")
_PLANAR = (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.AVG_POOL2D, Op.MAX_POOL2D)


@dataclass(frozen=True)
class SlidingOperator:
    """A convolution or a pool, with the RESCALE of its sums, as a record that forms can vary."""

    op: Op
    x: Value
    #: The weights and the bias of a convolution.
    operands: tuple[Value, ...]
    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: Padding
    #: That of the input, then that of the weights or of a pool's output.
    zero_points: tuple[int, ...]
    rescale: Operator | None

    @classmethod
    def of(cls, operator: Operator, rescale: Operator | None = None) -> Self:
        x, *others = operator.inputs
        attributes, kernel = operator.attributes, Site(operator).measure("kernel")
        pad = attributes.get("pad") or attributes["out_pad"]
        return cls(
            operator.op,
            x,
            tuple(others[:-2]),
            kernel,
            attributes["stride"],
            attributes.get("dilation", (1,) * len(kernel)),
            tuple(zip(pad[::2], pad[1::2], strict=True)),
            tuple(map(number, others[-2:])),
            rescale,
        )

    @property
    def counts(self) -> Shape:
        """The number of windows along each axis."""
        spans = dilated(self.kernel, self.dilation)
        axes = zip(self.x.shape[1:-1], self.padding, spans, self.stride, strict=True)
        return tuple((size + sum(pair) - span) // step + 1 for size, pair, span, step in axes)

    @property
    def filler(self) -> int:
        """What the padding stands for."""
        return self.x.dtype.limits[0] if self.op is Op.MAX_POOL2D else self.zero_points[0]

    def on(self, x: Value, kernel: Shape, *operands: Value) -> Self:
        """The same operator on an image, with no padding, stride or dilation."""
        plain = replace(self, stride=(1, 1), dilation=(1, 1), padding=((0, 0), (0, 0)))
        return replace(plain, x=x, kernel=kernel, operands=operands)

    def emit(self, b: Context) -> Value:
        return self.finish(b, self.sums(b))

    def sums(self, b: Context) -> Value:
        """The result before its RESCALE."""
        options: dict[str, object] = {"stride": self.stride, "pad": sum(self.padding, ())}
        if self.operands:
            names, options["dilation"] = ("input_zp", "weight_zp"), self.dilation
        else:
            names, options["kernel"] = ("input_zp", "output_zp"), self.kernel
        options.update(zip(names, self.zero_points, strict=False))
        result: Value = getattr(b.tosa, self.op.name.lower())(self.x, *self.operands, **options)
        return result

    def finish(self, b: Context, sums: Value) -> Value:
        return with_inputs(b, self.rescale, sums) if self.rescale else sums

    def patches(self, b: Context) -> Value:
        """[images, rows of windows, columns of windows, a window's elements and their channels]."""
        x = b.pad(self.x, [(0, 0), *self.padding, (0, 0)], self.filler)
        for axis in (1, 2):
            x = self.unfolded(b, x, axis)
        (rows, columns), images = self.counts, x.shape[0]
        sizes = (images * rows, self.kernel[0], columns, self.kernel[1] * x.shape[3])
        return b.reshape(b.transpose(x, (0, 2, 1, 3), sizes), (images, rows, columns, -1))

    def unfolded(self, b: Context, x: Value, axis: int) -> Value:
        """The windows of one axis of the padded input `x`, laid end to end."""
        count, size, step, gap = (
            numbers[axis - 1] for numbers in (self.counts, self.kernel, self.stride, self.dilation)
        )
        span = (size - 1) * gap + 1
        step = span if count == 1 else step
        before, after, steps = x.shape[:axis], x.shape[axis + 1 :], -(-span // step)
        x = b.pad_axis(x, axis, 0, (count + steps - 1) * step - x.shape[axis])
        x = b.reshape(x, (prod(before), -1, step * prod(after)))
        x = b.concat([b.slice_axis(x, 1, first, count) for first in range(steps)], 2)
        x = b.take(b.reshape(x, (-1, steps * step, prod(after))), 1, range(0, span, gap))
        return b.reshape(x, (*before, count * size, *after))


@replaces(*_PLANAR, Op.CONV3D, faults=STRIDE)
def without_idle_strides(b: Context, *operators: Operator) -> Value | None:
    """An axis with one window needs no stride."""
    window = SlidingOperator.of(*operators)
    stride = tuple(s if n > 1 else 1 for s, n in zip(window.stride, window.counts, strict=True))
    return None if stride == window.stride else replace(window, stride=stride).emit(b)


@replaces(*_PLANAR, faults=["kernel_height"])
def on_its_side(b: Context, *operators: Operator) -> Value | None:
    """A tall kernel becomes a wide one."""
    window = SlidingOperator.of(*operators)
    if window.kernel[0] <= window.kernel[1]:
        return None
    swap = (1, 0, 2, 3) if window.op is Op.DEPTHWISE_CONV2D else (0, 2, 1, 3)
    turned = replace(
        window,
        x=b.transpose(window.x, (0, 2, 1, 3)),
        operands=(*(b.transpose(w, swap) for w in window.operands[:1]), *window.operands[1:]),
        kernel=window.kernel[::-1],
        stride=window.stride[::-1],
        dilation=window.dilation[::-1],
        padding=window.padding[::-1],
    )
    return b.transpose(turned.emit(b), (0, 2, 1, 3))


@replaces(*_PLANAR, faults=(*STRIDE, "kernel_height", "kernel_area"))
def on_patches(b: Context, *operators: Operator) -> Value | None:
    """Each window is copied out: into the channels of a pixel, or else into a row of its own."""
    window = SlidingOperator.of(*operators)
    area, (images, *_, channels) = prod(window.kernel), window.x.shape
    if window.op is Op.CONV2D:
        weights, bias = window.operands
        flat = b.reshape(weights, (weights.shape[0], 1, 1, -1))
        return window.on(window.patches(b), (1, 1), flat, bias).emit(b)
    has_padding = window.op is Op.AVG_POOL2D and any(map(any, window.padding))
    if has_padding or window.stride == (1, 1) or (window.operands and not window.rescale):
        return None
    rows = b.reshape(window.patches(b), (1, -1, area, channels))
    weights_in_a_row = [b.reshape(w, (1, area, channels, -1)) for w in window.operands[:1]]
    result = window.on(rows, (1, area), *weights_in_a_row, *window.operands[1:]).emit(b)
    return b.reshape(result, (images, *window.counts, -1))


@replaces(*_PLANAR, Op.CONV3D, faults=STRIDE)
def by_dropping_windows(b: Context, *operators: Operator) -> Value | None:
    """With the longest stride that divides the given one, and then only the wanted results."""
    window = SlidingOperator.of(*operators)
    if operators[-1].outputs[0].dtype is DType.INT48:
        return None

    def shorter(step: int) -> int:
        divisors = [n for n in range(2, step + 1) if step % n == 0]
        fitting = [n for n in divisors if b.target.accepts(window.op, stride=n, image_stride=n)]
        return max(fitting, default=1)

    stride = tuple(map(shorter, window.stride))
    if stride == window.stride:
        return None
    result = replace(window, stride=stride).emit(b)
    for axis, (long, short) in enumerate(zip(window.stride, stride, strict=True), start=1):
        result = b.take(result, axis, range(0, result.shape[axis], long // short))
    return result


@replaces(Op.AVG_POOL2D, Op.MAX_POOL2D, faults=["batch"])
def as_one_image(b: Context, pool: Operator) -> Value:
    """The images become more channels."""
    window = SlidingOperator.of(pool)
    images, height, width, channels = window.x.shape
    x = b.transpose(b.reshape(window.x, (images, -1, channels)), (1, 0, 2))
    result = replace(window, x=b.reshape(x, (1, height, width, -1))).emit(b)
    result = b.transpose(b.reshape(result, (-1, images, channels)), (1, 0, 2))
    return b.reshape(result, pool.outputs[0].shape)


@replaces(Op.AVG_POOL2D, Op.MAX_POOL2D, faults=["channels"])
def by_halves_of_the_channels(b: Context, pool: Operator) -> Value | None:
    window = SlidingOperator.of(pool)
    if window.x.shape[3] == 1:
        return None
    return b.concat([replace(window, x=x).emit(b) for x in halves(b, window.x, 3)], 3)


@replaces(Op.AVG_POOL2D, Op.MAX_POOL2D, faults=["shape"])
def by_halves_of_the_image(b: Context, pool: Operator) -> Value | None:
    """Half of the windows along the longer axis, and then the others."""
    window = SlidingOperator.of(pool)
    axis = int(window.x.shape[2] > window.x.shape[1])
    count, length, parts = window.counts[axis], window.x.shape[1 + axis], []
    if count == 1:
        return None
    for first, last in ((0, count // 2 - 1), (count // 2, count - 1)):
        start, end = (n * window.stride[axis] - window.padding[axis][0] for n in (first, last))
        end += window.kernel[axis]
        x = b.slice_axis(window.x, 1 + axis, max(start, 0), min(end, length) - max(start, 0))
        padding = list(window.padding)
        padding[axis] = max(-start, 0), max(end - length, 0)
        parts.append(replace(window, x=x, padding=tuple(padding)).emit(b))
    return b.concat(parts, 1 + axis)


@replaces(*_PLANAR, faults=("kernel", "kernel_height", "kernel_width"))
def refolded(b: Context, *operators: Operator) -> Value | None:
    """A window that covers its whole image can have any height and width of the same area."""
    window = SlidingOperator.of(*operators)
    window = _with_columns_as_channels(b, window) or window
    images, *sides, channels = window.x.shape
    if list(window.kernel) != sides or any(map(any, window.padding)):
        return None
    area = prod(sides)
    kernels = [(rows, area // rows) for rows in range(1, area + 1) if area % rows == 0]
    fitting = [
        (rows, columns)
        for rows, columns in kernels
        if b.target.accepts(window.op, kernel=(rows, columns))
        and b.target.accepts(window.op, kernel_height=rows, kernel_width=columns)
    ]
    if (kernel := min(fitting, key=max, default=window.kernel)) == window.kernel:
        return None
    is_depthwise = window.op is Op.DEPTHWISE_CONV2D
    shape = (*kernel, channels, -1) if is_depthwise else (-1, *kernel, channels)
    weights = [b.reshape(w, shape) for w in window.operands[:1]]
    x = b.reshape(window.x, (images, *kernel, channels))
    result = window.on(x, kernel, *weights, *window.operands[1:]).emit(b)
    return b.reshape(result, operators[-1].outputs[0].shape)


def _with_columns_as_channels(b: Context, window: SlidingOperator) -> SlidingOperator | None:
    """A window for each whole column, as a global pool or mean is given, becomes a single one."""
    images, height, width, _ = window.x.shape
    is_per_column = window.kernel == (height, 1) and window.counts == (1, width)
    if window.op is Op.CONV2D or not is_per_column or any(map(any, window.padding)):
        return None
    operands = window.operands
    if operands:
        weights, bias = operands
        is_per_channel = window.rescale and window.rescale.attributes["per_channel"]
        if weights.data is None or bias.size > 1 or is_per_channel:
            return None
        operands = b.const(np.tile(weights.data, (1, 1, width, 1)), weights.dtype), bias
    return window.on(b.reshape(window.x, (images, height, 1, -1)), window.kernel, *operands)


@replaces(Op.AVG_POOL2D, faults=["kernel"])
def average_by_convolution(b: Context, pool: Operator) -> Value:
    """Sums, then TOSA's reciprocal of each window's size, with the positions as the channels."""
    window = SlidingOperator.of(pool)
    (images, *sizes, channels), (input_zp, output_zp) = window.x.shape, window.zero_points
    ones = b.const(np.ones((*window.kernel, channels, 1), np.int8), DType.INT8)
    no_bias = b.const([0], DType.INT48 if window.x.dtype is DType.INT16 else DType.INT32)
    adding = replace(
        window, op=Op.DEPTHWISE_CONV2D, operands=(ones, no_bias), zero_points=(input_zp, 0)
    )
    sums = b.reshape(b.narrow_sums(adding.sums(b)), (images, -1, channels))

    def lengths(axis: int) -> Array:
        starts = np.arange(window.counts[axis]) * window.stride[axis] - window.padding[axis][0]
        return np.asarray(np.minimum(starts + window.kernel[axis], sizes[axis]) - starts.clip(0))

    areas = np.outer(lengths(0), lengths(1)).ravel()
    bits = np.frexp(areas - 1)[1].astype(np.int64)
    reciprocals = Scaling.of((((1 << 30) + 1) << bits) // areas, 30 + bits)
    by_position = b.transpose(sums, (0, 2, 1))
    means = b.tosa.rescale(by_position, window.x.dtype, *reciprocals, output_zp=output_zp)
    return b.reshape(b.transpose(means, (0, 2, 1)), pool.outputs[0].shape)
