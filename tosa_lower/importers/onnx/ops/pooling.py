"""Pooling over sliding windows."""

from functools import reduce
from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers import OutputShapeRounding, PaddingMethod, PoolingAlgorithm
from tosa_lower.armnn_graph.layers.windows import dilated, window_counts
from tosa_lower.armnn_graph.tensor_info import Array, Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import add, binary, cast, mul, padded, reduced, taken, unary
from tosa_lower.importers.onnx.windows import Windows, as_given, as_image, geometry_of


@reads("MaxPool")
def max_pool(op: Node) -> list[Tensor]:
    x = op.input(0)
    greatest = max_pooled(op, x)
    return [greatest, _places_of_greatest(op, x)] if op.wants(1) else [greatest]


def max_pooled(op: Node, x: Tensor) -> Tensor:
    """The first result of MaxPool, for floats or codes."""
    op.ignore("storage_order")
    window, whole = _windows(op, x)
    if not window.is_dilated:
        return _pooled(op, x, PoolingAlgorithm.MAX, whole)
    for axis, taps in enumerate(_taps_inside(op, x, whole), 2):
        x = taken(op, x, axis, taps.ravel())
    return _pooled(op, x, PoolingAlgorithm.MAX, whole.side_by_side())


@reads("AveragePool")
def average_pool(op: Node) -> Tensor:
    return average_pooled(op, op.input(0))


def average_pooled(op: Node, x: Tensor, like: TensorInfo | None = None) -> Tensor:
    """AveragePool, with the type of `like`. What `ceil_mode` adds to the padding never counts."""
    window, whole = _windows(op, x)
    counts_padding = bool(op.attribute("count_include_pad", 0))
    if not window.is_dilated:
        if not (counts_padding and np.any(window.padding)):
            return _pooled(op, x, PoolingAlgorithm.AVERAGE, whole, like=like)
        rounding = OutputShapeRounding.FLOOR if whole == window else OutputShapeRounding.CEILING
        method = PaddingMethod.IGNORE_VALUE
        return _pooled(op, x, PoolingAlgorithm.AVERAGE, window, method, rounding, like)
    if not x.info.dtype.is_float:
        raise UnsupportedError("a dilated average of integers is not supported")
    shares = []
    for taps, size, padding in zip(_taps(op, x, whole), x.shape[2:], window.padding, strict=True):
        before, after = padding if counts_padding else (0, 0)
        shares.append(((-before <= taps) & (taps < size + after)).mean(axis=1))
    mean = _mean_with_zeros(op, x, whole)
    share = reduce(np.multiply.outer, shares)
    return mean if (share == 1).all() else mul(op, mean, np.where(share, 1 / share, 0))


@reads("LpPool", "GlobalLpPool")
def lp_pool(op: Node) -> Tensor:
    x, order = op.input(0), op.attribute("p")
    require(order > 0, f"p must be positive, not {order}")
    require(x.info.dtype.is_float and x.info.rank > 2, f"{x.info} is no float image")
    powers = binary(op, "power", unary(op, "abs", cast(op, x, DataType.FLOAT32)), order)
    if op.type == "GlobalLpPool":
        total = reduced(op, "sum", powers, range(2, x.info.rank))
    else:
        _, whole = _windows(op, x)
        total = mul(op, _mean_with_zeros(op, powers, whole), prod(whole.kernel))
    norm = unary(op, "sqrt", total) if order == 2 else binary(op, "power", total, 1 / order)
    return cast(op, norm, x.info.dtype)


def _windows(op: Node, x: Tensor) -> tuple[Windows, Windows]:
    """The windows as given, and with the padding that holds the last ones of `ceil_mode` whole."""
    window = geometry_of(op, x.shape[2:], op.attribute("kernel_shape"))
    rounds_up, padding = op.attribute("ceil_mode", 0), []
    spans, mode = dilated(window.kernel, window.dilation), op.attribute("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        window = _centred(window, x.shape[2:], is_lower=mode == "SAME_LOWER")
    for size, span, step, (before, after) in zip(
        x.shape[2:], spans, window.stride, window.padding, strict=True
    ):
        require(max(before, after) < span, "the padding must be smaller than the window")
        extra = -(before + size + after - span) % step
        starts_inside = size + after + extra - span < size
        padding.append((before, after + extra if rounds_up and starts_inside else after))
    return window, window._replace(padding=tuple(padding))


def _centred(window: Windows, sizes: Shape, *, is_lower: bool) -> Windows:
    """Where SAME leaves pixels over at the end, ONNX Runtime's pools skip half at the start."""
    spans, padding = dilated(window.kernel, window.dilation), []
    for size, span, step, pair in zip(sizes, spans, window.stride, window.padding, strict=True):
        skipped = ((size - 1) % step + 1 - span - is_lower) // 2
        padding.append((-skipped, 0) if skipped > 0 else pair)
    return window._replace(padding=tuple(padding))


def _pooled(
    op: Node,
    x: Tensor,
    algorithm: PoolingAlgorithm,
    window: Windows,
    method: PaddingMethod = PaddingMethod.EXCLUDE,
    rounding: OutputShapeRounding = OutputShapeRounding.FLOOR,
    like: TensorInfo | None = None,
) -> Tensor:
    x = padded(op, x, [(0, 0), (0, 0), *((min(before, 0), 0) for before, _ in window.padding)])
    window = window._replace(padding=tuple((max(a, 0), b) for a, b in window.padding))
    kind, window = layers.Pooling3d if x.info.rank == 5 else layers.Pooling2d, window.as_image()
    geometry = window.kernel, window.stride, window.padding
    layer = kind(algorithm, *geometry, method, rounding, window.layout)
    return as_given(op, op.layer(layer, as_image(op, x), like=like), x.info.rank)


def _mean_with_zeros(op: Node, x: Tensor, window: Windows) -> Tensor:
    """The mean of each window, in which the padding counts as zeros."""
    if not window.is_dilated:
        return _pooled(op, x, PoolingAlgorithm.AVERAGE, window, PaddingMethod.IGNORE_VALUE)
    image = padded(op, x, [(0, 0), (0, 0), *window.padding])
    for axis, taps in enumerate(_taps(op, x, window)):
        image = taken(op, image, 2 + axis, taps.ravel() + window.padding[axis][0])
    return _pooled(op, image, PoolingAlgorithm.AVERAGE, window.side_by_side())


def _counts(x: Tensor, window: Windows) -> Shape:
    spans = dilated(window.kernel, window.dilation)
    return window_counts(x.shape[2:], spans, window.stride, window.padding)


def _taps(op: Node, x: Tensor, window: Windows) -> list[Array]:
    """For each spatial axis, the positions in x that each window reads, as [windows, kernel]."""
    taps = []
    for count, size, step, gap, (before, _) in zip(_counts(x, window), *window, strict=True):
        op.session.budget.reserve(8 * count * size)
        taps.append(np.add.outer(np.arange(count) * step - before, np.arange(size) * gap))
    return taps


def _taps_inside(op: Node, x: Tensor, window: Windows) -> list[Array]:
    """`_taps`, in which each one in the padding repeats the nearest other one of its window."""
    result = []
    for taps, size in zip(_taps(op, x, window), x.shape[2:], strict=True):
        inside = (taps >= 0) & (taps < size)
        if not inside.any(axis=1).all():
            raise UnsupportedError("a dilated window holds only padding, and so has no maximum")
        first = taps.min(axis=1, where=inside, initial=size, keepdims=True)
        last = taps.max(axis=1, where=inside, initial=0, keepdims=True)
        result.append(taps.clip(first, last))
    return result


def _places_of_greatest(op: Node, x: Tensor) -> Tensor:
    """MaxPool's Indices: where in the whole flattened input each window's first maximum is."""
    _, window = _windows(op, x)
    sizes, counts, area = x.shape[2:], _counts(x, window), prod(window.kernel)
    op.session.budget.reserve(16 * prod(counts) * area)
    # Each axis's taps are spread over [*counts, *kernel].
    axes = set(range(2 * len(sizes)))
    coordinates = tuple(
        np.expand_dims(taps, tuple(axes - {axis, len(sizes) + axis}))
        for axis, taps in enumerate(_taps_inside(op, x, window))
    )
    places = np.ravel_multi_index(coordinates, sizes).reshape(-1, area)
    windows = taken(op, op.reshaped(x, (-1, prod(sizes))), 1, places)
    tap = op.layer(layers.ArgMinMax(layers.ArgMinMaxFunction.MAX, -1), windows)
    if op.attribute("storage_order"):
        places = np.ravel_multi_index(coordinates, sizes, order="F").reshape(-1, area)
    entry = add(op, tap, np.arange(len(places)) * area)
    in_plane = op.layer(layers.Gather(), op.constant(places.ravel()), entry)
    place = add(op, in_plane, np.arange(windows.shape[0])[:, None] * prod(sizes))
    return cast(op, op.reshaped(place, (*x.shape[:2], *counts)), DataType.SIGNED64)
