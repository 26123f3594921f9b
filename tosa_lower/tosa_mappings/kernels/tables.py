"""Functions of one integer code, as tables."""

from collections.abc import Callable

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand

Function = Callable[[Array], Array]


def gathered(b: Context, table: Array, dtype: DType, indices: Value) -> Value:
    """`table.flat[indices]`."""
    rows = b.const(table.reshape(1, -1, 1), dtype)
    return b.reshape(b.gather(rows, b.reshape(indices, (1, indices.size))), indices.shape)


def lookup(b: Context, x: Value, table: Array, dtype: DType) -> Value:
    """`table[x - least]` for an int8 or int16 `x`. For int8, wide entries take a TABLE a byte."""
    if x.dtype is not DType.INT8 or not dtype.is_integer:
        held = DType.INT8 if dtype is DType.BOOL else dtype
        indices = b.sub(b.cast(x, DType.INT32), x.dtype.limits[0])
        return b.cast(gathered(b, table, held, indices), dtype)
    table, top = table.astype(np.int64), dtype.bits - 8
    total = b.tosa.table(x, table >> top)
    if dtype is DType.INT8:
        return total
    total = b.rescale(total, 1.0, double_round=False)
    for shift in range(top - 8, -1, -8):
        byte = b.tosa.table(x, ((table >> shift) & 255) - 128)
        total = b.add(
            b.shift_left(total, 8), b.rescale(byte, 1.0, input_zp=-128, double_round=False)
        )
    return b.cast(total, dtype)


def from_steps(b: Context, x: Operand, steps: Array) -> Value:
    """The result, given for each code of `x` as its distance from the output's zero point."""
    codes = np.clip(np.nan_to_num(steps) + b.out.zero_point, *b.out.dtype.limits)
    return lookup(b, x.value, codes.astype(np.int64), b.out.dtype)


def real_values(x: Operand) -> Array:
    """What each code of `x` stands for, in float32."""
    return np.float32(x.scale) * (x.codes() - x.zero_point).astype(np.float32)


def tabulated(b: Context, x: Operand, function: Function) -> Value:
    """A float32 function of each code, rounded as TFLite fills its 8-bit tables."""
    scaled = function(real_values(x)) * (1 / np.float32(b.out.scale))
    return from_steps(b, x, round_half_away(scaled).astype(np.float64))


def knots(function: Function, scale: float, zero_point: int, unit: float, real: type) -> Array:
    """TFLite's 513 entries for an int16 function whose result has the scale `unit`.

    Each is moved by half the error that interpolation makes midway to the next. All arithmetic is
    in the float type `real`.
    """
    first, last = (real(scale) * real(code - zero_point) for code in DType.INT16.limits)
    gain = real(65536) / (real(unit) * real(32767) - real(unit) * real(-32768))
    step = (last - first) / 512
    points = first + np.arange(513).astype(real) * step
    scaled = function(points) * gain
    samples = round_half_away(scaled[:-1])
    midway = round_half_away(function(points[:-1] + step / 2) * gain)
    error = round_half_away((scaled[1:] + samples) / 2) - midway
    end = round_half_away(function(np.array([last])) * gain)
    # Where a sample overflows, so does its error; the entry then just saturates.
    entries = np.append(samples - np.nan_to_num(round_half_away(error / 2), posinf=np.inf), end)
    return np.clip(np.nan_to_num(entries, nan=32767), -32768, 32767).astype(np.int64)


def interpolated(b: Context, x: Value, entries: Array, dtype: DType = DType.INT16) -> Value:
    """TFLite's rounded interpolation of 513 `entries` at the int16 `x`."""
    slopes = np.diff(entries)
    if b.target.has("int16") and np.abs(slopes).max() < 1 << 15:  # TABLE requires such slopes
        return b.rescale(b.tosa.table(x, entries), 2.0**-7, dtype, double_round=False)
    table = entries[:-1, None] + ((slopes[:, None] * np.arange(128) + 64) >> 7)
    return b.cast(lookup(b, x, table.ravel(), DType.INT16), dtype)


def approximated(b: Context, x: Operand, function: Function) -> Value:
    """A float32 function as TFLite has it: tabulated for 8 bits, and interpolated for 16."""
    if x.dtype is b.out.dtype is DType.INT16 and not b.out.zero_point:
        entries = knots(function, x.scale, x.zero_point, b.out.scale, np.float32)
        return interpolated(b, x.value, entries)
    return tabulated(b, x, function)
