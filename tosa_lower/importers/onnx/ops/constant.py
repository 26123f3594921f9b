"""Operators whose results are known while converting."""

from math import ceil, prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, LimitError
from tosa_lower.importers.budget import MAX_DIMENSION, check_size
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.scope import Held, TensorSequence
from tosa_lower.importers.onnx.tensors import data_type

_VALUES = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@reads("Constant")
def constant(op: Node) -> Array:
    given = [name for name in _VALUES if name in op.given]
    require(len(op.given) == 1, "it must have exactly one value")
    return np.asarray(op.attribute(given[0]), _VALUES[given[0]]) if given else np.zeros(())


@reads("Identity")
def identity(op: Node) -> Held:
    return op.required(0)


def shape_of(op: Node, position: int = 0) -> tuple[int, ...]:
    held = op.required(position)
    if isinstance(held, TensorSequence):
        raise InvalidNetworkError(f"input {position} must be a tensor")
    return held.shape


@reads("Shape")
def shape(op: Node) -> Array:
    return np.array(shape_of(op)[op.attribute("start") : op.attribute("end")], np.int64)


@reads("Size")
def size(op: Node) -> Array:
    return np.array(prod(shape_of(op)), np.int64)


@reads("ConstantOfShape")
def constant_of_shape(op: Node) -> Tensor | Array:
    value, sizes = op.attribute("value", np.zeros(1, np.float32)), op.integers(0, "shape")
    require(value.size == 1, "the value must have one element")
    if value.dtype == np.float64:  # it can only be cast, or used in other constants
        check_size(TensorInfo(sizes, DataType.SIGNED64))
        return np.broadcast_to(value.reshape(()), sizes)
    info = TensorInfo(sizes, data_type(value.dtype))
    check_size(info)
    return op.layer(layers.BroadcastTo(info.shape), op.constant(value.reshape(()), info))


@reads("Range")
def range_(op: Node) -> Array:
    start, limit, step = (op.array(i, role) for i, role in enumerate(("start", "limit", "delta")))
    for x in (start, limit, step):
        is_number = x.size == 1 and x.dtype == start.dtype and x.dtype.kind in "if"
        require(is_number and np.isfinite(x).all(), "it needs three finite numbers of one type")
    require(step.item(), "delta must not be zero")
    span = limit.item() - start.item() if start.dtype.kind == "i" else (limit - start).item()
    count = max(span / step.item(), 0)
    if count > MAX_DIMENSION:
        raise LimitError(f"a range of {count:.3g} numbers is past the limit of {MAX_DIMENSION}")
    op.session.budget.reserve(8 * ceil(count))
    return np.asarray(start.item() + np.arange(ceil(count)) * step.item(), start.dtype)
