"""Reductions along one axis."""

from typing import Any

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, fitted
from tosa_lower.reference_runner.ops.elementwise import (
    comparable,
    ignores_nan,
    maximum_for,
    minimum_for,
)
from tosa_lower.tosa_ir import Op, Operator
from tosa_lower.tosa_ir.types import Array


def _reduce(op: Operator, combine: np.ufunc, x: Array, dtype: Any = None) -> Array:
    return np.asarray(combine.reduce(x, op.attributes["axis"], dtype, keepdims=True))


def reduce_sum(op: Operator, x: Array) -> Array:
    dtype, axis = op.outputs[0].dtype, op.attributes["axis"]
    if dtype.is_float:
        return _reduce(op, np.add, comparable(x), np.float64)
    if max(int(x.max()), -int(x.min())) * x.shape[axis] > dtype.limits[1]:
        partial = np.cumsum(x, axis, np.int64)
        fitted(partial.max(axis, keepdims=True), dtype, "the sum")
        fitted(partial.min(axis, keepdims=True), dtype, "the sum")
    return _reduce(op, np.add, x, x.dtype)


def argmax(op: Operator, x: Array) -> Array:
    """The first of the greatest elements. A NaN is the greatest unless it is ignored."""
    x = comparable(x)
    if ignores_nan(op):
        x = x == _reduce(op, np.fmax, x)
    return np.asarray(x.argmax(op.attributes["axis"]))


KERNELS: dict[Op, Kernel] = {
    Op.ARGMAX: argmax,
    Op.REDUCE_ALL: lambda op, x: _reduce(op, np.logical_and, x),
    Op.REDUCE_ANY: lambda op, x: _reduce(op, np.logical_or, x),
    Op.REDUCE_MAX: lambda op, x: _reduce(op, maximum_for(op), comparable(x)),
    Op.REDUCE_MIN: lambda op, x: _reduce(op, minimum_for(op), comparable(x)),
    Op.REDUCE_PRODUCT: lambda op, x: _reduce(op, np.multiply, comparable(x), np.float64),
    Op.REDUCE_SUM: reduce_sum,
}
