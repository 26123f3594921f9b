"""Integer pooling, a vector of channels at a time."""

from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.instructions import shifted_product
from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    load,
    loop,
    maximum,
    minimum,
    record,
    splat,
    when,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel
from tosa_lower.reference_runner.compiled.program import (
    INTEGERS,
    Program,
    constant,
    pieces,
    width_of,
)
from tosa_lower.reference_runner.compiled.vectors import clamp, integer, store_first
from tosa_lower.reference_runner.ops.pooling import reciprocal_scale
from tosa_lower.reference_runner.ops.windows import patch_pixels, windows_of
from tosa_lower.tosa_ir import Op, Operator

OPS = (Op.AVG_POOL2D, Op.MAX_POOL2D)

_CHUNK_VECTORS = 8192
_LEAST_LANES = 16
_MAX_TAPS = 1 << 15  # so that a sum of int16s cannot overflow
_SMALL_TABLE, _ENTRIES_PER_ELEMENT = 1 << 22, 16


class PoolTask(NamedTuple):
    """`pixels` has an int32 for each row and tap: the number of its input pixel, or -1.

    An average also has a Divisor for each row.
    """

    source: int
    target: int
    channels: int
    rows: int
    chunk_rows: int
    taps: int
    pixels: int
    divisors: int = 0
    input_zp: int = 0
    output_zp: int = 0


class Divisor(NamedTuple):
    multiplier: int
    shift: int


@kernel
def pool(details: Expr, chunk: Expr, _: Expr, width: int, lanes: int, averages: bool) -> None:
    task, dtype = record(details, PoolTask), integer(width)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    end = minimum((chunk + 1) * task.chunk_rows, task.rows)
    for row in loop(chunk * task.chunk_rows, end):
        for c in loop(0, task.channels, lanes):
            total = Local(splat(0, np.int32, lanes) if averages else splat(low, dtype, lanes))
            for tap in loop(row * task.taps, (row + 1) * task.taps):
                pixel = load(task.pixels + 4 * tap, np.int32)
                with when(pixel >= 0):
                    x = load(task.source + (task.channels * pixel + c) * width, dtype, lanes)
                    if averages:
                        total.value += x.to(np.int32) - task.input_zp
                    else:
                        total.value = maximum(total.value, x)
            result = total.value
            if averages:
                divisor = (splat(n, np.int32, lanes) for n in record(task.divisors, Divisor, row))
                mean = shifted_product(result, *divisor)[0]
                result = clamp(mean + task.output_zp, low, high).to(dtype)
            first = row * task.channels + c
            store_first(task.target + first * width, result, end * task.channels - first)


def table_bytes(op: Operator) -> int:
    """About how much a pool's numbers of pixels and its scales take."""
    inputs, outputs = (prod(value.shape[:-1]) for value in (op.inputs[0], op.outputs[0]))
    return 4 * inputs + (4 * prod(op.attributes["kernel"]) + 16) * outputs


def has_modest_table(op: Operator) -> bool:
    """Wide windows that overlap have many taps for each element. NumPy needs no table of them."""
    entries = prod(op.outputs[0].shape[:-1]) * prod(op.attributes["kernel"])
    return entries <= max(_SMALL_TABLE, _ENTRIES_PER_ELEMENT * op.inputs[0].size)


def takes(op: Operator) -> bool:
    x, *zero_points = op.inputs
    is_small = prod(op.attributes["kernel"]) <= _MAX_TAPS and has_modest_table(op)
    return x.dtype in INTEGERS and is_small and all(value.is_constant for value in zero_points)


def plan(program: Program, operators: list[Operator]) -> None:
    (op,) = operators
    x, out, averages = op.inputs[0], op.outputs[0], op.op is Op.AVG_POOL2D
    rows, channels, taps = prod(out.shape[:-1]), x.shape[-1], prod(op.attributes["kernel"])
    most = program.processor.lanes * (2 if averages else 4 // width_of(x))
    lanes = min(most, max(_LEAST_LANES, 1 << (channels - 1).bit_length()))
    pixels = patch_pixels(x.shape[0], windows_of(op, op.attributes["kernel"]))
    chunk_rows = pieces(_CHUNK_VECTORS, (taps + 8) * pieces(channels, lanes))
    places = program.address(x), program.address(out)
    task = PoolTask(*places, channels, rows, chunk_rows, taps, program.table(pixels))
    if averages:
        divisors = program.table(np.stack(reciprocal_scale((pixels >= 0).sum(1)), axis=1))
        input_zp, output_zp = (constant(value).item() for value in op.inputs[1:])
        task = task._replace(divisors=divisors, input_zp=input_zp, output_zp=output_zp)
    program.add(pool(width_of(x), lanes, averages), task, pieces(rows, chunk_rows))
