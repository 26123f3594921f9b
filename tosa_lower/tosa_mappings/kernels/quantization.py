"""Converting between floats and quantized codes."""

from functools import partial

import numpy as np

from tosa_lower.arithmetic import Quantizing
from tosa_lower.armnn_graph import DataType, Descriptor, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import LimitError
from tosa_lower.rescale.scaling import quantized_codes
from tosa_lower.tosa_ir import DType, NanMode, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.floats import divide, round_ties_away
from tosa_lower.tosa_mappings.kernels.tables import lookup_indices
from tosa_lower.tosa_mappings.operand import Operand, TensorType

__all__ = ["dequantize", "lower_in_float", "quantize"]

_MOST_THRESHOLDS = 1 << 22


def dequantize(b: Context, x: Operand, dtype: DType = DType.FP32) -> Value:
    """f32(scale * f32(q - zero point)), converted to `dtype` once at the end."""
    if x.is_float:
        return b.cast(x.value, dtype)
    along, offsets = x.info.along_axis, x.zero_points
    if x.dtype is DType.INT32 and offsets.any():  # float32 would round before subtracting
        real = b.cast(b.less_offset(x.value, along(offsets)), DType.FP32)
    else:
        real = b.cast(x.value, DType.FP32)
        real = b.sub(real, along(offsets)) if offsets.any() else real
    return b.cast(b.mul(real, along(x.scales)), dtype)


def quantize(b: Context, x: Value, to: TensorType) -> Value:
    """The floats `x` as codes of the type `to`, rounded as `b.arithmetic.quantize` says."""
    if b.arithmetic.quantize is Quantizing.DIVIDE_TIES_AWAY:
        return _quantize_exactly(b, b.cast(x, DType.FP32), to)
    if b.arithmetic.quantize is Quantizing.DIVIDE_TIES_TO_EVEN:
        return _quantize_to_even(b, b.cast(x, DType.FP32), to)
    along, inverse = to.info.along_axis, 1 / to.scales.astype(np.float32)
    gains, offsets = (np.asarray(a).astype(x.dtype.numpy) for a in (inverse, to.info.offset))
    if not (gains.all() and np.isfinite(gains).all() and np.isfinite(offsets).all()):
        x, inverse = b.cast(x, DType.FP32), np.minimum(inverse, np.finfo(np.float32).max)
    codes = b.add(b.mul(x, along(inverse)), along(to.info.offset))
    if to.is_unsigned:  # an offset 128 lower would make the ADD round differently
        whole = b.cast(codes, DType.INT16 if to.dtype is DType.INT8 else DType.INT32)
        return b.rescale(whole, 1.0, to.dtype, output_zp=-to.lowered_by, double_round=False)
    return b.cast(codes, to.dtype)


def _quantize_to_even(b: Context, x: Value, to: TensorType) -> Value:
    """CAST rounds the quotient. Where that takes a true division, 8 bits use thresholds instead."""
    along, (least, most), scales = to.info.along_axis, to.dtype.limits, to.scales
    are_powers_of_two = (np.frexp(scales)[0] == 0.5).all()
    if to.dtype is DType.INT8 and scales.size == 1 and not are_powers_of_two:
        return _quantize_exactly(b, x, to, ties_to_even=True)
    steps = x if (scales == 1).all() else divide(b, x, b.const(along(scales), x.dtype), exact=True)
    zero_points = to.zero_points
    lowest, highest = float(least - zero_points.max()), float(most - zero_points.min())
    whole = b.cast(b.tosa.clamp(steps, lowest, highest, NanMode.IGNORE), DType.INT32)
    if to.dtype is DType.INT32:
        return b.less_offset(whole, -along(zero_points)) if zero_points.any() else whole
    codes = b.add(whole, along(zero_points)) if zero_points.any() else whole
    return b.cast(b.clamp(codes, least, most) if zero_points.ndim else codes, to.dtype)


def _quantize_exactly(b: Context, x: Value, to: TensorType, *, ties_to_even: bool = False) -> Value:
    """An estimate that is right or one too low, raised where x reaches the next threshold."""
    along, (least, most) = to.info.along_axis, to.dtype.limits
    scales, zero_points = np.broadcast_arrays(np.ravel(to.scales), np.ravel(to.zero_points))
    if to.dtype is DType.INT32:  # too many codes to list
        codes = round_ties_away(b, divide(b, x, b.const(along(scales), x.dtype), exact=True))
        return b.cast(b.add(codes, along(zero_points)), to.dtype)
    count = most - least
    if scales.size * count > _MOST_THRESHOLDS:
        raise LimitError(f"{scales.size} channels of {to.dtype} are too many to quantize exactly")
    inverse = np.minimum(1 / scales, np.finfo(np.float32).max)
    below = b.add(b.mul(x, along(inverse)), along(zero_points - least - 0.5))
    if ties_to_even:  # this also gives NaN the lowest code
        index = b.cast(b.tosa.clamp(below, 0, count - 1, NanMode.IGNORE), DType.INT32)
    else:
        index = b.clamp(b.cast(below, DType.INT32), 0, count - 1)
    steps = np.arange(least + 1, most + 1) - zero_points[:, None]
    table = _thresholds(steps, scales[:, None], ties_to_even)
    row = b.add(index, along(np.arange(scales.size) * count)) if scales.size > 1 else index
    reached = b.greater_equal(x, lookup_indices(b, row, table, DType.FP32))
    return b.cast(b.add(b.add(index, least), b.cast(reached, DType.INT32)), to.dtype)


def _thresholds(codes: Array, scales: Array, ties_to_even: bool) -> Array:
    """The least float32 that quantizes to each code, or higher."""
    code_of = partial(quantized_codes, scale=scales, ties_to_even=ties_to_even)
    found: Array = ((codes - 0.5) * scales).astype(np.float32)
    for _ in range(3):  # the real threshold is a rounding or two from the ideal one
        lower = np.nextafter(found, np.float32(-np.inf))
        found = np.where(code_of(lower) >= codes, lower, found)
        higher = np.nextafter(found, np.float32(np.inf))
        found = np.where(code_of(found) < codes, higher, found)
    return found


def lower_in_float(
    b: Context, layer: Descriptor, *operands: Operand, nan_to_zero: bool = False
) -> Value:
    """Dequantize the operands, map `layer` in float32, and quantize to the output's type.

    This is what Arm NN does for a quantized layer that has no integer kernel. With `nan_to_zero`,
    a NaN becomes the zero point.
    """
    real = TensorInfo(b.out.shape, DataType.FLOAT32)
    inputs = [b.operand(dequantize(b, x), real) for x in operands]
    result = b.lower(layer, *inputs, output=real).value
    if nan_to_zero:  # CAST leaves the code of NaN undefined
        result = b.select(b.equal(result, result), result, 0.0)
    return b.cast(result, b.out.dtype) if b.out.is_float else quantize(b, result, b.out)
