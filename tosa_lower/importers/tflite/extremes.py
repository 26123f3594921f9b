"""What TFLite's float kernels make of infinities and NaNs, where that is not IEEE's result.

Each function adds layers only where the ranges say that such a value can occur.
"""

import math

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.layers import ActivationFunction, ComparisonOperation
from tosa_lower.importers.builder import LayerBuilder
from tosa_lower.importers.session import Session

#: Kernels that always clamp their result: to the finite floats, if there is no activation.
CLAMPING_KERNELS = {
    *("ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED"),
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "CONV_3D", "CONV_3D_TRANSPOSE"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
}


def _largest(x: Tensor) -> float:
    if x.info.dtype is DataType.BFLOAT16:  # which np.finfo does not know
        return math.ldexp(2 - 2**-7, 127)
    return float(np.finfo(x.info.dtype.numpy).max)


def finite_clamp(
    session: Session, origin: str, x: Tensor, activation: layers.Activation | None
) -> layers.Activation | None:
    """The fused activation, with the largest float as its bound if `x` can pass that."""
    bounds = activation.bounds if activation else (-math.inf, math.inf)
    if not x.info.dtype.is_float:
        return activation
    if bounds is None:
        session.note(f"{origin}: its fused TANH is applied, which TFLite's kernels leave out")
        return activation
    (low, high), found = bounds, session.ranges.as_computed(x)
    if max(found.low, low) > -math.inf and min(found.high, high) < math.inf:
        return activation
    largest = _largest(x)
    return layers.Activation(
        ActivationFunction.BOUNDED_RELU, min(high, largest), max(low, -largest)
    )


def _picked(op: LayerBuilder, x: Tensor, y: Tensor, is_maximum: bool) -> Tensor:
    wins = ComparisonOperation.GREATER if is_maximum else ComparisonOperation.LESS
    return op.layer(layers.Select(), op.layer(layers.Comparison(wins), x, y), x, y)


def maximum_or_minimum(op: LayerBuilder, x: Tensor, y: Tensor, *, is_maximum: bool) -> Tensor:
    """reference/maximum_minimum.h: `x > y ? x : y`, which passes over a NaN only in x."""
    if x.info.dtype.is_float and op.session.ranges.of(x).has_nan:
        return _picked(op, x, y, is_maximum)
    return op.layer(layers.Maximum() if is_maximum else layers.Minimum(), x, y)


def candidates(op: LayerBuilder, x: Tensor, *, is_maximum: bool) -> Tensor:
    """`x` with the elements replaced that a search for the greatest or least would ignore.

    The search starts from the finite float at the far end, which a NaN never replaces.
    """
    if not x.info.dtype.is_float:
        return x
    found = op.session.ranges.of(x)
    if not (found.has_nan or math.isinf(found.low if is_maximum else found.high)):
        return x
    start = op.constant(-_largest(x) if is_maximum else _largest(x), x.info)
    return _picked(op, x, start, is_maximum)
