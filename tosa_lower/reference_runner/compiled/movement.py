"""Moving elements without changing them: slices, transposes, tiles, concatenation and padding."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    load,
    loop,
    minimum,
    record,
    repeat_while,
    shuffle,
    splat,
    store,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.program import Program, constant, pieces, width_of
from tosa_lower.reference_runner.compiled.vectors import integer, joined
from tosa_lower.tosa_ir import Op, Operator, Value

# These read their operand in another order, and can start an elementwise chain.
VIEWS = (Op.TRANSPOSE, Op.SLICE, Op.REVERSE, Op.TILE)
# These write their result in parts.
ASSEMBLIES = (Op.CONCAT, Op.PAD)

_CHUNK_BYTES = 64 << 10
_SHORT_AXIS, _LONG_AXIS = 4, 16


def strides_of(shape: Sequence[int]) -> list[int]:
    """In elements, for a tensor in row-major order; 0 along an axis that broadcasts."""
    return [prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)]


class View(NamedTuple):
    """The elements of `value` that an index over `shape` reaches from element `first`."""

    value: Value
    shape: Sequence[int]
    strides: Sequence[int]
    first: int = 0

    @classmethod
    def whole(cls, value: Value, shape: Sequence[int] | None = None) -> "View":
        shape = value.shape if shape is None else shape
        return cls(value, shape, strides_of(shape))


class CopyAxis(NamedTuple):
    length: int
    source_step: int
    target_step: int


class CopyTask(NamedTuple):
    """Copies `runs` runs of bytes. `axes` is the address of `rank` records, innermost first."""

    source: int
    target: int
    run_bytes: int
    runs: int
    chunk_runs: int
    rank: int
    axes: int


def move_run(source: Expr, target: Expr, size: "Expr | int", unit: int, repeated: int = 0) -> None:
    """Write `size` bytes, in `unit`s of which the last two may overlap.

    If `repeated` is not 0, they are all the one element of that width at `source`.
    """

    def move(offset: "Expr | int") -> None:
        if repeated:
            dtype = integer(repeated)
            store(target + offset, splat(load(source, dtype), dtype, unit // repeated))
        else:
            store(target + offset, load(source + offset, np.int8, unit))

    for offset in loop(0, size - unit, unit):
        move(offset)
    move(size - unit)


def unit_for(program: Program, run_bytes: int) -> int:
    return min(1 << (run_bytes.bit_length() - 1), program.processor.vector_bytes)


def _runs(task: Any, chunk: Expr) -> Iterator[tuple[Expr, Expr]]:
    """The address of each of a chunk's runs, in the source and in the target."""
    inner = record(task.axes, CopyAxis)
    done, end = Local(chunk * task.chunk_runs), minimum((chunk + 1) * task.chunk_runs, task.runs)
    with repeat_while(lambda: done.value < end):
        source, target, rest = Local(task.source), Local(task.target), Local(done.value)
        for number in loop(0, task.rank):
            axis = record(task.axes, CopyAxis, number)
            source.value += rest.value % axis.length * axis.source_step
            target.value += rest.value % axis.length * axis.target_step
            rest.value //= axis.length
        count = minimum(inner.length - done.value % inner.length, end - done.value)
        for _ in loop(0, count):
            yield source.value, target.value
            source.value += inner.source_step
            target.value += inner.target_step
        done.value += count


@kernel
def copy(details: Expr, chunk: Expr, _: Expr, unit: int, is_one_unit: bool, repeated: int) -> None:
    task = record(details, CopyTask)
    for source, target in _runs(task, chunk):
        move_run(source, target, unit if is_one_unit else task.run_bytes, unit, repeated)


class MatrixTile(NamedTuple):
    """Part of a matrix, transposed in registers. On a side that is dense, it lies in one piece."""

    rows: int
    columns: int
    is_source_dense: bool
    is_target_dense: bool


@kernel
def transpose(details: Expr, chunk: Expr, _: Expr, width: int, tile: MatrixTile) -> None:
    """Each run is a matrix, whose two axes follow the others. The last tiles overlap."""
    task, dtype, size = record(details, CopyTask), integer(width), tile.rows * tile.columns
    down, across = (record(task.axes, CopyAxis, task.rank + i) for i in range(2))
    order = np.arange(size).reshape(tile.rows, tile.columns).T.ravel()
    for source, target in _runs(task, chunk):
        for first_column in loop(0, across.length, tile.columns):
            column = minimum(first_column, across.length - tile.columns)
            for first_row in loop(0, down.length, tile.rows):
                row = minimum(first_row, down.length - tile.rows)
                corner = source + row * down.source_step + column * width
                count = 1 if tile.is_source_dense else tile.rows
                rows = [
                    load(corner + i * down.source_step, dtype, size // count) for i in range(count)
                ]
                whole = joined(rows + rows[:1] * ((1 << (count - 1).bit_length()) - count))
                corner = target + column * across.target_step + row * width
                for i, picks in enumerate(
                    np.split(order, 1 if tile.is_target_dense else tile.columns)
                ):
                    store(corner + i * across.target_step, shuffle(whole, whole, picks))


def _tile(down: CopyAxis, across: CopyAxis, width: int) -> MatrixTile:
    """For a matrix whose rows are contiguous in the source, and whose columns are in the target."""
    most = 16 // min(width, 2)
    rows, columns = (min(1 << (axis.length.bit_length() - 1), most) for axis in (down, across))
    if down.length == across.target_step <= _SHORT_AXIS:
        return MatrixTile(down.length, columns, False, True)
    if across.length == down.source_step <= _SHORT_AXIS:
        return MatrixTile(rows, across.length, True, False)
    side = 8 if width <= 2 else 4
    return MatrixTile(min(rows, side), min(columns, side), False, False)


def merged_axes(source: View, target: View) -> list[CopyAxis]:
    """In elements, innermost first, and as few as can be."""
    axes: list[CopyAxis] = []
    for axis in map(CopyAxis, source.shape[::-1], source.strides[::-1], target.strides[::-1]):
        if axes and axis[1:] == tuple(step * axes[-1].length for step in axes[-1][1:]):
            axes[-1] = axes[-1]._replace(length=axes[-1].length * axis.length)
        elif axis.length > 1:
            axes.append(axis)
    return axes or [CopyAxis(1, 1, 1)]


def plan_copy(program: Program, source: View, target: View | Value) -> None:
    if isinstance(target, Value):
        target = View.whole(target, source.shape)
    width, axes = width_of(target.value), merged_axes(source, target)
    across = next((axis for axis in axes[1:] if axis.source_step == 1), None)
    matrix: list[CopyAxis] = []
    if across and axes[0].target_step == 1 and axes[0].source_step > 1:
        matrix = [axes.pop(0), axes.pop(axes.index(across))]
        run_bytes = matrix[0].length * across.length * width
        variant = transpose(width, _tile(matrix[0], across, width))
    else:
        run = axes.pop(0) if axes[0][1:] in ((1, 1), (0, 1)) else CopyAxis(1, 1, 1)
        run_bytes = run.length * width
        unit = unit_for(program, run_bytes)
        variant = copy(unit, unit == run_bytes, 0 if run.source_step else width)
    axes = axes or [CopyAxis(1, 0, 0)]
    if axes[0].length < _LONG_AXIS:  # any order will do, and each start of the inner loop is slow
        axes.insert(0, axes.pop(axes.index(max(axes))))
    runs, chunk_runs = prod(axis.length for axis in axes), pieces(_CHUNK_BYTES, max(run_bytes, 8))
    start, end = (program.address(view.value) + view.first * width for view in (source, target))
    steps = program.records([(n, a * width, b * width) for n, a, b in axes + matrix])
    task = CopyTask(start, end, run_bytes, runs, chunk_runs, len(axes), steps)
    program.add(variant, task, pieces(runs, chunk_runs))


def view_of(op: Operator) -> View:
    x, shape = op.inputs[0], op.outputs[0].shape
    strides = strides_of(x.shape)
    if op.op is Op.TRANSPOSE:
        return View(x, shape, [strides[axis] for axis in op.attributes["perms"]])
    if op.op is Op.SLICE:
        return View(x, shape, strides, int(constant(op.inputs[1]) @ strides))
    if op.op is Op.REVERSE:
        axis = op.attributes["axis"]
        strides[axis] *= -1
        return View(x, shape, strides, (1 - shape[axis]) * strides[axis])
    tiled = chain(*zip(constant(op.inputs[1]).tolist(), x.shape, strict=True))
    return View(x, list(tiled), [step for stride in strides for step in (0, stride)])


def takes_assembly(op: Operator) -> bool:
    return op.op is Op.CONCAT or all(value.is_constant for value in op.inputs[1:])


def plan_assembly(program: Program, operators: list[Operator]) -> None:
    (op,) = operators
    (result,) = op.outputs
    strides, first = strides_of(result.shape), 0
    if op.op is Op.CONCAT:
        for part in op.inputs:
            plan_copy(program, View.whole(part), View(result, part.shape, strides, first))
            first += part.shape[op.attributes["axis"]] * strides[op.attributes["axis"]]
        return
    x, amounts, filler = op.inputs
    for axis, (before, after) in enumerate(constant(amounts).reshape(-1, 2).tolist()):
        for start, length in ((0, before), (before + x.shape[axis], after)):
            if length:
                shape = (*x.shape[:axis], length, *result.shape[axis + 1 :])
                border = View(result, shape, strides, first + start * strides[axis])
                plan_copy(program, View(filler, shape, [0] * len(shape)), border)
        first += before * strides[axis]
    plan_copy(program, View.whole(x), View(result, x.shape, strides, first))
