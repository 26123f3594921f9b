"""Integer pooling and reductions, a vector of channels at a time."""

from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.lanes import (
    INT32_MIN,
    clamp,
    load,
    shifted_product,
    store,
    sum_overflows,
)
from tosa_lower.reference_runner.compiled.llvm import (
    LANES,
    any_lane,
    convert,
    lane_numbers,
    native,
    peek,
    record,
    splat,
    where,
)
from tosa_lower.reference_runner.compiled.program import (
    INTEGERS,
    Kind,
    Program,
    constant,
    pieces,
    width_of,
)
from tosa_lower.reference_runner.ops.pooling import reciprocal_scale
from tosa_lower.reference_runner.ops.windows import patch_pixels, windows_of
from tosa_lower.tosa_ir import Op, Operator

POOLS = (Op.AVG_POOL2D, Op.MAX_POOL2D)
REDUCTIONS = (Op.REDUCE_SUM, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.ARGMAX)

_CHUNK_VECTORS = 8192
_MAX_TAPS = 1 << 15  # so that a sum of int16s cannot overflow


class Pool(NamedTuple):
    """`pixels` is as for a convolution. `scales` has a Scale for each row, or is 0 for maxima."""

    source: int
    target: int
    width: int
    channels: int
    rows: int
    chunk_rows: int
    taps: int
    pixels: int
    scales: int
    input_zp: int
    output_zp: int


class Divisor(NamedTuple):
    multiplier: int
    shift: int


class Reduction(NamedTuple):
    """Reduces the middle axis of a tensor [rows, length, channels]."""

    op: int
    source: int
    target: int
    width: int
    rows: int
    chunk_rows: int
    length: int
    channels: int


@native
def pool(details: int, chunk: int) -> None:
    task = record(details, 0, Pool)
    high = (1 << (8 * task.width - 1)) - 1
    for row in range(chunk * task.chunk_rows, min((chunk + 1) * task.chunk_rows, task.rows)):
        for c in range(0, task.channels, LANES):
            total, result = splat(0), splat(INT32_MIN)
            for tap in range(row * task.taps, (row + 1) * task.taps):
                pixel = peek(task.pixels + 4 * tap, np.int32)
                if pixel >= 0:
                    x = load(task.source + (pixel * task.channels + c) * task.width, task.width)
                    total, result = total + (x - task.input_zp), where(x > result, x, result)
            if task.scales:
                scale = record(task.scales, row, Divisor)
                mean = shifted_product(total, splat(scale.multiplier), splat(scale.shift))
                result = convert(mean, np.int32) + task.output_zp
            target = task.target + (row * task.channels + c) * task.width
            store(target, task.width, clamp(result, -high - 1, high), task.channels - c)


@native
def reduce(details: int, chunk: int) -> bool:
    """Gives whether a sum overflowed."""
    task, failed = record(details, 0, Reduction), False
    step = task.channels * task.width
    width = 4 if task.op == Op.ARGMAX else task.width
    flip = -1 if task.op == Op.REDUCE_MIN else 0  # inverting the bits reverses the order
    for row in range(chunk * task.chunk_rows, min((chunk + 1) * task.chunk_rows, task.rows)):
        for c in range(0, task.channels, LANES):
            source = task.source + row * task.length * step + c * task.width
            if task.op == Op.REDUCE_SUM:
                result, overflows = splat(0), splat(0) != 0
                for i in range(task.length):
                    x = load(source + i * step, 4)
                    result, overflows = result + x, overflows | sum_overflows(result, x)
                failed |= any_lane(overflows & (lane_numbers() < task.channels - c))
            else:
                best, position = splat(INT32_MIN), splat(0)
                for i in range(task.length):
                    x = load(source + i * step, task.width) ^ flip
                    best, position = where(x > best, x, best), where(x > best, i, position)
                result = position if task.op == Op.ARGMAX else best ^ flip
            store(task.target + (row * task.channels + c) * width, width, result, task.channels - c)
    return failed


def table_bytes(op: Operator) -> int:
    """About how much a pool's numbers of pixels and its scales take."""
    inputs, outputs = (prod(value.shape[:-1]) for value in (op.inputs[0], op.outputs[0]))
    return 4 * inputs + (4 * prod(op.attributes["kernel"]) + 16) * outputs


def takes(op: Operator) -> bool:
    x, *zero_points = op.inputs
    if x.dtype not in INTEGERS:
        return False
    if op.op in REDUCTIONS:
        return True
    small = prod(op.attributes["kernel"]) <= _MAX_TAPS
    return small and all(value.is_constant for value in zero_points)


def _chunk_rows(terms: int, channels: int) -> int:
    return pieces(_CHUNK_VECTORS, (terms + 8) * pieces(channels, LANES))


def plan(program: Program, op: Operator) -> None:
    x, out = op.inputs[0], op.outputs[0]
    places = program.address(x), program.address(out), width_of(x)
    if op.op in REDUCTIONS:
        axis = op.attributes["axis"]
        rows, length, channels = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
        chunk_rows = _chunk_rows(length, channels)
        reduction = Reduction(op.op, *places, rows, chunk_rows, length, channels)
        program.add(Kind.REDUCE, reduction, pieces(rows, chunk_rows))
        return
    rows, channels, taps = prod(out.shape[:-1]), x.shape[-1], prod(op.attributes["kernel"])
    pixels = patch_pixels(x.shape[0], windows_of(op, op.attributes["kernel"]))
    scales = input_zp = output_zp = 0
    if op.op is Op.AVG_POOL2D:
        scales = program.table(np.stack(reciprocal_scale((pixels >= 0).sum(1)), axis=1))
        input_zp, output_zp = (constant(value).item() for value in op.inputs[1:])
    table, chunk_rows = program.table(pixels), _chunk_rows(taps, channels)
    task = Pool(*places, channels, rows, chunk_rows, taps, table, scales, input_zp, output_zp)
    program.add(Kind.POOL, task, pieces(rows, chunk_rows))
