"""Float functions that TOSA has no operator for, and the exact errors of float products."""

import numpy as np

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context

__all__ = [
    "add_if_finite",
    "divide",
    "is_finite",
    "leading_half",
    "product_error",
    "residual",
    "round_ties_away",
    "round_ties_to_even",
    "square_root",
    "truncate",
]


def is_finite(b: Context, x: Value) -> Value:
    """Whether x is neither infinite nor NaN."""
    return b.greater(np.inf, b.tosa.abs(x))


def leading_half(b: Context, x: Value) -> Value:
    """A float32 below 2**116, rounded to 12 bits by Veltkamp's method."""
    spread = b.mul(x, 4097.0)
    return b.sub(spread, b.sub(spread, x))


def _halves(b: Context, x: Value) -> tuple[Value, Value]:
    """Two numbers of 12 bits whose sum is x."""
    high = leading_half(b, x)
    return high, b.sub(x, high)


def product_error(b: Context, x: Value, y: Value, product: Value) -> Value:
    """x * y - product, exactly, by Dekker's method: halves of 12 bits multiply without rounding."""
    (x1, x0), (y1, y0) = _halves(b, x), _halves(b, y)
    error = b.sub(b.mul(x1, y1), product)
    for term in ((x1, y0), (x0, y1), (x0, y0)):
        error = b.add(error, b.mul(*term))
    return error


def residual(b: Context, total: Value, x: Value, y: Value) -> Value:
    """total - x * y in float32, rounded only once, where the product is near the total."""
    product = b.mul(x, y)
    return b.sub(b.sub(total, product), product_error(b, x, y, product))


def add_if_finite(b: Context, estimate: Value, correction: Value) -> Value:
    """Their sum, or the estimate alone where the correction is infinite or NaN."""
    return b.select(is_finite(b, correction), b.add(estimate, correction), estimate)


def divide(b: Context, x: Value, y: Value, *, exact: bool = False) -> Value:
    """x / y. With `exact`, a Newton step on the exact residual gives IEEE's rounding."""
    if x.dtype is not DType.FP32:  # the reciprocal alone could overflow
        return b.cast(divide(b, b.cast(x, DType.FP32), b.cast(y, DType.FP32), exact=exact), x.dtype)
    inverse = b.tosa.reciprocal(y) if y.data is None else b.const(1 / y.data, y.dtype)
    quotient = b.mul(x, inverse)
    if not exact or (y.data is not None and (np.abs(np.frexp(y.data)[0]) == 0.5).all()):
        return quotient
    return add_if_finite(b, quotient, b.mul(residual(b, x, quotient, y), inverse))


def square_root(b: Context, x: Value, *, exact: bool = False) -> Value:
    """1 / RSQRT(x). With `exact`, a Newton step on the exact residual gives IEEE's rounding."""
    if x.dtype is not DType.FP32:
        return b.cast(square_root(b, b.cast(x, DType.FP32), exact=exact), x.dtype)
    inverse = b.tosa.rsqrt(x)
    root = b.tosa.reciprocal(inverse)
    if not exact:
        return root
    return add_if_finite(b, root, b.mul(residual(b, x, root, root), b.mul(inverse, 0.5)))


def truncate(b: Context, x: Value) -> Value:
    """C's trunc: x rounded towards zero, still as a float."""
    return b.select(b.greater(0.0, x), b.tosa.ceil(x), b.tosa.floor(x))


def round_ties_away(b: Context, x: Value) -> Value:
    """C's round: the nearest whole number, with ties away from zero."""
    whole = truncate(b, x)
    return add_if_finite(b, whole, truncate(b, b.mul(b.sub(x, whole), 2.0)))


def round_ties_to_even(b: Context, x: Value) -> Value:
    """C's rint: the nearest whole number, with ties to even."""
    wide = b.cast(x, DType.FP32)
    has_fraction = b.greater(2.0**23, b.tosa.abs(wide))
    whole = b.cast(b.select(has_fraction, wide, 0.0), DType.INT32)
    return b.select(has_fraction, b.cast(whole, x.dtype), x)
