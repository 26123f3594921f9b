"""RESCALE's multiplication and rounding, in the fewest steps that a range of values allows."""

from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import Expr, maximum, splat, where
from tosa_lower.reference_runner.compiled.vectors import product_bits
from tosa_lower.reference_runner.ops.quantization import output_range, rounds_twice, zero_points
from tosa_lower.tosa_ir import Operator
from tosa_lower.tosa_ir.types import Array

Bounds = tuple[int, int]

_NUDGE = 1 << 30


class ScalingForm(NamedTuple):
    """Rounding twice nudges a product away from zero, but only where the shift passes 31."""

    nudges: bool
    has_negatives: bool
    has_small_shifts: bool


def scaling_form(op: Operator, values: Bounds, least: int | None = None) -> ScalingForm | None:
    """For a RESCALE of centred `values`, whose result is then kept from going under `least`.

    None if `Scaler` cannot do it, since it doubles negative values that are rounded twice.
    """
    _, shift, *offsets = (np.asarray(value.data) for value in op.inputs[1:])
    nudges = rounds_twice(op) and bool(shift.max() > 31)
    # After a ReLU the zero point is the least code, so every negative result saturates.
    least = output_range(op)[0] if least is None else least
    has_negatives = nudges and values[0] < 0 and zero_points(op, *offsets)[1] > least
    if has_negatives and max(-values[0], values[1]) >= 1 << 30:
        return None
    return ScalingForm(nudges, has_negatives, bool(shift.min() < 32))


def is_legal_scale(multiplier: Array, shift: Array) -> bool:
    """Whether RESCALE's constants meet its REQUIREs."""
    return bool(multiplier.min() >= 0 and shift.min() >= 2 and shift.max() <= 62)


def always_fits(values: Bounds, shift: Array) -> bool:
    """Whether they meet RESCALE's REQUIRE."""
    half = 1 << (int(shift.min()) - 1)
    return -half <= values[0] and values[1] < half


class Scaler:
    """Gives x * multiplier / 2^shift, rounded. Make it outside the loop that uses it.

    x is first shifted left until the result lies in the upper half of the product, so that the
    rest is done on 32-bit lanes. With negatives it is at least doubled: the nudge down is then
    the nudge up, less one in that upper half.
    """

    def __init__(self, form: ScalingForm, multiplier: Expr, shift: Expr) -> None:
        self._form, self._multiplier, self._is_large = form, multiplier, shift > 31
        self._before = splat(form.has_negatives, np.int32, shift.lanes)
        if form.has_small_shifts:
            self._before = maximum(32 - shift, self._before) & 31
        self._after = (shift + self._before) & 31
        self._rounding = (1 << 31) << self._after.to(np.int64)
        if form.nudges:
            self._rounding += self._is_large.to(np.int64) * (_NUDGE << form.has_negatives)

    def __call__(self, x: Expr) -> Expr:
        high = product_bits(x << self._before, self._multiplier, self._rounding)
        if self._form.has_negatives:
            high += where(self._is_large, x >> 31, 0) if self._form.has_small_shifts else x >> 31
        return high >> self._after
