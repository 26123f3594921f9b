"""Gathers and scatters."""

from math import prod

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import ReduceOperation
from tosa_lower.armnn_graph.layers import ScatterNdFunction as Function
from tosa_lower.armnn_graph.layers.indexing import check_bounds
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import LimitError
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import in_output_scale, plain_integers, wrap_to_output
from tosa_lower.tosa_mappings.kernels.quantization import dequantize, quantize
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.reduction import reducer
from tosa_lower.tosa_mappings.registry import standard

_MOST_UPDATES = 1 << 22  # each is numbered in a constant


@standard.maps(layers.Gather)
def gather(b: Context, layer: layers.Gather, x: Operand, indices: Operand) -> Value:
    """GATHER. Constant indices are checked here, and become slices where they have a pattern."""
    axis = layer.axis % x.rank
    if indices.data is not None:
        known = indices.data.astype(np.int64) + indices.lowered_by
        check_bounds(known, x.shape[axis])
        if not layer.batch_dims:
            return b.reshape(b.take(x.value, axis, known.ravel()), b.out.shape)
    batches, outer = prod(x.shape[: layer.batch_dims]), prod(x.shape[layer.batch_dims : axis])
    at = b.reshape(plain_integers(b, indices), (batches, 1, -1))
    at = b.reshape(b.broadcast_to(at, (batches, outer, at.shape[2])), (batches * outer, -1))
    rows = b.reshape(x.value, (batches * outer, x.shape[axis], -1))
    return b.reshape(b.gather(rows, at), b.out.shape)


def _row_numbers(b: Context, coordinates: Value, lengths: Shape) -> Value:
    """[W, 1] positions in the flattened leading axes, for [W, len(lengths)] coordinates."""
    if len(lengths) == 1:
        return coordinates
    strides = np.array([prod(lengths[i + 1 :]) for i in range(len(lengths))])
    return b.tosa.reduce_sum(b.mul(coordinates, strides), 1)


@standard.maps(layers.GatherNd)
def gather_nd(b: Context, layer: layers.GatherNd, x: Operand, indices: Operand) -> Value:
    """GATHER from x with its indexed axes flattened into one."""
    lengths = x.shape[: indices.shape[-1]]
    if indices.data is not None:
        check_bounds(indices.data.astype(np.int64) + indices.lowered_by, lengths)
    at = _row_numbers(b, b.reshape(plain_integers(b, indices), (-1, len(lengths))), lengths)
    rows = b.reshape(x.value, (1, prod(lengths), -1))
    return b.reshape(b.gather(rows, b.reshape(at, (1, -1))), b.out.shape)


@standard.maps(layers.ScatterNd)
def scatter_nd(
    b: Context, layer: layers.ScatterNd, x: Operand, indices: Operand, updates: Operand
) -> Value:
    """A masked reduction or a SCATTER. Arithmetic on quantized updates goes through float32."""
    if not updates.info.size:
        return in_output_scale(b, x)
    function = layer.function
    if x.is_quantized and function in (Function.ADD, Function.SUB, Function.MUL):
        real = _scattered(b, function, dequantize(b, x), indices, dequantize(b, updates))
        return quantize(b, real, b.out)
    if x.is_float:
        return _scattered(b, function, x.value, indices, updates.value)
    if x.is_quantized:
        base, changes = (b.cast(in_output_scale(b, t), DType.INT32) for t in (x, updates))
        return b.cast(_scattered(b, function, base, indices, changes), x.dtype)
    return wrap_to_output(
        b, _scattered(b, function, plain_integers(b, x), indices, plain_integers(b, updates))
    )


def _scattered(b: Context, function: Function, x: Value, indices: Operand, updates: Value) -> Value:
    """SCATTER forbids repeated and stray indices, so updates are first combined under a mask.

    The mask compares each index with every row of x or with every index, whichever are fewer.
    """
    lengths = x.shape[: indices.shape[-1]]
    given = b.reshape(plain_integers(b, indices), (-1, len(lengths)))
    size, count = prod(lengths), given.shape[0]
    if count > _MOST_UPDATES:
        raise LimitError(f"{count:,} scattered indices are past the limit of {_MOST_UPDATES:,}")
    rows, updates = b.reshape(x, (1, size, -1)), b.reshape(updates, (1, count, -1))
    inside = b.minimum(b.maximum(given, 0), np.array(lengths) - 1)
    nearest, order = _row_numbers(b, inside, lengths), np.arange(count)
    spare = b.const(size + order[:, None], DType.INT32)  # a row beyond x for each update
    at = b.select(b.tosa.reduce_all(b.equal(given, inside), 1), nearest, spare)
    across = b.reshape(at, (1, count))
    if size <= count:
        mask = b.equal(across, np.arange(size)[:, None])
        return b.reshape(_combined(b, function, rows, mask, updates), x.shape)
    new = b.gather(rows, b.reshape(nearest, (1, count)))
    if _are_distinct(indices, lengths):
        new = _applied(b, function, new, updates)
    else:
        mask = b.equal(across, at)
        new = _combined(b, function, new, mask, updates)
        first = b.tosa.reduce_min(b.select(mask, b.const(order, DType.INT32), count), 1)
        across = b.reshape(b.select(b.equal(first, order[:, None]), at, spare), (1, count))
    written = b.tosa.scatter(b.pad_axis(rows, 1, 0, count), across, new)
    return b.reshape(b.slice_axis(written, 1, 0, size), x.shape)


def _are_distinct(indices: Operand, lengths: Shape) -> bool:
    if indices.data is None:
        return indices.info.size == len(lengths)
    rows = indices.data.reshape(-1, len(lengths))
    return len(np.unique(rows, axis=0)) == len(rows)


def _applied(b: Context, function: Function, old: Value, update: Value) -> Value:
    if function is Function.UPDATE:
        return update
    result: Value = getattr(b, {"max": "maximum", "min": "minimum"}.get(function, function))(
        old, update
    )
    return result


def _combined(b: Context, function: Function, old: Value, mask: Value, updates: Value) -> Value:
    """[1, R, C] `old` rows, changed by the [1, W, C] `updates` that the [R, W] `mask` marks."""
    size, count = mask.shape
    if function is Function.UPDATE:
        last = b.tosa.reduce_max(b.select(mask, b.const(np.arange(count), DType.INT32), -1), 1)
        latest = b.gather(updates, b.reshape(b.maximum(last, 0), (1, size)))
        return b.select(b.greater_equal(last, 0), latest, old)
    least, most = old.dtype.limits if old.dtype.is_integer else (-np.inf, np.inf)
    operation, neutral = {
        Function.MAX: (ReduceOperation.MAX, least),
        Function.MIN: (ReduceOperation.MIN, most),
        Function.MUL: (ReduceOperation.PROD, 1),
    }.get(function, (ReduceOperation.SUM, 0))
    marked = b.select(b.reshape(mask, (size, count, 1)), updates, neutral)
    return _applied(b, function, old, b.reshape(reducer(b, operation)(marked, 1), old.shape))
