"""Operators that move elements without changing them."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, require
from tosa_lower.tosa_ir import Op, Operator
from tosa_lower.tosa_ir.types import Array, Shape


def _box(start: Array, size: Array | Shape) -> tuple[slice, ...]:
    return tuple(slice(first, first + length) for first, length in zip(start, size, strict=True))


def concat(op: Operator, *parts: Array) -> Array:
    return np.concatenate(parts, op.attributes["axis"])


def pad(op: Operator, x: Array, padding: Array, fill: Array) -> Array:
    result = np.full(op.outputs[0].shape, fill[0], x.dtype)
    result[_box(padding[::2], x.shape)] = x
    return result


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    """The index of the rows of `values` that `indices` names in each batch."""
    batches, count, _ = values.shape
    require((indices >= 0) & (indices < count), f"index {{}} is outside 0 to {count - 1}", indices)
    return np.arange(batches)[:, None], indices


def gather(op: Operator, values: Array, indices: Array) -> Array:
    return values[_rows(values, indices)]


def scatter(op: Operator, values: Array, indices: Array, updates: Array) -> Array:
    rows = _rows(values, indices)
    is_first = np.zeros(indices.shape, bool)
    is_first.flat[np.unique(rows[0] * values.shape[1] + indices, return_index=True)[1]] = True
    require(is_first, "index {} is written twice", indices)
    result = values.copy()
    result[rows] = updates
    return result


KERNELS: dict[Op, Kernel] = {
    Op.CONCAT: concat,
    Op.PAD: pad,
    Op.RESHAPE: lambda op, x, shape: x.reshape(op.outputs[0].shape),
    Op.REVERSE: lambda op, x: np.flip(x, op.attributes["axis"]),
    Op.SLICE: lambda op, x, start, size: x[_box(start, size)],
    Op.TILE: lambda op, x, multiples: np.tile(x, multiples.tolist()),
    Op.TRANSPOSE: lambda op, x: np.ascontiguousarray(x.transpose(op.attributes["perms"])),
    Op.GATHER: gather,
    Op.SCATTER: scatter,
    Op.IDENTITY: lambda op, x: x,
    # The evaluator reads and writes any operand that is a variable.
    Op.VARIABLE_READ: lambda op, x: x,
    Op.VARIABLE_WRITE: lambda op, x: x,
}
