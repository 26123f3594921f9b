"""Elementwise layers on codes, in forms that an NPU does without int32 tensors in memory.

Each gives the bits of the plain form, and None where it does not apply.
"""

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup_steps
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.grids import unit_rescale


def extreme(b: Context, x: Value, y: Value, *, greatest: bool) -> Value:
    """The greater or the lesser of two tensors of the output's type."""
    total = (b.maximum if greatest else b.minimum)(unit_rescale(b, x), unit_rescale(b, y))
    return b.rescale(total, 1.0, x.dtype, bound=1 << 15, double_round=False)


def squared_gap(b: Context, x: Operand, y: Operand, headroom: int, unit: float) -> Value | None:
    """(M(x * 2**headroom, sx / unit) - M(y * 2**headroom, sy / unit))**2.

    Each term is below 2**14 in size, so both the terms and their difference fit int16.
    """
    if x.dtype is not DType.INT8 or y.dtype is not DType.INT8:
        return None
    gains = [t.scale / unit * 2**headroom for t in (x, y)]
    if gains[0] != gains[1] and all(gain.is_integer() for gain in gains):
        return None  # Vela would merge these into the Ethos-U55's SUB, which cannot do them
    lhs, rhs = (unit_rescale(b, _term(b, t, headroom, t.scale / unit)) for t in (x, y))
    gap = b.rescale(b.sub(lhs, rhs), 1.0, DType.INT16, bound=1 << 15, double_round=False)
    return b.mul(gap, gap)


def _term(b: Context, x: Operand, headroom: int, ratio: float) -> Value:
    values, merged = x.codes() - x.zero_point, scale32(ratio * 2**headroom)
    terms = apply_scaling(values << headroom, scale32(ratio))
    if x.data is not None:
        return b.const(terms[x.data.astype(np.int64) + 128], DType.INT16)
    if np.array_equal(terms, apply_scaling(values, merged)):
        return b.rescale(x.value, merged, DType.INT16, input_zp=x.zero_point)
    shifted = b.rescale(x.value, 2.0**headroom, DType.INT16, input_zp=x.zero_point)
    return b.rescale(shifted, ratio, DType.INT16)


def exceeds(b: Context, x: Operand, x_keys: Array, y: Operand, y_keys: Array) -> Value:
    """Whether x's key is greater than y's. Each int8 code has a key, and keys never decrease.

    One operand becomes the code of the other at which the answer changes.
    """
    least_x = np.searchsorted(x_keys, y_keys, side="right") - 128
    least_y = np.searchsorted(y_keys, x_keys, side="left") - 128  # that x does not exceed
    by_y = (x, y, least_x, True)
    by_x = (y, x, least_y, False)
    # If one table would need both 128 and -128, the other needs neither.
    kept, mapped, least, is_true_from_there = next(
        choice
        for choice in ((by_x, by_y) if x.info.size < y.info.size else (by_y, by_x))
        if np.ptp(choice[2]) < 256
    )
    is_lowered = bool(least.max() > 127)
    table = least - is_lowered
    if np.array_equal(table, mapped.codes()):
        edge = mapped.value
    elif mapped.data is None:
        edge = b.tosa.table(mapped.value, table)
    else:
        edge = b.const(table[mapped.data.astype(np.int64) + 128], DType.INT8)
    codes, edge = unit_rescale(b, kept.value), unit_rescale(b, edge)
    if is_true_from_there:
        return (b.greater if is_lowered else b.greater_equal)(codes, edge)
    return (b.greater_equal if is_lowered else b.greater)(edge, codes)


def leaky_relu(b: Context, x: Operand, above: float, below: float) -> Value | None:
    """The greater of M(x, above) and M(x, below), if that picks by the sign of every code."""
    if x.zero_point or b.out.zero_point or b.out.dtype is not x.dtype:
        return None
    codes = x.codes()
    upper, lower = (
        np.clip(apply_scaling(codes, scale32(scale)), *x.dtype.limits) for scale in (above, below)
    )
    if not np.array_equal(np.maximum(upper, lower), np.where(codes < 0, lower, upper)):
        return None
    sides = (
        x.value if scale == 1 else b.rescale(x.value, scale, x.dtype) for scale in (above, below)
    )
    return extreme(b, *sides, greatest=True)


def prelu(b: Context, x: Operand, alpha: Operand, above: float, below: float) -> Value | None:
    """Each side of zero is rescaled to the output by itself. One of the two is the zero point."""
    if not (x.dtype is alpha.dtype is b.out.dtype is DType.INT8):
        return None
    values = x.codes() - x.zero_point
    steps = apply_scaling(np.maximum(values, 0), scale32(above))
    if (
        alpha.data is not None
        and np.ptp(alpha.data.astype(np.int64)) == 0
        and x.shape == b.out.shape
    ):
        products = np.minimum(values, 0) * (int(alpha.data.flat[0]) - alpha.zero_point)
        return lookup_steps(b, x, steps + apply_scaling(products, scale32(below)))
    negative = unit_rescale(b, b.clamp(x.value, -128, x.zero_point), x.zero_point)
    lower = b.requantize(b.mul(negative, b.widen(alpha)), below, b.out, bound=1 << 16)
    sides = (unit_rescale(b, side, b.out.zero_point) for side in (lookup_steps(b, x, steps), lower))
    return b.saturate(b.add(*sides), b.out, bound=256)
