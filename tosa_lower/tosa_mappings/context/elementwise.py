"""Elementwise operators that broadcast as NumPy does, and take plain numbers as constants."""

from collections.abc import Callable, Iterable

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context.layout import LayoutHelpers

#: A value, or numbers that become a constant of the other operand's type.
Term = Value | float | Array


def _is_zero(term: Term) -> bool:
    return isinstance(term, int) and term == 0


class ElementwiseHelpers(LayoutHelpers):
    def align(self, *terms: Term) -> list[Value]:
        """The terms as values of one rank. At least one of them must be a value already."""
        dtype = next(term.dtype for term in terms if isinstance(term, Value))
        rank = max(term.rank if isinstance(term, Value) else np.ndim(term) for term in terms)
        return [
            self.with_rank(term, rank)
            if isinstance(term, Value)
            else self.const(np.array(term, ndmin=rank), dtype)
            for term in terms
        ]

    def add(self, x: Value, y: Term) -> Value:
        return x if _is_zero(y) else self.tosa.add(*self.align(x, y))

    def sub(self, x: Term, y: Term) -> Value:
        return x if isinstance(x, Value) and _is_zero(y) else self.tosa.sub(*self.align(x, y))

    def mul(self, x: Value, y: Term, shift: int = 0) -> Value:
        """For int32, the product divided by 2**shift, with ties rounded up."""
        x, y = self.align(x, y)
        return self.tosa.mul(x, y, shift)

    def maximum(self, x: Value, y: Term) -> Value:
        x, y = self.align(x, y)
        return self.tosa.maximum(x, y)

    def minimum(self, x: Value, y: Term) -> Value:
        x, y = self.align(x, y)
        return self.tosa.minimum(x, y)

    def clamp(self, x: Value, least: float, most: float) -> Value:
        """`x` kept within the bounds, in any numeric type."""
        lowest, highest = x.dtype.limits if x.dtype.is_integer else (-np.inf, np.inf)
        if least <= lowest and most >= highest:
            return x
        if x.dtype is DType.INT16 and not self.target.has("int16"):
            return self.cast(self.clamp(self.cast(x, DType.INT32), least, most), x.dtype)
        if x.dtype is not DType.INT32:
            return self.tosa.clamp(x, *np.array([least, most], x.dtype.numpy).tolist())
        x = self.maximum(x, least) if least > lowest else x
        return self.minimum(x, most) if most < highest else x

    def shift_left(self, x: Term, bits: Term) -> Value:
        if isinstance(x, Value) and _is_zero(bits):
            return x
        return self.tosa.logical_left_shift(*self.align(x, bits))

    def shift_right(self, x: Value, bits: Term, *, round: bool = False) -> Value:
        """An arithmetic shift. With `round`, ties go up."""
        if _is_zero(bits):
            return x
        if not (round or self.target.accepts(Op.ARITHMETIC_RIGHT_SHIFT, round=False)):
            return self.cast(self._floor_by_rounding(self.cast(x, DType.INT32), bits), x.dtype)
        x, bits = self.align(x, bits)
        return self.tosa.arithmetic_right_shift(x, bits, round)

    def _floor_by_rounding(self, x: Value, bits: Term) -> Value:
        """x >> bits for an int32, as the rounding shift of x less half a unit.

        The lowest values are first raised by up to half a unit, which leaves their floor the same
        and keeps the subtraction from overflowing.
        """
        least = DType.INT32.limits[0]
        if isinstance(bits, int) and bits == 31:
            return self.clamp(x, -1, 0)
        if isinstance(bits, Value):
            bits = self.cast(bits, DType.INT32)
            one_or_zero = self.minimum(bits, 1)
            half = self.shift_left(one_or_zero, self.sub(bits, one_or_zero))
            lowered = self.sub(self.maximum(x, self.add(half, least)), half)
        else:
            halves = (1 << np.asarray(bits, np.int64)) >> 1
            lowered = self.sub(self.maximum(x, halves + least), halves)
        return self.shift_right(lowered, bits, round=True)

    def bitwise_and(self, x: Value, y: Term) -> Value:
        return self.tosa.bitwise_and(*self.align(x, y))

    def low_bits(self, x: Value, count: int) -> Value:
        """x modulo 2**count."""
        if self.target.allows(Op.BITWISE_AND, x.dtype):
            return self.bitwise_and(x, (1 << count) - 1)
        return self.sub(x, self.shift_left(self.shift_right(x, count), count))

    def sign_of(self, x: Value) -> Value:
        """-1 where the int32 `x` is negative, else 1."""
        return self.add(self.mul(self.shift_right(x, 31), 2), 1)

    def bitwise_xor(self, x: Value, y: Term) -> Value:
        return self.tosa.bitwise_xor(*self.align(x, y))

    def equal(self, x: Value, y: Term) -> Value:
        return self.tosa.equal(*self.align(x, y))

    def greater(self, x: Term, y: Term) -> Value:
        return self.tosa.greater(*self.align(x, y))

    def greater_equal(self, x: Term, y: Term) -> Value:
        return self.tosa.greater_equal(*self.align(x, y))

    def select(self, condition: Value, if_true: Term, if_false: Term) -> Value:
        """One of the two choices must be a value, to give the type."""
        return self.tosa.select(*self.align(condition, *self.align(if_true, if_false)))

    def cast(self, x: Value, dtype: DType) -> Value:
        """TOSA's CAST, by way of a third type where it has no direct form."""
        if x.dtype is dtype:
            return x
        if {x.dtype, dtype} == {DType.FP16, DType.BF16}:
            x = self.tosa.cast(x, DType.FP32)
        elif x.dtype is DType.BOOL and dtype.is_float:
            x = self.tosa.cast(x, DType.INT8)
        elif x.dtype.is_float and dtype is DType.BOOL:
            return self.tosa.logical_not(self.equal(x, 0.0))
        return self.tosa.cast(x, dtype)

    def reduce(self, method: Callable[[Value, int], Value], x: Value, axes: Iterable[int]) -> Value:
        """A reduction such as `tosa.reduce_sum` over several axes, which stay with size 1."""
        for axis in axes:
            if x.shape[axis] > 1:
                x = method(x, axis % x.rank)
        return x
