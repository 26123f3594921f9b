"""The rows of an integer softmax, laid out and looked up in few passes.

Without `Context.optimize`, each method takes the kernel's own steps on the tensor as it is.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.grids import (
    BLOCK_CHANNELS,
    largest_divisor,
    rows_and_columns,
    unit_rescale,
)

_LEAST_ROWS_TO_TRANSPOSE = 8
_LONGEST_AXIS_TO_TRANSPOSE = 1 << 16
_LEAST_LENGTH_TO_SPLIT = 256
_LEAST_SIZE_FOR_INT16_TABLES = 4096  # they are 8 times as large, and loading them takes time


class Rows:
    """A tensor of codes as rows along `axis`."""

    def __init__(self, b: Context, x: Operand, axis: int) -> None:
        self._b, self._source_axis = b, axis
        self.length, self._count = x.shape[axis], x.info.size // x.shape[axis]
        if b.optimize:
            moved = b.move_axis(x.value, axis, -1)
            self._moved_shape = moved.shape
            image = b.reshape(moved, (*rows_and_columns(self._count), self.length))
            x, axis = b.operand(image, x.info), 2
        self._x, self.axis = x, axis

    def restored(self, result: Value) -> Value:
        """A result for each element, in the shape that the tensor came in."""
        b = self._b
        if not b.optimize:
            return result
        return b.move_axis(b.reshape(result, self._moved_shape), -1, self._source_axis)

    def packed(self, by_row: Value) -> Value:
        """One number for each row, side by side as channels, where an NPU takes many at once."""
        return self._b.reshape(by_row, (1, 1, self._count)) if self._b.optimize else by_row

    def spread(self, packed: Value) -> Value:
        """The reverse of `packed`, which broadcasts along the rows."""
        return self._b.reshape(packed, (*self._x.shape[:2], 1)) if self._b.optimize else packed

    def below_maximum(self) -> Value:
        """Each code less its row's greatest, as int32."""
        # Taking the maximum before widening keeps it within what small NPUs can do.
        b, peak = self._b, self._maximum
        if b.optimize:
            return b.sub(unit_rescale(b, self._x.value), unit_rescale(b, peak))
        return b.sub(b.widen(self._x), b.widen(b.operand(peak, self._x.info)))

    def looked_up(self, table: Array) -> Value:
        """For int8 codes, the int32 `table[255 + code - greatest]`."""
        b = self._b
        if not b.optimize:
            return lookup(b, self._byte_index, table, DType.INT32)
        halves = _digits(table, 16)
        is_large = self._x.info.size >= _LEAST_SIZE_FOR_INT16_TABLES
        # TABLE limits the slope, and the entry between two of ours halves it.
        is_gentle = all(np.abs(np.diff(half)).max() < (1 << 16) - 1 for half in halves)
        if is_large and is_gentle and b.target.has("int16"):
            return _from_digits(b, halves, 16, self._half)
        return _from_digits(b, _digits(table, 8), 8, lambda t: b.tosa.table(self._byte_index, t))

    @cached_property
    def _maximum(self) -> Value:
        """An NPU compares many channels at once, but goes through one pixel's one by one."""
        b, x = self._b, self._x.value
        if not b.optimize or self.length == 1:
            return b.tosa.reduce_max(x, self.axis)
        if x.shape[1] >= _LEAST_ROWS_TO_TRANSPOSE and max(x.shape) <= _LONGEST_AXIS_TO_TRANSPOSE:
            return self.spread(b.tosa.reduce_max(b.transpose(x, (0, 2, 1)), 1))
        depth = largest_divisor(self.length, BLOCK_CHANNELS)
        if self.length >= _LEAST_LENGTH_TO_SPLIT and depth > 2:
            x = b.tosa.reduce_max(b.reshape(x, (self._count, -1, depth)), 1)
        return self.spread(b.tosa.reduce_max(x, 2))

    @cached_property
    def _byte_index(self) -> Value:
        return self._b.rescale(
            self.below_maximum(), 1.0, DType.INT8, output_zp=127, bound=256, double_round=False
        )

    @cached_property
    def _half_index(self) -> Value:
        """The byte index times 256, at which an int16 TABLE reads every second entry."""
        b = self._b
        peak = unit_rescale(b, self._maximum, input_zp=127)
        index = b.sub(unit_rescale(b, self._x.value), peak)
        return b.rescale(index, 256.0, DType.INT16, bound=128, double_round=False)

    def _half(self, table: Array) -> Value:
        b, entries = self._b, np.interp(np.arange(513) / 2, np.arange(256), table)
        found = b.tosa.table(self._half_index, np.floor(entries).astype(np.int64))
        return b.rescale(found, 2.0**-7, DType.INT16, bound=1 << 23, double_round=False)


def _digits(table: Array, bits: int) -> list[Array]:
    """Signed digits of `bits` bits, the lowest first: table = d0 - (d1 - (...) << bits) << bits.

    With a minus sign the last one can reach 2**31 - 1, and no digit needs a zero point.
    """
    half, digits = 1 << (bits - 1), []
    for _ in range(32 // bits - 1):
        digits.append((table + half) % (2 * half) - half)
        table = (digits[-1] - table) >> bits
    return [*digits, table]


def _from_digits(
    b: Context, digits: list[Array], bits: int, look_up: Callable[[Array], Value]
) -> Value:
    total = b.cast(look_up(digits[-1]), DType.INT32)
    for digit in reversed(digits[:-1]):
        total = b.shift_left(total, bits)
        total = b.sub(b.cast(look_up(digit), DType.INT32), total)
    return total
