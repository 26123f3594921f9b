"""Quantize, Dequantize, Cast and their like."""

import numpy as np

from tosa_lower.armnn_graph import Descriptor, layers
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, NanMode, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import (
    join_bytes,
    plain_integers,
    split_bytes,
    wrap_to_output,
)
from tosa_lower.tosa_mappings.kernels.floats import round_ties_away, truncate
from tosa_lower.tosa_mappings.kernels.quantization import dequantize, quantize
from tosa_lower.tosa_mappings.kernels.tables import lookup, lookup_indices
from tosa_lower.tosa_mappings.operand import Operand, TensorType
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.Quantize)
def quantize_layer(b: Context, layer: layers.Quantize, x: Operand) -> Value:
    """Floats as `Arithmetic.quantize` says; reference/quantize.h has round(x / so).

    Codes follow reference/requantize.h: M(x, sx / so).
    """
    if not b.out.info.is_quantized:
        raise InvalidNetworkError(f"the output, {b.out.info}, has no scale")
    if x.is_float:
        return quantize(b, x.value, b.out)
    if x.info.axis is None and b.out.info.axis is None:
        return b.requantize(x.value, x.scale / b.out.scale, b.out, input_zp=x.zero_point)
    return _requantize_per_axis(b, x)


def _requantize_per_axis(b: Context, x: Operand) -> Value:
    """RESCALE's channels are the last axis, so the axes that have scales are moved there."""
    sides: list[TensorType] = [x, b.out]
    axes = sorted({side.info.axis for side in sides if side.info.axis is not None})
    order = [axis for axis in range(x.rank) if axis not in axes] + axes
    scale = x.info.along_axis(x.scales) / b.out.info.along_axis(b.out.scales)
    before, after = (
        np.broadcast_to(s.info.along_axis(s.zero_points), scale.shape).ravel() for s in sides
    )
    moved = b.transpose(x.value, order)
    rows = b.reshape(moved, (-1, scale.size)) if len(axes) > 1 else moved
    input_zp, bound = int(before[0]), 1 << x.dtype.bits
    if x.zero_points.ndim:
        rows, input_zp = b.less_offset(rows, before), 0
    if b.out.zero_points.ndim:
        least, most = (np.clip(end - after, *DType.INT32.limits) for end in b.out.dtype.limits)
        steps = b.rescale(rows, np.minimum(scale.ravel(), 2.0**28), input_zp=input_zp, bound=bound)
        rows = b.cast(b.add(b.minimum(b.maximum(steps, least), most), after), b.out.dtype)
    else:
        rows = b.requantize(rows, scale.ravel(), b.out, input_zp=input_zp, bound=bound)
    return b.transpose(b.reshape(rows, moved.shape), np.argsort(order).tolist())


@standard.maps(layers.Dequantize)
def dequantize_layer(b: Context, layer: layers.Dequantize, x: Operand) -> Value:
    """reference/dequantize.h: sx * x, rounded to float32."""
    return dequantize(b, x, b.out.dtype)


@standard.maps(layers.Cast, layers.ConvertFp16ToFp32, layers.ConvertFp32ToFp16)
def cast(b: Context, layer: Descriptor, x: Operand) -> Value:
    """cast.cc, which is C's conversion: floats are truncated, and integers wrap."""
    if (x.dtype, x.is_unsigned) == (b.out.dtype, b.out.is_unsigned):
        return x.value
    if x.is_float and b.out.dtype.is_integer:
        whole = truncate(b, x.value)
        if b.out.lowered_by > 128:  # half precision would round the difference
            whole = b.cast(whole, DType.FP32)
        return b.cast(b.sub(whole, b.out.lowered_by), b.out.dtype)
    if x.is_unsigned or b.out.is_unsigned:
        return wrap_to_output(b, plain_integers(b, x))
    return b.cast(x.value, b.out.dtype)


@standard.maps(layers.Bitcast)
def bitcast(b: Context, layer: layers.Bitcast, x: Operand) -> Value:
    """TOSA cannot reinterpret bits, so the integers are split into bytes and joined again."""
    sides = (x.info.dtype, layer.dtype)
    if sides[0].numpy == sides[1].numpy:
        return x.value
    if not all(side.is_integer and side.numpy.itemsize <= 4 for side in sides):
        raise UnsupportedError("TOSA can only reinterpret integers of up to 32 bits")
    raw = b.bitwise_xor(x.value, -x.lowered_by) if x.is_unsigned else x.value
    planes = b.concat(split_bytes(b, b.reshape(raw, (-1, 1))), 1)
    width = b.out.dtype.bits // 8
    rows = b.reshape(planes, (-1, width))
    joined = join_bytes(b, [b.slice_axis(rows, 1, i, 1) for i in range(width)])
    return b.reshape(wrap_to_output(b, joined), b.out.shape)


@standard.maps(layers.FakeQuantization)
def fake_quantization(b: Context, layer: layers.FakeQuantization, x: Operand) -> Value:
    """FakeQuant in reference/reference_ops.h: round((clamp(x) - low) / step) * step + low.

    The range is first moved so that zero lies on the grid. Ties go away from zero.
    """
    least, top = np.float32(layer.min), np.float32((1 << layer.bits) - 1)
    scale = (np.float32(layer.max) - least) / top
    if not 0 < scale < np.inf:
        raise InvalidNetworkError("the range from min to max gives no float32 step")
    zero = round_half_away(np.clip(-least / scale, 0, top))
    low, high = float(-zero * scale), float((top - zero) * scale)
    lowest, highest = np.array([low, high], x.dtype.numpy).tolist()
    clamped = b.tosa.clamp(x.value, lowest, highest, NanMode.IGNORE)  # a NaN becomes the lowest
    steps = b.mul(b.sub(clamped, low), float(1 / scale))
    return b.add(b.mul(round_ties_away(b, steps), float(scale)), low)


@standard.maps(layers.Lookup)
def lookup_layer(b: Context, layer: layers.Lookup, x: Operand, y: Operand | None = None) -> Value:
    """A TABLE or GATHER by the code of x; with two inputs, a GATHER from all 65,536 pairs."""
    table = b.out.stored(layer.table.astype(b.out.info.dtype.numpy))
    if y is None and b.optimize and x.dtype is b.out.dtype:
        least, most = int(table[0]), int(table[-1])
        if least <= most and np.array_equal(table, np.clip(x.codes(), least, most)):
            return b.clamp(x.value, least, most)
    if y is None:
        return lookup(b, x.value, table, b.out.dtype)
    row, column = (b.cast(operand.value, DType.INT32) for operand in (x, y))
    return lookup_indices(b, b.add(b.mul(row, 256), b.add(column, 128 * 257)), table, b.out.dtype)
