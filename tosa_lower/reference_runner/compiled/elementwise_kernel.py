"""The kernel of elementwise operators: short programs run over blocks of elements.

A register holds a block as int32, or as the bits of float32, so that a chain of operators, such as
a quantized add, passes through the first-level cache alone.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.lanes import (
    INT32_MAX,
    INT32_MIN,
    clamp,
    high_product,
    load,
    shifted_product,
    store,
    sum_overflows,
)
from tosa_lower.reference_runner.compiled.llvm import (
    LANES,
    VECTOR_BYTES,
    Vector,
    any_lane,
    ceil,
    convert,
    floor,
    gather,
    inlined,
    lane_numbers,
    leading_zeros,
    load_vector,
    native,
    peek,
    poke,
    record,
    rint,
    splat,
    store_vector,
    view,
    where,
)

BLOCK = 1024
REGISTER_BYTES = 4 * BLOCK + VECTOR_BYTES
CHUNK = 8 * BLOCK


class Code(IntEnum):
    """What an instruction does; `_integer` and `_real` say how."""

    LOAD = auto()
    STORE = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIVIDE = auto()
    MUL_SHIFT = auto()
    SCALE = auto()
    SCALE_HIGH = auto()
    CLAMP = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    WRAP = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_ROUNDING = auto()
    SHIFT_RIGHT_LOGICAL = auto()
    CLZ = auto()
    EQUAL = auto()
    GREATER = auto()
    SELECT = auto()
    LOOKUP = auto()
    TO_REAL = auto()
    TO_INTEGER = auto()  # from here on, the operands are floats
    REAL_ADD = auto()
    REAL_SUB = auto()
    REAL_MUL = auto()
    REAL_MAXIMUM = auto()
    REAL_MINIMUM = auto()
    REAL_EQUAL = auto()
    REAL_GREATER = auto()
    REAL_GREATER_EQUAL = auto()
    FLOOR = auto()
    CEIL = auto()


class Instruction(NamedTuple):
    """`target` is a register's offset, and so is an operand whose period is 0.

    Any other operand is the address of constants that repeat with its period. `extra` is a number
    or an address whose meaning depends on the code.
    """

    code: int
    extra: int
    target: int
    a: int
    a_period: int
    b: int
    b_period: int
    c: int
    c_period: int


class Access(NamedTuple):
    """A tensor to load or store. `axes` is the address of `rank` Axis records, innermost first."""

    address: int
    width: int
    rank: int
    axes: int


class Axis(NamedTuple):
    length: int
    stride: int


class Elementwise(NamedTuple):
    instructions: int
    length: int
    elements: int


@inlined
def _outside_int32(wide: Vector) -> Vector:
    return (wide < INT32_MIN) | (wide > INT32_MAX)


@inlined
def _integer(code: int, extra: int, a: Vector, b: Vector, c: Vector) -> tuple[Vector, Vector]:
    """The result, and the lanes in which a REQUIRE fails."""
    never = splat(0) != 0
    if code == Code.ADD:
        return a + b, sum_overflows(a, b)
    if code == Code.SUB:
        return a - b, ((a ^ b) & (a ^ (a - b))) < 0
    if code == Code.MUL:
        return a * b, never
    if code == Code.DIVIDE:  # a float64 quotient of int32s truncates to the exact result
        failed = (b == 0) | (a == INT32_MIN) & (b == -1)
        quotient = convert(a, np.float64) / convert(where(failed, 1, b), np.float64)
        return convert(quotient, np.int32), failed
    if code == Code.MUL_SHIFT:
        wide = shifted_product(a, b, c)
        return convert(wide, np.int32), _outside_int32(wide)
    if code == Code.SCALE_HIGH:
        return high_product(a, b, c, extra), never
    if code == Code.SCALE:
        low = convert(shifted_product(a, b, c), np.int32)
        too_large = (c < 32) & (a >> ((c - 1) & 31) != a >> 31)
        return (where(c < 32, low, high_product(a, b, c, extra)) if extra else low), too_large
    if code == Code.CLAMP:
        return clamp(a, b, c), never
    if code == Code.AND:
        return a & b, never
    if code == Code.OR:
        return a | b, never
    if code == Code.XOR:
        return a ^ b, never
    if code == Code.WRAP:
        return (a << (32 - extra)) >> (32 - extra), never
    if code == Code.CLZ:
        return leading_zeros(a), never
    if code == Code.EQUAL:
        return convert(a == b, np.int32), never
    if code == Code.GREATER:
        return convert(a > b, np.int32), never
    if code == Code.SELECT:
        return where(a != 0, b, c), never
    if code == Code.TO_REAL:
        return view(convert(a, np.float32), np.int32), never
    if code == Code.LOOKUP:
        failed = (a < 0) | (a >= b)
        return gather(extra, where(failed, 0, a)), failed
    failed, by = (b < 0) | (b >= extra), b & 31
    if code == Code.SHIFT_LEFT:
        return a << by, failed
    if code == Code.SHIFT_RIGHT:
        return a >> by, failed
    if code == Code.SHIFT_RIGHT_ROUNDING:
        return (a >> by) + where(by > 0, (a >> ((by - 1) & 31)) & 1, 0), failed
    return (a >> by) & ((2 << ((extra - 1 - by) & 31)) - 1), failed


@inlined
def _real(code: int, a: Vector, b: Vector) -> tuple[Vector, Vector]:
    never = splat(0) != 0
    if code == Code.TO_INTEGER:
        whole = convert(clamp(rint(a), -(2.0**31), 2.0**31 - 128), np.int32)
        return where(a >= 2.0**31, INT32_MAX, whole), a != a
    if code == Code.REAL_EQUAL:
        return convert(a == b, np.int32), never
    if code == Code.REAL_GREATER:
        return convert(a > b, np.int32), never
    if code == Code.REAL_GREATER_EQUAL:
        return convert(a >= b, np.int32), never
    if code == Code.REAL_ADD:
        result = a + b
    elif code == Code.REAL_SUB:
        result = a - b
    elif code == Code.REAL_MUL:
        result = a * b
    elif code == Code.REAL_MAXIMUM:
        result = where((a > b) | (a != a), a, b)
    elif code == Code.REAL_MINIMUM:
        result = where((a < b) | (a != a), a, b)
    elif code == Code.FLOOR:
        result = floor(a)
    else:
        result = ceil(a)
    return view(result, np.int32), never


@inlined
def _operand(address: int, period: int, start: int, registers: int) -> tuple[int, int]:
    """Where an operand's block is, and how far apart its vectors are."""
    if period == 0:
        return registers + address, VECTOR_BYTES
    return (address, 0) if period == 1 else (address + 4 * (start % period), VECTOR_BYTES)


@native
def _compute(step: Instruction, start: int, count: int, registers: int) -> bool:
    a, a_step = _operand(step.a, step.a_period, start, registers)
    b, b_step = _operand(step.b, step.b_period, start, registers)
    c, c_step = _operand(step.c, step.c_period, start, registers)
    failures = splat(0) != 0
    for i in range(0, count, LANES):
        x, y = load_vector(a, np.int32), load_vector(b, np.int32)
        if step.code < Code.TO_INTEGER:
            result, failed = _integer(step.code, step.extra, x, y, load_vector(c, np.int32))
        else:
            result, failed = _real(step.code, view(x, np.float32), view(y, np.float32))
        store_vector(registers + step.target + 4 * i, result)
        failures |= failed & (lane_numbers() < count - i)
        a, b, c = a + a_step, b + b_step, c + c_step
    return any_lane(failures)  # type: ignore[no-any-return]


@inlined
def _load_run(source: int, width: int, stride: int, count: int, register: int) -> None:
    if stride == 1:
        for i in range(0, count, LANES):
            store_vector(register + 4 * i, load(source + i * width, width))
        return
    for i in range(0, count, 1 if stride else LANES):
        word = peek(source + i * stride * width, np.int32)
        element = np.int32((word << (64 - 8 * width)) >> (64 - 8 * width))
        if stride:
            poke(register + 4 * i, element)
        else:
            store_vector(register + 4 * i, splat(element))


@inlined
def _store_run(target: int, width: int, stride: int, count: int, register: int) -> None:
    if stride == 1:
        for i in range(0, count, LANES):
            store(target + i * width, width, load_vector(register + 4 * i, np.int32), count - i)
        return
    for i in range(count):
        for byte in range(width):
            poke(target + i * stride * width + byte, peek(register + 4 * i + byte, np.int8))


@native
def _transfer(access: Access, is_load: bool, start: int, count: int, register: int) -> None:
    """Move a block between a tensor and a register, a run along the innermost axis at a time."""
    inner = record(access.axes, 0, Axis)
    row, position = divmod(start, inner.length)
    while count > 0:
        offset, rest = position * inner.stride, row
        for number in range(1, access.rank):
            axis = record(access.axes, number, Axis)
            rest, index = (0, rest) if rest < axis.length else divmod(rest, axis.length)
            offset += index * axis.stride
        run, address = min(count, inner.length - position), access.address + offset * access.width
        if is_load:
            _load_run(address, access.width, inner.stride, run, register)
        else:
            _store_run(address, access.width, inner.stride, run, register)
        row, position, count, register = row + 1, 0, count - run, register + 4 * run


@native
def elementwise(details: int, chunk: int, registers: int) -> bool:
    """Gives whether a REQUIRE failed."""
    task, failed = record(details, 0, Elementwise), False
    for start in range(chunk * CHUNK, min((chunk + 1) * CHUNK, task.elements), BLOCK):
        count = min(BLOCK, task.elements - start)
        for number in range(task.length):
            step = record(task.instructions, number, Instruction)
            if step.code > Code.STORE:
                failed |= _compute(step, start, count, registers)
            else:
                is_load = step.code == Code.LOAD
                register = registers + (step.target if is_load else step.a)
                _transfer(record(step.extra, 0, Access), is_load, start, count, register)
    return failed
