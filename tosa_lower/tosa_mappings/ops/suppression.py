"""Suppression of boxes: best first, and for LiteRT through its priority queue where scores tie."""

from functools import partial

import numpy as np

from tosa_lower.armnn_graph import DataType, TensorInfo, layers
from tosa_lower.armnn_graph.layers.suppression import NonMaxSuppression, PerClassSuppression
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.loops import loop, repeat
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops import heaps
from tosa_lower.tosa_mappings.ops.boxes import (
    GONE,
    best_of,
    boxes_between,
    columns,
    filled,
    overlap,
    with_entry,
)
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(NonMaxSuppression)
def non_max_suppression(
    b: Context,
    layer: NonMaxSuppression,
    corners: Operand,
    scores: Operand,
    most_overlap: Operand,
    least_score: Operand,
) -> list[Value]:
    """LiteRT's reference/non_max_suppression.h.

    A kept box drops those whose overlap with it reaches `most_overlap`, and multiplies the scores
    of the others by exp(-overlap**2 / (2 * sigma)). A score must stay above `least_score`.
    """
    ends = [b.slice_axis(b.with_rank(corners.value, 3), 2, start, 2) for start in (0, 2)]
    boxes = boxes_between(b, b.minimum(*ends), b.maximum(*ends))
    most, least = (b.reshape(x.value, (1, 1)) for x in (most_overlap, least_score))
    left, given = _above(b, b.with_rank(scores.value, 2), least), (boxes, most, least)
    nothing = filled(b, layer.count, 0, DType.INT32), filled(b, layer.count, GONE, DType.FP32)
    step, untied = partial(_take_best, layer), b.const([[False]], DType.BOOL)
    _, indices, found, is_tied, *_ = repeat(
        b, range(layer.count), step, left, *nothing, untied, *given
    )
    if b.target.allows(Op.WHILE_LOOP):
        # The queue costs a step for each box, so it is left empty unless some scores tie.
        heap, size = _queued(b, b.select(is_tied, left, GONE))
        start = heap, size, b.const([[0]], DType.INT32), *nothing
        queued = loop(b, partial(_wants_more, layer), partial(_take_top, layer), *start, *given)
        indices, found = b.select(is_tied, queued[3], indices), b.select(is_tied, queued[4], found)
    is_used = b.greater(found, GONE)
    total = b.tosa.reduce_sum(b.cast(is_used, DType.INT32), 1)
    results = b.select(is_used, indices, 0), b.select(is_used, found, 0.0), total
    return [b.reshape(x, out.shape) for x, out in zip(results, b.outs, strict=True)]


def _above(b: Context, scores: Value, least: Value) -> Value:
    return b.select(b.greater(scores, least), scores, GONE)


def _decay(b: Context, layer: NonMaxSuppression, overlaps: Value) -> Value:
    return b.tosa.exp(b.mul(b.mul(overlaps, -0.5 / layer.sigma), overlaps))


def _take_best(layer: NonMaxSuppression, b: Context, step: Value, *values: Value) -> list[Value]:
    """Keep the first best box, weaken the others, and note whether another was as good."""
    left, indices, found, is_tied, boxes, most, least = values
    index, score = best_of(b, left)
    left = with_entry(b, left, index, b.const([[GONE]], DType.FP32))
    has_equal = b.tosa.logical_and(
        b.equal(b.tosa.reduce_max(left, 1), score), b.greater(score, GONE)
    )
    overlaps = overlap(b, boxes, b.gather(boxes, index))
    if layer.sigma > 0:
        left = _above(b, b.mul(left, _decay(b, layer, overlaps)), least)
    return [
        b.select(b.greater_equal(overlaps, most), GONE, left),
        with_entry(b, indices, step, index),
        with_entry(b, found, step, score),
        b.tosa.logical_or(is_tied, has_equal),
    ]


def _entry(b: Context, score: Value, index: Value, seen: Value) -> Value:
    """A box in the queue. It has been compared with the first `seen` of the kept boxes."""
    return b.with_rank(b.concat([b.cast(x, DType.FP32) for x in (score, index, seen)], 1), 3)


def _queued(b: Context, scores: Value) -> list[Value]:
    """A heap into which each box with a score has been pushed in turn, and its size."""

    def any_waits(b: Context, heap: Value, size: Value, waits: Value, scores: Value) -> Value:
        return b.greater(b.tosa.reduce_max(waits, 1), 0.0)

    def push(b: Context, heap: Value, size: Value, waits: Value, scores: Value) -> list[Value]:
        index, zero = best_of(b, waits)[0], b.const([[0]], DType.FP32)
        score = b.reshape(b.gather(b.reshape(scores, (1, -1, 1)), index), (1, 1))
        heap = heaps.pushed(b, heap, size, _entry(b, score, index, zero))
        return [heap, b.add(size, 1), with_entry(b, waits, index, zero)]

    heap, size = heaps.empty_heap(b, scores.size, 3), b.const([[0]], DType.INT32)
    waits = b.cast(b.greater(scores, GONE), DType.FP32)
    return loop(b, any_waits, push, heap, size, waits, scores)[:2]


def _wants_more(
    layer: NonMaxSuppression, b: Context, heap: Value, size: Value, kept: Value, *_: Value
) -> Value:
    return b.tosa.logical_and(b.greater(size, 0), b.greater(layer.count, kept))


def _take_top(layer: NonMaxSuppression, b: Context, *values: Value) -> list[Value]:
    """Pop a box, and keep it unless a box kept since it was pushed weakens it.

    A box that still has a score goes back into the queue. So does a kept one, which is dropped
    when it next comes up; that changes the order of the others.
    """
    heap, size, kept, indices, found, boxes, most, least = values
    score, index, seen = columns(b, heaps.top(b, heap))
    index, places = b.cast(index, DType.INT32), np.arange(layer.count)
    heap, size = heaps.popped(b, heap, size), b.sub(size, 1)
    is_new = b.tosa.logical_and(
        b.greater(kept, places), b.greater_equal(places, b.cast(seen, DType.INT32))
    )
    overlaps = overlap(b, b.gather(boxes, indices), b.gather(boxes, index))
    drops = b.tosa.logical_or(b.greater_equal(overlaps, most), b.equal(indices, index))
    lowered = score
    if layer.sigma > 0:
        factors = b.tosa.reverse(b.select(is_new, _decay(b, layer, overlaps), 1.0), 1)
        lowered = _above(b, b.tosa.reduce_product(b.concat([score, factors], 1), 1), least)
    lowered = b.select(b.tosa.reduce_any(b.tosa.logical_and(is_new, drops), 1), GONE, lowered)
    is_kept = b.equal(lowered, score)
    return [
        heaps.pushed(b, heap, size, _entry(b, lowered, index, kept)),
        b.add(size, b.cast(b.greater(lowered, GONE), DType.INT32)),
        b.add(kept, b.cast(is_kept, DType.INT32)),
        with_entry(b, indices, kept, index),
        with_entry(b, found, kept, b.select(is_kept, score, GONE)),
    ]


@standard.maps(PerClassSuppression)
def per_class_suppression(
    b: Context,
    layer: PerClassSuppression,
    corners: Operand,
    scores: Operand,
    most_overlap: Operand,
    least_score: Operand,
) -> list[Value]:
    """ONNX Runtime's non_max_suppression.cc, with all classes of all images in one loop.

    A kept box drops those whose intersection over union with it is above `most_overlap`.
    """
    images, classes, count = scores.shape
    boxes = boxes_between(b, *(b.slice_axis(corners.value, 2, start, 2) for start in (0, 2)))
    boxes = b.broadcast_to(b.reshape(boxes, (images, 1, count, 5)), (*scores.shape, 5))
    most, least = (b.reshape(x.value, (1, 1)) for x in (most_overlap, least_score))
    left = _above(b, b.reshape(scores.value, (-1, count)), least)
    nothing = b.broadcast_to(b.const(-1, DType.INT32), (images * classes, layer.count))
    given = b.reshape(boxes, (-1, count, 5)), most
    _, kept, *_ = repeat(b, range(layer.count), _take_best_of_each, left, nothing, *given)
    return _used_rows_first(b, b.reshape(kept, (1, -1, 1)), (images, classes, layer.count))


def _take_best_of_each(b: Context, step: Value, *values: Value) -> list[Value]:
    left, kept, boxes, most = values
    index, score = best_of(b, left)
    is_dropped = b.tosa.logical_or(
        b.greater(overlap(b, boxes, b.gather(boxes, index)), most),
        b.equal(index, np.arange(left.shape[1])),
    )
    taken = b.select(b.greater(score, GONE), index, -1)
    is_now = b.equal(step, np.arange(kept.shape[1]))
    return [b.select(is_dropped, GONE, left), b.select(is_now, taken, kept)]


def _used_rows_first(b: Context, kept: Value, shape: tuple[int, int, int]) -> list[Value]:
    """Rows of (image, class, box) and their number, for the boxes [1, rows, 1] that are not -1."""
    owners = np.indices(shape)[:2].reshape(2, 1, -1).transpose(1, 2, 0)
    is_used, info = b.greater_equal(kept, 0), TensorInfo(kept.shape, DataType.SIGNED32)
    rows = b.select(is_used, b.concat([b.const(owners, DType.INT32), kept], 2), -1)
    used = b.cast(is_used, DType.INT32)
    before = b.lower(layers.CumSum(1, exclusive=True), b.operand(used, info)).value
    total = b.tosa.reduce_sum(used, 1)
    places = b.select(is_used, before, b.add(total, b.sub(np.arange(kept.size)[:, None], before)))
    ordered = b.tosa.scatter(rows, b.reshape(places, (1, -1)), rows)
    return [b.reshape(ordered, (-1, 3)), b.reshape(total, ())]
