"""Operators that read or write at indices. A negative index counts from the end of its axis."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_indices
from tosa_lower.armnn_graph.layers import ScatterNdFunction
from tosa_lower.armnn_graph.tensor_info import Shape, resolve_axis
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    cast,
    compare,
    mul,
    positions,
    reduced,
    select,
    sliced,
    sub,
    taken,
    transposed,
)

_REDUCTIONS = {
    "none": ScatterNdFunction.UPDATE,
    "add": ScatterNdFunction.ADD,
    "mul": ScatterNdFunction.MUL,
    "max": ScatterNdFunction.MAX,
    "min": ScatterNdFunction.MIN,
}


def from_the_start(op: Node, indices: Tensor, lengths: int | Shape) -> Tensor:
    """int32 indices, none negative. Several `lengths` go with the entries of the last axis."""
    require_indices(indices.info)
    limits = np.asarray(lengths)
    if indices.data is not None:
        outside = indices.data[(indices.data < -limits) | (indices.data >= limits)]
        require(not outside.size, f"the index {outside[:1].tolist()} is out of range for {lengths}")
        return op.constant(np.where(indices.data < 0, indices.data + limits, indices.data))
    indices = cast(op, indices, DataType.SIGNED32)
    return select(op, compare(op, "less", indices, 0), add(op, indices, limits), indices)


@reads("Gather")
def gather(op: Node) -> Tensor:
    x, indices = op.inputs()
    axis = resolve_axis(op.attribute("axis"), x.info.rank)
    return op.layer(layers.Gather(axis), x, from_the_start(op, indices, x.shape[axis]))


@reads("GatherElements")
def gather_elements(op: Node) -> Tensor:
    """With `axis` last, each row of the indices picks from its own row of x."""
    x, indices = op.inputs()
    axis = _element_axis(op, x, indices)
    others = [other for other in range(x.info.rank) if other != axis]
    for other in others:
        x = sliced(op, x, other, 0, indices.shape[other])
    order, indices = [*others, axis], from_the_start(op, indices, x.shape[axis])
    layer = layers.Gather(len(others), batch_dims=len(others))
    rows = op.layer(layer, transposed(op, x, order), transposed(op, indices, order))
    return transposed(op, rows, np.argsort(order).tolist())


def _element_axis(op: Node, x: Tensor, indices: Tensor) -> int:
    axis, problem = resolve_axis(op.attribute("axis"), x.info.rank), "the indices do not fit"
    require(indices.info.rank == x.info.rank, f"{problem} {x.info}: they are {indices.info}")
    for other, (count, length) in enumerate(zip(indices.shape, x.shape, strict=True)):
        require(other == axis or count <= length, f"{problem} axis {other} of {x.info}")
    return axis


@reads("GatherND")
def gather_nd(op: Node) -> Tensor:
    (x, indices), batches = op.inputs(), op.attribute("batch_dims", 0)
    lengths = _addressed(x, indices, batches)
    indices = from_the_start(op, indices, lengths)
    row = reduced(op, "sum", mul(op, indices, np.array(_strides(lengths))), [-1], keep_dims=False)
    rows = op.reshaped(x, (*x.shape[:batches], prod(lengths), *x.shape[batches + len(lengths) :]))
    return op.layer(layers.Gather(batches, batch_dims=batches), rows, row)


def _addressed(x: Tensor, indices: Tensor, batches: int = 0) -> Shape:
    """The lengths of the axes that each row of `indices` has coordinates for."""
    fits = 0 <= batches < indices.info.rank and 0 < indices.shape[-1] <= x.info.rank - batches
    require(fits, f"{indices.info} cannot index {x.info}")
    return x.shape[batches : batches + indices.shape[-1]]


def _strides(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


@reads("ScatterND")
def scatter_nd(op: Node) -> Tensor:
    x, indices, updates = op.inputs()
    return op.layer(_scatter(op), x, from_the_start(op, indices, _addressed(x, indices)), updates)


@reads("Scatter", "ScatterElements")
def scatter_elements(op: Node) -> Tensor:
    """Each update gets the place that it has in the flattened x."""
    x, indices, updates = op.inputs()
    axis, strides = _element_axis(op, x, indices), _strides(x.shape)
    require(updates.shape == indices.shape, f"{updates.info} and {indices.info} differ in shape")
    places = mul(op, from_the_start(op, indices, x.shape[axis]), strides[axis])
    for other, stride in enumerate(strides):
        if other != axis:
            places = add(op, places, positions(indices.shape, other) * stride)
    flat = op.reshaped(x, (-1,)), op.reshaped(places, (-1, 1)), op.reshaped(updates, (-1,))
    return op.reshaped(op.layer(_scatter(op), *flat), x.shape)


def _scatter(op: Node) -> layers.ScatterNd:
    reduction = op.attribute("reduction", "none")
    require(reduction in _REDUCTIONS, f"the reduction must be one of {', '.join(_REDUCTIONS)}")
    return layers.ScatterNd(_REDUCTIONS[reduction])


@reads("Compress")
def compress(op: Node) -> Tensor:
    x, axis, kept = op.input(0), op.attribute("axis"), op.array(1, "condition")
    require(kept.ndim == 1, "the condition must have one axis")
    if axis is None:
        x, axis = op.reshaped(x, (-1,)), 0
    axis = resolve_axis(axis, x.info.rank)
    return taken(op, x, axis, np.flatnonzero(kept[: x.shape[axis]]))


@reads("ReverseSequence")
def reverse_sequence(op: Node) -> Tensor:
    x, lengths = op.inputs()
    axes = [op.attribute("batch_axis"), op.attribute("time_axis")]
    require(sorted(axes) == [0, 1] and x.info.rank >= 2, "the batch and time axes must be 0 and 1")
    order = [*axes, *range(2, x.info.rank)]
    x = transposed(op, x, order)
    require(lengths.shape == x.shape[:1], f"{lengths.info} is not one length for each sequence")
    lengths = op.reshaped(cast(op, lengths, DataType.SIGNED32), (x.shape[0], 1))
    times = np.arange(x.shape[1])
    sources = select(op, compare(op, "greater", lengths, times), sub(op, lengths, times + 1), times)
    return transposed(op, op.layer(layers.Gather(1, batch_dims=1), x, sources), order)
