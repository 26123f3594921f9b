"""Operators whose results are known while converting."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.importers.budget import check_size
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
def constant_of_shape(op: Node) -> Tensor:
    value = op.attribute("value", np.zeros(1, np.float32))
    require(value.size == 1, "the value must have one element")
    info = TensorInfo(op.integers(0, "shape"), data_type(value.dtype))
    check_size(info)
    return op.layer(layers.BroadcastTo(info.shape), op.constant(value.reshape(()), info))
