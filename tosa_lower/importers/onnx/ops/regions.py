"""Pooling regions of interest to one size: RoiAlign and MaxRoiPool."""

from functools import partial, reduce

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.errors import LimitError
from tosa_lower.importers.onnx.interpolation import (
    PixelTap,
    linear_taps,
    weighted_pixels,
    whole_number,
)
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    Term,
    add,
    binary,
    cast,
    clamped,
    compare,
    div,
    moved,
    mul,
    reduced,
    select,
    sliced,
    stacked,
    sub,
    transposed,
    unary,
)

_MOST_BINS = 1024  # along one axis, and samples in one bin
#: Adaptive samples are over half a pixel apart, so this many in a row cover two pixels with room.
_SAMPLES_NEAR_A_PIXEL = 6


def _operands(op: Node, width: int) -> tuple[Tensor, list[Tensor]]:
    """The image, and each column of the regions as [regions, 1, 1, 1]."""
    x, regions = (cast(op, op.input(position), DataType.FLOAT32) for position in (0, 1))
    require_rank(x.info, 4)
    require(x.info.size and regions.shape[1:] == (width,), f"{regions.info} holds no regions")
    shape = (regions.shape[0], 1, 1, 1)
    return x, [op.reshaped(sliced(op, regions, 1, i, 1), shape) for i in range(width)]


def _check_counts(*counts: int) -> None:
    require(min(counts) > 0, "the numbers of bins and samples must be positive")
    if max(counts) > _MOST_BINS:
        raise LimitError(f"{max(counts)} bins or samples are past the limit of {_MOST_BINS}")


class _Bins:
    """Where RoiAlign samples one axis. Tensors broadcast to [regions, bins, pixels, samples]."""

    def __init__(self, op: Node, start: Tensor, end: Tensor, bins: int, size: int) -> None:
        self.op, self.size, self.ratio = op, size, max(op.attribute("sampling_ratio"), 0)
        _check_counts(bins, self.ratio or 1)
        mode = op.attribute("coordinate_transformation_mode", "output_half_pixel")
        require(mode in ("half_pixel", "output_half_pixel"), "the coordinates have no such mode")
        scale, shift = op.attribute("spatial_scale"), 0.5 if mode == "half_pixel" else 0
        start, end = (sub(op, mul(op, x, scale), shift) for x in (start, end))
        length = sub(op, end, start)
        self.width = div(op, length if shift else binary(op, "maximum", length, 1), bins)
        self.starts = add(op, start, mul(op, self.width, np.arange(bins).reshape(-1, 1, 1)))
        #: The number of samples in a bin. A region that has no extent has none.
        self.count = (
            op.constant(self.ratio, start.info) if self.ratio else unary(op, "ceil", self.width)
        )
        self.divisor = binary(op, "maximum", self.count, 1)

    def _numbers_from(self, coordinate: Term, how_many: int) -> Tensor:
        """The numbers of consecutive samples, from the last that is below `coordinate`."""
        op = self.op
        steps = div(op, mul(op, sub(op, coordinate, self.starts), self.count), self.width)
        first = binary(op, "maximum", unary(op, "floor", sub(op, steps, 0.5)), 0)
        first = select(op, compare(op, "greater", self.count, how_many), first, 0)
        return add(op, first, np.arange(how_many))

    def _samples(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """Their coordinates within the image, and whether they exist and are near enough to it."""
        op = self.op
        at = add(op, self.starts, div(op, mul(op, add(op, numbers, 0.5), self.width), self.divisor))
        is_near = compare(op, "equal", at, clamped(op, at, -1, self.size))
        both = layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND)
        counts = op.layer(both, is_near, compare(op, "less", numbers, self.count))
        return clamped(op, at, 0, self.size - 1), counts

    def taps(self, axis: int) -> list[PixelTap]:
        """As [1, regions, bins, samples, 1, 1] for axis 0, or [1, regions, 1, 1, bins, samples].

        Without a fixed ratio the last sample is repeated, which only a maximum can bear.
        """
        op = self.op
        if self.ratio:
            numbers = op.constant(np.arange(self.ratio), self.width.info)
        else:
            numbers = self._numbers_from(-1, 2 * self.size + _SAMPLES_NEAR_A_PIXEL)
            numbers = binary(op, "minimum", numbers, sub(op, self.divisor, 1))
        at, counts = self._samples(numbers)
        regions, bins, _, samples = at.shape
        shape = (1, regions, 1, 1, bins, samples) if axis else (1, regions, bins, samples, 1, 1)
        return linear_taps(op, op.reshaped(select(op, counts, at, -2), shape))

    def shares(self) -> Tensor:
        """[regions, bins, pixels]: the weight of each pixel in the mean of a bin."""
        op, pixels = self.op, np.arange(self.size)[:, None]
        at, counts = self._samples(self._numbers_from(pixels - 1, _SAMPLES_NEAR_A_PIXEL))
        nearness = binary(op, "maximum", sub(op, 1, unary(op, "abs", sub(op, at, pixels))), 0)
        total = reduced(op, "sum", select(op, counts, nearness, 0), [3])
        return op.reshaped(div(op, total, self.divisor), total.shape[:3])


@reads("RoiAlign")
def roi_align(op: Node) -> Tensor:
    (x, (left, top, right, bottom)), mode = _operands(op, 4), op.attribute("mode")
    require(mode in ("avg", "max"), "the mode must be avg or max")
    images, regions = cast(op, op.input(2), DataType.SIGNED32), left.shape[0]
    require(images.shape == (regions,), f"{images.info} does not name an image for each region")
    rows = _Bins(op, top, bottom, op.attribute("output_height"), x.shape[2])
    columns = _Bins(op, left, right, op.attribute("output_width"), x.shape[3])
    if mode == "avg" and not rows.ratio:
        result = _weighted_means(op, x, images, rows.shares(), columns.shares())
    else:
        taps = [
            [PixelTap(op.reshaped(images, (1, regions, 1, 1, 1, 1)))],
            rows.taps(0),
            columns.taps(1),
        ]
        pixels = moved(op, x, 1, -1)
        corners = weighted_pixels(op, op.reshaped(pixels, (1, *pixels.shape)), taps)
        # ONNX's maximum is of the weighted corners, not of their sum.
        join, across = ("add", "mean") if mode == "avg" else ("maximum", "max")
        samples = reduce(partial(binary, op, join), corners)
        samples = op.reshaped(samples, samples.shape[1:])
        result = moved(op, reduced(op, across, samples, [2, 4], keep_dims=False), -1, 1)
    return cast(op, result, op.input(0).info.dtype)


def _weighted_means(op: Node, x: Tensor, images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Two matrix products, whose size does not depend on how many samples the regions have."""
    (batch, channels, height, width), (regions, bins, _) = x.shape, rows.shape
    is_own = compare(
        op, "equal", op.reshaped(images, (regions, 1, 1, 1)), np.arange(batch)[:, None]
    )
    rows = select(op, is_own, op.reshaped(rows, (regions, bins, 1, height)), 0)
    lines = op.layer(
        layers.BatchMatMul(),
        op.reshaped(rows, (regions * bins, batch * height)),
        op.reshaped(transposed(op, x, (0, 2, 1, 3)), (batch * height, channels * width)),
    )
    lines = op.reshaped(lines, (regions, bins * channels, width))
    means = op.layer(layers.BatchMatMul(transpose_y=True), lines, columns)
    return moved(op, op.reshaped(means, (regions, bins, channels, columns.shape[1])), 2, 1)


@reads("MaxRoiPool")
def max_roi_pool(op: Node) -> Tensor:
    (x, (images, *corners)), bins = _operands(op, 5), op.attribute("pooled_shape")
    require(len(bins) == 2, "pooled_shape must have two entries")
    _check_counts(*bins)
    scale = op.attribute("spatial_scale")
    left, top, right, bottom = (_rounded_away(op, mul(op, corner, scale)) for corner in corners)
    images = clamped(op, whole_number(op, op.reshaped(images, images.shape[:1])), 0, x.shape[0] - 1)
    result = op.layer(layers.Gather(), x, images)
    is_used = op.constant(True, DataType.BOOLEAN)
    for axis, start, end in ((2, top, bottom), (3, left, right)):
        size, count = x.shape[axis], bins[axis - 2]
        width = div(op, binary(op, "maximum", add(op, sub(op, end, start), 1), 1), count)
        pixels = sub(op, np.arange(size).reshape((-1, 1) if axis == 2 else -1), start)
        peaks, used = [], []
        for number in range(count):
            first = unary(op, "floor", mul(op, width, number))
            last = sub(op, unary(op, "ceil", mul(op, width, number + 1)), 1)
            is_inside = compare(op, "equal", pixels, clamped(op, pixels, first, last))
            masked = select(op, is_inside, result, -np.inf)
            peaks.append(reduced(op, "max", masked, [axis], keep_dims=False))
            used.append(reduced(op, "any", is_inside, [axis], keep_dims=False))
        result, is_used = (
            stacked(op, peaks, axis),
            select(op, is_used, stacked(op, used, axis), False),
        )
    return cast(op, select(op, is_used, result, 0), op.input(0).info.dtype)


def _rounded_away(op: Node, x: Tensor) -> Tensor:
    """The nearest whole number, with ties away from zero."""
    size = unary(op, "abs", x)
    below = unary(op, "floor", size)
    nearest = select(op, compare(op, "less", sub(op, size, below), 0.5), below, add(op, below, 1))
    return mul(op, nearest, unary(op, "sign", x))
