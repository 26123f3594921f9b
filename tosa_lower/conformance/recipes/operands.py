"""Any elementwise operator, on operands of any shape that it tells apart."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft
from tosa_lower.conformance.recipes.elementwise import SHIFTS
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_ir.rules import elementwise as rules
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

BINARY = tuple(
    op
    for op, signature in OPERATORS.items()
    if op is Op.MUL or (signature.rule is rules.broadcast and op is not Op.SELECT)
)
UNARY = tuple(
    op
    for op, signature in OPERATORS.items()
    if op in (Op.CLAMP, Op.NEGATE, Op.TABLE)
    or (signature.rule is rules.same_shape and op not in (Op.VARIABLE_READ, Op.VARIABLE_WRITE))
)


def _operand(d: Draft, op: Op, row: Row, shape: Shape, index: int) -> Array:
    """Neither saturated nor constant, so that a result in the wrong place is a wrong result."""
    dtype = row.input
    if dtype is DType.BOOL or (op is Op.SELECT and index == 0):
        return samples.anything(d.rng, DType.BOOL, shape)
    if op is Op.EQUAL or (op is Op.CAST and row.output is DType.BOOL):
        return d.rng.integers(0, 2, shape) * 3
    if op in (Op.LOG, Op.RSQRT, Op.RECIPROCAL) or (op is Op.POW and index == 0):
        return samples.representable(d.rng.uniform(0.25, 4, shape), dtype)
    if dtype.is_float:
        is_rounding = op in (Op.CAST, Op.CEIL, Op.FLOOR)
        return samples.moderate(d.rng, dtype, shape, 100 if is_rounding else 2)
    if index == 1 and op in SHIFTS:
        return d.rng.integers(0, dtype.bits // 2, shape)
    if index == 1 and op is Op.INTDIV:
        return d.rng.integers(-999, 999, shape) | 1
    x = samples.moderate(d.rng, dtype, shape)
    if op is Op.CLZ:
        return (x & dtype.limits[1]) >> d.rng.integers(0, 31, shape)
    if row.output.is_float:  # within the range of fp16
        return x >> max(0, dtype.bits - 16)
    return x >> 2 if dtype is DType.INT32 and op in (Op.ADD, Op.SUB, Op.ABS, Op.NEGATE) else x


def elementwise(d: Draft, op: Op, row: Row, shapes: Sequence[Shape]) -> Value:
    """`shapes` has one for each operand that may be broadcast."""
    types = [DType.BOOL, row.input, row.input] if op is Op.SELECT else [row.input] * len(shapes)
    x, *others = (
        d.feed(_operand(d, op, row, shape, index), dtype)
        for index, (shape, dtype) in enumerate(zip(shapes, types, strict=True))
    )
    if op is Op.CAST:
        return d.cast(x, row.output)
    if op is Op.CLAMP:
        return d.clamp(
            x, *((-1.75, 1.5) if row.input.is_float else np.array(row.input.limits) // 8 * 7)
        )
    if op is Op.NEGATE:
        return d.negate(x, input_zp=samples.zero_point(d.rng, row.input, 3) // 8)
    if op is Op.TABLE:
        return d.table(x, samples.table(d.rng, row.input))
    result: Value = d.apply(op, x, *others)
    return result
