"""Padding and cropping."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.layout import distinct_axes
from tosa_lower.importers.onnx.steps import filled, padded, select, taken


@reads("Pad")
def pad(op: Node) -> Tensor:
    x, mode, flat = op.input(0), op.attribute("mode"), op.listed_integers("pads", 1) or ()
    rank = x.info.rank
    axes = distinct_axes(op.listed_integers("axes", 3) or range(rank), rank)
    require(len(flat) == 2 * len(axes), f"{len(flat)} pads do not fit {len(axes)} axes")
    padding = [(0, 0)] * rank
    for axis, before, after in zip(axes, flat, flat[len(axes) :], strict=False):
        padding[axis] = before, after
    fill = op.attribute("value") if "value" in op.schema.attributes else op.optional(2)
    if mode == "constant":
        return _with_constant(op, x, padding, fill or 0.0)
    require(mode in ("reflect", "edge", "wrap"), "the mode must be constant, reflect, edge or wrap")
    x = padded(op, x, [(min(before, 0), min(after, 0)) for before, after in padding])
    for axis, (before, after) in enumerate(padding):
        if any(added := (max(before, 0), max(after, 0))):
            require(x.shape[axis], f"axis {axis} has no elements to pad with")
            op.session.budget.reserve(8 * (x.shape[axis] + sum(added)))
            x = taken(op, x, axis, np.pad(np.arange(x.shape[axis]), added, mode))
    return x


def _with_constant(
    op: Node, x: Tensor, padding: list[tuple[int, int]], fill: Tensor | float
) -> Tensor:
    if not isinstance(fill, Tensor):
        return padded(op, x, padding, fill)
    require(fill.info.size == 1, "the constant value must be one number")
    if fill.data is not None:
        return padded(op, x, padding, float(fill.data.reshape(())))
    inside = padded(op, filled(op, x.shape, True, DataType.BOOLEAN), padding)
    return select(op, inside, padded(op, x, padding), op.reshaped(fill, ()))


@reads("CenterCropPad")
def center_crop_pad(op: Node) -> Tensor:
    x, sizes = op.input(0), op.integers(1, "shape")
    axes = distinct_axes(op.attribute("axes") or range(x.info.rank), x.info.rank)
    require(len(sizes) == len(axes), f"{len(sizes)} sizes do not fit {len(axes)} axes")
    padding = [(0, 0)] * x.info.rank
    for axis, size in zip(axes, sizes, strict=True):
        growth = size - x.shape[axis]
        before = growth // 2 if growth > 0 else -(-growth // 2)
        padding[axis] = before, growth - before
    return padded(op, x, padding)
