"""The kernel of windows over real numbers: convolutions, matrix products and pools.

A row is an output pixel, and a column an output channel. A tile of rows and vectors of columns is
summed in registers, and then goes through its `Epilogue`. No tile is partial: the last one along
each axis moves back to overlap its neighbour, and writes the same results there again.

Sums of int16s are taken in float64, where they are exact.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.elementwise_kernel import ChainStep
from tosa_lower.reference_runner.compiled.epilogue import TileResults
from tosa_lower.reference_runner.compiled.instructions import real_maximum
from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    load,
    loop,
    maximum,
    minimum,
    record,
    splat,
    store,
    target,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.real_functions import multiply_add, whole_number
from tosa_lower.reference_runner.compiled.vectors import store_first

WIDENING_CHUNK = 1 << 14
SCRATCH_BYTES = 4096  # a tile

_MOST_UNROLLED_STEPS = 256  # a longer epilogue is a loop over the tile's rows


class Combination(Enum):
    """What is done with the input pixel at each tap."""

    DENSE = auto()
    DEPTHWISE = auto()
    SUM = auto()
    MAXIMUM = auto()


class WindowForm(NamedTuple):
    """A tile is `height` rows by `width` vectors. `is_narrow`: the columns do not fill a vector."""

    combination: Combination
    dtype: type[np.floating[Any]]
    height: int
    width: int
    is_narrow: bool
    has_taps: bool
    has_packed_weights: bool


class WindowTask(NamedTuple):
    """Each chunk is some tiles of one batch's rows, times some panels of columns.

    With taps, `pixels` has the address of an input pixel for each tile, tap and row of the tile.
    Without, it is the address of the input, which has a pixel for each row. Packed `weights` are
    [batch, panel, step, vector, lane], and others [batch, step, column].
    """

    pixels: int
    taps: int
    channels: int
    weights: int
    initial: int
    rows: int
    columns: int
    tiles: int
    chunk_tiles: int
    panels: int
    chunk_panels: int
    epilogue: int


class _WeightPanel:
    """Where a panel's columns are, and a cursor over its weights."""

    def __init__(self, task: Any, form: WindowForm, batch: Expr, number: Expr) -> None:
        self._form, self._lanes = form, target().lanes
        size, whole = np.dtype(form.dtype).itemsize, form.width * self._lanes
        span = minimum(whole, task.columns)
        first = minimum(number * whole, task.columns - span)
        self._offsets: list[Expr | int] = [i * self._lanes for i in range(form.width - 1)]
        self._offsets.append(maximum(span - self._lanes, 0) if form.width > 1 else 0)
        self.columns = [first + offset for offset in self._offsets]
        steps = task.taps * (task.channels if form.combination is Combination.DENSE else 1)
        if form.has_packed_weights:
            self._offsets[-1], self._stride = whole - self._lanes, splat(whole * size, np.int64)
            self._first = task.weights + (batch * task.panels + number) * steps * self._stride
        else:
            self._stride = task.columns * size
            self._first = task.weights + batch * steps * self._stride + first * size
        self._cursor = Local(self._first)

    def vectors(self, address: Expr, columns: "list[Expr] | list[Expr | int]") -> list[Expr]:
        size = np.dtype(self._form.dtype).itemsize
        return [load(address + column * size, self._form.dtype, self._lanes) for column in columns]

    def rewind(self) -> None:
        self._cursor.value = self._first

    def next_weights(self) -> list[Expr]:
        weights = self.vectors(self._cursor.value, self._offsets)
        self._cursor.value += self._stride
        return weights


def _combine(
    task: Any, form: WindowForm, panel: _WeightPanel, pixels: list[Expr], tile: list[list[Local]]
) -> None:
    """Take one tap of each row into the tile."""
    if form.combination is Combination.DENSE:
        size = np.dtype(form.dtype).itemsize
        for offset in loop(0, task.channels * size, size):
            weights = panel.next_weights()
            for pixel, totals in zip(pixels, tile, strict=True):
                x = splat(load(pixel + offset, form.dtype), form.dtype, target().lanes)
                for total, weight in zip(totals, weights, strict=True):
                    total.value = multiply_add(x, weight, total.value)
        return
    weights = panel.next_weights() if form.combination is Combination.DEPTHWISE else []
    for pixel, totals in zip(pixels, tile, strict=True):
        for i, (total, x) in enumerate(
            zip(totals, panel.vectors(pixel, panel.columns), strict=True)
        ):
            if form.combination is Combination.DEPTHWISE:
                total.value = multiply_add(x, weights[i], total.value)
            elif form.combination is Combination.SUM:
                total.value += x
            else:
                total.value = real_maximum(total.value, x)


def _sum_tile(
    task: Any, form: WindowForm, panel: _WeightPanel, number: Expr, row: Expr
) -> list[list[Expr]]:
    initial, rows = panel.vectors(task.initial, panel.columns), range(form.height)
    tile = [[Local(vector) for vector in initial] for _ in rows]
    panel.rewind()
    if form.has_taps:
        step = 8 * form.height
        first = task.pixels + number * task.taps * step
        for entries in loop(first, first + task.taps * step, step):
            _combine(task, form, panel, [load(entries + 8 * i, np.int64) for i in rows], tile)
    else:
        pixel_bytes = task.channels * np.dtype(form.dtype).itemsize
        _combine(task, form, panel, [task.pixels + (row + i) * pixel_bytes for i in rows], tile)
    return [[total.value for total in totals] for totals in tile]


@kernel
def window(
    details: Expr, chunk: Expr, scratch: Expr, form: WindowForm, steps: tuple[ChainStep, ...]
) -> Expr:
    task, lanes = record(details, WindowTask), target().lanes
    results = TileResults(task.epilogue, steps, task.columns if form.is_narrow else None)
    groups = (task.panels + task.chunk_panels - 1) // task.chunk_panels
    bands = (task.tiles + task.chunk_tiles - 1) // task.chunk_tiles
    batch, band, group = chunk // groups // bands, chunk // groups % bands, chunk % groups

    def share(index: Expr, size: Expr, total: Expr) -> tuple[Expr, Expr]:
        return index * size, minimum((index + 1) * size, total)

    def finish(row: Expr, sums: list[Expr]) -> None:
        for column, x in zip(panel.columns, sums, strict=True):
            results.write(
                x.view(np.int32) if x.dtype == np.float32 else whole_number(x), row, column
            )

    for panel_number in loop(*share(group, task.chunk_panels, task.panels)):
        panel = _WeightPanel(task, form, batch, panel_number)
        for number in loop(*share(band, task.chunk_tiles, task.tiles)):
            row = batch * task.rows + minimum(number * form.height, task.rows - form.height)
            tile = _sum_tile(task, form, panel, number, row)
            if results.length * form.height * form.width <= _MOST_UNROLLED_STEPS:
                for i, sums in enumerate(tile):
                    finish(row + i, sums)
                continue
            size = lanes * np.dtype(form.dtype).itemsize
            for i, vector in enumerate(vector for sums in tile for vector in sums):
                store(scratch + i * size, vector)
            for kept in loop(0, form.height):
                places = (scratch + (kept * form.width + i) * size for i in range(form.width))
                finish(row + kept, [load(place, form.dtype, lanes) for place in places])
    return results.has_failed()


class WideningTask(NamedTuple):
    source: int
    target: int
    elements: int


@kernel
def widen(details: Expr, chunk: Expr, _: Expr) -> None:
    """From int16 to float64."""
    task, lanes = record(details, WideningTask), target().lanes
    end = minimum((chunk + 1) * WIDENING_CHUNK, task.elements)
    for i in loop(chunk * WIDENING_CHUNK, end, lanes):
        x = load(task.source + 2 * i, np.int16, lanes).to(np.int32).to(np.float64)
        store_first(task.target + 8 * i, x.view(np.int64), end - i)
