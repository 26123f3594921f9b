"""Test data: the edges of each type, mixed with random elements of every magnitude.

No float is subnormal, since a backend may flush those to zero before it computes.
"""

from math import prod

import ml_dtypes
import numpy as np
from numpy.random import Generator

from tosa_lower.tosa_ir import DType
from tosa_lower.tosa_ir.types import Array, Shape


def float_format(dtype: DType) -> tuple[int, float, float]:
    """A float type's fraction bits, least normal number and greatest number."""
    info = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    return int(info.nmant), float(info.smallest_normal), float(info.max)


def representable(numbers: Array, dtype: DType) -> Array:
    """Float64 numbers rounded to `dtype`, with zero for the subnormal ones."""
    with np.errstate(all="ignore"):
        rounded = np.asarray(numbers).astype(dtype.numpy).astype(np.float64)
    return np.where(np.abs(rounded) < float_format(dtype)[1], np.copysign(0, rounded), rounded)


def edges(dtype: DType, specials: bool = False) -> Array:
    """The values at which implementations go wrong. `specials` adds infinities and NaN."""
    if dtype is DType.BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        low, high = dtype.limits
        powers = [1 << bits for bits in (0, 1, 7, 8, 15, 16, 24, 30, 31, 32)]
        near = {sign * power + step for power in powers for sign in (1, -1) for step in (-1, 0, 1)}
        return np.array(
            sorted(n for n in near | {low, low + 1, high - 1, high} if low <= n <= high)
        )
    fraction, least, greatest = float_format(dtype)
    sizes = [0, least, 0.5, 1, 1 + 2.0**-fraction, 1.5, 2, 2.5, greatest]
    if specials:
        sizes += [np.inf, np.nan]
    return representable(np.concatenate([sizes, np.negative(sizes)]), dtype)


def every_code(dtype: DType) -> Array:
    """Every value of a type of 8 or 16 bits."""
    if dtype.is_integer:
        return np.arange(dtype.limits[0], dtype.limits[1] + 1)
    codes = np.arange(1 << dtype.bits).astype(f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        return representable(codes.view(dtype.numpy).astype(np.float64), dtype)


def scatter_into(rng: Generator, array: Array, values: Array, share: float = 0.25) -> Array:
    """`array` with each of `values` in a random place, filling at most `share` of it."""
    count = min(len(values), int(array.size * share))
    array.flat[rng.choice(array.size, count, replace=False)] = rng.permutation(values)[:count]
    return array


def between(rng: Generator, low: int, high: int, shape: Shape) -> Array:
    """Uniform integers, with both ends among them."""
    numbers = np.asarray(rng.integers(low, high, shape, endpoint=True))
    return scatter_into(rng, numbers, np.array([low, high] * 2))


def moderate(rng: Generator, dtype: DType, shape: Shape, size: float = 2.0) -> Array:
    """Floats within `size` of zero, which can be summed safely; integers over their whole range."""
    if dtype.is_float:
        return representable(rng.uniform(-size, size, shape), dtype)
    return between(rng, *dtype.limits, shape)


def anything(rng: Generator, dtype: DType, shape: Shape, specials: bool = False) -> Array:
    count = prod(shape)
    if dtype is DType.BOOL:
        return rng.integers(0, 2, count).astype(bool).reshape(shape)
    if dtype.is_integer:
        numbers: Array = rng.integers(*dtype.limits, size=count, endpoint=True)
        numbers >>= rng.integers(0, dtype.bits, count) * rng.integers(0, 2, count)
    else:
        _, least, greatest = float_format(dtype)
        anywhere = rng.uniform(np.log2(least), np.log2(greatest), count)
        exponents = np.where(rng.random(count) < 0.25, anywhere, rng.uniform(-4, 4, count))
        numbers = representable(rng.choice([-1, 1], count) * 2**exponents, dtype)
    return scatter_into(rng, numbers, edges(dtype, specials)).reshape(shape)


def zero_point(rng: Generator, dtype: DType, choice: int) -> int:
    """Each extreme in turn, then zero, then any; only int8 may have one."""
    if dtype is not DType.INT8:
        return 0
    return (-128, 127, 0, int(rng.integers(-127, 127)))[choice % 4]


def spanning(rng: Generator, low: int, high: int, shape: Shape) -> Array:
    """Integers with every value from `low` to `high` if there is room, and else both ends."""
    if prod(shape) <= high - low:
        return between(rng, low, high, shape)
    return rng.permutation(np.resize(np.arange(low, high + 1), prod(shape))).reshape(shape)


def table(rng: Generator, dtype: DType) -> Array:
    """Random entries for TABLE. In int16, neighbours may differ by no more than int16 holds."""
    if dtype is DType.INT8:
        return rng.permutation(every_code(dtype))
    low, high = dtype.limits
    return between(rng, low // 2, high // 2, (513,))
