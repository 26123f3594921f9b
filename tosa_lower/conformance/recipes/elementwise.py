"""Tests of the operators that work element by element."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, row_recipe
from tosa_lower.tosa_ir import DType, NanMode, Op, Value
from tosa_lower.tosa_ir.rules import elementwise as rules
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

# Odd sizes leave a tail after any vector width. Each operand is broadcast, along each kind of axis.
_BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "rank0": ((), ()),
    "scalar_left": ((1, 1), (7, 37)),
    "scalar_right": ((3, 5, 19), (1, 1, 1)),
    "channels": ((2, 5, 5, 5), (1, 1, 1, 5)),
    "crossed": ((2, 1, 3, 1, 5, 1), (1, 3, 3, 2, 1, 7)),
}
SHIFTS = (Op.ARITHMETIC_RIGHT_SHIFT, Op.LOGICAL_LEFT_SHIFT, Op.LOGICAL_RIGHT_SHIFT)
_NOT_ELEMENTWISE_TESTS = (Op.CAST, Op.VARIABLE_READ, Op.VARIABLE_WRITE)
_DOMAINS = {Op.EXP: 9, Op.SIGMOID: 9, Op.TANH: 5, Op.ERF: 4, Op.SIN: 7, Op.COS: 7}
_INT32_MIN, _INT32_MAX = DType.INT32.limits


def _fits_int32(numbers: Array) -> Array:
    return (numbers >= _INT32_MIN) & (numbers <= _INT32_MAX)


def definedness(op: Op, dtype: DType, shift: int) -> Callable[[Array, Array], Array] | None:
    """Which pairs of operands have a result that the specification defines."""
    if op is Op.POW:
        return lambda x, y: np.isfinite(x) & (np.abs(y) <= 8) & ((x > 0) | (x == 0) & (y > 0))
    if dtype is not DType.INT32 or (op is Op.MUL and not shift):
        return None
    return {
        Op.ADD: lambda x, y: _fits_int32(x + y),
        Op.SUB: lambda x, y: _fits_int32(x - y),
        Op.MUL: lambda x, y: _fits_int32((((x * y) >> (shift - 1)) + 1) >> 1),
        Op.INTDIV: lambda x, y: (y != 0) & ((x != _INT32_MIN) | (y != -1)),
    }.get(op)


def _pairs(d: Draft, op: Op, dtype: DType, shift: int) -> tuple[Array, Array]:
    """Each edge with each other (for 8 bits, each code), then random and nearly equal pairs."""
    left = samples.every_code(dtype) if dtype is DType.INT8 else samples.edges(dtype, True)
    right = np.arange(dtype.bits) if op in SHIFTS else left
    x, y = (grid.ravel() for grid in np.meshgrid(left, right))
    more_x, more_y = (samples.anything(d.rng, dtype, (1001,)) for _ in range(2))
    if op in SHIFTS:
        more_y = d.rng.choice(right, more_x.size)
    elif op is Op.MUL and shift:  # an odd multiple of half the divisor is a tie
        half = min(shift - 1, 30)
        more_y[:400] = d.rng.choice([-1, 1], 400) << half
        more_x[:400] = (
            ((2 * d.rng.integers(-50, 50, 400) + 1) << (shift - 1 - half)) + np.arange(400) % 3 - 1
        )
        more_x = more_x.clip(_INT32_MIN, _INT32_MAX)
    elif dtype.is_integer:
        more_y[:300] = (more_x[:300] + np.arange(300) % 3 - 1).clip(*dtype.limits)
    return np.concatenate([x, more_x]), np.concatenate([y, more_y])


def _binary(
    d: Draft, op: Op, row: Row, shapes: tuple[Shape, Shape] | None, attributes: dict[str, Any]
) -> Value:
    dtype, shift = row.input, attributes.get("shift", 0)
    defined = definedness(op, dtype, shift)
    if shapes is None:
        x, y = _pairs(d, op, dtype, shift)
        if defined:
            x, y = x[defined(x, y)], y[defined(x, y)]
    else:
        x, y = (samples.anything(d.rng, dtype, shape) for shape in shapes)
        if op in SHIFTS:
            y = y % dtype.bits
        elif op is Op.POW:
            x, y = (samples.moderate(d.rng, dtype, shape, 3) for shape in shapes)
            x = np.abs(x) + (x == 0)
        elif defined:
            x, y = x >> 2, (y >> 2) | 1
    if attributes.get("dynamic"):
        attributes = {"shift": d.parameter(shift, DType.INT8, dynamic=True)}
    # Backends have separate code for a constant operand, so the broadcast one is often constant.
    constant = shapes is not None and y.size in (1, 5) and y.ndim > 0
    operands = d.feed(x, dtype), d.const(y, dtype) if constant else d.feed(y, dtype)
    result: Value = d.apply(op, *operands, **attributes)
    return result


def _binary_settings(op: Op, dtype: DType) -> dict[str, dict[str, Any]]:
    if op is Op.ARITHMETIC_RIGHT_SHIFT:
        return {"round": {"round": True}}
    if op is Op.MUL and dtype is DType.INT32:
        shifts = {f"shift{n}": {"shift": n} for n in (1, 7, 15, 30, 31, 32, 47, 62)}
        return shifts | {"dynamic": {"shift": 9, "dynamic": True}}
    if op in (Op.MAXIMUM, Op.MINIMUM) and dtype.is_float:
        return {"ignore_nan": {"nan_mode": NanMode.IGNORE}}
    return {}


def _unary_inputs(d: Draft, op: Op, dtype: DType, shape: Shape | None) -> Array:
    if shape is not None:
        x = samples.anything(d.rng, dtype, shape)
    elif dtype.is_integer and dtype.bits in (8, 16):
        x = samples.every_code(dtype)
    else:
        parts = [samples.edges(dtype, True), samples.anything(d.rng, dtype, (1500,))]
        if dtype.is_float:
            parts.append(samples.moderate(d.rng, dtype, (1501,), _DOMAINS.get(op, 40)))
        elif dtype is DType.INT32:
            parts += [(1 << np.arange(31)) - step for step in (0, 1)]
        x = np.concatenate(parts)
    if dtype is DType.INT32 and op in (Op.ABS, Op.NEGATE):
        return np.maximum(x, -_INT32_MAX)
    # Far from zero, the specification's bounds on these allow any result.
    return np.where(np.abs(x) > 64, np.sign(x), x) if op in (Op.SIN, Op.COS) else x


def _unary(d: Draft, op: Op, row: Row, shape: Shape | None) -> Value:
    result: Value = d.apply(op, d.feed(_unary_inputs(d, op, row.input, shape), row.input))
    return result


def _negate(
    d: Draft, op: Op, row: Row, choices: tuple[int, int], dynamic: bool, shape: Shape | None = None
) -> Value:
    x = d.feed(_unary_inputs(d, op, row.input, shape), row.input)
    input_zp, output_zp = (
        d.parameter(samples.zero_point(d.rng, row.input, choice), row.input, dynamic)
        for choice in choices
    )
    return d.negate(x, input_zp=input_zp, output_zp=output_zp)


def _clamp(d: Draft, op: Op, row: Row, bounds: tuple[float, float], nan_mode: NanMode) -> Value:
    x = d.feed(_unary_inputs(d, op, row.input, None), row.input)
    return d.clamp(x, *bounds, nan_mode)


def _clamp_recipes(row: Row) -> Iterator[Recipe]:
    low, high = row.input.limits if row.input.is_integer else (-np.inf, np.inf)
    ranges = {
        "relu": (0, high),
        "relu6": (0, 6),
        "negative": (low, -3),
        "point": (5, 5),
        "inner": (low + 3, high - 27) if row.input.is_integer else (-1.3, 2.7),
    }
    for (name, bounds), mode in product(ranges.items(), NanMode):
        if mode is NanMode.PROPAGATE or row.input.is_float:
            variant = name if mode is NanMode.PROPAGATE else f"{name}_ignore_nan"
            yield row_recipe(Op.CLAMP, row, variant, _clamp, bounds, mode)


def _select(d: Draft, op: Op, row: Row, shapes: tuple[Shape, Shape, Shape]) -> Value:
    branches = [d.sample(row.input, shape, specials=True) for shape in shapes[1:]]
    return d.select(d.sample(DType.BOOL, shapes[0]), *branches)


def _table(d: Draft, op: Op, row: Row, style: str) -> Value:
    dtype = row.input
    high = dtype.limits[1]
    size = 256 if dtype is DType.INT8 else 513
    if style == "curve":
        entries = np.rint(np.tanh(np.linspace(-4, 4, size)) * high)
    else:
        entries = samples.table(d.rng, dtype)
    x = d.feed(d.rng.permutation(samples.every_code(dtype)).reshape(4, -1, 8), dtype)
    return d.table(x, d.parameter(entries, dtype, style == "dynamic"))


def recipes() -> Iterator[Recipe]:
    for op, signature in OPERATORS.items():
        for row in signature.rows:
            if op is Op.SELECT:
                for name, (left, right) in _BROADCASTS.items():
                    yield row_recipe(op, row, name, _select, (left, right, left))
                yield row_recipe(op, row, "same", _select, ((9, 61),) * 3)
                yield row_recipe(op, row, "else_widest", _select, ((1, 9), (1, 1), (7, 9)))
            elif op is Op.MUL or signature.rule is rules.broadcast:
                for name, shapes in {"pairs": None, **_BROADCASTS}.items():
                    yield row_recipe(op, row, name, _binary, shapes, {})
                for name, attributes in _binary_settings(op, row.input).items():
                    yield row_recipe(op, row, name, _binary, None, attributes)
            elif signature.rule is rules.same_shape and op not in _NOT_ELEMENTWISE_TESTS:
                for name, shape in {
                    "edges": None,
                    "rank0": (),
                    "rank6": (2, 3, 1, 2, 3, 5),
                }.items():
                    yield row_recipe(op, row, name, _unary, shape)
            elif op is Op.NEGATE:
                yield row_recipe(op, row, "edges", _negate, (2, 2), False)
                yield row_recipe(op, row, "rank1", _negate, (3, 2), False, (7,))
                yield row_recipe(op, row, "dynamic", _negate, (3, 3), True, (9, 33))
                for choices in product((0, 1, 3), repeat=2) if row.input is DType.INT8 else ():
                    yield row_recipe(op, row, "zp{}{}".format(*choices), _negate, choices, False)
            elif op is Op.CLAMP:
                yield from _clamp_recipes(row)
            elif op is Op.TABLE:
                for style in ("random", "curve", "dynamic"):
                    yield row_recipe(op, row, style, _table, style)
