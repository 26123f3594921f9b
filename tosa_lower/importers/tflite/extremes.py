"""What TFLite's float kernels make of infinities and NaNs, where that is not IEEE's result.

Each function adds layers only where the ranges say that such a value can occur.
"""

import math
from functools import partial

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
_NEARLY_WHOLE = float(np.float32(1e-5))
_INT32_END = 2.0**31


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


def power_of_one_exponent(op: LayerBuilder, x: Tensor, y: Tensor) -> Tensor:
    """optimized_ops.h, BroadcastPow4D, which the reference kernels use too.

    An exponent within 1e-5 of a whole n >= 1 counts as n, and the power is then made by MULs.
    So from n = 2 on, an infinity becomes the largest float.
    """
    power = layers.ElementwiseBinary(layers.BinaryOperation.POWER)
    if y.data is not None:
        whole = np.round(y.data)
        if not (abs(y.data - whole) < _NEARLY_WHOLE and 1 <= whole < _INT32_END):
            return op.layer(power, x, y)
        result = op.layer(power, x, op.constant(whole, y.info))
        clamp = finite_clamp(op.session, op.origin, result, None) if whole > 1 else None
        return op.layer(clamp, result) if clamp else result

    def is_between(value: Tensor, low: float, high: float) -> Tensor:
        above, below = (
            op.layer(layers.Comparison(test), value, op.constant(end, value.info))
            for test, end in ((ComparisonOperation.GREATER, low), (ComparisonOperation.LESS, high))
        )
        return both(above, below)

    both = partial(op.layer, layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND))
    rounded = op.layer(layers.ElementwiseUnary(layers.UnaryOperation.ROUND), y)
    is_near = is_between(op.layer(layers.Subtraction(), y, rounded), -_NEARLY_WHOLE, _NEARLY_WHOLE)
    is_whole, is_product = (both(is_near, is_between(rounded, n, _INT32_END)) for n in (0, 1))
    result = op.layer(power, x, op.layer(layers.Select(), is_whole, rounded, y))
    clamp = finite_clamp(op.session, op.origin, result, None)
    return (
        op.layer(layers.Select(), is_product, op.layer(clamp, result), result) if clamp else result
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
