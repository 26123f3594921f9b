"""Operators that do nothing, or give a constant, or only look as if they did."""

from collections.abc import Callable, Iterator

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted, row_recipe
from tosa_lower.conformance.recipes.elementwise import SHIFTS, definedness
from tosa_lower.conformance.recipes.operands import BINARY
from tosa_lower.tosa_ir import DType, NanMode, Op, ResizeMode, RoundingMode, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

Form = Callable[[Draft, Value], Value]

_LENGTH = 101
_IMAGE = (1, 4, 4, 1)
_IDENTITY_TABLE = np.arange(-128, 128)


def _inviting(op: Op, dtype: DType) -> dict[str, float]:
    """The constants for which a compiler has a rule, or might think that it has."""
    if dtype is DType.BOOL:
        return {"false": 0, "true": 1}
    if op in SHIFTS:
        return {"zero": 0, "one": 1, "greatest": dtype.bits - 1}
    common: dict[str, float] = {"zero": 0, "one": 1, "minus_one": -1}
    if op is Op.POW:
        return {**common, "two": 2, "half": 0.5}
    if op in (Op.MUL, Op.INTDIV):
        return {**common, "four": 4, **({"seven": 7} if op is not Op.MUL or dtype.is_float else {})}
    if op.name.startswith("BITWISE"):
        return common
    least, greatest = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    if op in (Op.ADD, Op.SUB):
        return common if dtype.is_float else {**common, "least": least}
    return {
        "zero": 0,
        "least": least,
        "greatest": greatest,
        **({"nan": np.nan} if dtype.is_float else {}),
    }


def _partners(d: Draft, op: Op, dtype: DType, number: float, side: int, shift: int) -> Array:
    """Edge cases for the other operand, where `number` is the operand on `side`."""
    x = np.concatenate([samples.edges(dtype, True), samples.anything(d.rng, dtype, (_LENGTH,))])
    if op in SHIFTS and side == 0:
        x = x % dtype.bits
    if defined := definedness(op, dtype, shift):
        fixed = np.full(x.shape, number, x.dtype)
        x = x[defined(x, fixed) if side else defined(fixed, x)]
    return np.resize(x, (1, _LENGTH)) if x.size else x


def _with_constant(d: Draft, op: Op, row: Row, number: float, shift: int = 0) -> list[Value]:
    """On each side: as one element, as a splat that widens the result, and with one exception."""
    results, attributes = [], {"shift": shift} if shift else {}
    for side in (1, 0):
        partners = _partners(d, op, row.input, number, side, shift)
        if not partners.size:
            continue
        x = d.feed(partners, row.input)
        constants = [np.full((1, 1), number), np.full((2, _LENGTH), number)][: 1 + side]
        if side and row.input is not DType.BOOL:
            constants.append(np.full((1, _LENGTH), number))
            constants[-1][0, -1] = 1 if number == 0 or op is Op.INTDIV else 0
            d.arrays[-1][0, -1] = -3 if op is Op.SUB else 3
        for array in constants:
            operands = [x, d.const(array, row.input)]
            results.append(d.apply(op, *operands[:: 1 if side else -1], **attributes))
    return results


def _with_itself(d: Draft, op: Op, row: Row) -> Value:
    x = np.concatenate(
        [samples.edges(row.input, True), samples.anything(d.rng, row.input, (_LENGTH,))]
    )
    if op in SHIFTS:
        x = x % row.input.bits
    if defined := definedness(op, row.input, 0):
        x = x[defined(x, x)]
    value = d.feed(x, row.input)
    result: Value = d.apply(op, value, value)
    return result


def _binary_recipes() -> Iterator[Recipe]:
    for op in BINARY:
        for row in OPERATORS[op].rows:
            if row.input is DType.BF16:
                continue
            yield row_recipe(op, row, "with_itself", _with_itself, kind="compiler")
            if row.input in (DType.INT16, DType.FP16) and op not in (Op.MUL, Op.ADD):
                continue
            for name, number in _inviting(op, row.input).items():
                yield row_recipe(op, row, f"with_{name}", _with_constant, number, kind="compiler")
    (row,) = OPERATORS[Op.MUL].rows_by_input[DType.INT32]
    for shift in (1, 7, 30):
        numbers = {"one": 1, "minus_one": -1, "unit": 1 << shift, "half": 1 << (shift - 1)}
        for name, number in numbers.items():
            variant = f"shift{shift}_with_{name}"
            yield row_recipe(Op.MUL, row, variant, _with_constant, number, shift, kind="compiler")


def _selected(mask: Array) -> Form:
    return lambda d, x: d.select(d.const(mask, DType.BOOL), x, d.sample(x.dtype, (1, 1, 4, 3)))


def _gathered(indices: list[int]) -> Form:
    return lambda d, x: d.gather(d.reshape(x, (1, 4, 4)), d.const([indices]))


def _scattered(indices: list[int]) -> Form:
    return lambda d, x: d.scatter(
        d.reshape(x, (1, 4, 4)), d.const([indices]), d.sample(x.dtype, (1, len(indices), 4))
    )


def _resized(mode: ResizeMode, scale: int, offset: int) -> Form:
    """The size stays the same."""
    both = (offset, offset)
    return lambda d, x: d.resize(x, scale=(scale,) * 4, offset=both, border=both, mode=mode)


def _rescaled(multiplier: int, shift: int, dtype: DType = DType.INT8, **options: object) -> Form:
    return lambda d, x: d.apply(Op.RESCALE, x, dtype, multiplier, shift, **options)


def _unit_rescales() -> dict[str, Form]:
    unit = 1 << 30, 30
    return {
        "unit": _rescaled(*unit),
        "unit_same_zero_points": _rescaled(*unit, input_zp=9, output_zp=9),
        "unit_other_zero_points": _rescaled(*unit, input_zp=-9, output_zp=20),
        "unit_widening": _rescaled(*unit, DType.INT16, input_zp=-128),
        "unit_from_unsigned": _rescaled(*unit, input_unsigned=True),
        "unit_to_unsigned": _rescaled(*unit, output_unsigned=True),
        "unit_scale16": _rescaled(1 << 14, 14, scale32=False, output_zp=1),
        "nearly_unit": _rescaled((1 << 30) + (1 << 23), 30),
        "half": _rescaled(1 << 30, 31),
        "quarter_double": _rescaled(1 << 30, 32, rounding_mode=RoundingMode.DOUBLE_ROUND),
        "zero": _rescaled(0, 30, input_zp=5, output_zp=-17),
        "unit_but_last_channel": lambda d, x: d.rescale(
            x, x.dtype, [1 << 30] * 15 + [3 << 29], [30] * 16
        ),
        "same_multipliers": lambda d, x: d.rescale(x, x.dtype, [1 << 30] * 16, [30] * 9 + [31] * 7),
    }


_NEAREST, _BILINEAR = ResizeMode.NEAREST, ResizeMode.BILINEAR
_MOVES: dict[Op, dict[str, Form]] = {
    Op.TRANSPOSE: {
        "identity": lambda d, x: d.transpose(x, (0, 1, 2, 3)),
        "unit_axes": lambda d, x: d.transpose(x, (3, 1, 0, 2)),
        "same_shape": lambda d, x: d.transpose(x, (0, 2, 1, 3)),
        "unit_axes_and_more": lambda d, x: d.transpose(x, (2, 0, 3, 1)),
    },
    Op.RESHAPE: {"same_shape": lambda d, x: d.reshape(x, x.shape)},
    Op.SLICE: {"whole": lambda d, x: d.slice(x, (0, 0, 0, 0), x.shape)},
    Op.TILE: {
        "once": lambda d, x: d.tile(x, (1, 1, 1, 1)),
        "unit_axes": lambda d, x: d.tile(x, (2, 1, 1, 3)),
    },
    Op.PAD: {"nothing": lambda d, x: d.pad(x, [(0, 0)] * 4, 7)},
    Op.REVERSE: {"unit_axis": lambda d, x: d.reverse(x, 3)},
    Op.CONCAT: {
        "with_itself": lambda d, x: d.concat([x, x, x], 2),
        "with_zeros": lambda d, x: d.concat([d.const(np.zeros(x.shape), x.dtype), x], 3),
    },
    Op.SELECT: {
        "always": _selected(np.ones((1, 1, 1, 1))),
        "never": _selected(np.zeros((2, 4, 4, 3))),
        "all_but_last": _selected((np.arange(16) < 15).reshape(_IMAGE)),
        "same_branches": lambda d, x: d.select(d.sample(DType.BOOL, (2, 4, 4, 3)), x, x),
    },
    Op.GATHER: {
        "in_order": _gathered([0, 1, 2, 3]),
        "ends_in_order": _gathered([0, 2, 1, 3]),
        "a_range": _gathered([1, 2, 3]),
        "one_row": _gathered([2, 2, 2, 2]),
    },
    Op.SCATTER: {"every_row": _scattered([0, 2, 1, 3]), "a_range": _scattered([1, 2])},
    Op.MAX_POOL2D: {
        "1x1": lambda d, x: d.max_pool2d(x, kernel=(1, 1)),
        "1x1_strided": lambda d, x: d.max_pool2d(x, kernel=(1, 1), stride=(3, 1)),
        "same_size": lambda d, x: d.max_pool2d(x, kernel=(2, 1), pad=(1, 0, 0, 0)),
    },
    Op.REDUCE_MAX: {"unit_axis": lambda d, x: d.reduce_max(x, 3)},
    Op.ARGMAX: {"unit_axis": lambda d, x: d.argmax(x, 3)},
}
_RESIZES: dict[str, Form] = {
    f"{mode.name.lower()}_{name}": _resized(mode, scale, offset)
    for mode in ResizeMode
    for name, scale, offset in (("unit", 1, 0), ("4_by_4", 4, 0), ("shifted", 4, 3))
}
_INT8: dict[Op, dict[str, Form]] = {
    Op.RESCALE: _unit_rescales(),
    Op.RESIZE: _RESIZES,
    Op.CLAMP: {
        "whole_range": lambda d, x: d.clamp(x, -128, 127),
        "all_but_least": lambda d, x: d.clamp(x, -127, 127),
        "all_but_greatest": lambda d, x: d.clamp(x, -128, 126),
    },
    Op.TABLE: {
        "identity": lambda d, x: d.table(x, _IDENTITY_TABLE),
        "identity_but_one": lambda d, x: d.table(
            x, np.where(_IDENTITY_TABLE == 37, 0, _IDENTITY_TABLE)
        ),
        "relu": lambda d, x: d.table(x, np.maximum(_IDENTITY_TABLE, 0)),
        "splat": lambda d, x: d.table(x, np.full(256, -5)),
    },
    Op.AVG_POOL2D: {
        "1x1": lambda d, x: d.avg_pool2d(x, kernel=(1, 1), input_zp=3, output_zp=3),
        "1x1_other_zero_points": lambda d, x: d.avg_pool2d(x, kernel=(1, 1), input_zp=3),
    },
}
_INT16: dict[Op, dict[str, Form]] = {
    Op.CLAMP: {"range_of_int8": lambda d, x: d.clamp(x, -128, 127)},
    Op.RESCALE: {"unit_narrowing": _rescaled(1 << 30, 30)},
    Op.TABLE: {
        "straight": lambda d, x: d.table(x, np.minimum(np.arange(-256, 257) * 128, 32767)),
        "splat": lambda d, x: d.table(x, np.full(513, -5)),
    },
}
_FLOAT_MAX = samples.float_format(DType.FP32)[2]
_FP32: dict[Op, dict[str, Form]] = {
    Op.CLAMP: {
        "whole_range": lambda d, x: d.clamp(x, -np.inf, np.inf),
        "whole_range_ignore_nan": lambda d, x: d.clamp(x, -np.inf, np.inf, NanMode.IGNORE),
        "finite_range": lambda d, x: d.clamp(x, -_FLOAT_MAX, _FLOAT_MAX),
    },
}


def every_value(d: Draft, dtype: DType) -> Value:
    """An image with every code of an 8-bit type, or the edge cases of a wider one."""
    if dtype is DType.INT8:
        return d.feed(samples.spanning(d.rng, *dtype.limits, (1, 4, 4, 16)), dtype)
    return d.sample(dtype, (1, 4, 4, 16), specials=True)


def _move(d: Draft, form: Form, dtype: DType) -> Value:
    return form(d, d.feed(d.rng.permutation(np.arange(-8, 8) * 15).reshape(_IMAGE), dtype))


def _on_every_value(d: Draft, form: Form, dtype: DType) -> Value:
    return form(d, every_value(d, dtype))


def recipes() -> Iterator[Recipe]:
    yield from _binary_recipes()
    for draft, dtype, table in (
        (_move, DType.INT8, _MOVES),
        (_move, DType.FP32, {Op.TRANSPOSE: _MOVES[Op.TRANSPOSE], Op.RESIZE: _RESIZES}),
        (_on_every_value, DType.INT8, _INT8),
        (_on_every_value, DType.INT16, _INT16),
        (_on_every_value, DType.FP32, _FP32),
    ):
        for op, forms in table.items():
            for name, form in forms.items():
                yield drafted("compiler", op.name, f"{dtype}_{name}", draft, form, dtype)
