"""Integer RESIZE. The nearest mode is the bilinear one with whole positions and a unit of 1."""

from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.lanes import load, store
from tosa_lower.reference_runner.compiled.llvm import (
    LANES,
    dot,
    load_vector,
    native,
    record,
    splat,
    store_vector,
)
from tosa_lower.reference_runner.compiled.program import INTEGERS, Kind, Program, constant, width_of
from tosa_lower.reference_runner.ops.resize import Neighbours, samples_of
from tosa_lower.tosa_ir import Operator, ResizeMode


class ResizeTask(NamedTuple):
    """Each chunk is one row of the output. `rows` and `columns` are addresses of Blend records."""

    source: int
    target: int
    source_width: int
    target_width: int
    input_rows: int
    input_row_elements: int
    output_rows: int
    output_columns: int
    channels: int
    rows: int
    columns: int


class Blend(NamedTuple):
    before: int
    after: int
    before_weight: int
    after_weight: int


@native
def resize(details: int, chunk: int, blended: int) -> None:
    """Blend two input rows into scratch memory, then blend pairs of its pixels."""
    task = record(details, 0, ResizeTask)
    batch, y = divmod(chunk, task.output_rows)
    row, width = record(task.rows, y, Blend), task.source_width
    row_bytes = task.input_row_elements * width
    above = task.source + (batch * task.input_rows + row.before) * row_bytes
    below = task.source + (batch * task.input_rows + row.after) * row_bytes
    for i in range(0, task.input_row_elements, LANES):
        pairs = load(above + i * width, width) & 0xFFFF | (load(below + i * width, width) << 16)
        store_vector(
            blended + 4 * i, dot(pairs, splat(row.before_weight | (row.after_weight << 16)))
        )
    width = task.target_width
    for x in range(task.output_columns):
        column = record(task.columns, x, Blend)
        target = task.target + (chunk * task.output_columns + x) * task.channels * width
        for c in range(0, task.channels, LANES):
            left = load_vector(blended + 4 * (column.before * task.channels + c), np.int32)
            right = load_vector(blended + 4 * (column.after * task.channels + c), np.int32)
            result = left * column.before_weight + right * column.after_weight
            store(target + c * width, width, result, task.channels - c)


def takes(op: Operator) -> bool:
    return op.outputs[0].dtype in INTEGERS and all(value.is_constant for value in op.inputs[1:])


def _blends(program: Program, samples: Neighbours, mode: ResizeMode) -> int:
    before, after, fraction, unit = samples
    if mode == ResizeMode.NEAREST:
        before, fraction, unit = samples.nearest, 0 * fraction, 1
    return program.table(np.stack([before, after, unit - fraction, fraction], 1, dtype=np.int64))


def plan(program: Program, op: Operator) -> None:
    x, out = op.inputs[0], op.outputs[0]
    _, input_rows, input_columns, channels = x.shape
    batches, output_rows, output_columns, _ = out.shape
    samples = samples_of(op, constant(op.inputs[1]), constant(op.inputs[2]))
    rows, columns = (_blends(program, along, op.attributes["mode"]) for along in samples)
    task = ResizeTask(
        *(program.address(x), program.address(out), width_of(x), width_of(out)),
        *(input_rows, input_columns * channels, output_rows, output_columns, channels),
        *(rows, columns),
    )
    program.add(Kind.RESIZE, task, batches * output_rows, 4 * input_columns * channels)
