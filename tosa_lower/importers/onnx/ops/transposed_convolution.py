"""ConvTranspose."""

import numpy as np

from tosa_lower.armnn_graph import Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers.windows import Padding, dilated
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.convolution import grouped_convolution, kernel_of
from tosa_lower.importers.onnx.steps import padded, taken, transposed
from tosa_lower.importers.onnx.windows import Windows, as_given, as_image, geometry_of


@reads("ConvTranspose")
def transposed_convolution(op: Node) -> Tensor:
    return transpose_convolved(op, op.input(0), op.input(1), op.optional(2))


def transpose_convolved(
    op: Node, x: Tensor, weights: Tensor, bias: Tensor | None, like: TensorInfo | None = None
) -> Tensor:
    """ConvTranspose, with the type of `like`. Its weights are [inputs, outputs of a group, ...]."""
    rank, groups = x.info.rank, op.attribute("group", 1)
    window = geometry_of(op, x.shape[2:], kernel_of(op, x, weights))
    fits = groups > 0 and weights.shape[0] == x.shape[1] and x.shape[1] % groups == 0
    require(fits, f"weights {list(weights.shape)} in {groups} groups do not fit {x.info}")
    window = window._replace(padding=_crops(op, x.shape[2:], window))
    starts_inside = all(before >= 0 for before, _ in window.padding)
    if groups > 1 or rank == 5 or window.is_dilated or not starts_inside:
        return _as_convolution(op, x, weights, bias, window, like)
    image, window = as_image(op, x), window.as_image()
    layer = layers.TransposeConvolution2d(
        window.stride,
        tuple((before, 0) for before, _ in window.padding),
        tuple(np.subtract(_reach(image.shape[2:], window), np.sum(window.padding, 1)).tolist()),
        window.layout,
    )
    by_output = transposed(op, as_image(op, weights), (1, 0, 2, 3))
    return as_given(op, op.layer(layer, *filter(None, (image, by_output, bias)), like=like), rank)


def _reach(sizes: Shape, window: Windows) -> list[int]:
    """The size of the result before anything is cut from it."""
    spans = dilated(window.kernel, window.dilation)
    return [
        (n - 1) * step + span for n, step, span in zip(sizes, window.stride, spans, strict=True)
    ]


def _crops(op: Node, sizes: Shape, window: Windows) -> Padding:
    """What is cut from each end of the full result. A negative amount extends it."""
    count, mode = len(sizes), op.attribute("auto_pad")
    extras = op.attribute("output_padding") or (0,) * count
    wanted = (op.attribute("output_shape") or ())[-count:]
    require(len(extras) == count and min(extras) >= 0, "output_padding does not fit the axes")
    require(len(wanted) in (0, count), "output_shape does not fit the axes")
    if not wanted and mode.startswith("SAME"):
        wanted = tuple(size * step for size, step in zip(sizes, window.stride, strict=True))
    crops = []
    for axis, (full, extra) in enumerate(zip(_reach(sizes, window), extras, strict=True)):
        before, after = window.padding[axis]
        if wanted:
            excess = max(0, full + extra - wanted[axis])
            before = excess // 2 if mode == "SAME_UPPER" else excess - excess // 2
            is_short = not op.attribute("output_shape") and not excess  # SAME never extends
            after = 0 if is_short else full + extra - wanted[axis] - before
        require(before + after < full + extra, "the pads leave nothing of the result")
        crops.append((before, after - extra))
    return tuple(crops)


def _as_convolution(
    op: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    window: Windows,
    like: TensorInfo | None,
) -> Tensor:
    """The input is spread out with zeros, and then convolved with the mirrored kernel."""
    groups, count = op.attribute("group", 1), len(window.kernel)
    x = _spread(op, x, window.stride)
    spans = dilated(window.kernel, window.dilation)
    margins = [
        (span - 1 - before, span - 1 - after)
        for span, (before, after) in zip(spans, window.padding, strict=True)
    ]
    x = padded(op, x, [(0, 0), (0, 0), *margins])
    inputs, outputs = weights.shape[0] // groups, weights.shape[1]
    by_group = op.reshaped(weights, (groups, inputs, outputs, -1))
    mirrored = transposed(op, op.layer(layers.ReverseV2((3,)), by_group), (0, 2, 1, 3))
    weights = op.reshaped(mirrored, (groups * outputs, inputs, *window.kernel))
    dense = window._replace(stride=(1,) * count, padding=((0, 0),) * count)
    return grouped_convolution(op, x, weights, bias, dense, like)


def _spread(op: Node, x: Tensor, stride: Shape) -> Tensor:
    """x with `stride - 1` zeros between its neighbours, which are copies of one padded on."""
    sizes = x.shape[2:]
    x = padded(op, x, [(0, 0), (0, 0), *((0, int(step > 1)) for step in stride)])
    for axis, (size, step) in enumerate(zip(sizes, stride, strict=True), 2):
        op.session.budget.reserve(8 * size * step)
        sources = np.full((size - 1) * step + 1, size)
        sources[::step] = np.arange(size)
        x = taken(op, x, axis, sources)
    return x
