"""Planning int8 convolutions and matrix products: proving bounds, fusing and packing weights."""

from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np

from tosa_lower.reference_runner.compiled.elementwise import plan_copy
from tosa_lower.reference_runner.compiled.llvm import LANES
from tosa_lower.reference_runner.compiled.product_kernels import (
    MAX_BLOCK_ROWS,
    PANEL_COLUMNS,
    SUMS_BYTES,
    TILE_ROWS,
    Pack,
    Patches,
    ProductOutput,
    ProductTask,
)
from tosa_lower.reference_runner.compiled.program import (
    Kind,
    Program,
    constant,
    pieces,
)
from tosa_lower.reference_runner.ops.arithmetic import centred
from tosa_lower.reference_runner.ops.quantization import rounds_twice
from tosa_lower.reference_runner.ops.windows import patch_pixels, windows_of
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape

OPS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.MATMUL)

_BLOCK_BYTES = 96 << 10  # of unrolled patches: well inside a second-level cache
_DEPTHWISE_BLOCK_OUTPUTS = 8192
_LEAST_GROUP_COLUMNS = 96  # each group unrolls the patches again, so it must not be small
_ENOUGH_CHUNKS = 16
_MAX_DEPTHWISE_TAPS = 4096


def _kernel(op: Operator) -> Shape:
    shape = op.inputs[1].shape
    return () if op.op is Op.MATMUL else shape[:2] if op.op is Op.DEPTHWISE_CONV2D else shape[1:-1]


def _depth(op: Operator) -> int:
    """How many products each sum has."""
    return prod(_kernel(op)) * (1 if op.op is Op.DEPTHWISE_CONV2D else op.inputs[0].shape[-1])


def _weight_columns(op: Operator) -> Array:
    """The centred weights as int16 [batch, output channel, step of the sum]."""
    weights = centred(constant(op.inputs[1]), constant(op.inputs[-1]), np.int16)
    if op.op in (Op.MATMUL, Op.DEPTHWISE_CONV2D):
        return weights.reshape(-1, _depth(op), op.outputs[0].shape[-1]).transpose(0, 2, 1)
    return weights.reshape(1, -1, _depth(op))


def _biases(op: Operator) -> Array:
    given = np.zeros(1) if op.op is Op.MATMUL else constant(op.inputs[2])
    return np.broadcast_to(given, op.outputs[0].shape[-1:]).astype(np.int64)


def table_bytes(op: Operator) -> int:
    """About how much the packed weights and the numbers of the pixels take."""
    x, (*positions, columns) = op.inputs[0], op.outputs[0].shape
    batches = x.shape[0] if op.op is Op.MATMUL else 1
    packed = 2 * batches * (_depth(op) + 1) * (columns + PANEL_COLUMNS)
    return packed + 4 * (prod(_kernel(op)) * prod(positions) + prod(x.shape[:-1]))


def takes(op: Operator) -> bool:
    """Whether the kernels can do `op`, with no sum able to overflow."""
    x, weight, *parameters = op.inputs
    known = parameters if op.op is Op.MATMUL else op.inputs[1:]
    if x.dtype is not DType.INT8 or not all(value.is_constant for value in known):
        return False
    if op.op is Op.DEPTHWISE_CONV2D and _depth(op) > _MAX_DEPTHWISE_TAPS:
        return False
    room = (1 << 31) - 1 - np.abs(_biases(op))
    if 255 * 255 * _depth(op) <= room.min():
        return True
    return weight.is_constant and bool((255 * np.abs(_weight_columns(op)).sum(2) <= room).all())


def fusable(op: Operator, only_user: Callable[[Operator], Operator | None]) -> list[Operator]:
    """`op` with the RESCALE and CLAMP that its kernel can apply on the way out."""
    rescale = only_user(op)
    if (
        rescale is None
        or rescale.op is not Op.RESCALE
        or rescale.outputs[0].dtype is not DType.INT8
    ):
        return [op]
    if not rescale.attributes["scale32"] or not all(v.is_constant for v in rescale.inputs[1:]):
        return [op]
    multiplier, shift = map(constant, rescale.inputs[1:3])
    # From a shift of 32 on, every int32 meets RESCALE's REQUIRE.
    if multiplier.min() < 0 or shift.min() < 32 or shift.max() > 62:
        return [op]
    clamp = only_user(rescale)
    return [op, rescale, clamp] if clamp and clamp.op is Op.CLAMP else [op, rescale]


def _output(program: Program, operators: list[Operator], biases: Array) -> int:
    address, columns = program.address(operators[-1].outputs[0]), len(biases)

    def by_column(values: Array) -> int:
        return program.table(np.broadcast_to(values, columns).astype(np.int32))

    if len(operators) == 1:
        return program.records(ProductOutput(address, columns, by_column(biases), 0, 0, 0, 0, 0, 0))
    _, rescale, *clamps = operators
    multiplier, shift, _, zero_point = map(constant, rescale.inputs[1:])
    low, high = DType.INT8.limits
    for clamp in clamps:
        low, high = clamp.attributes["min_val"], clamp.attributes["max_val"]
    tables = by_column(biases), by_column(multiplier), by_column(shift)
    nudge = rounds_twice(rescale) << 30
    return program.records(
        ProductOutput(address, columns, *tables, nudge, zero_point.item(), low, high)
    )


def _transposed_pixels(op: Operator) -> Array:
    """As `patch_pixels`. A tap that falls between two inputs counts as padding."""
    x, weight, out = op.inputs[0].shape, op.inputs[1].shape, op.outputs[0].shape
    sources, valid = [], []
    for axis in (1, 2):
        stride, pad = op.attributes["stride"][axis - 1], op.attributes["out_pad"][2 * axis - 2]
        position = np.arange(out[axis])[:, None] - pad - np.arange(weight[axis])
        shape = (out[1], 1, -1, 1) if axis == 1 else (1, out[2], 1, -1)
        source, between = np.divmod(position.reshape(shape), stride)
        sources.append(source)
        valid.append((between == 0) & (source >= 0) & (source < x[axis]))
    batch = np.arange(x[0]).reshape(-1, 1, 1, 1, 1)
    return np.where(
        reduce(np.logical_and, valid), (batch * x[1] + sources[0]) * x[2] + sources[1], -1
    )


def _patches(program: Program, op: Operator, x: Value) -> int:
    pixels = 0
    if op.op is Op.TRANSPOSE_CONV2D:
        pixels = program.table(_transposed_pixels(op).astype(np.int32))
    elif op.op is not Op.MATMUL:
        windows = windows_of(op, _kernel(op))
        if not all(window.is_pointwise for window in windows):
            pixels = program.table(patch_pixels(x.shape[0], windows))
    zero_point, channels = constant(op.inputs[-2]).item(), x.shape[-1]
    padding = program.table(np.full(channels, zero_point, np.int8))
    taps = prod(_kernel(op))
    return program.records(Patches(program.address(x), channels, taps, pixels, padding, zero_point))


def _block_rows(rows: int, most: int) -> int:
    """Whole tiles, as even among the blocks as can be."""
    most = max(1, min(most, MAX_BLOCK_ROWS) // TILE_ROWS) * TILE_ROWS
    return pieces(pieces(rows, pieces(rows, most)), TILE_ROWS) * TILE_ROWS


def _padded(array: Array, *multiples: int) -> Array:
    shape = [
        pieces(n, multiple) * multiple for n, multiple in zip(array.shape, multiples, strict=True)
    ]
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _plan_depthwise(program: Program, operators: list[Operator]) -> None:
    op = operators[0]
    x, (*positions, columns) = op.inputs[0], op.outputs[0].shape
    if columns > x.shape[-1]:  # a channel multiplier: repeat each input channel first
        x = Value("", x.dtype, (*x.shape[:-1], columns))
        shape = op.inputs[0].size, columns // op.inputs[0].shape[-1]
        plan_copy(program, op.inputs[0], shape, (1, 0), x)
    (weights,) = _weight_columns(op)
    biases = _biases(op) - constant(op.inputs[3]).item() * weights.sum(1, np.int64)
    by_vector = _padded(weights, LANES, 1).reshape(-1, LANES, _depth(op)).transpose(0, 2, 1)
    packed = program.table(by_vector.view(np.uint16).astype(np.int32))
    rows = prod(positions)
    block_rows = _block_rows(rows, max(2 * TILE_ROWS, _DEPTHWISE_BLOCK_OUTPUTS // columns))
    patches, output = _patches(program, op, x), _output(program, operators, biases)
    task = ProductTask(patches, packed, output, rows, block_rows, 0)
    scratch = SUMS_BYTES + 8 * MAX_BLOCK_ROWS * _depth(op)
    program.add(Kind.DEPTHWISE, task, pieces(rows, block_rows), scratch)
    if x is not op.inputs[0]:
        program.release(x)


def plan(program: Program, operators: list[Operator]) -> None:
    op = operators[0]
    if op.op is Op.DEPTHWISE_CONV2D:
        _plan_depthwise(program, operators)
        return
    x, weight, (*positions, columns) = op.inputs[0], op.inputs[1], op.outputs[0].shape
    batches = x.shape[0] if op.op is Op.MATMUL else 1
    rows, pairs = prod(positions) // batches, pieces(_depth(op), 2)
    panels = pieces(columns, PANEL_COLUMNS)
    packed = Value("", DType.INT32, (batches, panels, pairs, PANEL_COLUMNS))
    if weight.is_constant:
        by_column = _padded(_weight_columns(op), 1, PANEL_COLUMNS, 2).view(np.int32)
        weights = program.table(by_column.reshape(batches, panels, -1, pairs).transpose(0, 1, 3, 2))
    else:
        weights, zero_point = program.address(packed), constant(op.inputs[-1]).item()
        details = Pack(program.address(weight), weights, _depth(op), columns, zero_point)
        program.add(Kind.PACK, details, batches)
    block_rows = _block_rows(rows, _BLOCK_BYTES // (4 * pairs))
    blocks = batches * pieces(rows, block_rows)
    groups = max(1, min(pieces(_ENOUGH_CHUNKS, blocks), columns // _LEAST_GROUP_COLUMNS))
    group_panels = pieces(panels, groups)
    patches, output = _patches(program, op, x), _output(program, operators, _biases(op))
    task = ProductTask(patches, weights, output, rows, block_rows, group_panels)
    scratch = SUMS_BYTES + 4 * pairs * block_rows
    program.add(Kind.PRODUCT, task, blocks * pieces(panels, group_panels), scratch)
    program.release(packed)
