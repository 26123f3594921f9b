"""The RESCALE to int8, and any CLAMP after it, that a kernel applies to its sums on the way out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import Expr, intrinsic, splat
from tosa_lower.reference_runner.compiled.program import constant
from tosa_lower.reference_runner.compiled.scaling import (
    ScalingForm,
    always_fits,
    is_legal_scale,
    scaling_form,
)
from tosa_lower.reference_runner.compiled.vectors import clamp, packed
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array

# Gives a bound on the size of the sums, which need be no tighter than its argument.
SumBound = Callable[[int], int]


class Narrowing(NamedTuple):
    form: ScalingForm
    multiplier: Array
    shift: Array
    zero_point: int
    low: int
    high: int


def narrowing_of(operators: Sequence[Operator], bound: SumBound) -> Narrowing | None:
    """None if there are no operators, or if they could fail a REQUIRE."""
    if not operators:
        return None
    rescale, *clamps = operators
    multiplier, shift, _, zero_point = map(constant, rescale.inputs[1:])
    if not is_legal_scale(multiplier, shift):
        return None
    low, high = DType.INT8.limits
    for op in clamps:
        low, high = op.attributes["min_val"], op.attributes["max_val"]
    most = bound(1 << min(30, int(shift.min()) - 1))
    form = scaling_form(rescale, (-most, most), low)
    if form is None or not always_fits((-most, most), shift):
        return None
    return Narrowing(form, multiplier, shift, zero_point.item(), low, high)


def with_narrowing(
    op: Operator, only_user: Callable[[Operator], Operator | None], bound: SumBound
) -> list[Operator]:
    """`op`, whose result is int32, and the operators of its narrowing if it has one."""
    rescale = only_user(op)
    if rescale is None or rescale.op is not Op.RESCALE or not rescale.attributes["scale32"]:
        return [op]
    if rescale.outputs[0].dtype is not DType.INT8 or rescale.attributes["output_unsigned"]:
        return [op]
    last = only_user(rescale)
    after = [rescale, last] if last and last.op is Op.CLAMP else [rescale]
    return [op, *after] if narrowing_of(after, bound) else [op]


def narrowed(scaled: Sequence[Expr], zero_point: Expr, low: Expr, high: Expr) -> Expr:
    """In a kernel: the codes for one, two or four vectors that are in packing order."""
    halves = [packed(scaled[i : i + 2]) for i in range(0, len(scaled), 2)]
    offset = splat(zero_point, np.int16, halves[0].lanes)
    return clamp(packed([intrinsic("sadd.sat", half, offset) for half in halves]), low, high)
