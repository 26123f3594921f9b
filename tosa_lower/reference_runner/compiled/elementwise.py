"""Planning chains of elementwise operators.

Each step's result has bounds. They show which REQUIREs cannot fail, and so need no test.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np

from tosa_lower.reference_runner.compiled import instructions as do
from tosa_lower.reference_runner.compiled import real_functions
from tosa_lower.reference_runner.compiled.assembler import (
    ANY_INT32,
    PIECE,
    Argument,
    Assembler,
    Register,
    bounds_of,
    words_of,
)
from tosa_lower.reference_runner.compiled.language import maximum, minimum
from tosa_lower.reference_runner.compiled.movement import (
    VIEWS,
    View,
    plan_copy,
    strides_of,
    view_of,
)
from tosa_lower.reference_runner.compiled.program import INTEGERS, Program, constant
from tosa_lower.reference_runner.compiled.scaling import (
    Bounds,
    always_fits,
    is_legal_scale,
    scaling_form,
)
from tosa_lower.reference_runner.compiled.vectors import INT32_MAX, INT32_MIN
from tosa_lower.reference_runner.ops.elementwise import ignores_nan
from tosa_lower.reference_runner.ops.quantization import output_range, zero_points
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

TYPES = (DType.BOOL, *INTEGERS, DType.FP32)

Lowering = Callable[..., Argument]


def _direct(function: Callable[..., Any], bounds: Bounds = ANY_INT32) -> Lowering:
    return lambda a, op, *operands: a.emit(function, *operands, bounds=bounds)


def _real(function: Callable[..., Any]) -> Lowering:
    return lambda a, op, *operands: a.emit(do.on_reals, *operands, choices=(function,))


def _is_within(bounds: Bounds, limits: Bounds) -> bool:
    return limits[0] <= bounds[0] and bounds[1] <= limits[1]


def _extremes(function: Callable[[int, int], int], x: Argument, y: Argument) -> Bounds:
    """Of a function that is monotonic in each operand."""
    corners = [function(i, j) for i in bounds_of(x) for j in bounds_of(y)]
    return min(corners), max(corners)


def _arithmetic(
    a: Assembler, function: Callable[..., Any], x: Argument, y: Argument, otherwise: Any = None
) -> Argument:
    """`otherwise` takes the place of `function` if the result may pass int32."""
    bounds = _extremes(function, x, y)
    if _is_within(bounds, ANY_INT32):
        return a.emit(function, x, y, bounds=bounds)
    return a.emit(otherwise or function, x, y)


def _add(a: Assembler, x: Argument, y: Argument) -> Argument:
    return _arithmetic(a, operator.add, x, y, do.checked_add)


def _subtract(a: Assembler, x: Argument, y: Argument) -> Argument:
    return _arithmetic(a, operator.sub, x, y, do.checked_subtract)


def _offset(a: Assembler, x: Argument, by: int) -> Argument:
    return _add(a, x, np.array(by)) if by else x


def _maximum(a: Assembler, x: Argument, y: Argument) -> Argument:
    return a.emit(maximum, x, y, bounds=_extremes(max, x, y))


def _minimum(a: Assembler, x: Argument, y: Argument) -> Argument:
    return a.emit(minimum, x, y, bounds=_extremes(min, x, y))


def _saturated(a: Assembler, x: Argument, limits: Bounds) -> Argument:
    return x if limits == ANY_INT32 else _minimum(a, _maximum(a, x, limits[0]), limits[1])


def _clamp(a: Assembler, op: Operator, x: Argument) -> Argument:
    limits = op.attributes["min_val"], op.attributes["max_val"]
    if limits == DType.INT8.limits:  # as literals, these let LLVM pack with saturation
        return _saturated(a, x, limits)
    return _minimum(a, _maximum(a, x, np.array(limits[0])), np.array(limits[1]))


def _wrapped(a: Assembler, x: Argument, dtype: DType) -> Argument:
    if _is_within(bounds_of(x), dtype.limits):
        return x
    return a.emit(do.wrap, x, choices=(dtype.bits,), bounds=dtype.limits)


def _shifted_product(a: Assembler, x: Argument, y: Argument, shift: Array) -> Argument:
    low, high = _extremes(operator.mul, x, y)
    least = int(shift.min())
    bounds = max(min(low >> least, 0), INT32_MIN), min(max((high >> least) + 1, 0), INT32_MAX)
    if shift.size == 1 and least <= 32 and bounds[0] > INT32_MIN and bounds[1] < INT32_MAX:
        return a.emit(do.fitting_product, x, y, choices=(least,), bounds=bounds)
    if shift.size == 1 and least == 31 and _is_within(bounds_of(x), ANY_INT32):
        return a.emit(do.fraction_product, x, y, bounds=bounds)
    return a.emit(do.shifted_product, x, y, shift, bounds=bounds)


def _mul(a: Assembler, op: Operator, x: Argument, y: Argument) -> Argument:
    shift = constant(op.inputs[2])
    return _shifted_product(a, x, y, shift) if shift.item() else _arithmetic(a, operator.mul, x, y)


def _shift(a: Assembler, op: Operator, x: Argument, by: Argument) -> Argument:
    dtype = op.outputs[0].dtype
    if op.op is not Op.ARITHMETIC_RIGHT_SHIFT:
        step = do.shift_left if op.op is Op.LOGICAL_LEFT_SHIFT else do.shift_right_logical
        return a.emit(step, x, by, choices=(dtype.bits,), bounds=dtype.limits)
    step = do.shift_right_rounding if op.attributes["round"] else do.shift_right
    (low, high), least = bounds_of(x), min(max(bounds_of(by)[0], 0), 31)
    bounds = min(low >> least, 0), max(-(-high >> least), 0)
    if (
        step is do.shift_right
        and not isinstance(by, Register)
        and _is_within(bounds_of(by), (0, dtype.bits - 1))
    ):
        return a.emit(operator.rshift, x, by, bounds=bounds)
    return a.emit(step, x, by, choices=(dtype.bits,), bounds=bounds)


def _negate(a: Assembler, op: Operator, x: Argument) -> Argument:
    negated = _subtract(a, constant(op.inputs[1]), x)
    negated = _offset(a, negated, constant(op.inputs[2]).item())
    return _saturated(a, negated, op.outputs[0].dtype.limits)


def _cast(a: Assembler, op: Operator, x: Argument) -> Argument:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if source is DType.FP32:
        return _saturated(a, a.emit(do.to_integer, x), target.limits)
    if target is DType.FP32:
        return a.emit(do.to_real, x)
    if target is DType.BOOL:
        return a.emit(operator.ne, x, 0, bounds=(0, 1))
    return _wrapped(a, x, target)


def _scaled(a: Assembler, op: Operator, x: Argument) -> Argument:
    """A centred value times RESCALE's scale."""
    multiplier, shift = map(constant, op.inputs[1:3])
    if not op.attributes["scale32"]:
        return _shifted_product(a, x, multiplier, shift)
    low, high = bounds = bounds_of(x)
    fits = always_fits(bounds, shift)
    if not fits:
        x = a.emit(do.require_fit, x, shift, bounds=bounds)
    if fits and shift.size == 1 and shift.item() < 32:  # the scale's whole part may be all of it
        whole, fraction = divmod(multiplier.item(), 1 << shift.item())
        if not fraction:
            return x if whole == 1 else _arithmetic(a, operator.mul, x, np.array(whole))
    most = ((max(-low, high) * int(multiplier.max())) >> int(shift.min())) + 2
    most = min(most, (1 << 30) + 2)  # which the REQUIRE ensures
    results = -most if low < 0 else 0, most
    if (form := scaling_form(op, bounds)) is None:
        return a.emit(do.scale_any_twice, x, multiplier, shift, bounds=results)
    return a.emit(do.scale, x, multiplier, shift, choices=(form,), bounds=results)


def _rescale(a: Assembler, op: Operator, x: Argument) -> Argument:
    input_zp, output_zp = zero_points(op, *map(constant, op.inputs[3:]))
    if op.attributes["input_unsigned"]:
        mask = (1 << op.inputs[0].dtype.bits) - 1
        x = a.emit(operator.and_, x, mask, bounds=(0, mask))
    x = _offset(a, _scaled(a, op, _offset(a, x, -input_zp)), output_zp)
    return _wrapped(a, _saturated(a, x, output_range(op)), op.outputs[0].dtype)


def _lookup(a: Assembler, entries: Array, index: Argument) -> Argument:
    table, size = a.table(words_of(entries)), np.array(entries.size)
    return a.emit(do.look_up, table, index, size, bounds=bounds_of(entries))


def _table(a: Assembler, op: Operator, x: Argument) -> Argument:
    """A table of int8 codes may have wider entries here, when `tabulation` has made it."""
    entries = constant(op.inputs[1])
    if op.inputs[0].dtype is DType.INT8:
        by_bits, bounds = np.roll(entries, 128), bounds_of(entries)
        if entries.itemsize == 1:
            return a.emit(do.look_up_byte, a.table(by_bits), x, bounds=bounds)
        return a.emit(do.look_up_word, a.table(words_of(by_bits)), x, bounds=bounds)
    entries, position = entries.astype(np.int32), _add(a, x, 1 << 15)
    segment = a.emit(operator.rshift, position, 7)
    fraction = a.emit(operator.and_, position, 127, bounds=(0, 127))
    slope = _lookup(a, np.diff(entries), segment)
    if not _is_within(bounds_of(slope), DType.INT16.limits):
        slope = a.emit(do.require_int16, slope, bounds=DType.INT16.limits)
    rise = _arithmetic(a, operator.mul, slope, fraction)
    return _add(a, _lookup(a, entries << 7, segment), rise)


def _real_extreme(keeping_nan: Callable[..., Any], ignoring_nan: Callable[..., Any]) -> Lowering:
    return lambda a, op, x, y: _real(ignoring_nan if ignores_nan(op) else keeping_nan)(a, op, x, y)


def _real_clamp(a: Assembler, op: Operator, x: Argument) -> Argument:
    low, high = (np.array(op.attributes[bound], np.float32) for bound in ("min_val", "max_val"))
    if ignores_nan(op):
        return _real(minimum)(a, op, _real(maximum)(a, op, x, low), high)
    return _real(minimum)(a, op, high, _real(maximum)(a, op, low, x))  # which keep x if it is NaN


_INTEGER: dict[Op, Lowering] = {
    Op.ADD: lambda a, op, x, y: _add(a, x, y),
    Op.SUB: lambda a, op, x, y: _subtract(a, x, y),
    Op.MUL: _mul,
    Op.INTDIV: _direct(do.divide),
    Op.MAXIMUM: lambda a, op, x, y: _maximum(a, x, y),
    Op.MINIMUM: lambda a, op, x, y: _minimum(a, x, y),
    Op.CLAMP: _clamp,
    Op.ABS: lambda a, op, x: _maximum(a, x, _subtract(a, 0, x)),
    Op.NEGATE: _negate,
    Op.CLZ: _direct(do.leading_zeros, (0, 32)),
    Op.ARITHMETIC_RIGHT_SHIFT: _shift,
    Op.LOGICAL_LEFT_SHIFT: _shift,
    Op.LOGICAL_RIGHT_SHIFT: _shift,
    Op.BITWISE_AND: _direct(operator.and_),
    Op.BITWISE_OR: _direct(operator.or_),
    Op.BITWISE_XOR: _direct(operator.xor),
    Op.BITWISE_NOT: lambda a, op, x: a.emit(operator.xor, x, -1),
    Op.LOGICAL_AND: _direct(operator.and_),
    Op.LOGICAL_OR: _direct(operator.or_),
    Op.LOGICAL_XOR: _direct(operator.xor),
    Op.LOGICAL_NOT: lambda a, op, x: a.emit(operator.xor, x, 1),
    Op.EQUAL: _direct(operator.eq),
    Op.GREATER: _direct(operator.gt),
    Op.GREATER_EQUAL: _direct(operator.ge),
    Op.SELECT: _direct(do.select),
    Op.CAST: _cast,
    Op.RESCALE: _rescale,
    Op.TABLE: _table,
    Op.GATHER: lambda a, op, index: _lookup(a, constant(op.inputs[0]), index),
}
_REAL: dict[Op, Lowering] = {
    Op.ADD: _real(operator.add),
    Op.SUB: _real(operator.sub),
    Op.MUL: _real(operator.mul),
    Op.MAXIMUM: _real_extreme(do.real_maximum, do.maximum_number),
    Op.MINIMUM: _real_extreme(do.real_minimum, do.minimum_number),
    Op.CLAMP: _real_clamp,
    Op.ABS: lambda a, op, x: a.emit(operator.and_, x, INT32_MAX),
    Op.NEGATE: lambda a, op, x: a.emit(operator.xor, x, INT32_MIN),
    Op.FLOOR: _real(do.floor),
    Op.CEIL: _real(do.ceil),
    Op.RECIPROCAL: _real(real_functions.reciprocal),
    Op.RSQRT: _real(real_functions.rsqrt),
    Op.EXP: _real(real_functions.exp),
    Op.LOG: _real(real_functions.log),
    Op.SIGMOID: _real(real_functions.sigmoid),
    Op.TANH: _real(real_functions.tanh),
    Op.ERF: _real(real_functions.erf),
    Op.EQUAL: _real(operator.eq),
    Op.GREATER: _real(operator.gt),
    Op.GREATER_EQUAL: _real(operator.ge),
    Op.CAST: _cast,
    Op.GATHER: _INTEGER[Op.GATHER],
}


def _lowerings(op: Operator) -> dict[Op, Lowering]:
    return _REAL if op.inputs[0].dtype is DType.FP32 else _INTEGER


def streamed(op: Operator) -> list[Value]:
    """The operands that vary by element. The others must be constants."""
    if op.op is Op.GATHER:
        return op.inputs[1:]
    if op.op in (Op.NEGATE, Op.RESCALE, Op.TABLE, *VIEWS):
        return op.inputs[:1]
    return op.inputs[:2] if op.op is Op.MUL else op.inputs


def _constants_pass(op: Operator) -> bool:
    """Whether `op` has the form that its lowering assumes, and no constant can fail a REQUIRE."""
    if op.op is Op.MUL:
        return bool(0 <= constant(op.inputs[2]).item() <= 63 * (op.inputs[0].dtype is DType.INT32))
    if op.op is Op.RESCALE:
        return is_legal_scale(constant(op.inputs[1]), constant(op.inputs[2]))
    if op.op is Op.TABLE:
        return op.inputs[1].size == (256 if op.inputs[0].dtype is DType.INT8 else 513)
    if op.op is Op.GATHER:
        return op.inputs[0].size == op.inputs[0].shape[1]
    return True


def takes(op: Operator) -> bool:
    if not op.inputs or not (op.op in VIEWS or op.op in _lowerings(op)):
        return False
    varying, types = streamed(op), (*TYPES, DType.INT48) if op.op is Op.RESCALE else TYPES
    return (
        all(value.dtype in types for value in chain(varying, op.outputs))
        and all(value.is_constant for value in op.inputs if value not in varying)
        and _constants_pass(op)
    )


def _loaded(a: Assembler, view: View) -> Register:
    """Steps take a bool to be 0 or 1, but in memory any byte other than 0 is true."""
    x = a.load(view)
    return a.emit(operator.ne, x, 0, bounds=(0, 1)) if view.value.dtype is DType.BOOL else x


def _operand(a: Assembler, value: Value, result: Value) -> Argument:
    """`value`, broadcast to the shape of `result`. The assembler holds constants as int32s."""
    is_held = value.is_constant and value.size <= PIECE and value.dtype is not DType.INT48
    if value.size == result.size and not is_held:
        return _loaded(a, View.whole(value))
    leading = next((axis for axis, n in enumerate(value.shape) if n > 1), value.rank)
    repeats = value.size == result.size or value.shape[leading:] == result.shape[leading:]
    if value.is_constant and value.size <= 16 * PIECE and repeats:
        return constant(value)
    return _loaded(a, View(value, result.shape, strides_of(value.shape)))


def plan_chain(program: Program, operators: Sequence[Operator]) -> None:
    """Operators whose results have one size. Only those in `program.kept` reach memory."""
    a = Assembler(program, operators[0].outputs[0].size)
    lower_chain(a, operators, {}, program.kept)
    a.finish()


def lower_chain(
    a: Assembler,
    operators: Sequence[Operator],
    held: dict[Value, Argument],
    kept: Collection[Value],
) -> None:
    """`held` has the tensors that are in registers already."""
    program = a.program

    def operand(value: Value, result: Value) -> Argument:
        if value.size < result.size:
            return _operand(a, value, result)
        if program.original(value) not in held:
            held[program.original(value)] = _operand(a, value, result)
        return held[program.original(value)]

    for op in operators:
        (result,) = op.outputs
        if op.op not in VIEWS:
            operands = [operand(value, result) for value in streamed(op)]
            held[result] = _lowerings(op)[op.op](a, op, *operands)
            if result in kept:
                a.store(held[result], result)
        elif result in kept:
            plan_copy(program, view_of(op), result)
        else:
            held[result] = _loaded(a, view_of(op))
