"""What the kernels share: REQUIRE checks, rounding to a type, and exact matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_lower.reference_runner.interrupts import without_fork
from tosa_lower.tosa_ir.types import Array, DType, Shape

# Called with the operator and one array per operand. It gives its result, or a tuple of them,
# which may be in a wider type than the output's: see `store`. It never changes an operand.
Kernel = Callable[..., Any]


class RequireError(Exception):
    """A failed REQUIRE. The evaluator adds the operator to the message."""


def require(holds: Any, problem: str, *operands: Any, shape: Shape = ()) -> None:
    """Report the first element where `holds` is false, formatting `problem` with its operands."""
    if np.all(holds):
        return
    holds = np.broadcast_to(holds, np.broadcast_shapes(np.shape(holds), shape))
    element = [int(i) for i in np.unravel_index(np.argmin(holds), holds.shape)]
    values = (np.broadcast_to(x, holds.shape)[tuple(element)] for x in operands)
    raise RequireError(f"element {element}: {problem.format(*values)}")


def fitted(values: Array, dtype: DType, what: str) -> Array:
    """Wide integers, after requiring that each fits `dtype`."""
    low, high = dtype.limits
    if values.min() < low or values.max() > high:
        require((low <= values) & (values <= high), f"{what} {{}} overflows {dtype}", values)
    return values


def widened(x: Array) -> Array:
    """Integers as int64, and floats as float32, which holds every narrower float exactly.

    No tensor is float64, but the unrounded limits of a conformance test are, and must stay so.
    """
    if x.dtype == np.float64:
        return x
    return x.astype(np.int64 if x.dtype.kind == "i" else np.float32, copy=False)


def store(values: Any, dtype: DType) -> Array:
    """A result in its tensor's type: floats round once, to nearest even, and integers wrap."""
    array: Array = np.asarray(values)
    if dtype is DType.BF16 and array.dtype in (np.int32, np.float64):
        array = _rounded_to_odd(array.astype(np.float64))
    return array.astype(dtype.numpy, copy=False)


def _rounded_to_odd(exact: Array) -> Array:
    """A float32 that rounds to bfloat16 as `exact` would. The nearest one could be a false tie."""
    near = exact.astype(np.float32)
    toward_zero = np.where(np.abs(near) > np.abs(exact), np.nextafter(near, np.float32(0)), near)
    return np.asarray(toward_zero.view(np.uint32) | (toward_zero != exact)).view(np.float32)


def magnitude(x: Array, zero_point: Array) -> int:
    """The largest distance of an integer element from the zero point."""
    zero = int(zero_point.item())
    return max(int(x.max()) - zero, zero - int(x.min()))


def centred(x: Array, zero_point: Array, dtype: Any) -> Array:
    """A new array of `x` less its zero point."""
    result = x.astype(dtype)
    if zero_point.item():
        result -= zero_point.item()
    return result


def _matrix_product(a: Array, b: Array) -> Array:
    product: Array = without_fork(lambda: a @ b)
    return product


class Product:
    """Multiplies rows taken from `x` by the matrix `weights`, each less its zero point.

    Integer products go through BLAS as floats. That is exact, in whatever order BLAS adds, while
    the sum of the terms' magnitudes fits the significand; that bound picks the working type.
    """

    def __init__(
        self, x: Array, x_zp: Array, weights: Array, weight_zp: Array, accumulator: DType
    ) -> None:
        self._accumulator = accumulator
        self._weights = centred(weights, weight_zp, np.float32)
        self._bound = 0
        self.working_type: Any = np.float32
        self.sum_type: Any = np.float32
        if accumulator.is_integer:
            heaviest = np.abs(self._weights).sum(axis=-2, dtype=np.float64).max()
            self._bound = magnitude(x, x_zp) * int(heaviest)
            self.sum_type = np.int32 if self._bound < 1 << 31 else np.int64
            if self._bound > 1 << 24:
                self.working_type = np.float64 if self._bound <= 1 << 53 else np.int64
                self._weights = self._weights.astype(self.working_type)

    def __call__(self, rows: Array) -> Array:
        """The sums for centred `rows`. One that overflows on the way stops at that value."""
        sums = _matrix_product(rows, self._weights)
        if self._accumulator.is_integer and self._bound > self._accumulator.limits[1]:
            self._stop_at_overflow(rows, sums)
        return sums

    def _stop_at_overflow(self, rows: Array, sums: Array) -> None:
        low, high = self._accumulator.limits
        one_sided = (_matrix_product(np.abs(rows), np.abs(self._weights)) + np.abs(sums)) // 2
        # A partial sum can overflow only where the positive terms alone, or the negative ones, do.
        for *batch, row, column in np.argwhere(one_sided > high):
            partial = np.cumsum(rows[(*batch, row)] * self._weights[(*batch, ..., column)])
            outside = partial[(partial < low) | (partial > high)]
            if outside.size:
                sums[(*batch, row, column)] = outside[0]
                return
