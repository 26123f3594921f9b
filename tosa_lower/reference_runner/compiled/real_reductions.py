"""fp32 sums and extremes along the middle axis of a tensor [rows, length, channels].

As in the NumPy engine, a sum is taken in float64 and rounded once.
"""

from math import inf, nan, prod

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
    where,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.program import Program, pieces
from tosa_lower.reference_runner.compiled.reductions import ReductionTask
from tosa_lower.reference_runner.compiled.vectors import lane_numbers, store_first
from tosa_lower.reference_runner.ops.elementwise import ignores_nan
from tosa_lower.tosa_ir import DType, Op, Operator

_NEUTRAL = {Op.REDUCE_SUM: 0.0, Op.REDUCE_MAX: -inf, Op.REDUCE_MIN: inf}
OPS = tuple(_NEUTRAL)

_CHUNK_ELEMENTS = 1 << 15


class _RunningReal:
    """In each lane: the result so far, and whether an extreme has passed over a NaN."""

    def __init__(self, op: Op, lanes: int) -> None:
        self._op, self._dtype = op, np.float64 if op is Op.REDUCE_SUM else np.float32
        self._result = Local(splat(_NEUTRAL[op], self._dtype, lanes))
        self._nans = Local(splat(0, np.int32, lanes))

    def _combined(self, x: Expr, so_far: Expr) -> Expr:
        if self._op is Op.REDUCE_SUM:
            return x + so_far
        return (maximum if self._op is Op.REDUCE_MAX else minimum)(x, so_far)

    def add(self, x: Expr) -> None:
        self._result.value = self._combined(x.to(self._dtype), self._result.value)
        if self._op is not Op.REDUCE_SUM:
            self._nans.value |= (x != x).to(np.int32)

    def by_lane(self) -> Expr:
        return where(self._nans.value != 0, nan, self._result.value.to(np.float32))

    def of_all_lanes(self) -> Expr:
        x = self._result.value
        while x.lanes > 2:
            x = self._combined(x[: x.lanes // 2], x[x.lanes // 2 :])
        result = self._combined(x[0], x[1]).to(np.float32)
        return where(any_lane(self._nans.value != 0), nan, result)


@kernel
def reduce_reals(details: Expr, chunk: Expr, _: Expr, op: Op, has_channels: bool) -> None:
    """There is a lane for each channel, or with one channel, the lanes share each row."""
    task, lanes = record(details, ReductionTask), target().lanes
    step = 4 * task.channels
    for row in loop(chunk * task.chunk_rows, minimum((chunk + 1) * task.chunk_rows, task.rows)):
        source, results = task.source + row * task.length * step, task.target + row * step
        if has_channels:
            for c in loop(0, task.channels, lanes):
                running = _RunningReal(op, lanes)
                for i in loop(0, task.length):
                    running.add(load(source + i * step + 4 * c, np.float32, lanes))
                store_first(results + 4 * c, running.by_lane().view(np.int32), task.channels - c)
        else:
            running, whole = _RunningReal(op, lanes), task.length & -lanes
            for i in loop(0, whole, lanes):
                running.add(load(source + 4 * i, np.float32, lanes))
            rest = load(source + 4 * whole, np.float32, lanes)
            running.add(where(lane_numbers(lanes) < task.length - whole, rest, _NEUTRAL[op]))
            store(results, running.of_all_lanes())


def takes(op: Operator) -> bool:
    return op.inputs[0].dtype is DType.FP32 and (op.op is Op.REDUCE_SUM or not ignores_nan(op))


def plan(program: Program, operators: list[Operator]) -> None:
    (op,) = operators
    x, axis = op.inputs[0], op.attributes["axis"]
    rows, length, channels = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    chunk_rows = pieces(_CHUNK_ELEMENTS, 32 + length * channels)
    places = program.address(x), program.address(op.outputs[0])
    task = ReductionTask(*places, rows, chunk_rows, length, channels)
    program.add(reduce_reals(op.op, channels > 1), task, pieces(rows, chunk_rows))
