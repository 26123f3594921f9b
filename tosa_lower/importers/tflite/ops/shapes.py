"""Operators that make or compute shapes, and so are worked out while importing."""

import math

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import broadcast, require
from tosa_lower.armnn_graph.tensor_info import MAX_RANK, Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.tflite.affine import entries
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.ops.indexing import positions


@reads("SHAPE")
def shape(op: Operator) -> Tensor:
    x = op.input(0)
    if x in op.scope.session.doubtful and None in op.scope.sizes(op.source.inputs[0]):
        raise UnsupportedError("")  # its shape is a guess, as an earlier operator was refused
    return op.constant(x.shape)


@reads("RANK")
def rank(op: Operator) -> Tensor:
    return op.constant(op.input(0).info.rank)


@reads("BROADCAST_ARGS")
def broadcast_args(op: Operator) -> Tensor:
    shapes = [op.integers(i, "shape") for i in range(2)]
    require(max(map(len, shapes)) <= MAX_RANK, "a shape has too many dimensions")
    return op.constant(
        broadcast(*(TensorInfo(s, DataType.BOOLEAN) for s in shapes)), DataType.SIGNED64
    )


@reads("FILL")
def fill(op: Operator) -> Tensor:
    return op.layer(layers.BroadcastTo(op.output_shape(0)), op.reshaped(op.input(1), ()))


@reads("ZEROS_LIKE")
def zeros_like(op: Operator) -> Tensor:
    return op.layer(layers.BroadcastTo(op.input(0).shape), op.constant(0, op.declared()))


@reads("RANGE")
def arange(op: Operator) -> Tensor:
    if any(op.input(i).data is None for i in range(3)):
        return _moving_range(op)
    start, limit, step = (op.array(i, role) for i, role in enumerate(("start", "limit", "step")))
    require(start.size == limit.size == step.size == 1, "start, limit and step must be scalars")
    dtype = op.declared().dtype
    is_uniform = start.dtype == limit.dtype == step.dtype == dtype.numpy
    require(is_uniform and dtype.numpy.kind in "if", "its tensors must share one signed type")
    if dtype.is_float:
        steps = float(((limit.astype(np.float32) - start) / step).item())
    else:
        steps = (int(limit.item()) - int(start.item())) / (step.item() or math.nan)
    require(0 <= steps < math.inf, "the step does not lead from the start to the limit")
    check_size(TensorInfo((math.ceil(steps),), dtype))
    increments = np.full(math.ceil(steps), step.item(), dtype.numpy)
    increments[:1] = start.item()
    return op.constant(np.cumsum(increments, dtype=dtype.numpy), dtype)  # the kernel adds up, too


def _moving_range(op: Operator) -> Tensor:
    """A range of a fixed length from a computed start, such as a decoder's positions."""
    start, limit, step = (op.reshaped(op.input(i), ()) for i in range(3))
    length = None
    if not start.info.dtype.is_float:
        (first,), (last,), (stride,) = map(entries, (start, limit, step))
        if (distance := (last - first).known) is not None and stride.known:
            length = -(-distance // stride.known)
            require(length >= 0, "the step does not lead from the start to the limit")
    if length is None:
        length = math.prod(op.fixed_shape())
        op.scope.note(f"{op.origin} keeps its declared shape, whatever its bounds are")
    counts = op.layer(layers.Cast(), positions(op, length), like=start.info)
    return op.layer(layers.Addition(), start, op.layer(layers.Multiplication(), counts, step))


def _known(op: Operator) -> Array:
    """The operand of an operator whose result has a size that depends on it."""
    data = op.input(0).data
    if data is None:
        raise UnsupportedError(
            "the size of its result depends on the data, and TOSA's shapes are static"
        )
    return data


@reads("WHERE")
def where(op: Operator) -> Tensor:
    condition = _known(op)
    count = np.count_nonzero(condition)
    check_size(TensorInfo((count, condition.ndim), DataType.SIGNED64), computed=False)
    return op.constant(np.argwhere(condition), DataType.SIGNED64)


@reads("UNIQUE")
def unique(op: Operator) -> tuple[Tensor, Tensor]:
    """The distinct values in the order of their first appearance, and each element's among them."""
    values = _known(op)
    require(values.ndim == 1, "the input must have rank 1")
    _, firsts, ranks = np.unique(values, return_index=True, return_inverse=True)
    places = np.argsort(np.argsort(firsts))
    return op.constant(values[np.sort(firsts)], op.input(0).info), op.constant(places[ranks])
