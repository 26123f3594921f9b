"""Planning a task for the product kernels: choosing tiles and chunks, and packing the weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.narrowing import Narrowing
from tosa_lower.reference_runner.compiled.processors import Dot, Processor
from tosa_lower.reference_runner.compiled.product_kernels import (
    BLOCK_ROWS,
    SUMS_BYTES,
    Finish,
    PackTask,
    ProductOutput,
    ProductTask,
    Tiling,
    depthwise,
    pack,
    product,
)
from tosa_lower.reference_runner.compiled.program import Program, padded, pieces
from tosa_lower.reference_runner.compiled.staging import PaddedInput
from tosa_lower.reference_runner.compiled.vectors import packing_order
from tosa_lower.reference_runner.ops.windows import AxisWindow
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_ir.types import Array

_CHUNK_BYTES = 24 << 10  # of staged input and results, which then stay in the first-level cache
_CHUNK_PRODUCTS = 1 << 21  # more than this are shared out by columns too
_LEAST_GROUP_COLUMNS = 64  # each group stages the input again, so it must not be small
_WHOLE_TILES = 12  # rows, of either kernel


class PlainConvolution(NamedTuple):
    """`weights` are int8 [batch, column, step of the sum], or the tensor that will hold them.

    `pixels` says which pixels of `result` it makes, if not all.
    """

    x: Value
    windows: Sequence[AxisWindow]
    weights: Array | Value
    input_zp: int
    weight_zp: int
    biases: Array
    narrowing: Narrowing | None
    result: Value
    pixels: Array | None = None


def _lane_choices(processor: Processor) -> list[int]:
    return [lanes for lanes in (4, 8, 16) if lanes <= processor.lanes]


def _panels(tiling: Tiling, vectors: int) -> Iterator[tuple[int, int, int]]:
    """For each width: its first vector, the vector after its last, and the width."""
    first = 0
    for width in tiling.widths:
        end = first + (vectors - first) // width * width
        yield first, end, width
        first = end


def _column_order(tiling: Tiling, vectors: int, columns: int) -> Array:
    """The column that each lane of each vector sums. Spare lanes repeat the last."""
    lanes = tiling.lanes
    orders = [
        np.add.outer(np.arange(first, end, width) * lanes, packing_order(width, lanes)).ravel()
        for first, end, width in _panels(tiling, vectors)
    ]
    return np.asarray(np.minimum(np.concatenate(orders), columns - 1))


def _packed_weights(program: Program, tiling: Tiling, weights: Array, order: Array) -> int:
    """From [batch, column, step and term] to [batch, panel, step, column, term]."""
    steps = np.ascontiguousarray(weights).view(f"i{tiling.dot.terms * weights.itemsize}")[:, order]
    batches, lanes = len(steps), tiling.lanes
    panels = [
        steps[:, first * lanes : end * lanes]
        .reshape(batches, -1, width * lanes, steps.shape[2])
        .transpose(0, 1, 3, 2)
        .reshape(batches, -1)
        for first, end, width in _panels(tiling, len(order) // lanes)
    ]
    return program.table(np.concatenate(panels, axis=1))


def _centred(job: PlainConvolution) -> Array:
    """The weights less their zero point, as int8 if they fit."""
    assert not isinstance(job.weights, Value)
    if not job.weight_zp:
        return job.weights
    wide = job.weights.astype(np.int16) - np.int16(job.weight_zp)
    return wide.astype(np.int8) if wide.min() >= -128 and wide.max() <= 127 else wide


def _folded_biases(job: PlainConvolution, weights: Array, dot: Dot) -> Array:
    excess = (job.input_zp + dot.offset) * weights.sum(2, np.int64)
    return np.asarray(job.biases - excess).astype(np.int32)


def _output(
    program: Program, job: PlainConvolution, order: Array, columns: int
) -> tuple[int, Finish]:
    pixels = 0 if job.pixels is None else program.table(job.pixels.astype(np.int32))
    output = ProductOutput(program.address(job.result), columns, pixels, 0, 0, 0, 0, 0)
    if job.narrowing is None:
        return program.records(output), Finish(None, bool(pixels))
    form, *scale, zero_point, low, high = job.narrowing
    tables = [program.table(np.take(x, order % x.size).astype(np.int32)) for x in scale]
    return program.records([*output[:3], *tables, zero_point, low, high]), Finish(
        form, bool(pixels)
    )


def _chunk_rows(source: PaddedInput, rows: int, row_bytes: int) -> int:
    """Whole tiles, as even among the chunks as can be.

    Neighbouring chunks both stage what their windows share, so a chunk spans more than a window.
    """
    within_window = int(np.searchsorted(source.origins, source.origins[0] + source.taps[-1]))
    most = max(_CHUNK_BYTES // row_bytes, BLOCK_ROWS, 2 * within_window)
    chunks = max(1, round(rows / most))
    return pieces(pieces(rows, chunks), _WHOLE_TILES) * _WHOLE_TILES


def dense_tiling(processor: Processor, columns: int, weight_bytes: int) -> Tiling:
    """`weight_bytes` is what the weights would take once centred."""
    dot = processor.dot
    lanes = next((n for n in _lane_choices(processor) if n >= columns), processor.lanes)
    has_room = processor.registers == 32 and (processor.family == "x86" or dot is not Dot.PAIRS)
    widest, vectors = 4 if has_room else 2, pieces(columns, lanes)
    widths = [widest] if vectors >= widest else []
    widths += [width for width in (2, 1) if (vectors % widest) & width]
    return Tiling(dot, lanes, tuple(widths), min(weight_bytes, dot.width), weight_bytes > dot.width)


def _pixels_per_row(processor: Processor, job: PlainConvolution) -> int:
    """Too few columns leave lanes empty, and leave dot products waiting for their loads."""
    last, columns = job.windows[-1], len(job.biases)
    if columns > processor.lanes or last.dilation > 1 or job.pixels is not None:
        return 1

    def cycles(pixels: int) -> float:
        run = (last.kernel + (pixels - 1) * last.stride) * job.x.shape[-1]
        steps = prod(w.kernel for w in job.windows[:-1]) * pieces(run, processor.dot.terms)
        vectors = pieces(pixels * columns, processor.lanes)
        step = 0.75 * vectors if processor.dot is Dot.PAIRS else max(0.5 * vectors, 0.75)
        return (steps * step + 6 * vectors + 3) / pixels

    return min((n for n in (1, 2, 4) if last.outputs % n == 0), key=cycles)


def _with_wider_rows(processor: Processor, job: PlainConvolution) -> PlainConvolution:
    """Pixels that lie side by side can be one row, with a wider window and more columns."""
    if isinstance(job.weights, Value) or (pixels := _pixels_per_row(processor, job)) == 1:
        return job
    *outer, last = job.windows
    taps = job.weights.reshape(*job.weights.shape[:2], -1, last.kernel, job.x.shape[-1])
    size = last.kernel + (pixels - 1) * last.stride
    wide = np.full(
        (len(taps), pixels, *taps.shape[1:3], size, taps.shape[4]), job.weight_zp, np.int8
    )
    for pixel in range(pixels):
        wide[:, pixel, :, :, pixel * last.stride :][..., : last.kernel, :] = taps
    window = replace(last, outputs=last.outputs // pixels, kernel=size, stride=pixels * last.stride)
    return job._replace(
        windows=[*outer, window],
        weights=wide.reshape(len(taps), pixels * len(job.biases), -1),
        biases=np.tile(job.biases, pixels),
    )


def plan_dense(program: Program, job: PlainConvolution) -> None:
    job = _with_wider_rows(program.processor, job)
    source, columns = PaddedInput(job.x, job.windows, job.input_zp), len(job.biases)
    dot, last = program.processor.dot, job.windows[-1]
    # Taps that lie side by side are one run of factors.
    together = last.kernel if last.dilation == 1 else 1
    runs, run = source.taps[::together], together * source.channels
    steps = np.add.outer(runs, np.arange(0, run, dot.terms)).ravel() * dot.width

    def by_step(weights: Array) -> Array:
        whole_steps = padded(weights.reshape(-1, run), 1, dot.terms)
        return whole_steps.reshape(*weights.shape[:2], -1)

    if isinstance(job.weights, Value):
        is_wide = job.weight_zp != 0 or dot is Dot.PAIRS
        tiling = dense_tiling(program.processor, columns, 2 if is_wide else 1)
    else:
        centred = _centred(job)
        tiling = dense_tiling(program.processor, columns, centred.itemsize)
    batches, vectors = job.weights.shape[0], pieces(columns, tiling.lanes)
    order = _column_order(tiling, vectors, columns)
    room = Value("", DType.INT32, (batches * (len(steps) + 1), len(order)))
    if isinstance(job.weights, Value):
        biases = program.address(room)
        weights = biases + 4 * batches * len(order)
        places, offset = (program.address(job.weights), weights, biases), job.input_zp + dot.offset
        details = PackTask(*places, run, columns, vectors, job.weight_zp, offset)
        program.add(pack(tiling), details, batches)
    else:
        kept = by_step(job.weights if tiling.has_corrections else centred)
        weights = _packed_weights(program, tiling, kept, order)
        biases = program.table(_folded_biases(job, centred, dot)[:, order])
    zero_points = 0
    if tiling.has_corrections:
        column = by_step(np.full((1, 1, len(runs) * run), job.weight_zp, np.int8))
        lanes = np.zeros(tiling.lanes, int)
        zero_points = _packed_weights(program, tiling._replace(widths=(1,)), column, lanes)

    rows = len(source.origins) // batches
    chunk_rows = _chunk_rows(source, rows, source.channels * dot.width + columns)
    products = min(rows, chunk_rows) * len(runs) * run * columns
    groups = max(1, min(pieces(products, _CHUNK_PRODUCTS), columns // _LEAST_GROUP_COLUMNS))
    group_vectors = pieces(pieces(vectors, groups), tiling.widths[0]) * tiling.widths[0]
    output, finish = _output(program, job, order, columns)
    task = ProductTask(
        *(
            source.staging(program, source.channels),
            program.table(steps.astype(np.int32)),
            len(steps),
        ),
        *(weights, zero_points, biases, output, rows, chunk_rows, vectors, group_vectors),
    )
    scratch = SUMS_BYTES + source.scratch_bytes(chunk_rows, source.channels, dot)
    scratch += 4 * tiling.lanes * chunk_rows if tiling.has_corrections else 0
    chunks = batches * pieces(rows, chunk_rows) * pieces(vectors, group_vectors)
    program.add(product(tiling, finish), task, chunks, scratch)
    program.release(room)


def _depthwise_shape(processor: Processor, job: PlainConvolution, dot: Dot) -> tuple[int, int]:
    """The lanes, and how many pixels side by side count as one row, that waste the least."""
    channels, last = job.x.shape[-1], job.windows[-1]
    counts = [n for n in range(1, 9) if n == 1 or (last.stride == 1 and last.outputs % n == 0)]

    def cost(lanes: int, pixels: int) -> tuple[float, int, int]:
        vectors = pieces(pixels * channels, lanes * dot.terms) / pixels
        return vectors * (1.5 if lanes == 16 else 1), pixels, lanes  # 512-bit units are fewer

    shapes = ((lanes, pixels) for lanes in _lane_choices(processor) for pixels in counts)
    return min(shapes, key=lambda shape: cost(*shape))


def plan_depthwise(program: Program, job: PlainConvolution) -> None:
    source, weights = PaddedInput(job.x, job.windows, job.input_zp), _centred(job)
    dot = program.processor.dot if weights.itemsize == 1 else Dot.PAIRS
    lanes, pixels = _depthwise_shape(program.processor, job, dot)
    source.origins, columns = source.origins[::pixels], pixels * source.channels
    tiling = Tiling(dot, lanes, (dot.terms,), dot.width)
    vectors = pieces(columns, lanes * dot.terms) * dot.terms
    order = _column_order(tiling, vectors, columns) % source.channels
    steps = padded(source.taps * dot.width, dot.terms).astype(np.int32)
    whole_steps = padded(weights.astype(f"i{dot.width}"), 1, 1, dot.terms)
    rows = len(source.origins)
    stride = job.windows[0].stride * job.windows[1].stride
    chunk_rows = _chunk_rows(source, rows, columns * (stride * dot.width + 1))
    output, finish = _output(program, job, order, columns)
    task = ProductTask(
        *(source.staging(program, columns), program.table(steps), len(steps) // dot.terms),
        *(_packed_weights(program, tiling, whole_steps, order), 0),
        program.table(_folded_biases(job, weights, dot)[:, order]),
        *(output, rows, chunk_rows, vectors, vectors),
    )
    scratch = SUMS_BYTES + source.scratch_bytes(chunk_rows, columns, dot)
    program.add(depthwise(tiling, finish), task, pieces(rows, chunk_rows), scratch)
