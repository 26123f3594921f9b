"""Collecting the steps of an elementwise chain, and cutting its elements into pieces."""

from collections.abc import Callable, Hashable
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.elementwise_kernel import (
    ChainStep,
    ChainTask,
    Transfer,
    chain,
)
from tosa_lower.reference_runner.compiled.instructions import look_up_byte
from tosa_lower.reference_runner.compiled.movement import View, merged_axes, plan_copy
from tosa_lower.reference_runner.compiled.program import INTEGERS, Program, pieces, width_of
from tosa_lower.reference_runner.compiled.scaling import Bounds
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_ir.types import Array

PIECE = 1024  # elements, at most
ANY_INT32 = DType.INT32.limits

_CHUNK = 8 * PIECE
_SHORTEST_RUN = 16
_MOST_RUNS = 1 << 17


class Register(NamedTuple):
    """The result of a step, and the least and greatest that it can be."""

    step: int
    bounds: Bounds


# An array holds constants that repeat along the elements. An int is fixed in the code.
Argument = Register | Array | int


def words_of(values: Array) -> Array:
    values = np.ravel(values)
    return values.view(np.int32) if values.dtype == np.float32 else values.astype(np.int32)


def bounds_of(x: Argument) -> Bounds:
    if isinstance(x, Register):
        return x.bounds
    numbers = words_of(np.asarray(x))
    return (numbers.item(),) * 2 if numbers.size == 1 else (int(numbers.min()), int(numbers.max()))


class Assembler:
    """Collects steps over `elements` elements; `finish` adds their task to the program."""

    def __init__(self, program: Program, elements: int) -> None:
        self.program = program
        self._elements = elements
        self._steps: list[ChainStep] = []
        self._constants: list[int] = []
        # For each load and store: from the first elements of pieces to their addresses.
        self._streams: list[Callable[[Array], Array]] = []
        self._run = elements  # no piece crosses a multiple of this
        self._copies: list[Value] = []

    def emit(
        self,
        action: Transfer | Callable[..., Any],
        *operands: Argument,
        choices: tuple[Hashable, ...] = (),
        bounds: Bounds = ANY_INT32,
    ) -> Register:
        numbers = tuple(self._register(x).step for x in operands)
        self._steps.append(ChainStep(action, numbers, choices))
        return Register(len(self._steps) - 1, bounds)

    def table(self, entries: Array) -> Register:
        self._constants.append(self.program.table(entries))
        return self.emit(Transfer.ADDRESS)

    def load(self, view: View) -> Register:
        """Elements that do not lie in long runs are first copied into order."""
        value = view.value
        bounds = self.program.bounds(value) if value.dtype.is_integer else ANY_INT32
        inner = merged_axes(view, View.whole(value, view.shape))[0]
        run = gcd(self._run, inner.length)
        is_long = run >= max(_SHORTEST_RUN, self._elements // _MOST_RUNS) or run == self._elements
        if is_long and inner.source_step in (0, 1):
            self._run, action = run, Transfer.LOAD if inner.source_step else Transfer.LOAD_ONE
        else:
            self._copies.append(copy := Value("", value.dtype, (self._elements,)))
            plan_copy(self.program, view, copy)
            view, action = View.whole(copy), Transfer.LOAD
        self._add_stream(view)
        return self.emit(action, choices=(width_of(value),), bounds=bounds)

    def store(self, x: Argument, value: Value) -> None:
        x = self._register(x)
        if value.dtype in INTEGERS:
            self.program.set_bounds(value, x.bounds)
        self._add_stream(View.whole(value))
        self.emit(Transfer.STORE, x, choices=(width_of(value),))

    def finish(self) -> None:
        if self._steps:
            self._add_task()
        for copy in self._copies:
            self.program.release(copy)

    def _add_task(self) -> None:
        runs = np.arange(0, self._elements, self._run)
        starts = np.add.outer(runs, np.arange(0, self._run, PIECE)).ravel()
        edges = np.append(starts, self._elements)
        chunk_pieces = pieces(_CHUNK, min(self._run, PIECE))
        chunk_ends = (np.arange(len(starts)) // chunk_pieces + 1) * chunk_pieces
        room = edges.take(chunk_ends, mode="clip") - starts
        rows = np.array([edges[1:] - starts, room, *(at(starts) for at in self._streams)], np.int64)
        tables = self.program.records(self._constants), self.program.table(rows.T)
        task = ChainTask(*tables, len(starts), chunk_pieces)
        variant = chain(tuple(self._steps), self._lanes())
        self.program.add(variant, task, pieces(len(starts), chunk_pieces))

    def _lanes(self) -> int:
        """Bytes are looked up a whole vector at a time. Two vectors hide each other's latency."""
        lanes = self.program.processor.lanes
        if any(step.action is look_up_byte for step in self._steps):
            return 4 * lanes
        return 2 * lanes if self._run > lanes else lanes

    def _add_stream(self, view: View) -> None:
        width = width_of(view.value)
        address = self.program.address(view.value) + view.first * width
        axes = merged_axes(view, View.whole(view.value, view.shape))

        def addresses(starts: Array) -> Array:
            offsets = sum(starts // inside % length * step for length, step, inside in axes)
            return np.asarray(address + width * offsets)

        self._streams.append(addresses)

    def _register(self, x: Argument) -> Register:
        if isinstance(x, Register):
            return x
        if isinstance(x, int):
            return self.emit(Transfer.LITERAL, choices=(x,), bounds=(x, x))
        words = words_of(x)
        if words.size == 1:
            self._constants.append(words.item())
            return self.emit(Transfer.NUMBER, bounds=bounds_of(words))
        # They are repeated so that a piece can start anywhere in the first period.
        table = self.program.table(np.resize(words, words.size + min(PIECE, self._elements)))
        self._streams.append(lambda starts: table + 4 * (starts % words.size))
        return self.emit(Transfer.LOAD, choices=(4,), bounds=bounds_of(words))
