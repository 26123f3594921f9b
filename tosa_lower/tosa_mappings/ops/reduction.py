"""Reductions, running sums and rankings."""

from collections.abc import Callable
from math import prod

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import ReduceOperation as Operation
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import LimitError
from tosa_lower.rescale import narrow_to_16, scale32
from tosa_lower.tosa_ir import DType, NanMode, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import in_output_scale, plain_integers, wrap_to_output
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.sums import sum_of_codes
from tosa_lower.tosa_mappings.registry import standard

MOST_STEPS = 4096  # the longest reduction that may be unrolled
_MOST_PAIRS = 1 << 20  # the most pairs of elements that TopK compares at once


def reducer(b: Context, operation: Operation) -> Callable[[Value, int], Value]:
    """The function that reduces one axis of floats, booleans or int32."""

    def product(x: Value, axis: int) -> Value:
        if x.dtype.is_float:
            return b.tosa.reduce_product(x, axis)
        while (length := x.shape[axis]) > 1:  # TOSA has no integer product, so halves are folded
            half = (length + 1) // 2
            x = b.pad_axis(x, axis, 0, length % 2, 1)
            x = b.mul(b.slice_axis(x, axis, 0, half), b.slice_axis(x, axis, half, half))
        return x

    name = "sum" if operation is Operation.MEAN else operation
    return product if operation is Operation.PROD else getattr(b.tosa, f"reduce_{name}")


@standard.maps(layers.Reduce)
def reduce(b: Context, layer: layers.Reduce, x: Operand) -> Value:
    """One reduction for each axis. Codes follow reference/reduce.h.

    SUM is M(sum(x), sx / so), and MEAN also divides that multiplier by the count. PROD rescales
    after each factor, by sx / so ** (1 / count).
    """
    operation, axes = layer.operation, layer.resolved_axes(x.rank)
    count, method = prod(x.shape[axis] for axis in axes), reducer(b, operation)
    if operation not in (Operation.SUM, Operation.MEAN, Operation.PROD):
        result = b.reduce(method, in_output_scale(b, x), axes)
    elif x.is_float:
        wide = b.cast(x.value, DType.FP32)  # a half-precision sum would lose digits, or overflow
        result = b.reduce(method, wide, axes)
        result = b.cast(
            b.mul(result, 1 / count) if operation is Operation.MEAN else result, x.dtype
        )
    elif not x.is_quantized:
        result = b.reduce(method, plain_integers(b, x), axes)
        result = wrap_to_output(
            b, b.tosa.intdiv(*b.align(result, count)) if operation is Operation.MEAN else result
        )
    elif operation is Operation.PROD:
        result = _product_of_codes(b, x, axes, count)
    else:
        result = sum_of_codes(b, x, axes, mean=operation is Operation.MEAN)
    return b.reshape(result, b.out.shape)


def _product_of_codes(b: Context, x: Operand, axes: Shape, count: int) -> Value:
    """TFLite rescales after each factor, by the root of the whole scale."""
    if count > MOST_STEPS:
        raise LimitError(
            f"a quantized product of {count} factors is past the limit of {MOST_STEPS}"
        )
    multiplier, shift = narrow_to_16(scale32(x.scale / b.out.scale ** (1 / count)))
    order = [axis for axis in range(x.rank) if axis not in axes] + list(axes)
    factors = b.reshape(b.transpose(b.widen(x), order), (-1, count))
    result, scaled = b.slice_axis(factors, 1, 0, 1), b.mul(factors, multiplier)
    for position in range(1, count):
        result = b.mul(result, b.slice_axis(scaled, 1, position, 1), max(int(shift), 0))
    return b.saturate(b.mul(result, multiplier, max(int(shift), 0)), b.out)


def _positions(b: Context, x: Value, axis: int) -> Value:
    shape = [size if i == axis % x.rank else 1 for i, size in enumerate(x.shape)]
    return b.const(np.arange(x.shape[axis], dtype=np.int32).reshape(shape), DType.INT32)


def _first_true(b: Context, mask: Value, positions: Value, axis: int) -> Value:
    return b.tosa.reduce_min(b.select(mask, positions, mask.shape[axis] - 1), axis)


@standard.maps(layers.ArgMinMax)
def arg_min_max(b: Context, layer: layers.ArgMinMax, x: Operand) -> Value:
    """reference/arg_min_max.h: the index of the first extreme element, passing over NaNs."""
    axis = layer.axis % x.rank
    keys = b.cast(x.value, DType.INT8) if x.dtype is DType.BOOL else x.value
    if layer.function is layers.ArgMinMaxFunction.MIN:
        keys = b.tosa.negate(keys) if x.is_float else b.tosa.bitwise_not(keys)
    if x.is_float:
        if b.arithmetic.leading_nan_wins:  # equal keys give the index 0
            first = b.slice_axis(keys, axis, 0, 1)
            keys = b.select(b.equal(first, first), keys, 0.0)
        return b.tosa.argmax(keys, axis, NanMode.IGNORE)
    if keys.dtype is DType.INT8 or (x.dtype is DType.INT16 and b.target.has("int16")):
        return b.tosa.argmax(keys, axis)
    keys = b.cast(keys, DType.INT32)
    is_best = b.equal(keys, b.tosa.reduce_max(keys, axis))
    return b.reshape(_first_true(b, is_best, _positions(b, keys, axis), axis), b.out.shape)


@standard.maps(layers.CumSum)
def cumsum(b: Context, layer: layers.CumSum, x: Operand) -> Value:
    """Running sums in log2(length) steps, each of which adds a shifted copy.

    Codes follow reference/cumsum.h: M(sum(x * 2**h), sx / (2**h * so)). h is 19, or less where the
    sum would overflow.
    """
    axis = layer.axis % x.rank
    length = x.shape[axis]

    def moved(values: Value, distance: int) -> Value:
        if distance >= length:
            return b.broadcast_to(b.const(0, values.dtype), values.shape)
        return b.pad_axis(
            values, axis, *((-distance, distance) if layer.reverse else (distance, -distance))
        )

    headroom = min(19, 31 - x.dtype.bits - length.bit_length()) if x.is_quantized else 0
    total = x.value if x.is_float else b.widen(x, max(headroom, 0))
    total = moved(total, 1) if layer.exclusive else total
    for step in range((length - 1).bit_length()):  # each step doubles the length of the sums
        total = b.add(total, moved(total, 1 << step))
    if x.is_quantized:
        return b.requantize(total, x.scale / (2 ** max(headroom, 0) * b.out.scale), b.out)
    return total if x.is_float else wrap_to_output(b, total)


@standard.maps(layers.TopK)
def top_k(b: Context, layer: layers.TopK, x: Operand) -> list[Value]:
    """topk_v2.cc: the k greatest of each row, with the lower index first among equals."""
    length = x.shape[-1]
    rows = b.reshape(x.value, (-1, length))
    keys = rows if x.is_float else b.cast(rows, DType.INT32)
    if layer.k > MOST_STEPS or (layer.k > 2 and keys.size * length <= _MOST_PAIRS):
        indices = b.slice_axis(_sorted_indices(b, keys), 1, 0, layer.k)
    else:
        indices = _picked_indices(b, keys, layer.k)
    values = b.gather(b.reshape(rows, (-1, length, 1)), indices)
    return [b.reshape(result, b.outs[0].shape) for result in (values, indices)]


def _sorted_indices(b: Context, keys: Value) -> Value:
    """An element's place in the order is the number of elements that come before it."""
    batch, length = keys.shape
    if keys.dtype.is_float:  # NaN is ordered with nothing, so two elements could share a place
        keys = b.select(b.equal(keys, keys), keys, -np.inf)
    own, other = b.reshape(keys, (batch, length, 1)), b.reshape(keys, (batch, 1, length))
    positions = _positions(b, own, 1)
    is_earlier = b.greater(positions, _positions(b, other, 2))
    precedes = b.select(is_earlier, b.greater_equal(other, own), b.greater(other, own))
    places = b.reshape(b.tosa.reduce_sum(b.cast(precedes, DType.INT32), 2), (batch, length))
    positions = b.broadcast_to(positions, own.shape)
    return b.reshape(b.tosa.scatter(positions, places, positions), (batch, length))


def _picked_indices(b: Context, keys: Value, count: int) -> Value:
    """Take the first greatest element that is left, `count` times."""
    lowest = -np.inf if keys.dtype.is_float else keys.dtype.limits[0]
    positions = _positions(b, keys, 1)
    is_left, picked = b.const(True, DType.BOOL), []
    for _ in range(count):
        is_best = b.greater_equal(keys, b.tosa.reduce_max(keys, 1))
        picked.append(_first_true(b, b.tosa.logical_and(*b.align(is_best, is_left)), positions, 1))
        is_other = b.tosa.logical_not(b.equal(positions, picked[-1]))
        is_left, keys = (
            b.tosa.logical_and(*b.align(is_left, is_other)),
            b.select(is_other, keys, lowest),
        )
    return b.concat(picked, 1)
