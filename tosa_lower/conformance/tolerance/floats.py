"""Intervals of allowed values, and how a float type's precision shapes them."""

from typing import NamedTuple

import numpy as np

from tosa_lower.conformance.samples import float_format
from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array


class Interval(NamedTuple):
    """The least and greatest allowed value of each element; floats are held as float64.

    NaN bounds demand a NaN, and the whole line from -inf to inf allows anything, NaN included.
    """

    low: Array
    high: Array

    @property
    def is_point(self) -> bool:
        return self.low is self.high or np.array_equal(self.low, self.high, equal_nan=True)


def ulp(numbers: Array, dtype: DType) -> Array:
    """The spacing of `dtype` at each number; 0 at zero and at infinities."""
    fraction, least, _ = float_format(dtype)
    power = np.maximum(np.ldexp(0.5, np.frexp(numbers)[1]), least)
    return np.where(np.isfinite(numbers) & (numbers != 0), power * 2.0**-fraction, 0)


def flushed(interval: Interval, dtype: DType) -> Interval:
    """Also allow zero for a subnormal number, except in 8-bit types."""
    if dtype.bits == 8:
        return interval
    least, (low, high) = float_format(dtype)[1], interval
    return Interval(
        np.where((low > 0) & (low < least), 0, low), np.where((high < 0) & (high > -least), 0, high)
    )


def _round_up(numbers: Array, dtype: DType) -> Array:
    step = ulp(numbers, dtype)
    return np.where(step > 0, np.ceil(numbers / step) * step, numbers)


def representable_part(interval: Interval, dtype: DType) -> Interval:
    """The same set of `dtype` values, with bounds that are such values."""
    return Interval(_round_up(interval.low, dtype), -_round_up(-interval.high, dtype))


def around(exact: Array, below: Array, above: Array, dtype: DType) -> Interval:
    """The `dtype` values near an exact result, and that result, which a fused step may keep."""
    greatest = float_format(dtype)[2]
    low, high = flushed(Interval(exact - below, exact + above), dtype)
    low, high = (np.where(np.abs(x) > greatest, np.copysign(np.inf, x), x) for x in (low, high))
    low, high = representable_part(Interval(low, high), dtype)
    kept = np.abs(exact) <= greatest
    low, high = (
        np.where(kept, np.minimum(low, exact), low),
        np.where(kept, np.maximum(high, exact), high),
    )
    free = ~np.isfinite(below + above) & ~np.isnan(exact)
    return Interval(np.where(free, -np.inf, low), np.where(free, np.inf, high))


def hull(intervals: list[Interval]) -> Interval:
    """The least interval that holds all. Where only some are NaN, anything is allowed."""
    lows, highs = (np.stack(np.broadcast_arrays(*ends)) for ends in zip(*intervals, strict=True))
    low, high = lows.min(axis=0), highs.max(axis=0)
    if lows.dtype.kind != "f":
        return Interval(low, high)
    free = np.isnan(low) & ~np.isnan(lows).all(axis=0)
    return Interval(np.where(free, -np.inf, low), np.where(free, np.inf, high))
