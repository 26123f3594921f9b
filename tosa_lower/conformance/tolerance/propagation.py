"""Carrying intervals through a graph, so that each operator's allowance adds to its operands'."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tosa_lower.conformance.samples import float_format
from tosa_lower.conformance.stepping import NO_FUNCTIONS
from tosa_lower.conformance.tolerance import pointwise, sums
from tosa_lower.conformance.tolerance.floats import Interval, around, flushed, hull
from tosa_lower.reference_runner.evaluator import CustomFunctions, Evaluator
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.reference_runner.ops.quantization import output_range, zero_points
from tosa_lower.tosa_ir import Block, DType, Graph, Limits, Op, Operator, RoundingMode, Value
from tosa_lower.tosa_ir.rules.elementwise import broadcast
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

RESIZE_ULPS, RESIZE_SHARE = 20.0, 0.006

# These keep every bit, the sign of a zero included.
MOVING = frozenset(
    {Op.CONST, Op.CONST_SHAPE, Op.IDENTITY, Op.COND_IF, Op.WHILE_LOOP, Op.GATHER, Op.SCATTER}
    | {Op.CONCAT, Op.PAD, Op.RESHAPE, Op.REVERSE, Op.SLICE, Op.TILE, Op.TRANSPOSE}
)
_INCREASING = MOVING | {Op.CLAMP, Op.MAX_POOL2D, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.RESCALE}
# Monotone in each operand, so that the extremes lie at corners.
_MONOTONE = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.MAXIMUM, Op.MINIMUM, Op.NEGATE, Op.ABS, Op.CAST, Op.SELECT}
    | {Op.GREATER, Op.GREATER_EQUAL, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_NOT}
)


def is_inexact(operator: Operator) -> bool:
    if operator.op is Op.RESCALE:
        return bool(operator.attributes["rounding_mode"] == RoundingMode.INEXACT_ROUND)
    is_exact = operator.op in MOVING or operator.op is Op.CUSTOM
    return not is_exact and operator.outputs[0].dtype.is_float


def _point(array: Array, dtype: DType) -> Interval:
    array = array.astype(np.float64) if dtype.is_float else array
    return Interval(array, array)


def extremes(dtype: DType) -> tuple[float, float]:
    if dtype.is_float:
        return -np.inf, np.inf
    return (0, 1) if dtype is DType.BOOL else dtype.limits


def _anything(value: Value) -> Interval:
    held = np.float64 if value.dtype.is_float else value.dtype.numpy
    return Interval(*(np.full(value.shape, end, held) for end in extremes(value.dtype)))


def _kernel(operator: Operator, arrays: Sequence[Array]) -> Array:
    result, dtype = KERNELS[operator.op](operator, *arrays), operator.outputs[0].dtype
    return np.asarray(result, np.float64) if dtype.is_float else store(result, dtype)


def _corners(operator: Operator, operands: list[Interval]) -> list[tuple[Array, ...]]:
    """The operands' extremes, and the points between them at which the function turns."""
    choices = [[x.low] if x.is_point else list(x) for x in operands]
    (low, high), op = operands[0], operator.op
    if op in (Op.ABS, Op.RECIPROCAL) or (op is Op.CAST and operator.outputs[0].dtype is DType.BOOL):
        crosses = (low < 0) & (high > 0)
        choices[0] += [np.where(crosses, low.dtype.type(zero), low) for zero in (0.0, -0.0)]
    if op in (Op.SIN, Op.COS) and not operands[0].is_point:
        quarter = np.ceil(low / (np.pi / 2))
        choices[0] += [np.minimum((quarter + turn) * np.pi / 2, high) for turn in range(4)]
    return list(product(*choices))


def _inexact_rescale(operator: Operator, arrays: Sequence[Array]) -> Interval:
    x, multiplier, shift, *offsets = arrays
    input_zp, output_zp = zero_points(operator, *offsets)
    codes = x.view(f"u{x.itemsize}") if operator.attributes["input_unsigned"] else x
    exact = np.ldexp((codes.astype(np.float64) - input_zp) * multiplier, -shift.astype(np.int32))
    bound = 0.5 + (3 * np.abs(exact) + np.abs(exact + output_zp)) * 2.0**-24
    ends = np.ceil(exact - bound), np.floor(exact + bound)
    low, high = (np.clip(end + output_zp, *output_range(operator)).astype(np.int64) for end in ends)
    return Interval(
        *(store(end.reshape(x.shape), operator.outputs[0].dtype) for end in (low, high))
    )


def _rounded(operator: Operator, operands: list[Interval]) -> Interval | None:
    """The interval of an operator that rounds and is not a dot product; None for any other."""
    op, dtype, x = operator.op, operator.outputs[0].dtype, operands[0]
    ends = [[interval[side] for interval in operands] for side in (0, 1)]
    if op is Op.RESCALE:
        return Interval(*(_inexact_rescale(operator, ends[side])[side] for side in (0, 1)))
    if op in pointwise.EXACT_RESULTS:
        return hull([pointwise.allowed(operator, *at) for at in _corners(operator, operands)])
    fraction, least, _ = float_format(dtype)
    if op is Op.RESIZE:
        size = np.maximum(-x.low, x.high).max()
        bound = np.maximum(max(size, least) * RESIZE_ULPS / 2**fraction, size * RESIZE_SHARE)
        return hull([around(_kernel(operator, end), bound, bound, dtype) for end in ends])
    if op is Op.REDUCE_PRODUCT:
        axis = operator.attributes["axis"]
        exact = np.prod((x.low + x.high) / 2, axis, keepdims=True)
        size = np.prod(np.maximum(-x.low, x.high), axis, keepdims=True)
        growth = (1 + 2.0 ** (-1 - fraction)) ** x.low.shape[axis] - 1
        bound = np.maximum(size, least) * growth + (size - np.abs(exact))
        return around(exact, bound, bound, dtype)
    return None


def _unrounded(operator: Operator, operands: list[Interval]) -> Interval:
    op, output = operator.op, operator.outputs[0]
    lows, highs = ([interval[side] for interval in operands] for side in (0, 1))
    if all(interval.is_point for interval in operands):
        return _point(_kernel(operator, lows), output.dtype)
    indices_known = op not in (Op.GATHER, Op.SCATTER) or operands[1].is_point
    may_wrap = op is Op.CAST and operator.inputs[0].dtype.is_integer
    if op in _INCREASING and indices_known:
        return Interval(_kernel(operator, lows), _kernel(operator, highs))
    if op in _MONOTONE and not (may_wrap and output.dtype.bits < operator.inputs[0].dtype.bits):
        corners = _corners(operator, operands)
        return hull([_point(_kernel(operator, at), output.dtype) for at in corners])
    if op in (Op.TABLE, Op.CAST, Op.BITWISE_NOT) or OPERATORS[op].rule is broadcast:
        known = np.ones(output.shape, bool)
        for low, high in operands[: 1 if op is Op.TABLE else None]:
            known &= low == high
        result = _kernel(operator, lows)
        return Interval(*(np.where(known, result, end) for end in _anything(output)))
    return _anything(output)


def _step(operator: Operator, operands: list[Interval]) -> list[Interval]:
    if operator.op not in MOVING:
        pairs = zip(operands, operator.inputs, strict=True)
        operands = [flushed(x, value.dtype) if value.dtype.is_float else x for x, value in pairs]
    try:
        if is_inexact(operator):
            if operator.op in sums.OPS:
                return sums.allowed(operator, operands)
            if rounded := _rounded(operator, operands):
                return [rounded]
        return [_unrounded(operator, operands)]
    except RequireError:  # some allowed operand has no defined result
        return [_anything(output) for output in operator.outputs]


class _Propagation:
    def __init__(self, graph: Graph, custom: CustomFunctions) -> None:
        self.graph, self._functions = graph, custom
        self.variables = {
            v.variable: _point(v.data, v.dtype) for v in graph.variables() if v.data is not None
        }

    def block(self, block: Block, inputs: list[Interval]) -> list[Interval]:
        known = dict(zip(block.inputs, inputs, strict=True))

        def read(value: Value) -> Interval:
            if value.variable is not None:
                return self.variables[value.variable]
            return known[value] if value.data is None else _point(value.data, value.dtype)

        for operator in block.operators:
            if operator.op in (Op.CONST, Op.CONST_SHAPE):
                continue
            operands = [read(value) for value in operator.inputs]
            if operator.op is Op.CUSTOM:
                results = self._custom(operator, operands)
            else:
                results = (self._control if operator.called_blocks else _step)(operator, operands)
            for value, result in zip(operator.outputs, results, strict=True):
                result = Interval(np.asarray(result.low), np.asarray(result.high))
                if value.variable is None:
                    known[value] = result
                else:
                    self.variables[value.variable] = result
        return [read(value) for value in block.outputs]

    def _custom(self, operator: Operator, operands: list[Interval]) -> list[Interval]:
        """Its function is all that defines it, so exact operands must give exactly its results."""
        if not all(interval.is_point for interval in operands):
            return [_anything(output) for output in operator.outputs]
        pairs = zip(operands, operator.inputs, strict=True)
        arrays = [interval.low.astype(value.dtype.numpy) for interval, value in pairs]
        results = Evaluator(self.graph, Limits(), self._functions).compute(operator, arrays)
        return [_point(x, value.dtype) for x, value in zip(results, operator.outputs, strict=True)]

    def _control(self, operator: Operator, values: list[Interval]) -> list[Interval]:
        first, second = (self.graph.blocks[name] for name in operator.called_blocks)
        if operator.op is Op.COND_IF:
            if values[0].is_point:
                return self.block(first if values[0].low.item() else second, values[1:])
        else:
            while (condition := self.block(first, values)[0]).is_point:
                if not condition.low.item():
                    return values
                values = self.block(second, values)
        return [_anything(output) for output in operator.outputs]


def allowed_outputs(
    graph: Graph, runs: Sequence[Sequence[Array]], custom: CustomFunctions = NO_FUNCTIONS
) -> list[list[Interval]] | None:
    """What each output of a valid graph may be in each run; None when every operator is exact."""
    if not any(is_inexact(o) for block in graph.blocks.values() for o in block.operators):
        return None
    propagation, types = _Propagation(graph, custom), [v.dtype for v in graph.main.inputs]
    with np.errstate(all="ignore"):
        return [propagation.block(graph.main, list(map(_point, inputs, types))) for inputs in runs]
