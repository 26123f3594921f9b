"""Boxes as [1, count, 5]: the least y and x, the greatest y and x, and the area."""

import numpy as np

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.floats import divide, residual

#: The score of a box that has been taken or suppressed.
GONE = -np.inf


def best_of(b: Context, scores: Value) -> tuple[Value, Value]:
    """The column of each row's first greatest score, and that score. Both are [rows, 1]."""
    column = b.reshape(b.tosa.argmax(scores, 1), (-1, 1))
    return column, b.reshape(b.gather(b.reshape(scores, (*scores.shape, 1)), column), (-1, 1))


def boxes_between(b: Context, low: Value, high: Value) -> Value:
    """The boxes whose corners are `low` and `high`, each [1, count, 2]."""
    sides = [_side(b, *(b.slice_axis(x, 2, axis, 1) for x in (low, high))) for axis in (0, 1)]
    return b.concat([low, high, b.mul(sides[0], sides[1])], 2)


def columns(b: Context, rows: Value) -> list[Value]:
    """Each column of [1, count, width], as [1, count]."""
    return [b.reshape(b.slice_axis(rows, 2, i, 1), rows.shape[:2]) for i in range(rows.shape[2])]


def overlap(b: Context, boxes: Value, one: Value) -> Value:
    """Intersection over union of each box with one, as [1, count]; 0 where they do not meet."""
    shared, union = _areas(b, boxes, one)
    return b.select(b.greater(shared, 0.0), divide(b, shared, union, exact=True), 0.0)


def overlap_exceeds(b: Context, boxes: Value, one: Value, threshold: float) -> Value:
    """Whether intersection / union, rounded to float32, is above the threshold.

    That holds when the exact quotient exceeds the threshold by more than half a float32 step,
    which can be tested without dividing.
    """
    shared, union = _areas(b, boxes, one)
    excess = residual(b, shared, union, b.const([[threshold]], DType.FP32))
    return b.greater(excess, b.mul(union, float(np.spacing(np.float32(threshold))) / 2))


def _side(b: Context, start: Value, end: Value) -> Value:
    return b.maximum(b.sub(end, start), 0.0)


def _areas(b: Context, boxes: Value, one: Value) -> tuple[Value, Value]:
    """The areas of the intersection and of the union of each box with one."""
    tops, lefts, bottoms, rights, areas = zip(columns(b, boxes), columns(b, one), strict=True)
    height = _side(b, b.maximum(*tops), b.minimum(*bottoms))
    width = _side(b, b.maximum(*lefts), b.minimum(*rights))
    shared = b.mul(height, width)
    return shared, b.sub(b.add(*areas), shared)


def filled(b: Context, length: int, value: float, dtype: DType) -> Value:
    """A row [1, length] in which a loop collects its results."""
    return b.broadcast_to(b.const(value, dtype), (1, length))


def with_entry(b: Context, row: Value, index: Value, entry: Value) -> Value:
    """A row [1, length] with `entry` at `index`. Both are [1, 1]."""
    written = b.tosa.scatter(b.reshape(row, (1, -1, 1)), index, b.with_rank(entry, 3))
    return b.reshape(written, row.shape)
