"""Shapes and steps that keep an NPU busy.

It works on small blocks of rows, columns and channels at once. A tensor with one column, or with
one channel, leaves most of each block empty, and takes as long as one that fills it.
"""

from math import gcd, isqrt

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context

BLOCK_CHANNELS = 16
#: The tallest kernel that every NPU takes.
MOST_KERNEL_ROWS = 64
_MOST_ROWS = 16


def largest_divisor(number: int, most: int) -> int:
    """The largest divisor of `number` that is at most `most`."""
    return next(divisor for divisor in range(min(number, most), 0, -1) if number % divisor == 0)


def rows_and_columns(pixels: int) -> tuple[int, int]:
    """A height and a width for pixels that do not depend on each other."""
    rows = largest_divisor(pixels, min(isqrt(pixels), _MOST_ROWS))
    return rows, pixels // rows


def columns_and_channels(size: int, otherwise: int) -> tuple[int, int]:
    """A width and a depth for elements that do not depend on each other.

    If they fill no blocks, the depth is `otherwise`.
    """
    depth = gcd(size, BLOCK_CHANNELS)
    depth = depth if depth >= BLOCK_CHANNELS // 2 else otherwise
    return size // depth, depth


def unit_rescale(b: Context, x: Value, input_zp: int = 0) -> Value:
    """An int8 or int16 as int32. An NPU does this within the next operator, but not a CAST."""
    return b.rescale(x, 1.0, DType.INT32, input_zp=input_zp, double_round=False)
