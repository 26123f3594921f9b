"""Activation functions and lookup tables."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, fitted, require
from tosa_lower.reference_runner.ops.elementwise import (
    comparable,
    maximum_for,
    minimum_for,
    precisely,
)
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array

# Past this argument, erf rounds to 1 in float32. Below it, this many terms of its series give 12
# digits.
_ERF_IS_ONE = 4.0
_ERF_TERMS = 52


def clamp(op: Operator, x: Array) -> Array:
    low, high = op.attributes["min_val"], op.attributes["max_val"]
    if op.outputs[0].dtype.is_integer:
        return np.asarray(np.clip(x, x.dtype.type(low), x.dtype.type(high)))
    return np.asarray(minimum_for(op)(maximum_for(op)(comparable(x), low), high))


def _erf(x: Array) -> Array:
    """By the series whose terms are all positive, so that nothing cancels."""
    x = np.clip(x, -_ERF_IS_ONE, _ERF_IS_ONE)
    twice_square = 2 * x * x
    series = np.ones_like(x)
    for n in range(_ERF_TERMS, 0, -1):
        series *= twice_square
        series *= 1 / (2 * n + 1)
        series += 1
    return np.asarray(2 / np.sqrt(np.pi) * x * np.exp(-x * x) * series)


def table(op: Operator, x: Array, entries: Array) -> Array:
    dtype = op.inputs[0].dtype
    size = 256 if dtype is DType.INT8 else 513
    require(entries.size == size, f"the table has {entries.size} entries, not {size}")
    position = x.astype(np.int32) - dtype.limits[0]
    if dtype is DType.INT8:
        return np.asarray(entries.take(position))
    entries = entries.astype(np.int32)
    segment, fraction = position >> 7, position & 127
    slope = fitted(np.diff(entries).take(segment), DType.INT16, "the table's slope")
    return np.asarray((entries.take(segment) << 7) + slope * fraction)


KERNELS: dict[Op, Kernel] = {
    Op.CLAMP: clamp,
    Op.ERF: precisely(_erf),
    Op.SIGMOID: precisely(lambda x: 1 / (1 + np.exp(-x))),
    Op.TANH: precisely(np.tanh),
    Op.TABLE: table,
}
