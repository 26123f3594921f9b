"""Short sequences that equal something simpler in algebra, but not always in TOSA."""

from collections.abc import Iterator

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes.compilers.identities import Form, every_value
from tosa_lower.tosa_ir import DType, NanMode, Value

_IGNORE = NanMode.IGNORE


def _k(d: Draft, x: Value, number: float) -> Value:
    """A constant that can be combined with `x`."""
    return d.const(np.full([1] * len(x.shape), number), x.dtype)


def _other(d: Draft, x: Value) -> Value:
    return d.sample(x.dtype, x.shape, specials=True)


def _chosen(order: int) -> Form:
    def form(d: Draft, x: Value) -> Value:
        y = _other(d, x)
        return d.select(d.greater(x, y), *[x, y][::order])

    return form


def _rejoined(axis: int, starts: tuple[int, int], joined: int) -> Form:
    """Two slices that together are as large as the whole."""

    def form(d: Draft, x: Value) -> Value:
        along = np.arange(4) == axis
        size = np.where(along, 2, x.shape).tolist()
        return d.concat([d.slice(x, (along * start).tolist(), size) for start in starts], joined)

    return form


def _sliced_concat(start: int, size: int) -> Form:
    return lambda d, x: d.slice(
        d.concat([x, _other(d, x), _other(d, x)], 1), (0, start, 1, 0), (1, size, 3, 16)
    )


def _sliced_pad(start: int, size: int) -> Form:
    padding = [(0, 0), (2, 1), (0, 0), (0, 0)]
    return lambda d, x: d.slice(d.pad(x, padding, 9), (0, start, 0, 0), (1, size, 4, 16))


def _padded_twice(second: int) -> Form:
    rows, both = [(0, 0), (1, 2), (0, 0), (0, 0)], [(0, 0), (2, 0), (1, 1), (0, 0)]
    return lambda d, x: d.pad(d.pad(x, rows, 9), both, second)


def _transposed(first: tuple[int, ...], second: tuple[int, ...]) -> Form:
    return lambda d, x: d.transpose(d.transpose(d.reshape(x, (4, 4, 4, 4)), first), second)


_Forms = dict[str, dict[str, Form]]
_MOVES: _Forms = {
    "TRANSPOSE_TRANSPOSE": {
        "inverse": _transposed((0, 3, 1, 2), (0, 2, 3, 1)),
        "repeated": _transposed((0, 3, 1, 2), (0, 3, 1, 2)),
        "in_order": _transposed((1, 0, 2, 3), (0, 2, 3, 1)),
    },
    "TRANSPOSE_RESHAPE": {
        "to_the_first_shape": lambda d, x: d.reshape(d.transpose(x, (0, 3, 1, 2)), x.shape)
    },
    "RESHAPE_RESHAPE": {"and_back": lambda d, x: d.reshape(d.reshape(x, (16, 16)), x.shape)},
    "REVERSE_REVERSE": {
        "same_axis": lambda d, x: d.reverse(d.reverse(x, 1), 1),
        "other_axis": lambda d, x: d.reverse(d.reverse(x, 1), 2),
    },
    "SLICE_CONCAT": {
        "in_order": _rejoined(1, (0, 2), 1),
        "exchanged": _rejoined(1, (2, 0), 1),
        "overlapping": _rejoined(2, (0, 1), 2),
        "other_axis": _rejoined(1, (0, 2), 2),
    },
    "CONCAT_SLICE": {
        "one_part": _sliced_concat(4, 4),
        "within_a_part": _sliced_concat(9, 2),
        "across_parts": _sliced_concat(3, 4),
        "one_past_a_part": _sliced_concat(4, 5),
    },
    "PAD_SLICE": {
        "the_input": _sliced_pad(2, 4),
        "shifted": _sliced_pad(1, 4),
        "shifted_back": _sliced_pad(3, 4),
        "the_padding": _sliced_pad(0, 2),
    },
    "PAD_PAD": {"same_value": _padded_twice(9), "other_value": _padded_twice(0)},
}
_INT8: _Forms = {
    "NEGATE_NEGATE": {
        "plain": lambda d, x: d.negate(d.negate(x)),
        "zero_points": lambda d, x: d.negate(
            d.negate(x, input_zp=9, output_zp=-30), input_zp=-30, output_zp=9
        ),
    },
    "BITWISE_NOT_BITWISE_NOT": {"plain": lambda d, x: d.bitwise_not(d.bitwise_not(x))},
    "TABLE_ARGMAX": {"with_ties": lambda d, x: d.argmax(d.table(x, np.arange(-128, 128) // 64), 3)},
    "CLAMP_ARGMAX": {"with_ties": lambda d, x: d.argmax(d.clamp(x, -100, 20), 3)},
    "RESCALE_ARGMAX": {"with_ties": lambda d, x: d.argmax(d.rescale(x, x.dtype, 1 << 30, 36), 3)},
    "NEGATE_ARGMAX": {"plain": lambda d, x: d.argmax(d.negate(x), 3)},
}
_SHIFTED: _Forms = {
    "LOGICAL_LEFT_SHIFT_LOGICAL_RIGHT_SHIFT": {
        "and_back": lambda d, x: d.logical_right_shift(
            d.logical_left_shift(x, _k(d, x, 3)), _k(d, x, 3)
        )
    },
    "LOGICAL_LEFT_SHIFT_ARITHMETIC_RIGHT_SHIFT": {
        "and_back": lambda d, x: d.arithmetic_right_shift(
            d.logical_left_shift(x, _k(d, x, 3)), _k(d, x, 3)
        )
    },
    "ARITHMETIC_RIGHT_SHIFT_LOGICAL_LEFT_SHIFT": {
        "and_back": lambda d, x: d.logical_left_shift(
            d.arithmetic_right_shift(x, _k(d, x, 3)), _k(d, x, 3)
        )
    },
    **{
        f"{name.upper()}_{name.upper()}": {
            "past_the_width": lambda d, x, name=name: getattr(d, name)(  # type: ignore[misc]
                getattr(d, name)(x, _k(d, x, x.dtype.bits - 2)), _k(d, x, 3)
            )
        }
        for name in ("logical_left_shift", "logical_right_shift", "arithmetic_right_shift")
    },
}
_COMPARED: _Forms = {
    "GREATER_SELECT": {"greater": _chosen(1), "lesser": _chosen(-1)},
    "GREATER_LOGICAL_NOT": {"plain": lambda d, x: d.logical_not(d.greater(x, d.reverse(x, 0)))},
    "GREATER_EQUAL_LOGICAL_NOT": {
        "plain": lambda d, x: d.logical_not(d.greater_equal(x, _other(d, x)))
    },
    "LOGICAL_NOT_SELECT": {
        "plain": lambda d, x: d.select(
            d.logical_not(d.sample(DType.BOOL, x.shape)), x, _other(d, x)
        )
    },
    "MAXIMUM_MINIMUM": {
        "as_clamp": lambda d, x: d.minimum(d.maximum(x, _k(d, x, 0)), _k(d, x, 6)),
        "crossed": lambda d, x: d.minimum(d.maximum(x, _k(d, x, 6)), _k(d, x, 0)),
    },
    "MINIMUM_MAXIMUM": {
        "crossed": lambda d, x: d.maximum(d.minimum(x, _k(d, x, 0)), _k(d, x, 6)),
        "ignore_nan": lambda d, x: d.maximum(
            d.minimum(x, _k(d, x, 6), _IGNORE), _k(d, x, 0), _IGNORE
        ),
    },
}
_INT32: _Forms = {
    "INTDIV_MUL": {"and_back": lambda d, x: d.mul(d.intdiv(x, _k(d, x, 8)), _k(d, x, 8))},
    "MUL_INTDIV": {"and_back": lambda d, x: d.intdiv(d.mul(x, _k(d, x, 6)), _k(d, x, 6))},
    "MUL_MUL": {"and_back": lambda d, x: d.mul(d.mul(x, _k(d, x, 1), 3), _k(d, x, 8))},
    "MUL_ARITHMETIC_RIGHT_SHIFT": {
        "wrapping": lambda d, x: d.arithmetic_right_shift(
            d.mul(x, _k(d, x, 77)), _k(d, x, 4), True
        ),
        "unrounded": lambda d, x: d.arithmetic_right_shift(d.mul(x, _k(d, x, 3)), _k(d, x, 2)),
    },
}
_FP32: _Forms = {
    "LOG_EXP": {"and_back": lambda d, x: d.exp(d.log(d.clamp(x, -9, 9)))},
    "FLOOR_CEIL": {"plain": lambda d, x: d.ceil(d.floor(x))},
    "FLOOR_CAST": {
        "plain": lambda d, x: d.cast(d.floor(d.clamp(x, -300, 300, _IGNORE)), DType.INT8)
    },
    "NEGATE_ABS": {"plain": lambda d, x: d.abs(d.negate(x))},
    "ABS_NEGATE": {"plain": lambda d, x: d.negate(d.abs(x))},
    "MAX_POOL2D_CLAMP": {
        "ignore_nan": lambda d, x: d.clamp(d.max_pool2d(x, kernel=(2, 2)), 0, 6, _IGNORE)
    },
    "CLAMP_MAX_POOL2D": {
        "ignore_nan": lambda d, x: d.max_pool2d(d.clamp(x, -1, 6, _IGNORE), kernel=(2, 2))
    },
}


def _sequence(d: Draft, form: Form, dtype: DType) -> Value:
    x = every_value(d, dtype)
    if dtype.is_float:
        samples.scatter_into(d.rng, d.arrays[-1], np.full(16, np.nan))
    return form(d, x)


def recipes() -> Iterator[Recipe]:
    for dtype, tables in (
        (DType.INT8, (_MOVES, _INT8, _SHIFTED)),
        (DType.INT32, (_INT32, _SHIFTED, _COMPARED)),
        (DType.FP32, (_FP32, _COMPARED)),
    ):
        for subject, forms in (entry for table in tables for entry in table.items()):
            for name, form in forms.items():
                yield drafted("compiler", subject, f"{dtype}_{name}", _sequence, form, dtype)
