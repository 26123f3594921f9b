"""DetectionPostProcess. Nothing is sorted: each step takes the best score that is left."""

import numpy as np

from tosa_lower.armnn_graph.layers.detection import DetectionPostProcess
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.loops import repeat
from tosa_lower.tosa_mappings.kernels.quantization import dequantize
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops import float_pairs
from tosa_lower.tosa_mappings.ops.boxes import (
    GONE,
    best_of,
    boxes_between,
    filled,
    overlap_exceeds,
    with_entry,
)
from tosa_lower.tosa_mappings.ops.heaps import partial_sort
from tosa_lower.tosa_mappings.registry import standard

_VECTOR = 8  # codes that LiteRT dequantizes at once


@standard.maps(DetectionPostProcess)
def detection_post_process(
    b: Context, layer: DetectionPostProcess, encodings: Operand, scores: Operand, anchors: Operand
) -> list[Value]:
    """TFLite's detection_postprocess.cc.

    Boxes whose score reaches the threshold are taken best first. Each drops those whose
    intersection over union with it is above `nms_iou_threshold`. Of equal scores, the lower class
    comes first in regular suppression, and then the lower anchor.
    """
    boxes = _decoded(b, layer, dequantize(b, encodings), b.with_rank(dequantize(b, anchors), 3))
    background = scores.shape[2] - layer.num_classes
    real = b.slice_axis(_real_scores(b, scores), 2, background, layer.num_classes)
    if scores.is_float:
        real = b.select(b.equal(real, real), real, GONE)
    suppress = _regular if layer.use_regular_nms else _fast
    chosen, classes, found = suppress(b, layer, boxes, real)
    count, per_box = classes.shape[1:]
    is_used = b.greater_equal(b.reshape(chosen, (1, count, 1)), 0)
    corners = b.slice_axis(b.gather(boxes, b.maximum(chosen, 0)), 2, 0, 4)

    def padded(rows: Value, shape: tuple[int, ...]) -> Value:
        """[1, count, per_box, ...] as an output, with zeros wherever there is no detection."""
        rows = b.reshape(rows, (count, per_box, -1))
        rows = b.select(b.reshape(is_used, (count, 1, 1)), rows, 0.0)
        spare = layer.max_classes_per_detection - per_box
        if layer.use_regular_nms:
            return b.reshape(b.pad_axis(rows, 0, 0, spare * count), shape)
        return b.reshape(b.pad_axis(rows, 1, 0, spare), shape)

    corners = b.broadcast_to(b.reshape(corners, (count, 1, 4)), (count, per_box, 4))
    results = corners, b.cast(classes, DType.FP32), found
    total = b.tosa.reduce_sum(b.cast(is_used, DType.FP32), 1)
    outputs = [padded(rows, out.shape) for rows, out in zip(results, b.outs, strict=False)]
    return [*outputs, b.reshape(total, (1,))]


def _real_scores(b: Context, scores: Operand) -> Value:
    """LiteRT rounds code * scale and offset * scale apart, for each whole vector of uint8 codes."""
    real, in_vectors = dequantize(b, scores), scores.info.size // _VECTOR * _VECTOR
    if not (scores.is_unsigned and scores.info.axis is None and scores.info.offset and in_vectors):
        return real
    codes = b.add(b.cast(scores.value, DType.FP32), 128.0)
    apart = b.sub(b.mul(codes, scores.scale), (scores.zero_point + 128) * scores.scale)
    parts = [b.slice_axis(b.reshape(apart, (-1,)), 0, 0, in_vectors)]
    if rest := real.size - in_vectors:
        parts.append(b.slice_axis(b.reshape(real, (-1,)), 0, in_vectors, rest))
    return b.reshape(b.concat(parts, 0), real.shape)


def _decoded(b: Context, layer: DetectionPostProcess, encodings: Value, anchors: Value) -> Value:
    """The kernel works out these two in float64, and rounds each to float32:

    centre = code / scale * anchor's size + anchor's centre
    half of the size = exp(code / scale) * anchor's size / 2
    """
    shift, growth, anchor_centre, anchor_size = (
        b.slice_axis(x, 2, start, 2) for x in (encodings, anchors) for start in (0, 2)
    )
    shift_scale, growth_scale = np.array(
        [[[[layer.scale_y, layer.scale_x]]], [[[layer.scale_h, layer.scale_w]]]], np.float32
    )
    # Dividing last keeps a centre exact when it lies halfway between two float32.
    moved = float_pairs.quotient(b, float_pairs.product(b, shift, anchor_size), shift_scale)
    centre = float_pairs.total(b, moved, anchor_centre).rounded(b)
    factor = float_pairs.exponential(b, float_pairs.quotient(b, growth, growth_scale))
    half = float_pairs.product(b, factor, b.mul(anchor_size, 0.5)).rounded(b)
    return boxes_between(b, b.sub(centre, half), b.add(centre, half))


def _fast(b: Context, layer: DetectionPostProcess, boxes: Value, scores: Value) -> list[Value]:
    """The anchors [1, count], -1 past the last; their classes and scores [1, count, per box]."""
    count, per_box = layer.max_detections, min(layer.max_classes_per_detection, layer.num_classes)

    def take(b: Context, step: Value, left: Value, chosen: Value, boxes: Value) -> list[Value]:
        anchor, score = best_of(b, left)
        chosen = with_entry(b, chosen, step, b.select(b.greater(score, GONE), anchor, -1))
        return [_without_rivals(b, layer, left, boxes, anchor), chosen]

    best = _candidates(b, layer, b.reshape(b.tosa.reduce_max(scores, 2), scores.shape[:2]))
    chosen = repeat(b, range(count), take, best, filled(b, count, -1, DType.INT32), boxes)[1]
    rows = b.reshape(b.gather(scores, b.maximum(chosen, 0)), (count, -1))
    classes = best_of(b, rows)[0] if per_box == 1 else partial_sort(b, rows, per_box)
    found = b.gather(b.reshape(rows, (count, -1, 1)), classes)
    return [chosen, *(b.reshape(x, (1, count, per_box)) for x in (classes, found))]


def _regular(b: Context, layer: DetectionPostProcess, boxes: Value, scores: Value) -> list[Value]:
    """As `_fast`, with one class for each box.

    The kernel suppresses in each class, and then merges. Taking the best of all classes at each
    step gives the same list in `max_detections` steps, and each step changes only one class.
    """
    count = layer.max_detections

    def take(b: Context, step: Value, *values: Value) -> list[Value]:
        left, best, chosen, classes, found, boxes = values
        label, score = best_of(b, best)
        row = b.reshape(b.gather(left, label), (1, -1))
        anchor, _ = best_of(b, row)
        row, classes = (
            _without_rivals(b, layer, row, boxes, anchor),
            with_entry(b, classes, step, label),
        )
        next_best = b.tosa.reduce_max(row, 1)
        if layer.detections_per_class < count:
            taken = b.tosa.reduce_sum(b.cast(b.equal(classes, label), DType.INT32), 1)
            next_best = b.select(b.greater(layer.detections_per_class, taken), next_best, GONE)
        return [
            b.tosa.scatter(left, label, b.with_rank(row, 3)),
            with_entry(b, best, label, next_best),
            with_entry(b, chosen, step, b.select(b.greater(score, GONE), anchor, -1)),
            classes,
            with_entry(b, found, step, score),
        ]

    left = b.transpose(_candidates(b, layer, scores), (0, 2, 1))
    best = b.reshape(b.tosa.reduce_max(left, 2), (1, -1))
    nothing, zeros = filled(b, count, -1, DType.INT32), filled(b, count, 0, DType.FP32)
    values = repeat(b, range(count), take, left, best, nothing, nothing, zeros, boxes)
    return [values[2], *(b.reshape(x, (1, count, 1)) for x in values[3:5])]


def _candidates(b: Context, layer: DetectionPostProcess, scores: Value) -> Value:
    return b.select(b.greater_equal(scores, layer.nms_score_threshold), scores, GONE)


def _without_rivals(
    b: Context, layer: DetectionPostProcess, scores: Value, boxes: Value, anchor: Value
) -> Value:
    """The scores without that of `anchor`, and those of the boxes that overlap it too much."""
    is_rival = overlap_exceeds(b, boxes, b.gather(boxes, anchor), layer.nms_iou_threshold)
    return with_entry(b, b.select(is_rival, GONE, scores), anchor, b.const([[GONE]], DType.FP32))
