"""Integer arithmetic on vectors that several kernels share. Lanes are int32 unless widened."""

import numpy as np

from tosa_lower.reference_runner.compiled.llvm import (
    LANES,
    Vector,
    convert,
    inlined,
    lane_numbers,
    load_vector,
    store_lanes,
    store_vector,
    where,
)

INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1


@inlined
def load(address: int, width: int) -> Vector:
    """Signed elements of `width` bytes. It may read past a tensor's end, into its slack."""
    if width == 1:
        return convert(load_vector(address, np.int8), np.int32)
    if width == 2:
        return convert(load_vector(address, np.int16), np.int32)
    return load_vector(address, np.int32)


@inlined
def _store_first(address: int, vector: Vector, count: int) -> None:
    if count >= LANES:
        store_vector(address, vector)
    else:
        store_lanes(address, vector, lane_numbers() < count)


@inlined
def store(address: int, width: int, vector: Vector, count: int) -> None:
    """Write no more than `count` lanes, since the next elements may be another thread's."""
    if width == 1:
        _store_first(address, convert(vector, np.int8), count)
    elif width == 2:
        _store_first(address, convert(vector, np.int16), count)
    else:
        _store_first(address, vector, count)


@inlined
def clamp(x: Vector, low: Vector, high: Vector) -> Vector:
    x = where(x > low, x, low)
    return where(x < high, x, high)


@inlined
def sum_overflows(a: Vector, b: Vector) -> Vector:
    return (((a + b) ^ a) & ((a + b) ^ b)) < 0


@inlined
def shifted_product(x: Vector, multiplier: Vector, shift: Vector) -> Vector:
    """x * multiplier / 2^shift as int64, halves up, for a shift from 1 to 63."""
    product = convert(x, np.int64) * convert(multiplier, np.int64)
    return ((product >> convert((shift - 1) & 63, np.int64)) + 1) >> 1


@inlined
def high_product(x: Vector, multiplier: Vector, shift: Vector, nudge: int) -> Vector:
    """RESCALE's arithmetic for a shift from 32 to 62. `nudge` is 2^30 to round twice, else 0.

    Only the upper half of each product is then needed, so the rest is done on 32-bit lanes.
    """
    wide = convert(x, np.int64)
    rounding = (1 << convert((shift - 1) & 63, np.int64)) + nudge
    product = wide * convert(multiplier, np.int64) + where(wide < 0, rounding - 2 * nudge, rounding)
    return convert(product >> 32, np.int32) >> (shift & 31)
