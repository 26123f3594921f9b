"""RESIZE: the nearest mode for any type, and the bilinear one for int8."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    load,
    loop,
    minimum,
    record,
    shuffle,
    splat,
    store,
    target,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.movement import move_run, unit_for
from tosa_lower.reference_runner.compiled.narrowing import narrowed, narrowing_of, with_narrowing
from tosa_lower.reference_runner.compiled.program import (
    INTEGERS,
    Program,
    constant,
    pieces,
    width_of,
)
from tosa_lower.reference_runner.compiled.scaling import Scaler, ScalingForm
from tosa_lower.reference_runner.compiled.vectors import packing_order, parts, store_first
from tosa_lower.reference_runner.ops.resize import Neighbours, samples_of
from tosa_lower.tosa_ir import Operator, ResizeMode

_CHUNK_BYTES = 32 << 10


class ResizeTask(NamedTuple):
    """A line is a row of the output. `rows` and `columns` are addresses of Blend records."""

    source: int
    target: int
    input_rows: int
    input_row_bytes: int
    output_rows: int
    output_columns: int
    pixel_bytes: int
    rows: int
    columns: int
    lines: int
    chunk_lines: int
    multiplier: int = 0
    shift: int = 0
    zero_point: int = 0
    low: int = 0
    high: int = 0


class Blend(NamedTuple):
    before: int
    after: int
    before_weight: int
    after_weight: int


def _lines(task: Any, chunk: Expr) -> Iterator[tuple[Expr, Any, Expr, Expr]]:
    """Each one's number and Blend, and the addresses of the input rows above and below it."""
    for line in loop(chunk * task.chunk_lines, minimum((chunk + 1) * task.chunk_lines, task.lines)):
        row = record(task.rows, Blend, line % task.output_rows)
        image = task.source + line // task.output_rows * task.input_rows * task.input_row_bytes
        above, below = (image + y * task.input_row_bytes for y in (row.before, row.after))
        yield line, row, above, below


@kernel
def nearest(details: Expr, chunk: Expr, _: Expr, unit: int) -> None:
    task = record(details, ResizeTask)
    for line, _row, above, _below in _lines(task, chunk):
        for x in loop(0, task.output_columns):
            source = above + record(task.columns, Blend, x).before * task.pixel_bytes
            place = task.target + (line * task.output_columns + x) * task.pixel_bytes
            move_run(source, place, task.pixel_bytes, unit)


@kernel
def bilinear(details: Expr, chunk: Expr, blended: Expr, scaling: ScalingForm | None) -> None:
    """From int8. Blend two rows into scratch memory, then pairs of its pixels into sums.

    With `scaling`, the sums follow in scratch memory, and are then narrowed.
    """
    task, lanes = record(details, ResizeTask), target().lanes
    channels, count = task.pixel_bytes, task.output_columns * task.pixel_bytes
    for line, row, above, below in _lines(task, chunk):
        for i in loop(0, task.input_row_bytes, lanes):
            top, bottom = (load(y + i, np.int8, lanes).to(np.int32) for y in (above, below))
            store(blended + 4 * i, top * row.before_weight + bottom * row.after_weight)
        sums = blended + 4 * task.input_row_bytes if scaling else task.target + 4 * line * count
        for x in loop(0, task.output_columns):
            column = record(task.columns, Blend, x)
            for c in loop(0, channels, lanes):
                left = load(blended + 4 * (column.before * channels + c), np.int32, lanes)
                right = load(blended + 4 * (column.after * channels + c), np.int32, lanes)
                result = left * column.before_weight + right * column.after_weight
                store_first(sums + 4 * (x * channels + c), result, count - x * channels - c)
        if scaling:
            _narrow(task, scaling, sums, task.target + line * count, count)


def _narrow(task: Any, scaling: ScalingForm, sums: Expr, place: Expr, count: Expr) -> None:
    lanes = target().lanes
    scale = Scaler(scaling, *(splat(n, np.int32, lanes) for n in (task.multiplier, task.shift)))
    for i in loop(0, count, 4 * lanes):
        scaled = [scale(x) for x in parts(load(sums + 4 * i, np.int32, 4 * lanes), lanes)]
        codes = narrowed(scaled, task.zero_point, task.low, task.high).view(np.int32)
        in_order = shuffle(codes, codes, packing_order(4, lanes)[::4] // 4)
        store_first(place + i, in_order.view(np.int8), count - i)


def _greatest_sum(op: Operator, _: int = 0) -> int:
    rows, _, columns, _ = constant(op.inputs[1]).tolist()
    return int(128 * rows * columns)


def fusable(op: Operator, only_user: Callable[[Operator], Operator | None]) -> list[Operator]:
    if op.attributes["mode"] == ResizeMode.NEAREST:
        return [op]
    operators = with_narrowing(op, only_user, partial(_greatest_sum, op))
    return operators if operators[1:] and operators[1].inputs[1].size == 1 else [op]


def takes(op: Operator) -> bool:
    only_moves = op.attributes["mode"] == ResizeMode.NEAREST
    return (only_moves or op.outputs[0].dtype in INTEGERS) and all(
        value.is_constant for value in op.inputs[1:]
    )


def _blends(program: Program, samples: Neighbours, is_nearest: bool) -> int:
    before, after, fraction, unit = samples
    first = samples.nearest if is_nearest else before
    return program.table(np.stack([first, after, unit - fraction, fraction], 1, dtype=np.int64))


def plan(program: Program, operators: list[Operator]) -> None:
    op, *after = operators
    x, out = op.inputs[0], operators[-1].outputs[0]
    is_nearest = op.attributes["mode"] == ResizeMode.NEAREST
    _, input_rows, input_columns, channels = x.shape
    batches, output_rows, output_columns, _ = out.shape
    samples = samples_of(op, constant(op.inputs[1]), constant(op.inputs[2]))
    rows, columns = (_blends(program, along, is_nearest) for along in samples)
    pixel_bytes, lines = channels * width_of(x), batches * output_rows
    chunk_lines = pieces(_CHUNK_BYTES, out.nbytes // lines)
    task = ResizeTask(
        *(program.address(x), program.address(out), input_rows, input_columns * pixel_bytes),
        *(output_rows, output_columns, pixel_bytes, rows, columns, lines, chunk_lines),
    )
    chunks = pieces(lines, chunk_lines)
    if is_nearest:
        program.add(nearest(unit_for(program, pixel_bytes)), task, chunks)
        return
    program.set_bounds(op.outputs[0], (-_greatest_sum(op), _greatest_sum(op)))
    scratch, form = 4 * input_columns * channels, None
    if narrowing := narrowing_of(after, partial(_greatest_sum, op)):
        form, multiplier, shift, *limits = narrowing
        task = ResizeTask(*task[:-5], multiplier.item(), shift.item(), *limits)
        scratch += 4 * output_columns * channels
    program.add(bilinear(form), task, chunks, scratch)
