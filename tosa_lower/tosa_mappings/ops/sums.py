"""SUM and MEAN of quantized tensors."""

from functools import reduce
from itertools import groupby
from math import prod

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.rescale import Scaling, scale32
from tosa_lower.rescale.scaling import MAX_SHIFT
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.requantization import requantize_sums
from tosa_lower.tosa_mappings.operand import Operand, f32
from tosa_lower.tosa_mappings.ops.grids import (
    MOST_KERNEL_ROWS,
    columns_and_channels,
    largest_divisor,
    rows_and_columns,
    unit_rescale,
)

_MOST_KERNEL_COLUMNS = 4096
_LONGEST_AXIS = 1 << 16  # that every NPU sums, or takes as channels
_LEAST_KERNEL_ROWS = 8  # with fewer, the partial sums are nearly as many as the codes


def sum_of_codes(b: Context, x: Operand, axes: Shape, *, mean: bool) -> Value:
    """reference/reduce.h, QuantizedMeanOrSum: the sum of x - zero point, rescaled once."""
    count = prod(x.shape[axis] for axis in axes)
    total = _short_sum(b, x, axes, count) if b.optimize and count > 1 else None
    total = total or b.reduce(b.tosa.reduce_sum, b.widen(x), axes)
    bound, rounding = count << x.dtype.bits, b.arithmetic.requantize
    if rounding.has_float32_scale:  # as ONNX Runtime's qlgavgpool.cpp has it
        scale = f32(x.scale / f32(b.out.scale * (count if mean else 1)))
        return requantize_sums(b, total, np.asarray(scale), bound, rounding)
    scaling = scale32(x.scale / b.out.scale)
    scaling = _divided(scaling, count) if mean else scaling
    return b.requantize(total, scaling, b.out, bound=bound)


def _divided(scaling: Scaling, count: int) -> Scaling:
    """TFLite divides the multiplier, truncating, after it has been rounded."""
    multiplier, shift = int(scaling.multiplier), int(scaling.shift)
    bits = min(count.bit_length() - 1, 32, MAX_SHIFT - shift)
    return Scaling.of((multiplier << bits) // count, shift + bits)


def _short_sum(b: Context, x: Operand, axes: Shape, count: int) -> Value | None:
    """The sums in some shape, with no int32 copy of `x`. An NPU reduces only the last axis."""
    if x.dtype is DType.INT16 and x.zero_point:
        return None
    sizes = [(size, axis in axes) for axis, size in enumerate(x.shape) if size > 1]
    runs = [is_summed for is_summed, _ in groupby(is_summed for _, is_summed in sizes)]
    last = max(place for place, (_, is_summed) in enumerate(sizes) if is_summed)
    inner = prod(size for size, _ in sizes[last + 1 :])
    is_last_axis = inner == 1 and count <= _LONGEST_AXIS
    if not is_last_axis and (
        inner > _LONGEST_AXIS or not b.target.allows(Op.DEPTHWISE_CONV2D, x.dtype)
    ):
        return None
    # Vela copies a tensor that it reshapes if another layer reads it too, as in normalization and
    # squeeze-and-excite blocks. These two forms need no reshaping.
    if is_last_axis and count == x.shape[-1]:
        return b.tosa.reduce_sum(unit_rescale(b, x.value, x.zero_point), x.rank - 1)
    is_large_image = x.rank == 4 and sorted(axes) == [1, 2] and count > MOST_KERNEL_ROWS
    if is_large_image and not is_last_axis and _LEAST_KERNEL_ROWS <= x.shape[1] <= MOST_KERNEL_ROWS:
        return _folded(b, _window_sums(b, x.value, (x.shape[1], 1), x.zero_point), 1)
    value = x.value
    if sum(runs) > 1:  # the summed axes are brought together
        order = sorted(range(last + 1), key=lambda place: sizes[place][1])
        value = b.transpose(value, [*order, *range(last + 1, len(sizes))], [n for n, _ in sizes])
    if is_last_axis:
        image = b.reshape(value, (*rows_and_columns(value.size // count), count))
        return b.tosa.reduce_sum(unit_rescale(b, image, x.zero_point), 2)
    value = b.reshape(value, (-1, count, inner))
    if value.shape[0] > 1 and count <= _MOST_KERNEL_COLUMNS:
        return _window_sums(b, b.with_rank(value, 4), (1, count), x.zero_point)
    return _column_sums(b, value, x.zero_point)


def _column_sums(b: Context, x: Value, zero_point: int) -> Value:
    """The sums along the middle of three axes, by kernels of one column."""
    outer, count, inner = x.shape
    rows = largest_divisor(count, MOST_KERNEL_ROWS)
    if rows < min(count, _LEAST_KERNEL_ROWS):
        rest = count % MOST_KERNEL_ROWS
        parts = b.slice_axis(x, 1, 0, count - rest), b.slice_axis(x, 1, count - rest, rest)
        whole, more = (_column_sums(b, part, zero_point) for part in parts)
        return b.add(whole, b.reshape(more, whole.shape))
    groups = count // rows
    columns, channels = columns_and_channels(inner, inner)
    image = b.reshape(x, (outer, rows, groups * columns, channels))
    return _folded(b, _window_sums(b, image, (rows, 1), zero_point), columns)


def _window_sums(b: Context, image: Value, kernel: Shape, zero_point: int) -> Value:
    ones = b.const(np.ones((*kernel, image.shape[3], 1), np.int8), DType.INT8)
    no_bias = b.const([0], DType.INT48 if image.dtype is DType.INT16 else DType.INT32)
    return b.narrow_sums(b.tosa.depthwise_conv2d(image, ones, no_bias, input_zp=zero_point))


def _folded(b: Context, sums: Value, columns: int) -> Value:
    """The sum of the groups of `columns` columns. Halves are added, which needs no transposing."""
    odd_ones = []
    while (groups := sums.shape[2] // columns) > 1:
        half = groups // 2 * columns
        if groups % 2:
            odd_ones.append(b.slice_axis(sums, 2, 2 * half, columns))
        sums = b.add(b.slice_axis(sums, 2, 0, half), b.slice_axis(sums, 2, half, half))
    return reduce(b.add, odd_ones, sums)
