"""The kernels of int8 convolutions and matrix products, with RESCALE and CLAMP fused in.

A row is an output pixel, and a column an output channel. A panel is a few vectors of columns. Both
kernels sum a block of a panel's rows in the first-level cache, a tile of registers at a time, and
then `_finish` narrows the block. Sums may wrap on the way: the planner has proved that their true
values fit, and has folded the input's zero point into the biases.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    load,
    loop,
    maximum,
    minimum,
    record,
    repeat_while,
    shuffle,
    splat,
    store,
    target,
    where,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.narrowing import narrowed
from tosa_lower.reference_runner.compiled.processors import Dot
from tosa_lower.reference_runner.compiled.scaling import Scaler, ScalingForm
from tosa_lower.reference_runner.compiled.staging import Staged
from tosa_lower.reference_runner.compiled.vectors import (
    dot,
    integer,
    interleaved,
    joined,
    packing_order,
    parts,
    store_first,
)

TILE_ROWS = 6  # by 2 vectors, that is 12 of AVX2's 16 registers; by 4, 24 of AVX-512's 32
BLOCK_ROWS = 48
SUMS_BYTES = BLOCK_ROWS * 256


class Tiling(NamedTuple):
    """Panels have the first of the `widths`, in vectors, while they can; then the next.

    Weights have `weight_bytes` each in memory. Those with a zero point that `has_corrections` keep
    it, and the product of each row with that zero point is taken off afterwards.
    """

    dot: Dot
    lanes: int
    widths: tuple[int, ...]
    weight_bytes: int
    has_corrections: bool = False

    @property
    def step_bytes(self) -> int:
        """Of the weights that one vector of sums takes in one step."""
        return self.lanes * self.dot.terms * self.weight_bytes


class Finish(NamedTuple):
    """With no `scaling`, the results are the int32 sums."""

    scaling: ScalingForm | None
    is_scattered: bool


class ProductOutput(NamedTuple):
    """If it is scattered, `pixels` has an int32 for each row: which row of the output it is."""

    address: int
    columns: int
    pixels: int
    multipliers: int
    shifts: int
    zero_point: int
    low: int
    high: int


class ProductTask(NamedTuple):
    """Each chunk is some rows of one batch, times a group of vectors of columns.

    `steps` has an int32 for each step of the sum: how many bytes its factors are from the pixel's
    first. A depthwise step has one for each of its factors.
    """

    staging: int
    steps: int
    step_count: int
    weights: int
    weight_zero_points: int
    biases: int
    output: int
    rows: int
    chunk_rows: int
    vectors: int
    group_vectors: int


class PackTask(NamedTuple):
    """Right-hand matrices that are known only at run time, to be laid out as panels."""

    source: int
    weights: int
    biases: int
    depth: int
    columns: int
    vectors: int
    zero_point: int
    input_offset: int


def _load_words(address: Expr, count: int, lanes: int) -> list[Expr]:
    return [load(address + 4 * lanes * i, np.int32, lanes) for i in range(count)]


def _steps(task: Any) -> Iterator[Expr]:
    return loop(0, maximum(task.step_count, 1))  # which spares LLVM the case of none


def _step(steps: Expr, number: Expr) -> Expr:
    return load(steps + 4 * number, np.int32).to(np.int64)


def _weights(address: Expr, tiling: Tiling, width: int) -> list[Expr]:
    stored, count = integer(tiling.weight_bytes), tiling.lanes * tiling.dot.terms
    vectors = (load(address + i * tiling.step_bytes, stored, count) for i in range(width))
    return [vector.to(integer(tiling.dot.width)) for vector in vectors]


def _tiles(first: Expr, end: Expr, sizes: Sequence[int]) -> Iterator[tuple[Expr, int]]:
    """Cover a range with tiles of the first size, and what is left with those of the next."""
    start = Local(first)
    for size in sizes:
        with repeat_while(lambda: start.value + size <= end):  # noqa: B023 (it is called at once)
            yield start.value, size
            start.value += size


def _keep(tile: list[list[Local]], address: Expr) -> None:
    for number, sums in enumerate(vector.value for row in tile for vector in row):
        store(address + number * 4 * sums.lanes, sums)


def _multiply(
    task: Any,
    tiling: Tiling,
    staged: Staged,
    rows: tuple[Expr, Expr],
    panel: tuple[Expr, int],
    initial: Callable[[Expr], list[Expr]],
    sums: Expr,
) -> None:
    """For a range of `rows`, and the address and width of a `panel` of weights."""
    weights, width = panel
    for row, height in _tiles(*rows, (TILE_ROWS, 2, 1)):
        pixels = [staged.pixel(row + i) for i in range(height)]
        tile = [[Local(vector) for vector in initial(row + i)] for i in range(height)]
        for step in _steps(task):
            offset = _step(task.steps, step)
            columns = _weights(weights + step * (width * tiling.step_bytes), tiling, width)
            for pixel, totals in zip(pixels, tile, strict=True):
                factors = splat(load(pixel + offset, np.int32), np.int32, tiling.lanes)
                for total, column in zip(totals, columns, strict=True):
                    total.value = dot(tiling.dot, total.value, factors, column)
        _keep(tile, sums + (row - rows[0]) * (4 * tiling.lanes * width))


def _finish(
    task: Any,
    finish: Finish,
    sums: Expr,
    rows: tuple[Expr, Expr],
    column: Expr,
    shape: tuple[int, int],
) -> None:
    """Turn a block of sums into results. Each row has the `shape` (vectors, lanes)."""
    output, (width, lanes) = record(task.output, ProductOutput), shape
    if finish.scaling:
        tables = (_load_words(t + 4 * column, *shape) for t in (output.multipliers, output.shifts))
        scalers = [Scaler(finish.scaling, *pair) for pair in zip(*tables, strict=True)]
    # Rows that are narrower than a panel spill into the block's later rows, which overwrite that.
    spill = 0 if finish.is_scattered else where(column == 0, output.columns, 0)
    for row in loop(*rows):
        vectors = _load_words(sums + (row - rows[0]) * (4 * lanes * width), *shape)
        if finish.scaling:
            vectors = [scale(vector) for scale, vector in zip(scalers, vectors, strict=True)]
            result = narrowed(vectors, output.zero_point, output.low, output.high)
        else:
            result = shuffle(joined(vectors), joined(vectors), np.argsort(packing_order(*shape)))
        pixel = load(output.pixels + 4 * row, np.int32) if finish.is_scattered else row
        place = output.address + (output.columns * pixel + column) * result.dtype.itemsize
        store_first(place, result, output.columns - column + (rows[1] - 1 - row) * spill)


def _blocks(first: Expr, end: Expr) -> Iterator[tuple[Expr, Expr]]:
    for row in loop(first, end, BLOCK_ROWS):
        yield row, minimum(row + BLOCK_ROWS, end)


@kernel
def product(details: Expr, chunk: Expr, scratch: Expr, tiling: Tiling, finish: Finish) -> None:
    """A panel holds, for each step of the sum and each column, the weights of that step."""
    task, lanes = record(details, ProductTask), tiling.lanes
    groups = (task.vectors + task.group_vectors - 1) // task.group_vectors
    bands = (task.rows + task.chunk_rows - 1) // task.chunk_rows
    batch, band, group = chunk // groups // bands, chunk // groups % bands, chunk % groups
    first = batch * task.rows + band * task.chunk_rows
    end = minimum(first + task.chunk_rows, (batch + 1) * task.rows)
    sums, corrections = scratch, scratch + SUMS_BYTES
    after = corrections + task.chunk_rows * (4 * lanes if tiling.has_corrections else 0)
    staged = Staged(task.staging, first, end, after, tiling.dot)
    if tiling.has_corrections:
        panel, zeros = (task.weight_zero_points, 1), [splat(0, np.int32, lanes)]
        _multiply(task, tiling, staged, (first, end), panel, lambda _: zeros, corrections)

    def do_panel(vector: Expr, width: int) -> None:
        number = batch * task.vectors + vector
        panel = task.weights + number * task.step_count * tiling.step_bytes, width

        def initial(row: Expr) -> list[Expr]:
            biases = _load_words(task.biases + number * (4 * lanes), width, lanes)
            if not tiling.has_corrections:
                return biases
            correction = load(corrections + (row - first) * (4 * lanes), np.int32, lanes)
            return [bias - correction for bias in biases]

        for rows in _blocks(first, end):
            _multiply(task, tiling, staged, rows, panel, initial, sums)
            _finish(task, finish, sums, rows, vector * lanes, (width, lanes))

    start = group * task.group_vectors
    for panel in _tiles(start, minimum(start + task.group_vectors, task.vectors), tiling.widths):
        do_panel(*panel)


def _depthwise_heights(terms: int) -> tuple[int, ...]:
    """Interleaving four taps takes many registers, which leaves fewer for the sums."""
    if terms == 2 or target().lanes == 16:
        return 4, 1
    return (2, 1) if target().registers == 32 else (1,)


@kernel
def depthwise(details: Expr, chunk: Expr, scratch: Expr, tiling: Tiling, finish: Finish) -> None:
    """A step interleaves as many taps as a dot product has terms, for one vector of channels."""
    task, lanes, terms = record(details, ProductTask), tiling.lanes, tiling.dot.terms
    first = chunk * task.chunk_rows
    end = minimum(first + task.chunk_rows, task.rows)
    staged = Staged(task.staging, first, end, scratch + SUMS_BYTES, tiling.dot)
    factor = integer(tiling.dot.width)
    for vector in loop(0, task.vectors, terms):
        weights = task.weights + vector * task.step_count * tiling.step_bytes
        for rows in _blocks(first, end):
            for row, height in _tiles(*rows, _depthwise_heights(terms)):
                pixels = [
                    staged.pixel(row + i) + vector * (4 * lanes // terms) for i in range(height)
                ]
                biases = _load_words(task.biases + vector * (4 * lanes), terms, lanes)
                tile = [[Local(bias) for bias in biases] for _ in range(height)]
                for step in _steps(task):
                    offsets = [_step(task.steps, step * terms + i) for i in range(terms)]
                    columns = _weights(weights + step * (terms * tiling.step_bytes), tiling, terms)
                    for pixel, totals in zip(pixels, tile, strict=True):
                        taps = [load(pixel + offset, factor, lanes * terms) for offset in offsets]
                        for total, x, column in zip(
                            totals, interleaved(taps), columns, strict=True
                        ):
                            total.value = dot(tiling.dot, total.value, x, column)
                _keep(tile, scratch + (row - rows[0]) * (4 * lanes * terms))
            _finish(task, finish, scratch, rows, vector * lanes, (terms, lanes))


@kernel
def pack(details: Expr, batch: Expr, _: Expr, tiling: Tiling) -> None:
    """Also works out the biases, which take off what the left-hand matrix's zero point adds."""
    task, lanes, terms = record(details, PackTask), tiling.lanes, tiling.dot.terms
    steps, bits = (task.depth + terms - 1) // terms, 8 * tiling.dot.width
    for vector, width in _tiles(splat(0, np.int64), task.vectors, tiling.widths):
        number = batch * task.vectors + vector
        totals = [Local(splat(0, np.int32, lanes)) for _ in range(width)]
        for step in loop(0, steps):
            words = [splat(0, np.int32, lanes)] * width
            for term in range(terms):
                k = step * terms + term
                row = batch * task.depth + minimum(k, task.depth - 1)
                codes = load(
                    task.source + row * task.columns + vector * lanes, np.int8, width * lanes
                )
                for i, part in enumerate(
                    parts(shuffle(codes, codes, packing_order(width, lanes)), lanes)
                ):
                    centred = where(k < task.depth, part.to(np.int32) - task.zero_point, 0)
                    totals[i].value += centred
                    kept = where(k < task.depth, part, 0).to(np.int32) if bits == 8 else centred
                    words[i] |= (kept & ((1 << bits) - 1)) << (bits * term)
            for i, word in enumerate(words):
                store(task.weights + (number * steps + step * width + i) * (4 * lanes), word)
        for i, total in enumerate(totals):
            store(task.biases + (number + i) * (4 * lanes), 0 - total.value * task.input_offset)
