"""Alternatives to operators that work along axes."""

from math import prod

import numpy as np

from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_mappings.alternatives.registry import LACKING, halves, replaces
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import join_bytes, split_bytes

_PLACE = ("on_last_axis", "on_batch_axis", "batch", "rank")
_SIZE = ("shape", "channels", "planes", "axis_length", "around_axis")
_MOST_ONE_HOT = 1 << 22  # elements, each of four bytes while it is made
_MOST_COLUMNS = 1 << 14  # of a MATMUL, for each of which Ethos-U55 needs commands of its own
_PART = 1 << 14  # of a long axis, that is transposed at a time


def _around_axis(b: Context, operator: Operator) -> Value:
    """The input with three axes: all those before the operator's, its own, and all after it."""
    x, axis = operator.inputs[0], operator.attributes["axis"]
    return b.reshape(x, (prod(x.shape[:axis]), x.shape[axis], -1))


@replaces(Op.REVERSE, faults=_PLACE)
def reverse_the_middle_axis(b: Context, reverse: Operator) -> Value:
    return b.reshape(b.tosa.reverse(_around_axis(b, reverse), 1), reverse.outputs[0].shape)


@replaces(Op.REVERSE)
def reverse_each_byte(b: Context, reverse: Operator) -> Value | None:
    x, axis = reverse.inputs[0], reverse.attributes["axis"]
    if x.dtype is not DType.INT32:
        return None
    return join_bytes(b, [b.tosa.reverse(plane, axis) for plane in split_bytes(b, x)])


@replaces(Op.ARGMAX, faults=_PLACE)
def argmax_of_rows(b: Context, argmax: Operator) -> Value:
    rows = b.move_axis(_around_axis(b, argmax), 1, 2)
    return b.reshape(b.tosa.argmax(rows, 2), argmax.outputs[0].shape)


@replaces(Op.ARGMAX, faults=(LACKING, *_PLACE, *_SIZE))
def argmax_by_maxima(b: Context, argmax: Operator) -> Value | None:
    """Each greatest element gets a mark that falls with its index, and the highest mark wins."""
    x = _around_axis(b, argmax)
    (least, most), length = DType.INT16.limits, x.shape[1]
    if length > most - least + 1:
        return None
    gaps = b.sub(*(b.cast(value, DType.INT32) for value in (b.tosa.reduce_max(x, 1), x)))
    marks = b.sub(most - np.arange(length)[:, None], b.shift_left(b.minimum(gaps, 1), 16))
    best = b.tosa.reduce_max(b.rescale(marks, 1.0, DType.INT16, bound=1 << 17), 1)
    return b.reshape(b.sub(most, b.cast(best, DType.INT32)), argmax.outputs[0].shape)


def _one_hot(b: Context, indices: Value, count: int) -> Value:
    """An int32 row of `count` for each index, with a one there and zeros elsewhere."""
    distances = b.tosa.abs(b.sub(b.reshape(indices, (*indices.shape, 1)), np.arange(count)))
    return b.maximum(b.sub(1, distances), 0)


@replaces(Op.GATHER)
def gather_in_two_steps(b: Context, gather: Operator) -> Value | None:
    """From a long table of short rows: the block that holds each row, and then the row in it."""
    rows, indices = gather.inputs
    images, count, width = rows.shape
    bits = (count // width).bit_length() // 2
    if bits < 3 or (count % (1 << bits) and rows.data is None):
        return None
    if rows.data is not None:
        rows = b.const(np.pad(rows.data, ((0, 0), (0, -count % (1 << bits)), (0, 0))), rows.dtype)
    blocks = b.gather(b.reshape(rows, (images, -1, width << bits)), b.shift_right(indices, bits))
    blocks = b.transpose(b.reshape(blocks, (-1, 1 << bits, width)), (0, 2, 1))
    marks = _one_hot(b, b.reshape(b.low_bits(indices, bits), (-1, 1)), 1 << bits)
    found = b.tosa.reduce_sum(b.mul(b.cast(blocks, DType.INT32), marks), 2)
    return b.reshape(b.narrow(found, rows.dtype), gather.outputs[0].shape)


@replaces(Op.GATHER)
def gather_by_product(b: Context, gather: Operator) -> Value | None:
    """A matrix with a one at each index, times each byte of the rows."""
    rows, indices = gather.inputs
    (images, count, width), wanted = rows.shape, indices.shape[1]
    columns = rows.nbytes // count if rows.data is None or images > 1 else 0
    if indices.size * count > _MOST_ONE_HOT or columns > _MOST_COLUMNS:
        return None
    one_hot = b.narrow(_one_hot(b, indices, count), DType.INT8)

    def picked(plane: Value) -> Value:
        if plane.data is None or images > 1:
            return b.narrow(b.tosa.matmul(one_hot, plane), DType.INT8)
        weights = b.reshape(b.move_axis(plane, 2, 0), (width, 1, 1, count))
        pixels, no_bias = b.reshape(one_hot, (1, 1, wanted, count)), b.const([0], DType.INT32)
        sums = b.tosa.conv2d(pixels, weights, no_bias)
        return b.reshape(b.narrow(sums, DType.INT8), (1, wanted, width))

    if rows.dtype is DType.INT8:
        return picked(rows)
    if rows.data is None:
        planes = split_bytes(b, rows)
    else:
        shifts = range(0, rows.dtype.bits, 8)
        planes = [b.const((rows.data >> bits).astype(np.int8), DType.INT8) for bits in shifts]
    return b.narrow(join_bytes(b, [picked(plane) for plane in planes]), rows.dtype)


@replaces(Op.REDUCE_MIN, faults=["rank"])
def minimum_of_the_middle_axis(b: Context, reduce: Operator) -> Value:
    return b.reshape(b.tosa.reduce_min(_around_axis(b, reduce), 1), reduce.outputs[0].shape)


@replaces(Op.REDUCE_SUM, Op.REDUCE_MAX, Op.REDUCE_MIN, faults=(LACKING, *_SIZE))
def reduce_by_folding(b: Context, reduce: Operator) -> Value:
    """The two halves of the axis are combined, until one element is left."""
    x = b.cast(_around_axis(b, reduce), DType.INT32)
    least, most = DType.INT32.limits
    combine, neutral = {
        Op.REDUCE_SUM: (b.add, 0),
        Op.REDUCE_MAX: (b.maximum, least),
        Op.REDUCE_MIN: (b.minimum, most),
    }[reduce.op]
    while x.shape[1] > 1:
        x = combine(*halves(b, b.pad_axis(x, 1, 0, x.shape[1] % 2, neutral), 1))
    return b.reshape(b.narrow(x, reduce.outputs[0].dtype), reduce.outputs[0].shape)


@replaces(Op.TRANSPOSE, faults=("order", *_PLACE, *_SIZE))
def transpose_merged_axes(b: Context, transpose: Operator) -> Value | None:
    x, emitted = transpose.inputs[0], b.tosa.block.operators
    moved = b.transpose(x, transpose.attributes["perms"], x.shape)
    is_same = moved.rank == x.rank and any(new.op is Op.TRANSPOSE for new in emitted)
    return None if is_same else b.reshape(moved, transpose.outputs[0].shape)


@replaces(Op.TRANSPOSE, faults=("shape", "channels"))
def transpose_in_parts(b: Context, transpose: Operator) -> Value | None:
    x, perms = transpose.inputs[0], transpose.attributes["perms"]
    axis, length = x.shape.index(max(x.shape)), max(x.shape)
    if length <= _PART:
        return None
    parts = [b.slice_axis(x, axis, at, min(_PART, length - at)) for at in range(0, length, _PART)]
    return b.concat([b.tosa.transpose(part, perms) for part in parts], perms.index(axis))


@replaces(Op.TRANSPOSE, faults=("order", *_PLACE, *_SIZE))
def transpose_axes_to_the_front(b: Context, transpose: Operator) -> Value | None:
    return _one_axis_at_a_time(b, transpose, to_front=True)


@replaces(Op.TRANSPOSE, faults=("order", *_PLACE, *_SIZE))
def transpose_axes_to_the_back(b: Context, transpose: Operator) -> Value | None:
    return _one_axis_at_a_time(b, transpose, to_front=False)


def _one_axis_at_a_time(b: Context, transpose: Operator, *, to_front: bool) -> Value | None:
    """Each step swaps two of three axes. Those that are in order already stay where they are."""
    x, wanted = transpose.inputs[0], list(transpose.attributes["perms"])
    sizes, now = x.shape, list(range(x.rank))
    swap = (1, 0, 2) if to_front else (0, 2, 1)
    if tuple(wanted) == swap:
        return None
    turns = wanted[::-1] if to_front else wanted
    staying = max(n for n in range(x.rank + 1) if turns[:n] == sorted(turns[:n], reverse=to_front))
    for axis in turns[staying:]:
        before = prod(sizes[other] for other in now[: now.index(axis)])
        x = b.transpose(b.reshape(x, (before, sizes[axis], -1)), swap)
        now.remove(axis)
        now.insert(0 if to_front else len(now), axis)
    return b.reshape(x, transpose.outputs[0].shape)
