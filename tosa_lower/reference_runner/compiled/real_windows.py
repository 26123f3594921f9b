"""Planning fp32 and int16 convolutions and matrix products, and fp32 pools."""

from itertools import product
from math import prod
from operator import truediv
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tosa_lower.reference_runner.compiled import pooling, products
from tosa_lower.reference_runner.compiled.assembler import ANY_INT32
from tosa_lower.reference_runner.compiled.epilogue import Epilogue, can_follow
from tosa_lower.reference_runner.compiled.instructions import on_reals
from tosa_lower.reference_runner.compiled.movement import View, plan_copy, strides_of
from tosa_lower.reference_runner.compiled.program import Program, constant, padded, pieces
from tosa_lower.reference_runner.compiled.real_kernel import (
    SCRATCH_BYTES,
    WIDENING_CHUNK,
    Combination,
    WideningTask,
    WindowForm,
    WindowTask,
    widen,
    window,
)
from tosa_lower.reference_runner.ops.elementwise import ignores_nan
from tosa_lower.reference_runner.ops.windows import AxisWindow, patch_pixels, windows_of
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape

_POOLS = {Op.AVG_POOL2D: Combination.SUM, Op.MAX_POOL2D: Combination.MAXIMUM}
OPS = (*products.OPS, *_POOLS)

# Rows by vectors. Each row takes one of x86's general registers, so there are eight at most.
_TILES = ((6, 4), (8, 3), (8, 2), (6, 2), (4, 3), (8, 1), (6, 1), (2, 4), (2, 2), (1, 8), (1, 4))
_LEAST_STEP = 9  # in instructions: the time of one multiply-add, with two starting in each cycle
_BAND_BYTES = 96 << 10  # of input and output: well inside a second-level cache
_LEAST_BAND_ROWS = 48
_ENOUGH_CHUNKS = 16
_LEAST_CHUNK_VECTORS = 1 << 14


class _WindowSums(NamedTuple):
    """`pixels` is [row, tap], as `patch_pixels` gives it, or None if each row has its own.

    Constant `weights` are [batch, step, column].
    """

    combination: Combination
    x: Value
    pixels: Array | None
    weights: Array | Value | None
    initial: Array
    batches: int = 1


def _kernel(op: Operator) -> Shape:
    return tuple(op.attributes["kernel"]) if op.op in _POOLS else products.kernel_of(op)


def _greatest_sum(op: Operator) -> int:
    """Of int16s, times int16s or centred int8s."""
    bias = 0 if op.op is Op.MATMUL else int(np.abs(constant(op.inputs[2])).max())
    return products.depth_of(op) * (1 << 15) * (1 << 15 if op.op is Op.MATMUL else 255) + bias


def takes(op: Operator) -> bool:
    dtype = op.inputs[0].dtype
    if not all(value.is_constant for value in op.inputs[2 if op.op is Op.MATMUL else 1 :]):
        return False
    if op.op in _POOLS:
        keeps_nan = op.op is Op.AVG_POOL2D or not ignores_nan(op)
        return dtype is DType.FP32 and keeps_nan and pooling.has_modest_table(op)
    if not products.has_few_phases(op):
        return False
    if dtype is DType.INT16:
        return _greatest_sum(op) <= DType.INT48.limits[1]
    if dtype is not DType.FP32:
        return False
    # Padding is multiplied too, so no weight may make a NaN of it.
    return op.op is Op.MATMUL or bool(np.isfinite(constant(op.inputs[1])).all())


def table_bytes(op: Operator) -> int:
    """About how much the addresses of the pixels, the packed weights and a wide input take."""
    x, (*positions, columns) = op.inputs[0], op.outputs[0].shape
    weights = 0 if op.op in _POOLS else op.inputs[1].size // columns * (columns + 64)
    is_wide = x.dtype is DType.INT16
    taps = prod(_kernel(op)) * (prod(positions) + 8)
    return 8 * taps + (8 * (x.size + weights) if is_wide else 4 * weights)


def absorbs(op: Operator, follower: Operator) -> bool:
    return op.op is not Op.TRANSPOSE_CONV2D and can_follow(op, follower)


def _tile(program: Program, sums: _WindowSums, rows: int, columns: int) -> tuple[int, int]:
    """The one that takes the fewest instructions, or loads, of those that fit the registers."""
    lanes, registers = program.processor.lanes, program.processor.registers
    parts = sums.initial.itemsize // 4  # the registers that hold one vector

    def fits(height: int, width: int) -> bool:
        weights = width * parts + 1 if height > 1 else 2
        is_full = height <= rows and width <= pieces(columns, lanes)
        return is_full and height * width * parts + weights <= registers

    def cost(tile: tuple[int, int]) -> float:
        height, width = tile
        products = height * width * parts
        loads = height + width * parts + products * (sums.combination is not Combination.DENSE)
        step = max(products + 0.5, loads, _LEAST_STEP)
        return pieces(rows, height) * pieces(columns, width * lanes) * step

    return min((tile for tile in (*_TILES, (1, 1)) if fits(*tile)), key=cost)


def _starts(total: int, size: int) -> Array:
    """Of pieces that cover a range. The last moves back, so as to be whole."""
    return np.minimum(np.arange(0, total, size), max(total - size, 0))


def _packed(weights: Array, width: int, lanes: int) -> Array:
    span = min(width * lanes, weights.shape[-1])
    vectors = np.add.outer(_starts(weights.shape[-1], span), _starts(span, lanes))
    columns = np.add.outer(vectors, np.arange(lanes)).reshape(len(vectors), -1)
    return weights.take(columns, axis=2, mode="clip").transpose(0, 2, 1, 3)


def _pixel_addresses(program: Program, sums: _WindowSums, height: int) -> int:
    assert sums.pixels is not None
    rows = np.add.outer(_starts(len(sums.pixels), height), np.arange(height))
    pixels = sums.pixels[rows].transpose(0, 2, 1)
    filler = -np.inf if sums.combination is Combination.MAXIMUM else 0
    padding = np.full(sums.x.shape[-1], filler, sums.initial.dtype)
    addresses = np.multiply(pixels, padding.nbytes, dtype=np.int64)  # the rest is done in place
    addresses += program.address(sums.x)
    addresses[pixels < 0] = program.table(padding)
    return program.table(addresses)


def _add_task(
    program: Program, sums: _WindowSums, result: Value, epilogue: tuple[Any, int]
) -> None:
    lanes, channels, columns = program.processor.lanes, sums.x.shape[-1], result.shape[-1]
    rows, taps = result.size // columns // sums.batches, 1
    height, width = _tile(program, sums, rows, columns)
    if sums.pixels is None:
        pixels = program.address(sums.x)
    else:
        pixels, taps = _pixel_addresses(program, sums, height), sums.pixels.shape[1]
    if isinstance(sums.weights, np.ndarray):
        weights = program.table(_packed(sums.weights, width, lanes))
    else:
        weights = program.address(sums.weights) if sums.weights else 0

    tiles, panels = pieces(rows, height), pieces(columns, width * lanes)
    is_dense = sums.combination is Combination.DENSE
    work = tiles * panels * height * width * (taps * (channels if is_dense else 1) + 4)
    wanted = min(pieces(_ENOUGH_CHUNKS, sums.batches), pieces(work, _LEAST_CHUNK_VECTORS))
    band_rows = _BAND_BYTES // ((channels + columns) * sums.initial.itemsize)
    band_rows = max(min(band_rows, rows // wanted), _LEAST_BAND_ROWS)
    bands = pieces(tiles, pieces(band_rows, height))
    chunk_tiles, chunk_panels = pieces(tiles, bands), pieces(panels, pieces(wanted, bands))

    steps, entries = epilogue
    initial = program.table(padded(sums.initial, lanes))
    sizes = rows, columns, tiles, chunk_tiles, panels, chunk_panels
    task = WindowTask(pixels, taps, channels, weights, initial, *sizes, entries)
    choices = columns < lanes, sums.pixels is not None, not isinstance(sums.weights, Value)
    form = WindowForm(sums.combination, sums.initial.dtype.type, height, width, *choices)
    chunks = sums.batches * pieces(tiles, chunk_tiles) * pieces(panels, chunk_panels)
    program.add(window(form, steps), task, chunks, SCRATCH_BYTES)


def _pixels(x: Value, windows: list[AxisWindow]) -> Array | None:
    is_pointwise = all(window.is_pointwise for window in windows)
    return None if is_pointwise else patch_pixels(x.shape[0], windows)


def _plan_pool(program: Program, op: Operator, followers: list[Operator]) -> None:
    x, (result,) = op.inputs[0], op.outputs
    pixels = patch_pixels(x.shape[0], windows_of(op, _kernel(op)))
    epilogue = Epilogue(program, result)
    if op.op is Op.AVG_POOL2D:
        counts = epilogue.by_row((pixels >= 0).sum(1).astype(np.float32))
        epilogue.head = epilogue.emit(on_reals, epilogue.head, counts, choices=(truediv,))
    initial = np.full(x.shape[-1], 0 if op.op is Op.AVG_POOL2D else -np.inf, np.float32)
    sums = _WindowSums(_POOLS[op.op], x, pixels, None, initial)
    _add_task(program, sums, result, epilogue.finish_with(followers, program.kept))


def _plan_phases(program: Program, op: Operator, whole: _WindowSums, weights: Array) -> None:
    """Each phase of a transposed convolution is a plain one, copied into its places."""
    (result,) = op.outputs
    _, down, across, _ = strides_of(result.shape)
    steps = np.multiply(strides_of(result.shape), (1, *op.attributes["stride"], 1)).tolist()
    phases = product(products.phases(op, 1), products.phases(op, 2))
    for (vertical, rows, ys), (horizontal, columns, xs) in phases:
        part = Value("", result.dtype, (result.shape[0], len(ys), len(xs), result.shape[-1]))
        taps = weights[:, rows[:, None], columns].reshape(1, len(weights), -1).transpose(0, 2, 1)
        pixels = patch_pixels(result.shape[0], [vertical, horizontal])
        pixels = pixels[:, : rows.size * columns.size]  # a phase with no taps is only the biases
        epilogue = Epilogue(program, part).finish_with([], [part])
        _add_task(program, whole._replace(pixels=pixels, weights=taps), part, epilogue)
        places = View(result, part.shape, steps, int(ys[0] * down + xs[0] * across))
        plan_copy(program, View.whole(part), places)
        program.release(part)


def _as_reals(program: Program, value: Value, temporaries: list[Value]) -> Value:
    """An int16 tensor is copied to float64s. No DType has those, but INT48 has their width."""
    if value.dtype.is_float:
        return value
    temporaries.append(wide := Value("", DType.INT48, value.shape))
    task = WideningTask(program.address(value), program.address(wide), value.size)
    program.add(widen(), task, pieces(value.size, WIDENING_CHUNK))
    return wide


def _centred_weights(op: Operator, dtype: DTypeLike) -> Array:
    weights = constant(op.inputs[1]).astype(dtype, copy=False)
    return weights if op.inputs[1].dtype.is_float else weights - constant(op.inputs[-1]).item()


def _weight_matrix(op: Operator, dtype: DTypeLike) -> Array:
    """[batch, step, column]"""
    weights, columns = _centred_weights(op, dtype), op.outputs[0].shape[-1]
    if op.op in (Op.MATMUL, Op.DEPTHWISE_CONV2D):
        return weights.reshape(-1, products.depth_of(op), columns)
    return weights.reshape(columns, -1).T[None]


def _plan_product(program: Program, op: Operator, followers: list[Operator]) -> None:
    (x, weight), (result,) = op.inputs[:2], op.outputs
    columns, dtype = result.shape[-1], np.float32 if result.dtype.is_float else np.float64
    temporaries: list[Value] = []
    is_depthwise = op.op is Op.DEPTHWISE_CONV2D and x.shape[-1] > 1
    if is_depthwise and columns > x.shape[-1]:
        x = products.repeat_channels(program, x, columns)
        temporaries.append(x)
    biases = np.zeros(1) if op.op is Op.MATMUL else constant(op.inputs[2])
    sums = _WindowSums(
        Combination.DEPTHWISE if is_depthwise else Combination.DENSE,
        _as_reals(program, x, temporaries),
        pixels=None,
        weights=None,
        initial=np.resize(biases, columns).astype(dtype),
        batches=x.shape[0] if op.op is Op.MATMUL else 1,
    )
    if op.op is Op.TRANSPOSE_CONV2D:
        _plan_phases(program, op, sums, _centred_weights(op, dtype))
    else:
        if weight.is_constant:
            sums = sums._replace(weights=_weight_matrix(op, dtype))
        else:
            sums = sums._replace(weights=_as_reals(program, weight, temporaries))
        if op.op is not Op.MATMUL:
            sums = sums._replace(pixels=_pixels(x, windows_of(op, _kernel(op))))
        bounds = ANY_INT32 if result.dtype.is_float else (-_greatest_sum(op), _greatest_sum(op))
        epilogue = Epilogue(program, result, bounds)
        _add_task(program, sums, result, epilogue.finish_with(followers, program.kept))
    for value in temporaries:
        program.release(value)


def plan(program: Program, operators: list[Operator]) -> None:
    op, *followers = operators
    (_plan_pool if op.op in _POOLS else _plan_product)(program, op, followers)
