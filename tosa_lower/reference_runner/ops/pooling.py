"""Average and maximum pooling."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, centred, fitted, widened
from tosa_lower.reference_runner.ops.elementwise import maximum_for
from tosa_lower.reference_runner.ops.windows import AxisWindow, windows_of
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array


def _pool(x: Array, windows: Sequence[AxisWindow], combine: np.ufunc, start: float) -> Array:
    """Combine the inputs under each window: down the rows, then along the columns."""
    for axis, window in enumerate(windows, start=1):
        pooled = np.full((*x.shape[:axis], window.outputs, *x.shape[axis + 1 :]), start, x.dtype)
        before = (slice(None),) * axis
        for _, outputs, inputs in window.taps():
            served = pooled[(*before, outputs)]
            combine(served, x[(*before, inputs)], out=served)
        x = pooled
    return x


def reciprocal_scale(count: Array) -> tuple[Array, Array]:
    """The multiplier and shift with which an integer average divides by `count`."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return (((1 << 30) + 1) << bits) // count, 30 + bits


def avg_pool2d(op: Operator, x: Array, input_zp: Array, output_zp: Array) -> Array:
    rows, columns = windows = windows_of(op, op.attributes["kernel"])
    count = np.outer(rows.counts(), columns.counts())[:, :, None]
    dtype = op.outputs[0].dtype
    if dtype.is_float:
        return np.asarray(_pool(widened(x), windows, np.add, 0) / count.astype(np.float32))
    sums = fitted(_pool(centred(x, input_zp, np.int64), windows, np.add, 0), DType.INT32, "the sum")
    multiplier, shift = reciprocal_scale(count)
    average = (sums * multiplier + (1 << (shift - 1))) >> shift
    return np.asarray(np.clip(average + output_zp.item(), *dtype.limits))


def max_pool2d(op: Operator, x: Array) -> Array:
    windows, dtype = windows_of(op, op.attributes["kernel"]), op.outputs[0].dtype
    if dtype.is_integer:
        return _pool(x, windows, np.maximum, dtype.limits[0])
    maximum = maximum_for(op)
    return _pool(widened(x), windows, maximum, np.nan if maximum is np.fmax else -np.inf)


KERNELS: dict[Op, Kernel] = {Op.AVG_POOL2D: avg_pool2d, Op.MAX_POOL2D: max_pool2d}
