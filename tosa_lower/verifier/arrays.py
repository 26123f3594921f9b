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
    with np.errstate(invalid="ignore"):
        ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        return np.where(same, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))


def magnitude(array: Array) -> float:
    values = np.abs(array.astype(np.float32, copy=False))
    return float(np.max(values, initial=0, where=np.isfinite(values)))
