"""The float32 sum of two scaled 8-bit codes, rounded to an integer with ties to even.

There are only 65,536 sums, so a sequence of integer operators is fitted to them and checked on all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale.scaling import apply_scaling, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup_indices

_CODES = np.arange(-128, 128)
_MOST_FRACTION_BITS = 22  # so that a nudge, up to half a float32 step at 255.5, fits int8
_MOST_ROUNDS = 64
_UNBOUNDED = 1 << 40


class Term(NamedTuple):
    """f32(gain * (codes - zero_point)), of int8 codes."""

    codes: Value
    zero_point: int
    gain: np.float32

    def products(self) -> Array:
        return self.gain * (_CODES - self.zero_point).astype(np.float32)


class _FixedPoint(NamedTuple):
    """Each term is its code times its gain, with `bits` of fraction, plus its code's residue.

    The sum is nudged, by an amount that depends on its whole part, and rounded with ties up.
    """

    bits: int
    residues: Sequence[Array]
    nudges: Array


def rounded_sum(b: Context, terms: Sequence[Term], dtype: DType, zero_point: int) -> Value:
    """saturate(rint(f32(first + second)) + zero_point), exactly. int8 needs only PRO-INT."""
    first, second = terms
    if dtype is not DType.INT8 and b.target.has("pro-fp"):
        x, y = (
            b.mul(b.sub(b.cast(t.codes, DType.FP32), t.zero_point), float(t.gain)) for t in terms
        )
        return b.add(b.cast(b.add(x, y), dtype), zero_point)
    sums = np.rint(np.add.outer(first.products(), second.products())).astype(np.float64)
    wanted = np.clip(sums + zero_point, *dtype.limits).astype(np.int64)
    if dtype is DType.INT8 and (plan := _fitted(terms, wanted, zero_point)):
        return _emitted(b, terms, plan, zero_point)
    row, column = (b.cast(term.codes, DType.INT32) for term in terms)
    return lookup_indices(b, b.add(b.mul(row, 256), b.add(column, 128 * 257)), wanted, dtype)


def _emitted(b: Context, terms: Sequence[Term], plan: _FixedPoint, zero_point: int) -> Value:
    def corrected(x: Value, index: Value, table: Array) -> Value:
        return b.add(x, b.cast(b.tosa.table(index, table), DType.INT32))

    def rounded(x: Value) -> Value:
        return b.rescale(x, 2.0**-plan.bits, DType.INT8, output_zp=zero_point, double_round=False)

    parts = []
    for term, residue in zip(terms, plan.residues, strict=True):
        gain = float(term.gain) * 2**plan.bits
        part = b.rescale(term.codes, gain, input_zp=term.zero_point, double_round=False)
        parts.append(corrected(part, term.codes, residue) if residue.any() else part)
    total = b.add(*parts)
    if plan.nudges.any():
        total = corrected(total, rounded(b.sub(total, 1 << (plan.bits - 1))), plan.nudges)
    return rounded(total)


def _fitted(terms: Sequence[Term], wanted: Array, zero_point: int) -> _FixedPoint | None:
    """The shortest form that gives `wanted`: with no table, with nudges, or with residues too."""
    reach = sum(float(np.abs(term.products()).max()) for term in terms) + 1
    bits = min(_MOST_FRACTION_BITS, 31 - int(np.frexp(reach)[1]))
    if bits < 2:
        return None
    linear = [
        apply_scaling(_CODES - t.zero_point, scale32(float(t.gain) * 2**bits), double_round=False)
        for t in terms
    ]
    half, zeros = 1 << (bits - 1), np.zeros(256, np.int64)
    # The bounds within which each sum, once nudged, rounds to what is wanted.
    least = np.where(wanted > -128, ((wanted - zero_point) << bits) - half, -_UNBOUNDED)
    most = np.where(wanted < 127, ((wanted - zero_point) << bits) + half - 1, _UNBOUNDED)

    def whole_parts(totals: Array) -> Array:
        return np.asarray(np.clip((totals >> bits) + zero_point, -128, 127) + 128)

    def holds(plan: _FixedPoint) -> bool:
        totals = np.add.outer(*np.add(linear, plan.residues))
        nudged = totals + plan.nudges[whole_parts(totals)]
        fits_tables = np.abs([*plan.residues, plan.nudges]).max() < 128
        fits_int32 = np.abs(totals).max() + half + 128 < 1 << 31
        return bool(fits_tables and fits_int32 and ((least <= nudged) & (nudged <= most)).all())

    totals = np.add.outer(*linear)
    whole = whole_parts(totals)
    lowest, highest = np.full(256, -_UNBOUNDED), np.full(256, _UNBOUNDED)
    np.maximum.at(lowest, whole, least - totals)
    np.minimum.at(highest, whole, most - totals)
    if holds(plan := _FixedPoint(bits, (zeros, zeros), np.clip(0, lowest, highest))):
        return plan
    nudges = _float32_nudges(bits, zero_point)
    x, y = (np.rint(t.products().astype(np.float64) * 2**bits).astype(np.int64) for t in terms)
    x, y = _relaxed(x, y, least - nudges[whole], most - nudges[whole])
    plan = _FixedPoint(bits, (x - linear[0], y - linear[1]), nudges)
    return plan if holds(plan) else None


def _float32_nudges(bits: int, zero_point: int) -> Array:
    """A sum within half a float32 step of a tie becomes that tie, and so goes to the even side."""
    whole = _CODES - zero_point
    reach = np.abs(np.spacing((whole + 0.5).astype(np.float32))) * 2.0 ** (bits - 1)
    return np.where(whole % 2, reach.astype(np.int64), -1 - reach.astype(np.int64))


def _relaxed(x: Array, y: Array, least: Array, most: Array) -> tuple[Array, Array]:
    """x lowered and y raised until least <= x[i] + y[j] <= most, by Bellman and Ford's method.

    This makes up for the bits of small products that the fixed-point format drops.
    """
    for _ in range(_MOST_ROUNDS):
        x = np.minimum(x, (most - y).min(axis=1))
        raised = np.maximum(y, (least - x[:, None]).max(axis=0))
        if (raised == y).all():
            break
        y = raised
    return x, y
