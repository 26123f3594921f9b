"""The steps of an elementwise chain that take more than one of Python's operators.

Every vector has int32 lanes, which may hold the bits of float32s. A step that can fail a REQUIRE
also gives the lanes in which it does. No operand can make a step read outside its table.
"""

from collections.abc import Callable

import numpy as np

from tosa_lower.reference_runner.compiled.language import Expr, intrinsic, literal, splat, where
from tosa_lower.reference_runner.compiled.scaling import Scaler, ScalingForm
from tosa_lower.reference_runner.compiled.vectors import (
    INT32_MAX,
    INT32_MIN,
    clamp,
    gather,
    looked_up,
    product_bits,
    sum_overflows,
)

Checked = tuple[Expr, Expr]


def checked_add(a: Expr, b: Expr) -> Checked:
    return a + b, sum_overflows(a, b)


def checked_subtract(a: Expr, b: Expr) -> Checked:
    return a - b, ((a ^ b) & (a ^ (a - b))) < 0


def divide(a: Expr, b: Expr) -> Checked:
    """A float64 quotient of int32s truncates to the exact result."""
    failed = (b == 0) | ((a == INT32_MIN) & (b == -1))
    return (a.to(np.float64) / where(failed, 1, b).to(np.float64)).to(np.int32), failed


def shifted_product(a: Expr, b: Expr, shift: Expr) -> Checked:
    """a * b / 2^shift, halves up, for a shift from 1 to 63."""
    wide = (((a.to(np.int64) * b.to(np.int64)) >> ((shift - 1) & 63).to(np.int64)) + 1) >> 1
    return wide.to(np.int32), wide.to(np.int32).to(np.int64) != wide


def fitting_product(a: Expr, b: Expr, shift: int) -> Expr:
    """The same, for a shift of at most 32 and a result that is known to fit."""
    return product_bits(a, b, splat(1 << (shift - 1), np.int64, a.lanes), shift)


def fraction_product(a: Expr, b: Expr) -> Checked:
    """The same, for a shift of 31. Only -1 times -1 does not fit, and nothing else gives -1."""
    result = fitting_product(a, b, 31)
    return result, result == INT32_MIN


def require_fit(x: Expr, shift: Expr) -> Checked:
    return x, (shift < 32) & ((x >> ((shift - 1) & 31)) != (x >> 31))


def scale(x: Expr, multiplier: Expr, shift: Expr, form: ScalingForm) -> Expr:
    return Scaler(form, multiplier, shift)(x)


def scale_any_twice(x: Expr, multiplier: Expr, shift: Expr) -> Expr:
    """RESCALE's two roundings as the specification writes them, for any int32."""
    wide, by = x.to(np.int64), (shift & 63).to(np.int64)
    nudge = (((wide >> 63) | 1) << 30) * (shift > 31).to(np.int64)
    return ((wide * multiplier.to(np.int64) + ((1 << by) >> 1) + nudge) >> by).to(np.int32)


def wrap(x: Expr, bits: int) -> Expr:
    return (x << (32 - bits)) >> (32 - bits)


def _shifted(result: Expr, by: Expr, bits: int) -> Checked:
    return result, (by < 0) | (by >= bits)


def shift_left(x: Expr, by: Expr, bits: int) -> Checked:
    return _shifted(wrap(x << (by & 31), bits), by, bits)


def shift_right(x: Expr, by: Expr, bits: int) -> Checked:
    return _shifted(x >> (by & 31), by, bits)


def shift_right_rounding(x: Expr, by: Expr, bits: int) -> Checked:
    return _shifted((x >> (by & 31)) + (((x << 1) >> (by & 31)) & 1), by, bits)


def shift_right_logical(x: Expr, by: Expr, bits: int) -> Checked:
    kept = (2 << ((bits - 1 - by) & 31)) - 1
    return _shifted(wrap((x >> (by & 31)) & kept, bits), by, bits)


def leading_zeros(x: Expr) -> Expr:
    return intrinsic("ctlz", x, literal([0], bool))


def select(condition: Expr, yes: Expr, no: Expr) -> Expr:
    return where(condition != 0, yes, no)


def look_up(table: Expr, index: Expr, size: Expr) -> Checked:
    failed = (index < 0) | (index >= size)
    return gather(table, where(failed, 0, index), np.int32), failed


def look_up_word(table: Expr, code: Expr) -> Expr:
    """The table has 256 int32s, in the order of the codes' bits. So has the next, of int8s."""
    return gather(table, code & 255, np.int32)


def look_up_byte(table: Expr, code: Expr) -> Expr:
    return looked_up(table, code.to(np.int8))


def to_real(x: Expr) -> Expr:
    return x.to(np.float32)


def to_integer(bits: Expr) -> Checked:
    x = bits.view(np.float32)
    whole = clamp(intrinsic("rint", x), -(2.0**31), 2.0**31 - 128).to(np.int32)
    return where(x >= 2.0**31, INT32_MAX, whole), x != x


def on_reals(*operands_and_function: Expr | Callable[..., Expr]) -> Expr:
    """Apply the last argument to the others, which are read as float32."""
    *operands, function = operands_and_function
    assert callable(function)
    return function(*(x.view(np.float32) for x in operands if isinstance(x, Expr)))


def real_maximum(a: Expr, b: Expr) -> Expr:
    return where((a > b) | (a != a), a, b)


def real_minimum(a: Expr, b: Expr) -> Expr:
    return where((a < b) | (a != a), a, b)


def maximum_number(a: Expr, b: Expr) -> Expr:
    """This and the next ignore a NaN."""
    return where((a > b) | (b != b), a, b)


def minimum_number(a: Expr, b: Expr) -> Expr:
    return where((a < b) | (b != b), a, b)


def require_int16(x: Expr) -> Checked:
    return x, wrap(x, 16) != x


def floor(x: Expr) -> Expr:
    return intrinsic("floor", x)


def ceil(x: Expr) -> Expr:
    return intrinsic("ceil", x)
