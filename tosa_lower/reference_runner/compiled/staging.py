"""Laying out a convolution's input so that every tap is at a fixed distance from its pixel.

Each chunk copies the part that it reads of the padded tensor into scratch memory, as the factors
that the processor's dot product takes. No patch is unrolled, and no inner loop tests for padding.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    load,
    loop,
    maximum,
    minimum,
    record,
    splat,
    store,
    target,
    where,
)
from tosa_lower.reference_runner.compiled.movement import strides_of
from tosa_lower.reference_runner.compiled.processors import Dot
from tosa_lower.reference_runner.compiled.program import SLACK_BYTES, Program
from tosa_lower.reference_runner.compiled.vectors import integer
from tosa_lower.reference_runner.ops.windows import AxisWindow
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.types import Array


class Staging(NamedTuple):
    """The padded tensor is a series of lines of `line` elements.

    `lines` has an int32 for each: where its `width` elements are in the source, or -1 if it is all
    padding. They come after `left` elements of padding. `origins` has an int32 for each output
    pixel: where its first tap is in the padded tensor. Its last tap ends `reach` elements later.
    """

    source: int
    lines: int
    line: int
    left: int
    width: int
    padding: int
    origins: int
    reach: int


class Staged:
    """In a kernel, stages what the pixels from `first_row` up to `end_row` read."""

    def __init__(self, staging: Expr, first_row: Expr, end_row: Expr, into: Expr, dot: Dot) -> None:
        task, factor = record(staging, Staging), integer(dot.width)
        self._origins, self._width = task.origins, dot.width
        first, end = self._origin(first_row), self._origin(end_row - 1) + task.reach
        self._base = into - first * dot.width
        lanes = target().vector_bytes // dot.width

        def factors(codes: Expr) -> Expr:
            return codes ^ -128 if dot.offset else codes.to(factor)

        padding = factors(splat(task.padding, np.int8, lanes))
        # Each loop may spill over, into what the next one writes.
        for number in loop(first // task.line, (end - 1) // task.line + 1):
            offset, start = load(task.lines + 4 * number, np.int32), number * task.line
            low, high = maximum(first - start, 0), minimum(end - start, task.line)
            left = where(offset < 0, task.line, task.left)
            place, source = self._base + start * dot.width, task.source + offset - left
            for i in loop(low, minimum(left, high), lanes):
                store(place + i * dot.width, padding)
            for i in loop(maximum(low, left), minimum(left + task.width, high), lanes):
                store(place + i * dot.width, factors(load(source + i, np.int8, lanes)))
            for i in loop(maximum(low, left + task.width), high, lanes):
                store(place + i * dot.width, padding)

    def _origin(self, row: Expr) -> Expr:
        return load(self._origins + 4 * row, np.int32).to(np.int64)

    def pixel(self, row: Expr) -> Expr:
        """The address of an output pixel's first tap."""
        return self._base + self._origin(row) * self._width


def padded_extent(window: AxisWindow) -> int:
    """A negative pad skips inputs."""
    span = (window.outputs - 1) * window.stride + (window.kernel - 1) * window.dilation + 1
    return max(max(window.pad, 0) + window.inputs, max(-window.pad, 0) + span)


def _grid(axes: Sequence[Array]) -> Array:
    return np.asarray(reduce(np.add.outer, axes, np.zeros(1, np.int64))).ravel()


class PaddedInput:
    """The planner's view of a tensor [batch, *positions, channel] under these windows."""

    def __init__(self, x: Value, windows: Sequence[AxisWindow], zero_point: int) -> None:
        self._x, self._windows, self._zero_point = x, windows, zero_point
        self.channels = x.shape[-1]
        self._shape = (x.shape[0], *map(padded_extent, windows), self.channels)
        batch_step, *steps, _ = strides_of(self._shape)
        along = list(zip(windows, steps, strict=True))
        starts = [(np.arange(w.outputs) * w.stride + max(-w.pad, 0)) * step for w, step in along]
        self.origins = _grid([np.arange(x.shape[0]) * batch_step, *starts])
        self.taps = _grid([np.arange(w.kernel) * w.dilation * step for w, step in along])
        """How far each tap is from the first."""

    def staging(self, program: Program, run: int) -> int:
        """The address of its record, if a row reads `run` elements at each tap."""
        x, (*outer, last) = self._x, self._windows
        if self._shape == x.shape:
            lines, line, left, width = np.zeros(1), x.size, 0, x.size
        else:
            line, width = prod(self._shape[-2:]), prod(x.shape[-2:])
            left, lines = max(last.pad, 0) * self.channels, np.full(self._shape[:-2], -1)
            inside = (slice(max(w.pad, 0), max(w.pad, 0) + w.inputs) for w in outer)
            lines[:, *inside] = np.arange(0, x.size, width).reshape(x.shape[:-2])
        places = program.address(x), program.table(lines.astype(np.int32))
        origins = program.table(self.origins.astype(np.int32)), int(self.taps[-1]) + run
        return program.records(Staging(*places, line, left, width, self._zero_point, *origins))

    def scratch_bytes(self, chunk_rows: int, run: int, dot: Dot) -> int:
        """For any `chunk_rows` consecutive rows."""
        apart = min(chunk_rows, len(self.origins)) - 1
        span = (self.origins[apart:] - self.origins[: len(self.origins) - apart]).max()
        return int(span + self.taps[-1] + run) * dot.width + SLACK_BYTES
