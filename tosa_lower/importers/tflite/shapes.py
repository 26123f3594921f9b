"""Operators that only make or compute shapes, and so are worked out while importing."""

import math

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import broadcast, require
from tosa_lower.armnn_graph.tensor_info import MAX_RANK
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.tensors import check_size


@reads("SHAPE")
def shape(op: Operator) -> Tensor:
    return op.constant(op.input(0).shape)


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
