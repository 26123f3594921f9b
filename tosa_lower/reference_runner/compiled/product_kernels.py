"""The kernels of int8 convolutions and matrix products, with RESCALE and CLAMP fused in.

Both work on a block of output pixels and a few channels at a time, so that the int32 sums stay in
the first-level cache until `_finish` narrows them. The planner has proved that no sum overflows.
"""

from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.lanes import clamp, high_product, load, store
from tosa_lower.reference_runner.compiled.llvm import (
    LANES,
    VECTOR_BYTES,
    Vector,
    convert,
    dot,
    inlined,
    load_vector,
    native,
    peek,
    poke,
    record,
    splat,
    store_vector,
)

# A tile of sums is 6 pixels by 2 vectors of channels: 12 of AVX2's 16 registers.
TILE_ROWS = 6
PANEL_COLUMNS = 2 * LANES
MAX_BLOCK_ROWS = 16 * TILE_ROWS
SUMS_BYTES = MAX_BLOCK_ROWS * 2 * VECTOR_BYTES


class ProductOutput(NamedTuple):
    """A matrix of int8 results, or of int32 sums if `multipliers` is 0."""

    address: int
    columns: int
    biases: int
    multipliers: int
    shifts: int
    nudge: int
    zero_point: int
    low: int
    high: int


class Patches(NamedTuple):
    """The input. `pixels` numbers the pixel of each row and tap, -1 for padding; 0 if in order."""

    address: int
    channels: int
    taps: int
    pixels: int
    padding: int
    zero_point: int


class ProductTask(NamedTuple):
    """Each chunk is a block of one batch's rows, times a group of the weights' panels."""

    patches: int
    weights: int
    output: int
    rows: int
    block_rows: int
    group_panels: int


class Pack(NamedTuple):
    """Right-hand matrices that are known only at run time, to be laid out as panels."""

    source: int
    target: int
    depth: int
    columns: int
    zero_point: int


@native
def _finish(output: ProductOutput, sums: int, row: int, rows: int, column: int) -> None:
    """Turn a column of vectors of sums into results."""
    count = output.columns - column
    bias = load_vector(output.biases + 4 * column, np.int32)
    first = row * output.columns + column
    if output.multipliers == 0:
        for i in range(rows):
            total = load_vector(sums + i * VECTOR_BYTES, np.int32) + bias
            store(output.address + 4 * (first + i * output.columns), 4, total, count)
        return
    multiplier = load_vector(output.multipliers + 4 * column, np.int32)
    shift = load_vector(output.shifts + 4 * column, np.int32)
    low, high = splat(output.low), splat(output.high)
    for i in range(rows):
        total = load_vector(sums + i * VECTOR_BYTES, np.int32) + bias
        result = high_product(total, multiplier, shift, output.nudge) + output.zero_point
        store(output.address + first + i * output.columns, 1, clamp(result, low, high), count)


@inlined
def _pixel_address(patches: Patches, row: int, tap: int) -> int:
    if patches.pixels == 0:
        return patches.address + row * patches.channels
    pixel: int = peek(patches.pixels + 4 * (row * patches.taps + tap), np.int32)
    return patches.padding if pixel < 0 else patches.address + pixel * patches.channels


@native
def _unroll(patches: Patches, row: int, rows: int, target: int, row_bytes: int) -> None:
    """Lay each row's patch out as centred int16s. What spills over is overwritten by the next."""
    for i in range(rows):
        for tap in range(patches.taps):
            source = _pixel_address(patches, row + i, tap)
            into = target + i * row_bytes + 2 * tap * patches.channels
            for c in range(0, patches.channels, LANES):
                codes = convert(load_vector(source + c, np.int8), np.int16)
                store_vector(into + 2 * c, codes - patches.zero_point)


@inlined
def _accumulate(sums: Vector, pair_address: int, left: Vector, right: Vector) -> Vector:
    pair = splat(peek(pair_address, np.int32))
    return sums[0] + dot(pair, left), sums[1] + dot(pair, right)


@inlined
def _keep(sums: Vector, address: int) -> None:
    store_vector(address, sums[0])
    store_vector(address + SUMS_BYTES // 2, sums[1])


@native
def _multiply_panel(unrolled: int, row_bytes: int, rows: int, panel: int, sums: int) -> None:
    """A panel holds, for each two steps of the sum, a pair of int16 weights for each column."""
    for row in range(0, rows, TILE_ROWS):
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0), splat(0)
        pair, weights = unrolled + row * row_bytes, panel
        for _ in range(row_bytes >> 2):
            left = load_vector(weights, np.int32)
            right = load_vector(weights + VECTOR_BYTES, np.int32)
            s0 = _accumulate(s0, pair, left, right)
            s1 = _accumulate(s1, pair + row_bytes, left, right)
            s2 = _accumulate(s2, pair + 2 * row_bytes, left, right)
            s3 = _accumulate(s3, pair + 3 * row_bytes, left, right)
            s4 = _accumulate(s4, pair + 4 * row_bytes, left, right)
            s5 = _accumulate(s5, pair + 5 * row_bytes, left, right)
            pair += 4
            weights += 2 * VECTOR_BYTES
        _keep(s0, sums + row * VECTOR_BYTES)
        _keep(s1, sums + (row + 1) * VECTOR_BYTES)
        _keep(s2, sums + (row + 2) * VECTOR_BYTES)
        _keep(s3, sums + (row + 3) * VECTOR_BYTES)
        _keep(s4, sums + (row + 4) * VECTOR_BYTES)
        _keep(s5, sums + (row + 5) * VECTOR_BYTES)


@native
def product(details: int, chunk: int, scratch: int) -> None:
    task = record(details, 0, ProductTask)
    patches, output = record(task.patches, 0, Patches), record(task.output, 0, ProductOutput)
    panels = (output.columns + PANEL_COLUMNS - 1) // PANEL_COLUMNS
    block, group = divmod(chunk, (panels + task.group_panels - 1) // task.group_panels)
    batch, block = divmod(block, (task.rows + task.block_rows - 1) // task.block_rows)
    row = batch * task.rows + block * task.block_rows
    rows = min(task.block_rows, task.rows - block * task.block_rows)
    row_bytes = (patches.taps * patches.channels + 1) // 2 * 4
    sums, unrolled = scratch, scratch + SUMS_BYTES
    _unroll(patches, row, rows, unrolled, row_bytes)
    for panel in range(group * task.group_panels, min((group + 1) * task.group_panels, panels)):
        weights = task.weights + (batch * panels + panel) * row_bytes * PANEL_COLUMNS
        _multiply_panel(unrolled, row_bytes, rows, weights, sums)
        column = panel * PANEL_COLUMNS
        _finish(output, sums, row, rows, column)
        if column + LANES < output.columns:
            _finish(output, sums + SUMS_BYTES // 2, row, rows, column + LANES)


@native
def pack(details: int, batch: int) -> None:
    task = record(details, 0, Pack)
    panels = (task.columns + PANEL_COLUMNS - 1) // PANEL_COLUMNS
    target = task.target + batch * panels * ((task.depth + 1) // 2) * 2 * VECTOR_BYTES
    for panel in range(panels):
        for k in range(0, task.depth, 2):
            first = task.source + (batch * task.depth + k) * task.columns + panel * PANEL_COLUMNS
            for source in range(first, first + PANEL_COLUMNS, LANES):
                pairs = (load(source, 1) - task.zero_point) & 0xFFFF
                if k + 1 < task.depth:
                    pairs |= (load(source + task.columns, 1) - task.zero_point) << 16
                store_vector(target, pairs)
                target += VECTOR_BYTES


@inlined
def _tap(sources: int, row: int, channel: int, weight: Vector) -> Vector:
    # `dot` sums two int16 products in each lane. The weight's upper int16 is zero, so one is left.
    return dot(load(peek(sources + 8 * row, np.int64) + channel, 1), weight)


@native
def _multiply_taps(sources: int, taps: int, rows: int, weights: int, c: int, sums: int) -> None:
    for row in range(0, rows, TILE_ROWS):
        s0 = s1 = s2 = s3 = s4 = s5 = splat(0)
        for tap in range(taps):
            weight = load_vector(weights + tap * VECTOR_BYTES, np.int32)
            addresses = sources + 8 * (tap * MAX_BLOCK_ROWS + row)
            s0 += _tap(addresses, 0, c, weight)
            s1 += _tap(addresses, 1, c, weight)
            s2 += _tap(addresses, 2, c, weight)
            s3 += _tap(addresses, 3, c, weight)
            s4 += _tap(addresses, 4, c, weight)
            s5 += _tap(addresses, 5, c, weight)
        store_vector(sums + row * VECTOR_BYTES, s0)
        store_vector(sums + (row + 1) * VECTOR_BYTES, s1)
        store_vector(sums + (row + 2) * VECTOR_BYTES, s2)
        store_vector(sums + (row + 3) * VECTOR_BYTES, s3)
        store_vector(sums + (row + 4) * VECTOR_BYTES, s4)
        store_vector(sums + (row + 5) * VECTOR_BYTES, s5)


@native
def depthwise(details: int, block: int, scratch: int) -> None:
    """The input's zero point is folded into the biases, and the padding holds it."""
    task = record(details, 0, ProductTask)
    patches, output = record(task.patches, 0, Patches), record(task.output, 0, ProductOutput)
    row = block * task.block_rows
    rows = min(task.block_rows, task.rows - row)
    sums, sources = scratch, scratch + SUMS_BYTES
    for i in range(task.block_rows):  # a last, partial tile repeats the last row
        for tap in range(patches.taps):
            address = _pixel_address(patches, row + min(i, rows - 1), tap)
            poke(sources + 8 * (tap * MAX_BLOCK_ROWS + i), address)
    for c in range(0, output.columns, LANES):
        _multiply_taps(sources, patches.taps, rows, task.weights + 4 * c * patches.taps, c, sums)
        _finish(output, sums, row, rows, c)
