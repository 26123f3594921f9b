"""Choosing the best elements, and the best of overlapping boxes."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    binary,
    cast,
    joined,
    moved,
    mul,
    sliced,
    sub,
    unary,
)


def _one_integer(op: Node, position: int, role: str) -> int:
    values = op.integers(position, role)
    require(len(values) == 1, f"the {role} must be one number")
    return values[0]


@reads("TopK")
def top_k(op: Node) -> list[Tensor]:
    op.ignore("sorted")  # a sorted result is right either way
    axis, is_largest = op.attribute("axis"), op.attribute("largest", 1)
    count = op.attribute("k") if op.opset < 10 else _one_integer(op, 1, "count k")

    def as_keys(x: Tensor) -> Tensor:
        """Reverses the order when the least are wanted. It is its own inverse."""
        if is_largest:
            return x
        if x.info.dtype.is_float:
            return unary(op, "neg", x)
        return binary(op, "bitwise_xor", x, ~np.zeros((), x.info.dtype.numpy))

    keys, indices = op.layers(layers.TopK(count), as_keys(moved(op, op.input(0), axis, -1)))
    return [moved(op, x, -1, axis) for x in (as_keys(keys), cast(op, indices, DataType.SIGNED64))]


@reads("NonMaxSuppression")
def non_max_suppression(op: Node) -> Tensor | Array:
    """The result has a row for every box that could be kept, and a further output counts them."""
    boxes, scores, is_centred = op.input(0), op.input(1), op.attribute("center_point_box")
    require_rank(boxes.info, 3, "the boxes")
    require(boxes.shape[2] == 4, f"a box has four numbers, but the boxes are {boxes.info}")
    count = 0 if op.held(2) is None else _one_integer(op, 2, "number of boxes for each class")
    overlap, least = op.optional(3) or op.constant(0, DataType.FLOAT32), op.optional(4)
    if count <= 0 or not scores.info.size:
        return np.zeros((0, 3), np.int64)
    if op.scope.network is not op.session.root:
        raise UnsupportedError(
            "the size of its result depends on the data, inside a branch or loop"
        )
    if least is None:  # then a score of minus infinity counts too
        least = op.constant(-np.inf, DataType.FLOAT32)
        scores = binary(op, "maximum", scores, float(np.finfo(np.float32).min))
    first, second = (sliced(op, boxes, 2, start, 2) for start in (0, 2))
    if is_centred:
        half = mul(op, second, 0.5)
        corners = [sub(op, first, half), add(op, first, half)]
    else:
        corners = [binary(op, end, first, second) for end in ("minimum", "maximum")]
    layer = layers.PerClassSuppression(min(count, boxes.shape[1]))
    rows, used = op.layers(layer, joined(op, corners, 2), scores, overlap, least)
    rows = cast(op, rows, DataType.SIGNED64)
    op.scope.session.padded[rows] = op.source.outputs[0].name or "", used
    return rows
