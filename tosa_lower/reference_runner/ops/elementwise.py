"""Operators on matching elements of broadcast operands: arithmetic, logic and comparison."""

from collections.abc import Callable

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import Kernel, fitted, require, widened
from tosa_lower.tosa_ir import DType, NanMode, Op, Operator
from tosa_lower.tosa_ir.types import Array


def comparable(x: Array) -> Array:
    """`x` in a type that NumPy orders natively."""
    return x if x.dtype.kind == "i" else widened(x)


def ignores_nan(op: Operator) -> bool:
    return op.inputs[0].dtype.is_float and op.attributes["nan_mode"] == NanMode.IGNORE


def maximum_for(op: Operator) -> np.ufunc:
    return np.fmax if ignores_nan(op) else np.maximum


def minimum_for(op: Operator) -> np.ufunc:
    return np.fmin if ignores_nan(op) else np.minimum


def _checked(op: Operator, result: Array, what: str) -> Array:
    dtype = op.outputs[0].dtype
    return result if dtype.is_float else fitted(result, dtype, what)


def add(op: Operator, a: Array, b: Array) -> Array:
    return _checked(op, widened(a) + widened(b), "the sum")


def sub(op: Operator, a: Array, b: Array) -> Array:
    return _checked(op, widened(a) - widened(b), "the difference")


def mul(op: Operator, a: Array, b: Array, shift: Array) -> Array:
    bits, dtype = shift.item(), op.inputs[0].dtype
    most = 63 if dtype is DType.INT32 else 0
    require((shift >= 0) & (shift <= most), f"shift {{}} is outside 0 to {most} for {dtype}", shift)
    product: Array = widened(a) * widened(b)
    if bits == 0:
        return product  # an int32 result is the low 32 bits
    # Shifting twice rounds halves up without a sum that could pass 2^63.
    return fitted(((product >> (bits - 1)) + 1) >> 1, DType.INT32, "the shifted product")


def intdiv(op: Operator, a: Array, b: Array) -> Array:
    require(b != 0, "{} is divided by zero", a, shape=op.outputs[0].shape)
    a, b = widened(a), widened(b)
    return _checked(op, (a - np.fmod(a, b)) // b, "the quotient")


def power(op: Operator, a: Array, b: Array) -> Array:
    base, exponent = a.astype(np.float64), b.astype(np.float64)
    defined = (
        np.isfinite(base) & np.isfinite(exponent) & ((base > 0) | (base == 0) & (exponent > 0))
    )
    require(defined, "{} to the power {} is not defined", base, exponent)
    return np.asarray(base**exponent)


def _shift_amount(op: Operator, amount: Array) -> Array:
    out = op.outputs[0]
    valid = (amount >= 0) & (amount < out.dtype.bits)
    require(valid, f"shift {{}} is outside 0 to {out.dtype.bits - 1}", amount, shape=out.shape)
    return amount


def arithmetic_right_shift(op: Operator, x: Array, amount: Array) -> Array:
    result: Array = x >> _shift_amount(op, amount)
    if op.attributes["round"]:
        result = result + ((x >> np.maximum(amount - 1, 0)) & (amount > 0))
    return result


def logical_left_shift(op: Operator, x: Array, amount: Array) -> Array:
    return np.asarray(x << _shift_amount(op, amount))


def logical_right_shift(op: Operator, x: Array, amount: Array) -> Array:
    unsigned = f"u{x.itemsize}"
    return np.asarray(x.view(unsigned) >> _shift_amount(op, amount).astype(unsigned))


def absolute(op: Operator, x: Array) -> Array:
    return _checked(op, np.abs(widened(x)), "the magnitude")


def negate(op: Operator, x: Array, input_zp: Array, output_zp: Array) -> Array:
    dtype = op.outputs[0].dtype
    if dtype.is_float:
        return -widened(x)
    negated = fitted(input_zp.item() - widened(x), DType.INT32, "the negation")
    return np.asarray(np.clip(negated + output_zp.item(), *dtype.limits))


def clz(op: Operator, x: Array) -> Array:
    return np.asarray(32 - np.frexp(x.view(np.uint32).astype(np.float64))[1])


def precisely(function: Callable[[Array], Array]) -> Kernel:
    """A float function computed in float64, so that its result is rounded only once."""
    return lambda op, x: function(x.astype(np.float64))


def _direct(function: Callable[..., Array]) -> Kernel:
    return lambda op, *operands: function(*operands)


def _comparison(function: np.ufunc) -> Kernel:
    return lambda op, a, b: function(comparable(a), comparable(b))


KERNELS: dict[Op, Kernel] = {
    Op.ADD: add,
    Op.SUB: sub,
    Op.MUL: mul,
    Op.INTDIV: intdiv,
    Op.POW: power,
    Op.MAXIMUM: lambda op, a, b: maximum_for(op)(comparable(a), comparable(b)),
    Op.MINIMUM: lambda op, a, b: minimum_for(op)(comparable(a), comparable(b)),
    Op.ARITHMETIC_RIGHT_SHIFT: arithmetic_right_shift,
    Op.LOGICAL_LEFT_SHIFT: logical_left_shift,
    Op.LOGICAL_RIGHT_SHIFT: logical_right_shift,
    Op.BITWISE_AND: _direct(np.bitwise_and),
    Op.BITWISE_OR: _direct(np.bitwise_or),
    Op.BITWISE_XOR: _direct(np.bitwise_xor),
    Op.BITWISE_NOT: _direct(np.invert),
    Op.LOGICAL_AND: _direct(np.logical_and),
    Op.LOGICAL_OR: _direct(np.logical_or),
    Op.LOGICAL_XOR: _direct(np.logical_xor),
    Op.LOGICAL_NOT: _direct(np.logical_not),
    Op.ABS: absolute,
    Op.NEGATE: negate,
    Op.CLZ: clz,
    Op.CEIL: lambda op, x: np.ceil(widened(x)),
    Op.FLOOR: lambda op, x: np.floor(widened(x)),
    Op.RECIPROCAL: lambda op, x: 1 / widened(x),
    Op.RSQRT: lambda op, x: 1 / np.sqrt(widened(x)),
    Op.EXP: precisely(np.exp),
    Op.LOG: precisely(np.log),
    Op.SIN: precisely(np.sin),
    Op.COS: precisely(np.cos),
    Op.SELECT: _direct(np.where),
    Op.EQUAL: _comparison(np.equal),
    Op.GREATER: _comparison(np.greater),
    Op.GREATER_EQUAL: _comparison(np.greater_equal),
}
