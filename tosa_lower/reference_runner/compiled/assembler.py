"""Writing a program for the elementwise kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tosa_lower.reference_runner.compiled.elementwise_kernel import (
    BLOCK,
    CHUNK,
    REGISTER_BYTES,
    Access,
    Axis,
    Code,
    Elementwise,
)
from tosa_lower.reference_runner.compiled.llvm import LANES
from tosa_lower.reference_runner.compiled.program import Kind, Program, pieces, width_of
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.types import Array


@dataclass(eq=False, slots=True)
class Register:
    """The result of one instruction."""

    code: Code
    extra: int
    operands: tuple["Argument", ...]


# An array holds constants that repeat along the elements.
Argument = Register | Array | int


def strides_of(shape: Sequence[int]) -> list[int]:
    """In elements, for a tensor in row-major order; 0 along an axis that broadcasts."""
    return [prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)]


class Assembler:
    """Collects instructions over `elements` elements; `finish` adds them to the program."""

    def __init__(self, program: Program, elements: int) -> None:
        self.program = program
        self._elements = elements
        self._steps: list[Register] = []

    def emit(self, code: Code, *operands: Argument, extra: int = 0) -> Register:
        self._steps.append(Register(code, extra, operands))
        return self._steps[-1]

    def load(
        self, value: Value, shape: Sequence[int], strides: Sequence[int], first: int = 0
    ) -> Register:
        """The elements of `value` that an index over `shape` reaches from element `first`."""
        return self.emit(Code.LOAD, extra=self._access(value, shape, strides, first))

    def store(
        self,
        x: Argument,
        value: Value,
        shape: Sequence[int],
        strides: Sequence[int],
        first: int = 0,
    ) -> None:
        source = x if isinstance(x, Register) else self.emit(Code.OR, x, 0)
        self.emit(Code.STORE, source, extra=self._access(value, shape, strides, first))

    def finish(self) -> None:
        last_reader = {
            x: step for step in self._steps for x in step.operands if isinstance(x, Register)
        }
        offsets: dict[Register, int] = {}
        free: list[int] = []
        used, instructions = 0, []
        for step in self._steps:
            fields = [0, 0] * 3
            for slot, x in enumerate(step.operands):
                place = (offsets[x], 0) if isinstance(x, Register) else self._constants(x)
                fields[2 * slot : 2 * slot + 2] = place
            # Each vector is read before it is written, so the result may replace an operand.
            registers = dict.fromkeys(x for x in step.operands if isinstance(x, Register))
            free += [offsets[x] for x in registers if last_reader[x] is step]
            if not free:
                free.append(used)
                used += REGISTER_BYTES
            offsets[step] = free.pop() if step in last_reader else free[-1]
            instructions.append((step.code, step.extra, offsets[step], *fields))
        task = Elementwise(self.program.records(instructions), len(instructions), self._elements)
        self.program.add(Kind.ELEMENTWISE, task, pieces(self._elements, CHUNK), used)

    def _constants(self, values: Array | int) -> tuple[int, int]:
        """Repeat them so that a block can start anywhere in the first period."""
        words = np.ravel(values)
        words = words.view(np.int32) if words.dtype == np.float32 else words.astype(np.int32)
        length = LANES if words.size == 1 else words.size + min(BLOCK, self._elements)
        return self.program.table(words[np.arange(length) % words.size]), words.size

    def _access(
        self, value: Value, shape: Sequence[int], strides: Sequence[int], first: int
    ) -> int:
        axes: list[Axis] = []
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            if axes and stride == axes[-1].length * axes[-1].stride:
                axes[-1] = Axis(axes[-1].length * length, axes[-1].stride)
            elif length > 1:
                axes.append(Axis(length, stride))
        axes = axes or [Axis(1, 1)]
        address = self.program.address(value) + first * width_of(value)
        access = Access(address, width_of(value), len(axes), self.program.records(axes))
        return self.program.records(access)
