"""Non-maximum suppression, unrolled: each step takes the best box left and weakens its rivals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers import ComparisonOperation
from tosa_lower.errors import LimitError
from tosa_lower.importers.tflite.indexing import positions
from tosa_lower.importers.tflite.operator import Operator, reads

MAX_BOXES_KEPT = 1000


@reads("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(op: Operator) -> Sequence[Tensor]:
    boxes, scores, count = op.input(0), op.input(1), op.integer(2, "number of boxes to keep")
    fits = scores.info.rank == 1 and boxes.shape == (*scores.shape, 4) and count > 0
    require(fits, f"cannot keep {count} of the boxes {boxes.info} with the scores {scores.info}")
    if count > MAX_BOXES_KEPT:
        raise LimitError(f"keeping {count} boxes is past the limit of {MAX_BOXES_KEPT}")
    real, select = partial(op.constant, like=DataType.FLOAT32), partial(op.layer, layers.Select())
    multiply = partial(op.layer, layers.Multiplication())

    def compare(operation: str, x: Tensor, y: Tensor) -> Tensor:
        return op.layer(layers.Comparison(ComparisonOperation(operation)), x, y)

    is_soft = op.type.endswith("V5")
    sigma = float(op.array(5, "sigma").sum()) if is_soft else 0.0
    corners = op.layers(layers.Splitter(2, axis=1), boxes)
    low, high = op.layer(layers.Minimum(), *corners), op.layer(layers.Maximum(), *corners)
    numbers, gone = positions(op, scores.shape[0]), real(-np.inf)
    indices, kept_scores = [], []
    for _ in range(count):
        scores = select(compare("greater", scores, op.input(4)), scores, gone)
        best = op.layer(layers.ArgMinMax(), scores)
        indices.append(best)
        kept_scores.append(op.layer(layers.Gather(), scores, best))
        overlap = _overlap(op, low, high, best)
        if sigma > 0:
            exponent = multiply(multiply(real(-0.5 / sigma), overlap), overlap)
            decay = op.layer(layers.ElementwiseUnary(layers.UnaryOperation.EXP), exponent)
            scores = multiply(scores, decay)
        scores = select(compare("greater_or_equal", overlap, op.input(3)), gone, scores)
        scores = select(compare("equal", numbers, best), gone, scores)
    found, found_scores = (op.layer(layers.Stack(), *steps) for steps in (indices, kept_scores))
    is_real, zero = compare("greater", found_scores, gone), op.constant(0)
    total = op.layer(
        layers.Reduce(layers.ReduceOperation.SUM), select(is_real, op.constant(1), zero)
    )
    results = [select(is_real, found, zero), select(is_real, found_scores, real(0)), total]
    return results if is_soft else results[::2]


def _overlap(op: Operator, low: Tensor, high: Tensor, chosen: Tensor) -> Tensor:
    """Intersection over union of each box with the chosen one; 0 where they do not meet."""
    zero, minus = op.constant(0, DataType.FLOAT32), partial(op.layer, layers.Subtraction())

    def area(start: Tensor, end: Tensor) -> Tensor:
        sides = op.layer(layers.Maximum(), minus(end, start), zero)
        return op.layer(layers.Reduce(layers.ReduceOperation.PROD, (-1,)), sides)

    own_low, own_high = (op.layer(layers.Gather(), corners, chosen) for corners in (low, high))
    shared = area(
        op.layer(layers.Maximum(), low, own_low), op.layer(layers.Minimum(), high, own_high)
    )
    union = minus(op.layer(layers.Addition(), area(low, high), area(own_low, own_high)), shared)
    meets = op.layer(layers.Comparison(ComparisonOperation.GREATER), shared, zero)
    return op.layer(layers.Select(), meets, op.layer(layers.Division(), shared, union), zero)
