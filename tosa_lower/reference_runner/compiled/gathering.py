"""GATHER of whole rows, as in an embedding."""

from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled import elementwise
from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    load,
    loop,
    minimum,
    record,
    when,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.movement import move_run, unit_for
from tosa_lower.reference_runner.compiled.program import Program, pieces, width_of
from tosa_lower.tosa_ir import Operator

_CHUNK_BYTES = 64 << 10


class GatherTask(NamedTuple):
    """Each batch has `choices` rows in the source, and `picks` rows in the target."""

    source: int
    indices: int
    target: int
    batches: int
    choices: int
    picks: int
    row_bytes: int
    chunk_rows: int


@kernel
def gather_rows(details: Expr, chunk: Expr, _: Expr, unit: int) -> Expr:
    task, failed = record(details, GatherTask), Local(0)
    first = chunk * task.chunk_rows
    for row in loop(first, minimum(first + task.chunk_rows, task.batches * task.picks)):
        index = load(task.indices + 4 * row, np.int32)
        is_inside = (index >= 0) & (index < task.choices)
        with when(is_inside):
            source = task.source + (row // task.picks * task.choices + index) * task.row_bytes
            move_run(source, task.target + row * task.row_bytes, task.row_bytes, unit)
        failed.value |= is_inside ^ 1
    return failed.value


def takes(op: Operator) -> bool:
    """Single elements of a constant are looked up within a chain instead."""
    return not elementwise.takes(op)


def table_bytes(op: Operator) -> int:
    return op.inputs[0].nbytes


def plan(program: Program, operators: list[Operator]) -> None:
    (op,) = operators
    (values, indices), (result,) = op.inputs, op.outputs
    batches, choices, channels = values.shape
    row_bytes = channels * width_of(values)
    chunk_rows = pieces(_CHUNK_BYTES, max(row_bytes, 16))
    source, picked, target = map(program.address, (values, indices, result))
    task = GatherTask(
        source, picked, target, batches, choices, indices.shape[1], row_bytes, chunk_rows
    )
    program.add(gather_rows(unit_for(program, row_bytes)), task, pieces(indices.size, chunk_rows))
