"""Operators whose elements depend on their own positions."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import add, cast, compare, positions, select, sliced
from tosa_lower.importers.onnx.tensors import data_type, numpy_type


@reads("OneHot")
def one_hot(op: Node) -> Tensor:
    """An index outside the depth gives a row of the off value."""
    indices, depths, values = op.input(0), op.array(1, "depth"), op.input(2)
    require(depths.size == 1 and 1 <= depths.item() < 1 << 31, "the depth must be a positive int32")
    require(values.shape == (2,), f"the values must be a pair, not {values.info}")
    depth, axis = int(depths.item()), resolve_axis(op.attribute("axis"), indices.info.rank + 1)
    shape = (*indices.shape[:axis], depth, *indices.shape[axis:])
    check_size(values.info.with_shape(shape))
    at = op.reshaped(cast(op, indices, DataType.SIGNED32), (*shape[:axis], 1, *shape[axis + 1 :]))
    at = select(op, compare(op, "less", at, 0), add(op, at, depth), at)
    off, on = (sliced(op, values, 0, place, 1) for place in (0, 1))
    return select(op, compare(op, "equal", at, positions(shape, axis)), on, off)


@reads("Trilu")
def triangle(op: Node) -> Tensor:
    x, known = op.input(0), op.known(1)
    require(x.info.rank >= 2, f"{x.info} holds no matrix")
    height, width = x.shape[-2:]
    given = op.optional(1) if known is None else op.constant(known.clip(-height, width))
    diagonal = op.reshaped(cast(op, given, DataType.SIGNED32), ()) if given else op.constant(0)
    edge = add(op, diagonal, np.arange(height)[:, None])
    side = "less_or_equal" if op.attribute("upper") else "greater_or_equal"
    return select(op, compare(op, side, edge, np.arange(width)), x, 0)


@reads("EyeLike")
def eye_like(op: Node) -> Tensor:
    info, code = op.input(0).info, op.attribute("dtype")
    require_rank(info, 2)
    dtype = info.dtype if code is None else data_type(numpy_type(code))
    check_size(TensorInfo(info.shape, dtype))
    height, width = info.shape
    ones = op.constant(np.arange(height)[:, None] + min(max(op.attribute("k"), -height), width))
    return cast(op, compare(op, "equal", ones, np.arange(width)), dtype)
