"""Steps for the operators that work element by element."""

from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.fuzzing.growth import Growth
from tosa_lower.rescale import scale16, scale32
from tosa_lower.tosa_ir import DType, Op, RoundingMode, Value
from tosa_lower.tosa_ir.rules.elementwise import broadcast, same_shape
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

_SHIFTS = (Op.ARITHMETIC_RIGHT_SHIFT, Op.LOGICAL_LEFT_SHIFT, Op.LOGICAL_RIGHT_SHIFT)


def unary(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    return graph.apply(op, x)


def binary(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    operands = [x, graph.partner(x, x.dtype)]
    if graph.chance(0.3):
        operands.reverse()
    if op in (Op.MAXIMUM, Op.MINIMUM):
        return graph.apply(op, *operands, nan_mode=graph.nan_mode(x.dtype))
    if op is Op.MUL and x.dtype is DType.INT32 and graph.chance(0.5):
        return graph.apply(op, *operands, shift=graph.one_of([1, 8, 31, graph.integer(1, 63)]))
    return graph.apply(op, *operands)


def _small_operand(graph: Growth, x: Value, choices: Array, neutral: int) -> Value:
    shape = graph.broadcast_shape(x)
    numbers = graph.rng.choice(choices, () if graph.chance(graph.habits.splats) else shape)
    return graph.holding(np.full(shape, neutral if graph.goes_neutral() else numbers), x.dtype)


def shift(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    amounts = _small_operand(graph, x, np.arange(x.dtype.bits), neutral=0)
    rounding = {"round": graph.chance(0.5)} if op is Op.ARITHMETIC_RIGHT_SHIFT else {}
    return graph.apply(op, x, amounts, **rounding)


def intdiv(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    if graph.chance(0.3):
        return binary(graph, op, row, x)
    sizes = np.array([1, 2, 3, 4, 7, 8, 10, 255, 256, 65536])
    return graph.intdiv(x, _small_operand(graph, x, np.append(sizes, -sizes), neutral=1))


def power(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    exponents = np.array([-2, -1, -0.5, 0, 0.5, 1.5, 2, 3])
    return graph.pow(_positive(graph, x), _small_operand(graph, x, exponents, neutral=1))


def _positive(graph: Growth, x: Value) -> Value:
    return graph.abs(x) if (graph.known[x] < 0).any() else x


def of_positive(graph: Growth, op: Op, row: Row, x: Value) -> Any:
    return graph.apply(op, _positive(graph, x) if graph.chance(0.7) else x)


def select(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    if x.dtype is DType.BOOL and graph.chance(0.8):  # as the condition
        dtype = graph.one_of(OPERATORS[op].rows).input
        return graph.select(x, graph.partner(x, dtype), graph.partner(x, dtype))
    first, second = [x, graph.partner(x, x.dtype)][:: graph.one_of([1, -1])]
    return graph.select(graph.partner(x, DType.BOOL), first, second)


def negate(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    return graph.negate(x, input_zp=graph.zero_point(x.dtype), output_zp=graph.zero_point(x.dtype))


def clamp(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    """The bounds lie among the elements, at the type's ends, or beyond an earlier CLAMP's."""
    if x.dtype.is_float:
        greatest = graph.one_of([samples.float_format(x.dtype)[2], np.inf])
        ends = [-greatest, greatest]
    else:
        ends = list(x.dtype.limits)
    if not graph.goes_neutral():
        present = graph.known[x].astype(np.float64).ravel()
        others = graph.numbers(x.dtype, (4,), summed=True)
        choices = [*graph.rng.choice(present, 4), *others, 0, 0, *ends]
        ends = sorted(graph.one_of([n for n in choices if n == n]) for _ in ends)
    return graph.clamp(x, ends[0], ends[1], graph.nan_mode(x.dtype))


def table(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    count, (low, high) = 256 if x.dtype is DType.INT8 else 513, x.dtype.limits
    if graph.goes_neutral():
        return graph.table(x, np.linspace(low, high, count).round())
    half = 1 if x.dtype is DType.INT8 else 2  # the step between int16 entries must fit int16
    return graph.table(x, samples.between(graph.rng, low // half, high // half, (count,)))


def cast(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    return graph.cast(x, row.output)


def _scales(graph: Growth, largest: float, dtype: DType, count: int) -> Array:
    """Mostly such that the results fill `dtype`, with a few that saturate."""
    room = min(dtype.limits[1], 1 << graph.integer(12, 28))
    scales = room / max(largest, 1) * 2 ** graph.rng.uniform(-2, 1, count)
    if graph.goes_neutral():  # powers of two have the most ties
        return np.ones(count) if graph.chance(0.4) else 2 ** np.floor(np.log2(scales))
    return np.asarray(scales)


def rescale(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    is_wide = x.dtype is not DType.INT48 and graph.chance(0.8)
    modes = [RoundingMode.SINGLE_ROUND] * 8
    if is_wide and graph.target.has("doubleround"):
        modes += [RoundingMode.DOUBLE_ROUND] * 8
    if graph.target.has("inexactround"):
        modes.append(RoundingMode.INEXACT_ROUND)
    can_be_unsigned = max(x.dtype.bits, row.output.bits) <= 16
    unsigned = graph.one_of(["input", "output"]) if can_be_unsigned and graph.chance(0.15) else ""
    sides: dict[str, Any] = {}
    for side, dtype in (("input", x.dtype), ("output", row.output)):
        sides[f"{side}_zp"], sides[f"{side}_unsigned"] = graph.zero_point(dtype), side == unsigned
        if side == unsigned and (dtype is DType.INT8 or graph.chance(0.5)):
            sides[f"{side}_zp"] -= dtype.limits[0]
    largest = np.abs(graph.known[x].astype(np.float64) - sides["input_zp"]).max()
    scales = _scales(graph, largest, row.output, x.shape[-1] if x.rank and graph.chance(0.4) else 1)
    multiplier, places = (scale32 if is_wide else scale16)(scales)
    mode = graph.one_of(modes)
    return graph.rescale(
        x, row.output, multiplier, places, scale32=is_wide, rounding_mode=mode, **sides
    )


STEPS = {
    **{op: unary for op in Op if OPERATORS[op].rule is same_shape and op <= Op.IDENTITY},
    **{op: binary for op in Op if OPERATORS[op].rule is broadcast},
    **dict.fromkeys(_SHIFTS, shift),
    **dict.fromkeys((Op.LOG, Op.RSQRT), of_positive),
    Op.MUL: binary,
    Op.INTDIV: intdiv,
    Op.POW: power,
    Op.SELECT: select,
    Op.NEGATE: negate,
    Op.CLAMP: clamp,
    Op.TABLE: table,
    Op.CAST: cast,
    Op.RESCALE: rescale,
}
