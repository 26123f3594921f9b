"""Reductions, running sums and rankings."""

from collections.abc import Sequence

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.layers import ArgMinMaxFunction, ReduceOperation
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.operator import Operator, reads


@reads("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY")
def reduce(op: Operator) -> Tensor:
    operation = ReduceOperation[op.type.removeprefix("REDUCE_")]
    keep_dims = op.options("ReducerOptions").keep_dims
    descriptor = layers.Reduce(operation, op.integers(1, "list of axes"), keep_dims)
    if operation in (ReduceOperation.MAX, ReduceOperation.MIN):
        is_maximum = operation is ReduceOperation.MAX
        return op.layer(descriptor, extremes.candidates(op, op.input(0), is_maximum=is_maximum))
    return op.result(descriptor, op.input(0))


@reads("ARG_MAX", "ARG_MIN")
def arg_min_max(op: Operator) -> Tensor:
    function = ArgMinMaxFunction[op.type.removeprefix("ARG_")]
    return op.layer(layers.ArgMinMax(function, op.integer(1, "axis")), op.input(0))


@reads("CUMSUM")
def cumsum(op: Operator) -> Tensor:
    options = op.options("CumsumOptions")
    descriptor = layers.CumSum(op.integer(1, "axis"), options.exclusive, options.reverse)
    return op.result(descriptor, op.input(0))


@reads("TOPK_V2")
def top_k(op: Operator) -> Sequence[Tensor]:
    values, indices = op.layers(layers.TopK(op.integer(1, "number k")), op.input(0))
    if op.declared(1).dtype.is_narrow:
        indices = op.layer(layers.Cast(), indices, like=op.declared(1))
    return values, indices
