"""Sums of two float32 with about 46 bits of precision, for kernels that work in float64."""

from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import DType, NanMode, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.floats import add_if_finite, product_error, residual
from tosa_lower.tosa_mappings.kernels.tables import lookup_indices

_LEAST_EXPONENT, _MOST_EXPONENT = -104, 88  # beyond these, e**x is 0 or infinite in float32
_FRACTIONS = 1024


class Pair(NamedTuple):
    """high + low, where `low` is a few units in the last place of `high` at most."""

    high: Value
    low: Value

    def rounded(self, b: Context) -> Value:
        """The nearest float32; just `high` where working out `low` overflowed."""
        return add_if_finite(b, self.high, self.low)


def product(b: Context, x: Value | Pair, y: Value | Pair) -> Pair:
    x_high, y_high = (term.high if isinstance(term, Pair) else term for term in (x, y))
    high = b.mul(x_high, y_high)
    low = product_error(b, x_high, y_high, high)
    for term, other in ((x, y_high), (y, x_high)):
        if isinstance(term, Pair):
            low = b.add(low, b.mul(term.low, other))
    return Pair(high, low)


def quotient(b: Context, x: Value | Pair, divisor: Array) -> Pair:
    """Exact where the quotient is a float32."""
    dividend = x.high if isinstance(x, Pair) else x
    y, inverse = b.const(divisor, DType.FP32), 1 / divisor

    def rest(estimate: Value) -> Value:
        left = residual(b, dividend, estimate, y)
        return b.mul(b.add(left, x.low) if isinstance(x, Pair) else left, inverse)

    estimate = b.mul(dividend, inverse)
    high = add_if_finite(b, estimate, rest(estimate))
    return Pair(high, rest(high))


def total(b: Context, x: Pair, y: Value | float) -> Pair:
    """By Knuth's method, which finds what a sum lost whichever term is larger."""
    high = b.add(x.high, y)
    share = b.sub(high, x.high)
    lost = b.add(b.sub(x.high, b.sub(high, share)), b.sub(y, share))
    return Pair(high, b.add(lost, x.low))


def exponential(b: Context, x: Pair) -> Pair:
    """e**whole * e**fraction * e**rest: two tables, and a series for a rest below 2**-11."""
    # NaN has no index; it stays in `rest`.
    inside = b.tosa.clamp(x.high, _LEAST_EXPONENT, _MOST_EXPONENT + 1, NanMode.IGNORE)
    steps = b.cast(b.mul(inside, _FRACTIONS), DType.INT32)
    near = b.clamp(x.high, _LEAST_EXPONENT, _MOST_EXPONENT + 1)
    rest = b.sub(near, b.mul(b.cast(steps, DType.FP32), 1 / _FRACTIONS))
    whole_rest = add_if_finite(b, rest, b.select(b.equal(near, x.high), x.low, 0.0))
    curve = b.mul(b.mul(whole_rest, whole_rest), b.add(b.mul(whole_rest, 1 / 6), 0.5))
    series = total(b, total(b, Pair(curve, x.low), rest), 1.0)
    wholes = np.arange(_LEAST_EXPONENT, _MOST_EXPONENT + 2)
    whole = b.sub(b.shift_right(steps, _FRACTIONS.bit_length() - 1), _LEAST_EXPONENT)
    fraction = b.low_bits(steps, _FRACTIONS.bit_length() - 1)
    of_fraction = _looked_up(b, np.exp(np.arange(_FRACTIONS) / _FRACTIONS), fraction)
    return product(b, _looked_up(b, np.exp(wholes), whole), product(b, of_fraction, series))


def _looked_up(b: Context, table: Array, indices: Value) -> Pair:
    high = table.astype(np.float32)
    return Pair(*(lookup_indices(b, indices, part, DType.FP32) for part in (high, table - high)))
