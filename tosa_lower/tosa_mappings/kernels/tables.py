"""Functions of one integer code, as tables."""

from collections.abc import Callable

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.fitted_tables import or_one_table, rounded_table
from tosa_lower.tosa_mappings.operand import Operand

__all__ = [
    "approximate",
    "interpolate",
    "interpolation_table",
    "lookup",
    "lookup_indices",
    "lookup_steps",
    "tabulate",
]

Function = Callable[[Array], Array]


def lookup_indices(b: Context, indices: Value, table: Array, dtype: DType) -> Value:
    """`table.flat[indices]` as `dtype`, for int32 indices. It takes a GATHER."""
    rows = b.const(table.reshape(1, -1, 1), dtype)
    return b.reshape(b.gather(rows, b.reshape(indices, (1, indices.size))), indices.shape)


def lookup(b: Context, x: Value, table: Array, dtype: DType) -> Value:
    """The entry of `table` for each element of `x`, which is int8 or int16, as `dtype`.

    The first entry is for the lowest code. From int8 to integers this takes one TABLE for each
    byte of the result, and otherwise a GATHER.
    """
    if x.dtype is not DType.INT8 or not dtype.is_integer:
        held = DType.INT8 if dtype is DType.BOOL else dtype
        indices = b.sub(b.cast(x, DType.INT32), x.dtype.limits[0])
        found = b.cast(lookup_indices(b, indices, table, held), dtype)
        return or_one_table(b, x, table, found) if x.dtype is dtype is DType.INT16 else found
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
    return b.narrow(total, dtype)


def lookup_steps(b: Context, x: Operand, steps: Array) -> Value:
    """A `lookup` of the layer's result. `steps` has real result / output scale for each code.

    They are whole numbers. The output's zero point is added, and the sum saturates.
    """
    codes = np.clip(np.nan_to_num(steps) + b.out.zero_point, *b.out.dtype.limits)
    return lookup(b, x.value, codes.astype(np.int64), b.out.dtype)


def _real_values(x: Operand) -> Array:
    """What each code of `x` stands for, in float32."""
    return np.float32(x.scale) * (x.codes() - x.zero_point).astype(np.float32)


def tabulate(b: Context, x: Operand, function: Function) -> Value:
    """The layer's result as a table of a float32 function, filled as TFLite's 8-bit tables are."""
    scaled = function(_real_values(x)) * (1 / np.float32(b.out.scale))
    return lookup_steps(b, x, round_half_away(scaled).astype(np.float64))


def interpolation_table(
    function: Function, scale: float, zero_point: int, output_scale: float, precision: type
) -> Array:
    """The 513 entries that TFLite makes of an int16 function, for `interpolate`.

    `scale` and `zero_point` are the input's. Each entry is moved by half the error that
    interpolation makes midway to the next. All arithmetic is in the float type `precision`.
    """
    first, last = (precision(scale) * precision(code - zero_point) for code in DType.INT16.limits)
    unit = precision(output_scale)
    gain = precision(65536) / (unit * precision(32767) - unit * precision(-32768))
    step = (last - first) / 512
    points = first + np.arange(513).astype(precision) * step
    scaled = function(points) * gain
    samples = round_half_away(scaled[:-1])
    midway = round_half_away(function(points[:-1] + step / 2) * gain)
    error = round_half_away((scaled[1:] + samples) / 2) - midway
    end = round_half_away(function(np.array([last])) * gain)
    # Where a sample overflows, so does its error; the entry then just saturates.
    entries = np.append(samples - np.nan_to_num(round_half_away(error / 2), posinf=np.inf), end)
    return np.clip(np.nan_to_num(entries, nan=32767), -32768, 32767).astype(np.int64)


def interpolate(b: Context, x: Value, entries: Array, dtype: DType = DType.INT16) -> Value:
    """TFLite's rounded interpolation of 513 `entries` at the int16 `x`."""
    slopes = np.diff(entries)
    if b.target.has("int16") and np.abs(slopes).max() < 1 << 15:  # TABLE requires such slopes
        if b.optimize:  # a TABLE into int32 takes Ethos-U55 six passes
            return b.cast(rounded_table(b, x, entries), dtype)
        return b.rescale(b.tosa.table(x, entries), 2.0**-7, dtype, double_round=False)
    table = entries[:-1, None] + ((slopes[:, None] * np.arange(128) + 64) >> 7)
    return b.cast(lookup(b, x, table.ravel(), DType.INT16), dtype)


def approximate(b: Context, x: Operand, function: Function) -> Value:
    """A float32 function as TFLite has it: tabulated for 8 bits, and interpolated for 16."""
    if x.dtype is b.out.dtype is DType.INT16 and not b.out.zero_point:
        entries = interpolation_table(function, x.scale, x.zero_point, b.out.scale, np.float32)
        return interpolate(b, x.value, entries)
    return tabulate(b, x, function)
