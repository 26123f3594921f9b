"""Nearest and bilinear resizing."""

from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, widened
from tosa_lower.tosa_ir import Op, Operator, ResizeMode
from tosa_lower.tosa_ir.types import Array


class Neighbours(NamedTuple):
    """Along one axis, each output lies `fraction / unit` of the way from `before` to `after`."""

    before: Array
    after: Array
    fraction: Array
    unit: int

    @property
    def nearest(self) -> Array:
        return np.where(2 * self.fraction >= self.unit, self.after, self.before)


def samples_of(op: Operator, scale: Array, offset: Array) -> list[Neighbours]:
    """Where the outputs fall among the input's rows, and among its columns."""
    found = []
    for axis, (unit, step) in enumerate(scale.reshape(2, 2).tolist()):
        last = op.inputs[0].shape[axis + 1] - 1
        position = np.arange(op.outputs[0].shape[axis + 1]) * step + offset[axis]
        whole, fraction = np.divmod(position, unit)
        found.append(Neighbours(whole.clip(0, last), (whole + 1).clip(0, last), fraction, unit))
    return found


def resize(op: Operator, x: Array, scale: Array, offset: Array, border: Array) -> Array:
    rows, columns = samples_of(op, scale, offset)
    if op.attributes["mode"] == ResizeMode.NEAREST:
        return x[:, rows.nearest[:, None], columns.nearest]
    dtype = op.outputs[0].dtype
    # TOSA does not divide an integer result by the two units, so it is summed in the wider type.
    x = widened(x) if dtype.is_float else x.astype(dtype.numpy)
    top, bottom = (weight[:, None, None] for weight in _weights(rows, x))
    left, right = (weight[:, None] for weight in _weights(columns, x))
    above, below = rows.before[:, None], rows.after[:, None]
    result: Array = x[:, above, columns.before] * top * left
    result += x[:, above, columns.after] * top * right
    result += x[:, below, columns.before] * bottom * left
    result += x[:, below, columns.after] * bottom * right
    return result


def _weights(samples: Neighbours, x: Array) -> tuple[Array, Array]:
    fraction = samples.fraction.astype(x.dtype)
    if x.dtype.kind == "i":
        return samples.unit - fraction, fraction
    return 1 - fraction / samples.unit, fraction / samples.unit


KERNELS: dict[Op, Kernel] = {Op.RESIZE: resize}
