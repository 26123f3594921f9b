"""Operators that warp an image: GridSample, AffineGrid and DeformConv."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers.windows import dilated, window_counts
from tosa_lower.importers.onnx.interpolation import (
    PixelTap,
    cubic_taps,
    interpolated,
    linear_taps,
    nearest_taps,
)
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    binary,
    cast,
    clamped,
    moved,
    mul,
    sliced,
    sub,
    transposed,
)
from tosa_lower.importers.onnx.windows import geometry_of

_MODES = {"nearest": nearest_taps, "linear": linear_taps, "cubic": cubic_taps}


def _in_float32(op: Node, position: int) -> Tensor:
    """Half precision would hold coordinates too coarsely."""
    return cast(op, op.input(position), DataType.FLOAT32)


@reads("GridSample")
def grid_sample(op: Node) -> Tensor:
    x, grid, is_aligned = _in_float32(op, 0), _in_float32(op, 1), op.attribute("align_corners")
    mode, padding = op.attribute("mode").removeprefix("bi"), op.attribute("padding_mode")
    require(mode in _MODES, f"the mode must be one of {', '.join(_MODES)}")
    require(padding in ("zeros", "border", "reflection"), "padding_mode has no such value")
    count = x.info.rank - 2
    fits = count > 0 and grid.info.rank == x.info.rank and x.info.size
    require(
        fits and grid.shape[:: count + 1] == (x.shape[0], count),
        f"{grid.info} is no grid for {x.info}",
    )
    taps = []
    for axis, size in enumerate(x.shape[2:]):
        column = sliced(op, grid, count + 1, count - 1 - axis, 1)  # the grid has x first
        shifted = add(op, op.reshaped(column, grid.shape[:-1]), 1)
        if is_aligned:
            coordinate = mul(op, shifted, (size - 1) / 2)
        else:
            coordinate = sub(op, mul(op, shifted, size / 2), 0.5)
        own = _MODES[mode](op, coordinate)
        if padding == "border":
            own = [PixelTap(clamped(op, index, 0, size - 1), weight) for index, weight in own]
        elif padding == "reflection":
            own = [
                PixelTap(_reflected(op, index, size, is_aligned), weight) for index, weight in own
            ]
        taps.append(own)
    result = moved(op, interpolated(op, moved(op, x, 1, -1), taps), -1, 1)
    return cast(op, result, op.input(0).info.dtype)


def _reflected(op: Node, index: Tensor, size: int, is_aligned: bool) -> Tensor:
    """The mirror stands on the last pixel's centre if corners are aligned, else on its edge."""
    period = max(2 * (size - 1), 1) if is_aligned else 2 * size
    phase = binary(op, "floor_mod", index, period)
    return binary(op, "minimum", phase, sub(op, period if is_aligned else period - 1, phase))


@reads("AffineGrid")
def affine_grid(op: Node) -> Tensor:
    theta, shape, is_aligned = op.input(0), op.integers(1, "size"), op.attribute("align_corners")
    sizes = shape[2:]
    fits = len(sizes) in (2, 3) and theta.shape == (shape[0], len(sizes), len(sizes) + 1)
    require(fits and min(sizes) > 0, f"{theta.info} does not fit the size {list(shape)[:6]}")
    op.session.budget.reserve(32 * prod(sizes))
    # As in ONNX Runtime, the only point of an aligned axis is its last.
    lines = [np.linspace(1, -1, n)[::-1] * (1 if is_aligned else (n - 1) / n) for n in sizes]
    columns = [*reversed(np.meshgrid(*lines, indexing="ij")), np.ones(sizes)]
    points = op.constant(np.stack(columns, -1).reshape(1, prod(sizes), -1), theta.info)
    grid = op.layer(layers.BatchMatMul(transpose_y=True), points, theta)
    return op.reshaped(grid, (shape[0], *sizes, len(sizes)))


@reads("DeformConv")
def deformable_convolution(op: Node) -> Tensor:
    """Each offset of each window is sampled, and the samples are multiplied by the weights."""
    x, weights, groups = op.input(0), op.input(1), op.attribute("group")
    fits = (
        x.info.rank == weights.info.rank >= 3 and groups > 0 and x.info.size and weights.info.size
    )
    fits = fits and weights.shape[1] * groups == x.shape[1] and weights.shape[0] % groups == 0
    require(fits, f"weights {list(weights.shape)} do not fit {x.info} in {groups} groups")
    (batch, depth), kernel = x.shape[:2], weights.shape[2:]
    require(op.attribute("kernel_shape", kernel) == kernel, "kernel_shape is not the weights'")
    samples, counts = _deformed_windows(op, kernel)
    columns = op.reshaped(cast(op, samples, x.info.dtype), (batch, groups, -1, prod(counts)))
    rows = op.reshaped(weights, (groups, -1, depth // groups * prod(kernel)))
    result = op.reshaped(op.layer(layers.BatchMatMul(), rows, columns), (batch, -1, *counts))
    bias = op.optional(3)
    return add(op, result, op.reshaped(bias, (-1, *(1 for _ in counts)))) if bias else result


def _deformed_windows(op: Node, kernel: tuple[int, ...]) -> tuple[Tensor, tuple[int, ...]]:
    """Samples in the order [batch, channel, place in the window, window], and how many windows."""
    x, offsets, groups = _in_float32(op, 0), _in_float32(op, 2), op.attribute("offset_group")
    batch, depth, *sizes = x.shape
    window, places = geometry_of(op, tuple(sizes), kernel), prod(kernel)
    counts = window_counts(
        tuple(sizes), dilated(kernel, window.dilation), window.stride, window.padding
    )
    require(groups > 0 and depth % groups == 0, f"{x.info} has no {groups} groups of offsets")
    expected = (batch, groups * places * len(sizes), *counts)
    require(offsets.shape == expected, f"the offsets must be {list(expected)}, not {offsets.info}")
    points = (batch * groups, places, prod(counts))
    offsets = op.reshaped(offsets, (*points[:2], len(sizes), points[2]))
    within, windows = (np.indices(shape).reshape(len(sizes), -1) for shape in (kernel, counts))
    taps = []
    for axis in range(len(sizes)):
        starts = windows[axis] * window.stride[axis] - window.padding[axis][0]
        coordinate = op.reshaped(sliced(op, offsets, 2, axis, 1), points)
        regular = add(
            op, op.constant(starts, x.info), within[axis][:, None] * window.dilation[axis]
        )
        taps.append(linear_taps(op, add(op, coordinate, regular)))
    image = moved(op, op.reshaped(x, (batch * groups, depth // groups, *sizes)), 1, -1)
    samples = interpolated(op, image, taps)
    if op.held(4) is not None:
        samples = mul(op, samples, op.reshaped(_in_float32(op, 4), (*points, 1)))
    return transposed(op, samples, (0, 3, 1, 2)), counts
