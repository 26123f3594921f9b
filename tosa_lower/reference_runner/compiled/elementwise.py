"""Planning elementwise operators and data movement as programs for the elementwise kernel."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain

import numpy as np

from tosa_lower.reference_runner.compiled.assembler import Argument, Assembler, strides_of
from tosa_lower.reference_runner.compiled.elementwise_kernel import BLOCK, Code
from tosa_lower.reference_runner.compiled.lanes import INT32_MAX, INT32_MIN
from tosa_lower.reference_runner.compiled.program import INTEGERS, Program, constant
from tosa_lower.reference_runner.ops.elementwise import ignores_nan
from tosa_lower.reference_runner.ops.quantization import output_range, rounds_twice, zero_points
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

TYPES = (DType.BOOL, *INTEGERS, DType.FP32)
# These read their operand from memory in another order, and can start a chain.
VIEWS = (Op.TRANSPOSE, Op.SLICE, Op.REVERSE, Op.TILE)
# These write their result in parts, and stand alone.
ASSEMBLIES = (Op.CONCAT, Op.PAD)

Lowering = Callable[..., Argument]


def _direct(code: Code) -> Lowering:
    return lambda a, op, *operands: a.emit(code, *operands)


def _wrapped(a: Assembler, x: Argument, dtype: DType) -> Argument:
    return x if dtype is DType.INT32 else a.emit(Code.WRAP, x, extra=dtype.bits)


def _saturated(a: Assembler, x: Argument, limits: tuple[int, int]) -> Argument:
    return x if limits == DType.INT32.limits else a.emit(Code.CLAMP, x, *limits)


def _offset(a: Assembler, x: Argument, by: int) -> Argument:
    return a.emit(Code.ADD, x, by) if by else x


def _mul(a: Assembler, op: Operator, x: Argument, y: Argument) -> Argument:
    shift = constant(op.inputs[2]).item()
    return a.emit(Code.MUL_SHIFT, x, y, shift) if shift else a.emit(Code.MUL, x, y)


def _shift(a: Assembler, op: Operator, x: Argument, by: Argument) -> Argument:
    dtype = op.outputs[0].dtype
    if op.op is Op.ARITHMETIC_RIGHT_SHIFT:
        code = Code.SHIFT_RIGHT_ROUNDING if op.attributes["round"] else Code.SHIFT_RIGHT
        return a.emit(code, x, by, extra=dtype.bits)
    code = Code.SHIFT_LEFT if op.op is Op.LOGICAL_LEFT_SHIFT else Code.SHIFT_RIGHT_LOGICAL
    return _wrapped(a, a.emit(code, x, by, extra=dtype.bits), dtype)


def _negate(a: Assembler, op: Operator, x: Argument) -> Argument:
    input_zp, output_zp = (constant(value).item() for value in op.inputs[1:])
    negated = _offset(a, a.emit(Code.SUB, input_zp, x), output_zp)
    return _saturated(a, negated, op.outputs[0].dtype.limits)


def _cast(a: Assembler, op: Operator, x: Argument) -> Argument:
    source, target = op.inputs[0].dtype, op.outputs[0].dtype
    if source is DType.FP32:
        return _saturated(a, a.emit(Code.TO_INTEGER, x), target.limits)
    if target is DType.FP32:
        return a.emit(Code.TO_REAL, x)
    if target is DType.BOOL:
        return a.emit(Code.SELECT, x, 1, 0)
    return _wrapped(a, x, target) if target.bits < source.bits else x


def _rescale(a: Assembler, op: Operator, x: Argument) -> Argument:
    multiplier, shift, *offsets = map(constant, op.inputs[1:])
    input_zp, output_zp = zero_points(op, *offsets)
    if op.attributes["input_unsigned"]:
        x = a.emit(Code.AND, x, (1 << op.inputs[0].dtype.bits) - 1)
    code = Code.SCALE_HIGH if shift.min() >= 32 else Code.SCALE
    code = code if op.attributes["scale32"] else Code.MUL_SHIFT
    nudge = 1 << 30 if rounds_twice(op) and shift.max() > 31 else 0
    x = _offset(a, x, -input_zp)
    is_unit = (multiplier == 1 << 30).all() and (shift == 30).all()
    if not is_unit or op.inputs[0].dtype is DType.INT32:  # only an int32 can fail the REQUIRE
        x = a.emit(code, x, multiplier, shift, extra=nudge)
    x = _saturated(a, _offset(a, x, output_zp), output_range(op))
    return _wrapped(a, x, op.outputs[0].dtype) if op.attributes["output_unsigned"] else x


def _lookup(a: Assembler, entries: Array, index: Argument) -> Argument:
    words = entries.view(np.int32) if entries.dtype == np.float32 else entries.astype(np.int32)
    return a.emit(Code.LOOKUP, index, entries.size, extra=a.program.table(words))


def _table(a: Assembler, op: Operator, x: Argument) -> Argument:
    entries, dtype = constant(op.inputs[1]).astype(np.int32), op.inputs[0].dtype
    position = _offset(a, x, -dtype.limits[0])
    if dtype is DType.INT8:
        return _lookup(a, entries, position)
    segment = a.emit(Code.SHIFT_RIGHT, position, 7, extra=32)
    rise = a.emit(Code.MUL, _lookup(a, np.diff(entries), segment), a.emit(Code.AND, position, 127))
    return a.emit(Code.ADD, _lookup(a, entries << 7, segment), rise)


def _real_clamp(a: Assembler, op: Operator, x: Argument) -> Argument:
    low, high = (np.array(op.attributes[bound], np.float32) for bound in ("min_val", "max_val"))
    return a.emit(Code.REAL_MINIMUM, a.emit(Code.REAL_MAXIMUM, x, low), high)


_INTEGER: dict[Op, Lowering] = {
    Op.ADD: _direct(Code.ADD),
    Op.SUB: _direct(Code.SUB),
    Op.MUL: _mul,
    Op.INTDIV: _direct(Code.DIVIDE),
    Op.MAXIMUM: lambda a, op, x, y: a.emit(Code.CLAMP, x, y, INT32_MAX),
    Op.MINIMUM: lambda a, op, x, y: a.emit(Code.CLAMP, x, INT32_MIN, y),
    Op.CLAMP: lambda a, op, x: _saturated(
        a, x, (op.attributes["min_val"], op.attributes["max_val"])
    ),
    Op.ABS: lambda a, op, x: a.emit(Code.CLAMP, x, a.emit(Code.SUB, 0, x), INT32_MAX),
    Op.NEGATE: _negate,
    Op.CLZ: _direct(Code.CLZ),
    Op.ARITHMETIC_RIGHT_SHIFT: _shift,
    Op.LOGICAL_LEFT_SHIFT: _shift,
    Op.LOGICAL_RIGHT_SHIFT: _shift,
    Op.BITWISE_AND: _direct(Code.AND),
    Op.BITWISE_OR: _direct(Code.OR),
    Op.BITWISE_XOR: _direct(Code.XOR),
    Op.BITWISE_NOT: lambda a, op, x: a.emit(Code.XOR, x, -1),
    Op.LOGICAL_AND: _direct(Code.AND),
    Op.LOGICAL_OR: _direct(Code.OR),
    Op.LOGICAL_XOR: _direct(Code.XOR),
    Op.LOGICAL_NOT: lambda a, op, x: a.emit(Code.XOR, x, 1),
    Op.EQUAL: _direct(Code.EQUAL),
    Op.GREATER: _direct(Code.GREATER),
    Op.GREATER_EQUAL: lambda a, op, x, y: a.emit(Code.XOR, a.emit(Code.GREATER, y, x), 1),
    Op.SELECT: _direct(Code.SELECT),
    Op.CAST: _cast,
    Op.RESCALE: _rescale,
    Op.TABLE: _table,
    Op.GATHER: lambda a, op, index: _lookup(a, constant(op.inputs[0]), index),
}
_REAL: dict[Op, Lowering] = {
    Op.ADD: _direct(Code.REAL_ADD),
    Op.SUB: _direct(Code.REAL_SUB),
    Op.MUL: _direct(Code.REAL_MUL),
    Op.MAXIMUM: _direct(Code.REAL_MAXIMUM),
    Op.MINIMUM: _direct(Code.REAL_MINIMUM),
    Op.CLAMP: _real_clamp,
    Op.ABS: lambda a, op, x: a.emit(Code.AND, x, INT32_MAX),
    Op.NEGATE: lambda a, op, x: a.emit(Code.XOR, x, INT32_MIN),
    Op.FLOOR: _direct(Code.FLOOR),
    Op.CEIL: _direct(Code.CEIL),
    Op.EQUAL: _direct(Code.REAL_EQUAL),
    Op.GREATER: _direct(Code.REAL_GREATER),
    Op.GREATER_EQUAL: _direct(Code.REAL_GREATER_EQUAL),
    Op.CAST: _cast,
    Op.GATHER: _INTEGER[Op.GATHER],
}


def _lowerings(op: Operator) -> dict[Op, Lowering]:
    return _REAL if op.inputs[0].dtype is DType.FP32 else _INTEGER


def _streamed(op: Operator) -> list[Value]:
    """The operands that vary by element. The others must be constants."""
    if op.op is Op.GATHER:
        return op.inputs[1:]
    if op.op in (Op.NEGATE, Op.RESCALE, Op.TABLE, Op.PAD, *VIEWS):
        return op.inputs[:1]
    return op.inputs[:2] if op.op is Op.MUL else op.inputs


def _constants_pass(op: Operator) -> bool:
    """Whether `op` has the form that its lowering assumes, and no constant can fail a REQUIRE."""
    if op.op is Op.MUL:
        return bool(0 <= constant(op.inputs[2]).item() <= 63 * (op.inputs[0].dtype is DType.INT32))
    if op.op is Op.RESCALE:
        multiplier, shift = map(constant, op.inputs[1:3])
        return bool(multiplier.min() >= 0 and shift.min() >= 2 and shift.max() <= 62)
    if op.op is Op.TABLE:
        slopes = np.diff(constant(op.inputs[1]).astype(np.int32))
        segments = 255 if op.inputs[0].dtype is DType.INT8 else 512
        return len(slopes) == segments and bool((slopes == slopes.astype(np.int16)).all())
    if op.op is Op.GATHER:
        return op.inputs[0].size == op.inputs[0].shape[1]
    return "nan_mode" not in op.attributes or not ignores_nan(op)


def takes(op: Operator) -> bool:
    if not op.inputs or not (op.op in VIEWS or op.op in ASSEMBLIES or op.op in _lowerings(op)):
        return False
    streamed = _streamed(op)
    return (
        all(value.dtype in TYPES for value in chain(streamed, op.outputs))
        and all(value.is_constant for value in op.inputs if value not in streamed)
        and _constants_pass(op)
    )


def _view(a: Assembler, op: Operator) -> Argument:
    x, shape = op.inputs[0], op.outputs[0].shape
    strides = strides_of(x.shape)
    if op.op is Op.TRANSPOSE:
        return a.load(x, shape, [strides[axis] for axis in op.attributes["perms"]])
    if op.op is Op.SLICE:
        return a.load(x, shape, strides, int(constant(op.inputs[1]) @ strides))
    if op.op is Op.REVERSE:
        axis = op.attributes["axis"]
        strides[axis] *= -1
        return a.load(x, shape, strides, (1 - shape[axis]) * strides[axis])
    tiled = chain(*zip(constant(op.inputs[1]).tolist(), x.shape, strict=True))
    return a.load(x, list(tiled), [step for stride in strides for step in (0, stride)])


def _operand(a: Assembler, value: Value, result: Value) -> Argument:
    """`value`, broadcast to the shape of `result`."""
    if value.size == result.size > BLOCK or (value.size == result.size and not value.is_constant):
        return a.load(value, [value.size], [1])
    leading = next((axis for axis, n in enumerate(value.shape) if n > 1), value.rank)
    repeats = value.size == result.size or value.shape[leading:] == result.shape[leading:]
    if value.is_constant and value.size <= 16 * BLOCK and repeats:
        return constant(value)
    return a.load(value, result.shape, strides_of(value.shape))


def plan_chain(program: Program, operators: Sequence[Operator], kept: Collection[Value]) -> None:
    """Operators whose results have one size. Only the `kept` results reach memory."""
    size = operators[0].outputs[0].size
    a = Assembler(program, size)
    held: dict[Value, Argument] = {}

    def operand(value: Value, result: Value) -> Argument:
        if value.size < size:
            return _operand(a, value, result)
        if program.original(value) not in held:
            held[program.original(value)] = _operand(a, value, result)
        return held[program.original(value)]

    for op in operators:
        (result,) = op.outputs
        if op.op in VIEWS:
            held[result] = _view(a, op)
        else:
            held[result] = _lowerings(op)[op.op](
                a, op, *(operand(v, result) for v in _streamed(op))
            )
        if result in kept:
            a.store(held[result], result, [size], [1])
    a.finish()


def plan_copy(
    program: Program, source: Value, shape: Sequence[int], strides: Sequence[int], target: Value
) -> None:
    """Fill `target` with the elements that `shape` and `strides` reach in `source`."""
    a = Assembler(program, target.size)
    a.store(a.load(source, shape, strides), target, [target.size], [1])
    a.finish()


def plan_assembly(program: Program, op: Operator) -> None:
    (result,) = op.outputs
    strides, first = strides_of(result.shape), 0
    if op.op is Op.PAD:
        plan_copy(program, op.inputs[2], [result.size], [0], result)
        first = int(constant(op.inputs[1])[::2] @ strides)
    for part in _streamed(op):
        a = Assembler(program, part.size)
        a.store(a.load(part, [part.size], [1]), result, part.shape, strides, first)
        a.finish()
        if op.op is Op.CONCAT:
            first += part.shape[op.attributes["axis"]] * strides[op.attributes["axis"]]
