"""Gathers, scatters, and the operators that are made of them."""

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require, require_indices
from tosa_lower.armnn_graph.layers import ComparisonOperation, ScatterNdFunction
from tosa_lower.armnn_graph.tensor_info import Shape, resolve_axis
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.operator import Operator, reads

_INDEX = TensorInfo((), DataType.SIGNED32)


def as_index(op: Operator, x: Tensor) -> Tensor:
    require_indices(x.info)
    if x.data is not None:
        return op.constant(np.clip(x.data.astype(np.int64), *DataType.SIGNED32.limits))
    return x if x.info.dtype is DataType.SIGNED32 else op.layer(layers.Cast(), x, like=_INDEX)


def positions(op: Operator, length: int, axis: int = 0, rank: int = 1) -> Tensor:
    """0, 1, ... along one axis of a tensor that is otherwise of size 1."""
    check_size(_INDEX.with_shape((length,)))
    return op.constant(np.arange(length).reshape([length if i == axis else 1 for i in range(rank)]))


def clamped(op: Operator, index: Tensor, least: int, most: int) -> Tensor:
    index = op.layer(layers.Maximum(), index, op.constant(least))
    return op.layer(layers.Minimum(), index, op.constant(most))


def _equal(op: Operator, x: Tensor, y: Tensor) -> Tensor:
    return op.layer(layers.Comparison(ComparisonOperation.EQUAL), x, y)


def element(op: Operator, indices: Tensor, position: int) -> Tensor:
    """One entry of a vector of indices."""
    return as_index(op, op.layer(layers.Slice((position,), (1,)), indices))


def take_window(
    op: Operator, x: Tensor, axis: int, start: Tensor, length: int, step: int = 1
) -> Tensor:
    """`length` elements of `axis`, `step` apart, from a `start` that is moved so that all exist."""
    size, step = x.shape[axis], step if length > 1 else 1
    reach = max(length - 1, 0) * step
    fits = 0 <= length <= size and abs(reach) < max(size, 1)
    require(fits, f"axis {axis} of {x.info} has no {length} elements")
    if length == size and step == 1:
        return x
    start = clamped(op, start, max(-reach, 0), size - 1 - max(reach, 0))
    offsets = op.constant(np.arange(length) * step)
    return op.layer(layers.Gather(axis), x, op.layer(layers.Addition(), start, offsets))


@reads("GATHER")
def gather(op: Operator) -> Tensor:
    options, indices = op.options("GatherOptions"), op.input(1)
    batch_dims = options.batch_dims + indices.info.rank * (options.batch_dims < 0)
    return op.layer(layers.Gather(options.axis, batch_dims), op.codes(op.input(0)), indices)


@reads("GATHER_ND")
def gather_nd(op: Operator) -> Tensor:
    return op.layer(layers.GatherNd(), op.input(0), op.input(1))


@reads("EMBEDDING_LOOKUP")
def embedding_lookup(op: Operator) -> Tensor:
    table, output = op.input(1), op.declared()
    if output.dtype.is_float and table.info.dtype is not output.dtype:
        op.check_scales()
        table = op.dequantized(table, output.dtype)
    return op.layer(layers.Gather(), op.codes(table), op.input(0))


@reads("HASHTABLE_LOOKUP")
def hashtable_lookup(op: Operator) -> tuple[Tensor, Tensor]:
    """The row of each key that is asked for, or zeros; and whether there was one."""
    asked, keys, table = op.input(0), op.input(1), op.codes(op.input(2))
    matches = _equal(op, op.reshaped(asked, (-1, 1)), keys)
    rows = op.layer(layers.Gather(), table, op.layer(layers.ArgMinMax(), matches))
    hits = op.layer(layers.Reduce(layers.ReduceOperation.ANY, (1,)), matches)
    mask = op.reshaped(hits, (-1,) + (1,) * (table.info.rank - 1))
    found = op.layer(layers.Select(), mask, rows, op.constant(0, table.info))
    return found, op.layer(layers.Cast(), hits, like=op.declared(1))


def _scattered(
    op: Operator,
    function: ScatterNdFunction,
    shape: Shape,
    start: Tensor,
    at: Tensor,
    values: Tensor,
) -> Tensor:
    base = op.layer(layers.BroadcastTo(shape), op.codes(op.reshaped(start, ())))
    return op.layer(layers.ScatterNd(function), base, at, op.codes(values))


@reads("SCATTER_ND")
def scatter_nd(op: Operator) -> Tensor:
    updates, shape = op.input(1), op.integers(2, "shape")
    zero = op.constant(0, updates.info.dtype)
    return _scattered(op, ScatterNdFunction.ADD, shape, zero, op.input(0), updates)


@reads("SPARSE_TO_DENSE")
def sparse_to_dense(op: Operator) -> Tensor:
    indices, shape = op.input(0), op.integers(1, "shape")
    indices = indices if indices.info.rank == 2 else op.reshaped(indices, (-1, 1))
    values = op.layer(layers.BroadcastTo(indices.shape[:1]), op.input(2))
    return _scattered(op, ScatterNdFunction.UPDATE, shape, op.input(3), indices, values)


@reads("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")))
def segment(op: Operator) -> Tensor:
    data, ids = op.input(0), op.input(1)
    dtype = data.info.dtype
    require(dtype is DataType.FLOAT32 or dtype.is_integer, f"{dtype} has no segment reduction")
    if op.type != "SEGMENT_SUM":
        count = op.integer(2, "number of segments")
    elif ids.data is not None:
        count = int(ids.data.astype(np.int64).max(initial=-1)) + 1
    else:
        count = (*op.fixed_shape(), 0)[0]
    largest = float(np.finfo(np.float32).max)
    least, most = (-largest, largest) if dtype.is_float else dtype.limits
    function, start = {
        "SUM": (ScatterNdFunction.ADD, 0),
        "PROD": (ScatterNdFunction.MUL, 1),
        "MAX": (ScatterNdFunction.MAX, least),
        "MIN": (ScatterNdFunction.MIN, most),
    }[op.type.rpartition("_")[2]]
    if function in (ScatterNdFunction.MAX, ScatterNdFunction.MIN):
        data = extremes.candidates(op, data, is_maximum=function is ScatterNdFunction.MAX)
    shape, at = (count, *data.shape[ids.info.rank :]), op.reshaped(ids, (*ids.shape, 1))
    return _scattered(op, function, shape, op.constant(start, dtype), at, data)


@reads("ONE_HOT")
def one_hot(op: Operator) -> Tensor:
    indices = as_index(op, op.input(0))
    rank = indices.info.rank + 1
    axis = resolve_axis(op.options("OneHotOptions").axis, rank)
    indices = op.reshaped(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    hot = _equal(op, indices, positions(op, op.integer(1, "depth"), axis, rank))
    on, off = (op.codes(op.reshaped(op.input(i), ())) for i in (2, 3))
    return op.layer(layers.Select(), hot, on, off)


@reads("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: Operator) -> Tensor:
    """The update, stretched to the operand's shape, is selected where it belongs."""
    x, update = op.codes(op.input(0)), op.codes(op.input(1))
    rank, inside = x.info.rank, op.constant(True, DataType.BOOLEAN)
    require(update.info.rank == rank, f"the update, {update.info}, does not fit {x.info}")
    for axis, (length, size) in enumerate(zip(x.shape, update.shape, strict=True)):
        require(0 < size <= length, f"the update, {update.info}, does not fit {x.info}")
        if size == length:
            continue
        start = clamped(op, element(op, op.input(2), axis), 0, length - size)
        offsets = op.layer(layers.Subtraction(), positions(op, length), start)
        nearest = clamped(op, offsets, 0, size - 1)
        if size > 1:
            update = op.layer(layers.Gather(axis), update, nearest)
        hit = op.reshaped(_equal(op, offsets, nearest), (-1,) + (1,) * (rank - 1 - axis))
        inside = op.layer(
            layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND), inside, hit
        )
    return op.layer(layers.Select(), inside, update, x)


def _on_diagonal(op: Operator, diagonal: Tensor, others: Tensor, rows: int, columns: int) -> Tensor:
    length = min(rows, columns)
    require(diagonal.shape[-1:] == (length,), f"{diagonal.info} is no diagonal of {rows}x{columns}")
    mask = _equal(op, positions(op, rows, 0, 2), positions(op, columns, 1, 2))
    padding = ((0, 0),) * (diagonal.info.rank - 1) + ((0, rows - length),)
    diagonal = op.layer(layers.Pad(padding), op.codes(diagonal))
    return op.layer(layers.Select(), mask, op.reshaped(diagonal, (*diagonal.shape, 1)), others)


@reads("MATRIX_DIAG")
def matrix_diag(op: Operator) -> Tensor:
    diagonal = op.input(0)
    require(diagonal.shape, "the diagonal must not be a scalar")
    side = diagonal.shape[-1]
    return _on_diagonal(op, diagonal, op.constant(0, diagonal.info.dtype), side, side)


@reads("MATRIX_SET_DIAG")
def matrix_set_diag(op: Operator) -> Tensor:
    x = op.codes(op.input(0))
    require(x.info.rank >= 2, f"{x.info} is no matrix")
    return _on_diagonal(op, op.input(1), x, x.shape[-2], x.shape[-1])


@reads("REVERSE_SEQUENCE")
def reverse_sequence(op: Operator) -> Tensor:
    options, x = op.options("ReverseSequenceOptions"), op.input(0)
    first = [resolve_axis(axis, x.info.rank) for axis in (options.batch_dim, options.seq_dim)]
    order = (*first, *(axis for axis in range(x.info.rank) if axis not in first))
    lengths = op.reshaped(as_index(op, op.input(1)), (-1, 1))
    steps = positions(op, x.shape[first[1]], 1, 2)
    mirrored = op.layer(
        layers.Subtraction(), lengths, op.layer(layers.Addition(), steps, op.constant(1))
    )
    within = op.layer(layers.Comparison(ComparisonOperation.LESS), steps, lengths)
    indices = op.layer(layers.Select(), within, mirrored, steps)
    x = op.layer(layers.Gather(1, batch_dims=1), op.layer(layers.Transpose(order), x), indices)
    return op.layer(layers.Permute(order), x)
