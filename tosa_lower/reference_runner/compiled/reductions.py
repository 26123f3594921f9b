"""Integer sums, extremes and ARGMAX along the middle axis of a tensor [rows, length, channels]."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    any_lane,
    load,
    loop,
    maximum,
    minimum,
    record,
    splat,
    store,
    target,
    when,
    where,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.program import INTEGERS, Program, pieces, width_of
from tosa_lower.reference_runner.compiled.vectors import (
    INT32_MAX,
    INT32_MIN,
    across,
    integer,
    lane_numbers,
    store_first,
    sum_overflows,
)
from tosa_lower.tosa_ir import Op, Operator

OPS = (Op.REDUCE_SUM, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.ARGMAX)

_CHUNK_VECTORS = 8192
_NEUTRAL = {
    Op.REDUCE_SUM: 0,
    Op.REDUCE_MIN: INT32_MAX,
    Op.REDUCE_MAX: INT32_MIN,
    Op.ARGMAX: INT32_MIN,
}


class ReductionTask(NamedTuple):
    source: int
    target: int
    rows: int
    chunk_rows: int
    length: int
    channels: int


class _Running:
    """In each lane: the result so far, where it was found, and whether a sum has overflowed."""

    def __init__(self, op: Op, lanes: int) -> None:
        self._op = op
        self.result = Local(splat(_NEUTRAL[op], np.int32, lanes))
        self.position = Local(splat(0, np.int32, lanes))
        self.overflows = Local(splat(0, np.int32, lanes))

    def add(self, x: Expr, position: Expr) -> None:
        so_far = self.result.value
        if self._op is Op.REDUCE_SUM:
            self.overflows.value |= sum_overflows(so_far, x).to(np.int32)
            self.result.value = so_far + x
        else:
            self.position.value = where(x > so_far, position, self.position.value)
            self.result.value = (minimum if self._op is Op.REDUCE_MIN else maximum)(so_far, x)


def _rows(task: Any, chunk: Expr) -> tuple[Expr, Expr]:
    return chunk * task.chunk_rows, minimum((chunk + 1) * task.chunk_rows, task.rows)


@kernel
def reduce_channels(details: Expr, chunk: Expr, _: Expr, op: Op, width: int, checks: bool) -> Expr:
    """A lane for each channel."""
    task, lanes, dtype = record(details, ReductionTask), target().lanes, integer(width)
    failed, step = Local(splat(0, bool)), task.channels * width
    for row in loop(*_rows(task, chunk)):
        for c in loop(0, task.channels, lanes):
            source, running = (
                task.source + row * task.length * step + c * width,
                _Running(op, lanes),
            )
            for i in loop(0, task.length):
                running.add(load(source + i * step, dtype, lanes).to(np.int32), i)
            if checks:
                is_real = lane_numbers(lanes) < task.channels - c
                failed.value |= any_lane((running.overflows.value != 0) & is_real)
            result = running.position.value if op is Op.ARGMAX else running.result.value.to(dtype)
            place = task.target + (row * task.channels + c) * result.dtype.itemsize
            store_first(place, result, task.channels - c)
    return failed.value


@kernel
def reduce_rows(details: Expr, chunk: Expr, _: Expr, op: Op, width: int, checks: bool) -> Expr:
    """For one channel: the lanes share each row."""
    task, lanes, dtype = record(details, ReductionTask), target().lanes, integer(width)
    failed = Local(splat(0, bool))
    for row in loop(*_rows(task, chunk)):
        source, running = task.source + row * task.length * width, _Running(op, lanes)
        sizes = Local(splat(0, np.int32, lanes))
        for i in loop(0, task.length, lanes):
            x, positions = load(source + i * width, dtype, lanes), lane_numbers(lanes) + i
            x = where(positions < task.length, x.to(np.int32), _NEUTRAL[op])
            running.add(x, positions)
            sizes.value = maximum(sizes.value, x ^ (x >> 31))
        if checks:  # only large terms can overflow a partial sum, which is then taken in order
            with when((across("smax", sizes.value).to(np.int64) + 1) * task.length > INT32_MAX):
                in_order = _Running(op, 1)
                for i in loop(0, task.length):
                    in_order.add(load(source + i * width, np.int32), i)
                failed.value |= in_order.overflows.value != 0
        name = {Op.REDUCE_SUM: "add", Op.REDUCE_MIN: "smin"}.get(op, "smax")
        result = across(name, running.result.value)
        if op is Op.ARGMAX:
            found = where(running.result.value == result, running.position.value, INT32_MAX)
            store(task.target + 4 * row, across("smin", found))
        else:
            store(task.target + width * row, result.to(dtype))
    return failed.value


def takes(op: Operator) -> bool:
    return op.inputs[0].dtype in INTEGERS and op.inputs[0].shape[op.attributes["axis"]] < 1 << 30


def plan(program: Program, operators: list[Operator]) -> None:
    (op,) = operators
    x, out, axis = op.inputs[0], op.outputs[0], op.attributes["axis"]
    rows, length, channels = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    terms = length if op.op is Op.REDUCE_SUM else 1
    low, high = (terms * bound for bound in program.bounds(x))
    if op.op is not Op.ARGMAX:
        program.set_bounds(out, (low, high))
    chunk_rows = pieces(_CHUNK_VECTORS, 8 + pieces(length * channels, program.processor.lanes))
    places = program.address(x), program.address(out)
    task = ReductionTask(*places, rows, chunk_rows, length, channels)
    reduce = reduce_rows if channels == 1 else reduce_channels
    checks = low < INT32_MIN or high > INT32_MAX
    program.add(reduce(op.op, width_of(x), checks), task, pieces(rows, chunk_rows))
