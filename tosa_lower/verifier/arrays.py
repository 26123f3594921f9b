"""Arrays at the boundary of a graph, and the distance between two arrays."""

from typing import Any

import numpy as np

from tosa_lower.tosa_ir.types import Array


def at_boundary(array: Array) -> Array:
    """A source array as a graph takes it: uint8 as the same bytes, and int64 as int32."""
    if array.dtype == np.int64:
        return array.astype(np.int32)
    return array.view(np.int8) if array.dtype == np.uint8 else array


def from_boundary(array: Array, dtype: np.dtype[Any]) -> Array:
    """A graph's array in the source's type `dtype`."""
    return array.view(dtype) if dtype == np.uint8 else array.astype(dtype, copy=False)


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "iub"


def gaps(actual: Array, expected: Array) -> Array:
    """The distance between each pair of elements. Two NaNs, or equal infinities, have none."""
    if not is_float(expected):
        wide = np.int32 if expected.itemsize <= 2 else np.int64
        return np.asarray(np.abs(actual.astype(wide) - expected))
    ours, theirs = (np.atleast_1d(x).astype(np.float32, copy=False) for x in (actual, expected))
    with np.errstate(invalid="ignore", over="ignore"):
        gap = ours - theirs
    np.abs(gap, out=gap)
    if (undefined := np.isnan(gap)).any():
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        gap[undefined] = np.where(same[undefined], 0, np.inf)
    return gap.reshape(expected.shape)


def magnitudes(array: Array) -> Array:
    """Each element's absolute value, or zero if it is not finite."""
    values = np.abs(np.atleast_1d(array).astype(np.float32, copy=False))
    if not np.isfinite(values.max(initial=0)):
        values[~np.isfinite(values)] = 0
    return values.reshape(array.shape)


def magnitude(array: Array) -> float:
    return float(magnitudes(array).max(initial=0))
