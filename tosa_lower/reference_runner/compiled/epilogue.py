"""Elementwise operators done on a kernel's results while they are still in registers.

The results are a matrix. The operators' other operands may vary by row, by column, or by both.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.assembler import (
    ANY_INT32,
    Argument,
    Assembler,
    Register,
    bounds_of,
    words_of,
)
from tosa_lower.reference_runner.compiled.elementwise import lower_chain, streamed
from tosa_lower.reference_runner.compiled.elementwise_kernel import (
    ChainStep,
    Transfer,
    apply_steps,
    loaded,
)
from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    any_lane,
    load,
    splat,
    store,
    target,
)
from tosa_lower.reference_runner.compiled.movement import VIEWS, View
from tosa_lower.reference_runner.compiled.program import INTEGERS, Program, width_of
from tosa_lower.reference_runner.compiled.real_functions import SERIES
from tosa_lower.reference_runner.compiled.scaling import Bounds
from tosa_lower.reference_runner.compiled.vectors import integer, lane_numbers, store_first
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

_CONSTANTS = (Transfer.NUMBER, Transfer.ADDRESS)
_STREAMS = (Transfer.LOAD, Transfer.LOAD_ONE, Transfer.STORE)


class Stream(NamedTuple):
    """Which axes a load or store moves along."""

    by_row: bool
    by_column: bool


def can_follow(op: Operator, follower: Operator) -> bool:
    """Whether an epilogue of `op` can do a chained operator."""
    shape, columns = follower.outputs[0].shape, op.outputs[0].shape[-1]
    if follower.op in (*VIEWS, Op.GATHER) or follower.outputs[0].size != op.outputs[0].size:
        return False
    if shape[-1:] != (columns,):
        return False
    ones = (1,) * (len(shape) - 1)
    layouts = shape, (*shape[:-1], 1), (*ones, columns), (*ones, 1)
    # Bytes are best done in a chain of their own, whose vectors are longer.
    return all(x.shape in layouts and x.dtype is not DType.INT8 for x in streamed(follower))


class Epilogue(Assembler):
    """Collects the steps for a `result` with `columns`. Step 0 stands for the kernel's result."""

    def __init__(self, program: Program, result: Value, bounds: Bounds = ANY_INT32) -> None:
        super().__init__(program, result.size)
        self._result, self._columns = result, result.shape[-1]
        self._addresses: list[int] = []
        self.head = self.emit(Transfer.LITERAL, choices=(0,), bounds=bounds)

    def finish_with(
        self, followers: Sequence[Operator], kept: Collection[Value]
    ) -> tuple[tuple[ChainStep, ...], int]:
        """The steps, and the address of what `TileResults` reads."""
        if self._result in kept:
            self.store(self.head, self._result)
        lower_chain(self, followers, {self._result: self.head}, kept)
        entries = [self._columns, *self._constants, *self._addresses]
        return tuple(self._steps), self.program.records(entries)

    def load(self, view: View) -> Register:
        value = view.value
        by_column = value.size == self._elements or view.strides[-1] != 0
        stream = Stream(value.size > (self._columns if by_column else 1), by_column)
        bounds = self.program.bounds(value) if value.dtype.is_integer else ANY_INT32
        return self._load(self.program.address(value), width_of(value), stream, bounds)

    def by_row(self, values: Array) -> Register:
        return self._load(self.program.table(values), 4, Stream(True, False), ANY_INT32)

    def store(self, x: Argument, value: Value) -> None:
        x = self._register(x)
        if value.dtype in INTEGERS:
            self.program.set_bounds(value, x.bounds)
        self._addresses.append(self.program.address(value))
        self.emit(Transfer.STORE, x, choices=(width_of(value), Stream(True, True)))

    def _load(self, address: int, width: int, stream: Stream, bounds: Bounds) -> Register:
        self._addresses.append(address)
        return self.emit(Transfer.LOAD, choices=(width, stream), bounds=bounds)

    def _register(self, x: Argument) -> Register:
        if not isinstance(x, np.ndarray) or x.size == 1:
            return super()._register(x)
        stream = Stream(x.size > self._columns, True)
        return self._load(self.program.table(words_of(x)), 4, stream, bounds_of(x))


class TileResults:
    """In a kernel, takes vectors of results through the steps, of which `count` lanes are real."""

    def __init__(self, entries: Expr, steps: tuple[ChainStep, ...], count: Expr | None) -> None:
        self._steps, self._count, self._lanes = steps, count, target().lanes
        self._entries = entries
        constants, streams = (
            [number for number, step in enumerate(steps) if step.action in kind]
            for kind in (_CONSTANTS, _STREAMS)
        )
        self._places = {number: place for place, number in enumerate(constants + streams, 1)}
        self._failures = Local(splat(0, np.int32, self._lanes))
        self._given = {number: self._entry(place) for number, place in self._places.items()}
        self._columns = self._entry(0)
        self.length = sum(40 if set(step.choices) & set(SERIES) else 1 for step in steps)
        """Roughly, in instructions."""

    def _entry(self, place: int) -> Expr:
        return load(self._entries + 8 * place, np.int64)

    def write(self, head: Expr, row: Expr, column: Expr) -> None:
        def transfer(number: int, *operands: Expr) -> Expr:
            action = self._steps[number].action
            choices: tuple[Any, ...] = self._steps[number].choices
            if action is Transfer.LITERAL:
                return splat(choices[0], np.int32, self._lanes) if number else head
            given = self._given[number]
            if action in _CONSTANTS:
                return splat(given, np.int32, self._lanes) if action is Transfer.NUMBER else given
            width, (by_row, by_column) = choices
            first = (row * self._columns if by_column else row) if by_row else 0
            address = given + (first + column if by_column else first) * width
            if action is Transfer.LOAD:
                x = loaded(address, width, self._lanes if by_column else 1)
                return splat(x, x.dtype, self._lanes)
            narrowed = operands[0].to(integer(width))
            if self._count is None:
                store(address, narrowed)
            else:
                store_first(address, narrowed, self._count)
            return narrowed

        failed = apply_steps(self._steps, self._lanes, transfer)
        if self._count is not None:
            failed &= lane_numbers(self._lanes) < self._count
        self._failures.value |= failed.to(np.int32)

    def has_failed(self) -> Expr:
        return any_lane(self._failures.value != 0)
