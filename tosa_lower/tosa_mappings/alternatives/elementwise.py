"""Alternatives to elementwise operators."""

from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_mappings.alternatives.registry import LACKING, number, replaces
from tosa_lower.tosa_mappings.context import Context


@replaces(Op.CAST, faults=["narrows"])
def wrap_by_shifting(b: Context, cast: Operator) -> Value:
    """A left shift drops the high bits, and a RESCALE brings the others back down."""
    dtype = cast.outputs[0].dtype
    dropped = 32 - dtype.bits
    raised = b.shift_left(b.cast(cast.inputs[0], DType.INT32), dropped)
    return b.rescale(raised, 2.0**-dropped, dtype, double_round=False)


@replaces(Op.BITWISE_NOT)
def invert_by_subtracting(b: Context, invert: Operator) -> Value:
    (x,) = invert.inputs
    return b.narrow(b.sub(-1, b.cast(x, DType.INT32)), x.dtype)


@replaces(Op.ARITHMETIC_RIGHT_SHIFT, Op.LOGICAL_LEFT_SHIFT, faults=(LACKING, "round"))
def shift_in_32_bits(b: Context, shift: Operator) -> Value | None:
    """`shift_right` has its own form for a target that can only round."""
    dtype, rounds = shift.inputs[0].dtype, shift.attributes.get("round", True)
    if dtype is DType.INT32 and rounds:
        return None
    x, bits = (b.cast(value, DType.INT32) for value in shift.inputs)
    if shift.op is Op.LOGICAL_LEFT_SHIFT:
        return b.cast(b.shift_left(x, bits), dtype)
    return b.narrow(b.shift_right(x, bits, round=rounds), dtype)


@replaces(Op.MUL, faults=["shift"])
def multiply_by_halves(b: Context, mul: Operator) -> Value | None:
    """A shift of 32 or more, from the product's high word. No partial product overflows int32."""
    x, y, shift = mul.inputs
    if (bits := number(shift)) < 32:
        return None
    (x_high, x_low), (y_high, y_low) = (_halves(b, factor, 16) for factor in (x, y))
    upper, lower = (b.mul(x_low, byte) for byte in _halves(b, y_low, 8))
    carry = b.shift_right(b.add(upper, b.shift_right(lower, 8)), 8)  # (x_low * y_low) >> 16
    total = b.mul(x_high, y_high)
    for cross in (b.mul(x_high, y_low), b.mul(x_low, y_high)):
        high, low = _halves(b, cross, 16)
        total, carry = b.add(total, high), b.add(carry, low)
    total = b.add(total, b.shift_right(carry, 16, round=bits == 32))
    return b.shift_right(total, bits - 32, round=True)


def _halves(b: Context, x: Value, bits: int) -> tuple[Value, Value]:
    """The quotient and the remainder by 2**bits."""
    high = b.shift_right(x, bits)
    return high, b.sub(x, b.shift_left(high, bits))
