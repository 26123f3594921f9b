"""Which int8 convolutions and matrix products are compiled, with what, and as which plain forms."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import prod

import numpy as np

from tosa_lower.reference_runner.compiled.movement import View, plan_copy
from tosa_lower.reference_runner.compiled.narrowing import narrowing_of, with_narrowing
from tosa_lower.reference_runner.compiled.panels import (
    PlainConvolution,
    plan_dense,
    plan_depthwise,
)
from tosa_lower.reference_runner.compiled.program import Program, constant
from tosa_lower.reference_runner.compiled.staging import padded_extent
from tosa_lower.reference_runner.compiled.vectors import INT32_MAX
from tosa_lower.reference_runner.ops.arithmetic import centred
from tosa_lower.reference_runner.ops.windows import AxisWindow, windows_of
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape

OPS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.MATMUL)

_MOST_STAGED = 1 << 29  # elements, so that their offsets in bytes fit int32
_MOST_PHASES = 256


def kernel_of(op: Operator) -> Shape:
    shape = op.inputs[1].shape
    return () if op.op is Op.MATMUL else shape[:2] if op.op is Op.DEPTHWISE_CONV2D else shape[1:-1]


def depth_of(op: Operator) -> int:
    """How many products each sum has."""
    return prod(kernel_of(op)) * (1 if op.op is Op.DEPTHWISE_CONV2D else op.inputs[0].shape[-1])


def _weights(op: Operator) -> Array:
    """As int8 [batch, output channel, step of the sum]."""
    weights = constant(op.inputs[1])
    if op.op in (Op.MATMUL, Op.DEPTHWISE_CONV2D):
        return weights.reshape(-1, depth_of(op), op.outputs[0].shape[-1]).transpose(0, 2, 1)
    return weights.reshape(1, -1, depth_of(op))


def _biases(op: Operator) -> Array:
    given = np.zeros(1) if op.op is Op.MATMUL else constant(op.inputs[2])
    return np.broadcast_to(given, op.outputs[0].shape[-1:]).astype(np.int64)


def _greatest_sum(op: Operator, enough: int) -> int:
    """A bound on any partial sum. The weights are read only if a rough one is not `enough`."""
    biases = np.abs(_biases(op))
    rough = 255 * 255 * depth_of(op) + int(biases.max())
    if rough < enough or not op.inputs[1].is_constant:
        return rough
    weights = centred(_weights(op), constant(op.inputs[-1]), np.int16)
    return int((255 * np.abs(weights).sum(2, np.int64) + biases).max())


def table_bytes(op: Operator) -> int:
    """About how much the packed weights and the places of the pixels take."""
    x, (*positions, columns) = op.inputs[0], op.outputs[0].shape
    batches = x.shape[0] if op.op is Op.MATMUL else 1
    return 2 * batches * (depth_of(op) + 4 * prod(kernel_of(op))) * (columns + 64) + 8 * prod(
        positions
    )


def _is_staged_cheaply(op: Operator) -> bool:
    """Huge pads or dilations can make the padded tensor far larger than the work."""
    x, out = op.inputs[0], op.outputs[0]
    if op.op is Op.MATMUL:
        return x.size < _MOST_STAGED
    if op.op is Op.TRANSPOSE_CONV2D:
        extents = [x.shape[i] + out.shape[i] + 2 * op.inputs[1].shape[i] for i in (1, 2)]
    else:
        extents = list(map(padded_extent, windows_of(op, kernel_of(op))))
    channels = out.shape[-1] if op.op is Op.DEPTHWISE_CONV2D else x.shape[-1]
    pixels, read = x.shape[0] * prod(extents), prod(out.shape[:-1]) * prod(kernel_of(op))
    is_modest = pixels * channels <= 1 << 20 or pixels <= 16 * (prod(x.shape[:-1]) + read)
    return is_modest and max(pixels * channels, out.size) < _MOST_STAGED


def has_few_phases(op: Operator) -> bool:
    """Each of a transposed convolution's `phases` is planned as a task of its own."""
    return op.op is not Op.TRANSPOSE_CONV2D or prod(op.attributes["stride"]) <= _MOST_PHASES


def takes(op: Operator) -> bool:
    """Whether the kernels can do `op`, with no sum able to overflow."""
    known = op.inputs[2:] if op.op is Op.MATMUL else op.inputs[1:]
    if op.inputs[0].dtype is not DType.INT8 or not all(value.is_constant for value in known):
        return False
    is_cheap = has_few_phases(op) and _is_staged_cheaply(op)
    return is_cheap and _greatest_sum(op, INT32_MAX) <= INT32_MAX


def fusable(op: Operator, only_user: Callable[[Operator], Operator | None]) -> list[Operator]:
    return with_narrowing(op, only_user, partial(_greatest_sum, op))


def phases(op: Operator, axis: int) -> Iterator[tuple[AxisWindow, Array, Array]]:
    """Along an axis of a transposed convolution, every stride-th output is a plain convolution.

    Gives each one's window, the taps that it has (maybe none) and the outputs that it makes.
    """
    inputs, taps, outputs = (value.shape[axis] for value in (*op.inputs[:2], op.outputs[0]))
    stride, pad = op.attributes["stride"][axis - 1], op.attributes["out_pad"][2 * axis - 2]
    for first in range(min(stride, outputs)):
        last_input, first_tap = divmod(first - pad, stride)
        used, made = np.arange(first_tap, taps, stride)[::-1], np.arange(first, outputs, stride)
        size = max(len(used), 1)
        yield AxisWindow(inputs, len(made), size, 1, 1, size - 1 - last_input), used, made


def _plan_transposed(program: Program, op: Operator, whole: PlainConvolution) -> None:
    weights = constant(op.inputs[1])
    pixels = np.arange(prod(whole.result.shape[:-1])).reshape(whole.result.shape[:-1])
    for (down, rows, ys), (across, columns, xs) in product(phases(op, 1), phases(op, 2)):
        taps = weights[:, rows[:, None], columns].reshape(1, len(weights), -1)
        if not taps.size:
            shape = 1, len(weights), down.kernel * across.kernel * weights.shape[-1]
            taps = np.full(shape, whole.weight_zp, np.int8)
        made = pixels[:, ys[:, None], xs]
        plan_dense(program, whole._replace(windows=[down, across], weights=taps, pixels=made))


def repeat_channels(program: Program, x: Value, channels: int) -> Value:
    """A copy for a depthwise convolution with a channel multiplier. The caller releases it."""
    repeated = Value("", x.dtype, (*x.shape[:-1], channels))
    plan_copy(program, View(x, (x.size, channels // x.shape[-1]), (1, 0)), repeated)
    return repeated


def plan(program: Program, operators: list[Operator]) -> None:
    op, *after = operators
    (x, weight), result = op.inputs[:2], operators[-1].outputs[0]
    narrowing = narrowing_of(after, partial(_greatest_sum, op))
    if not after:
        most = _greatest_sum(op, 1 << 30)
        program.set_bounds(result, (-most, most))
    if op.op in (Op.MATMUL, Op.TRANSPOSE_CONV2D):
        windows = [AxisWindow(x.shape[1], x.shape[1], 1, 1, 1, 0)]
    else:
        windows = windows_of(op, kernel_of(op))
    zero_points = constant(op.inputs[-2]).item(), constant(op.inputs[-1]).item()
    weights = _weights(op) if weight.is_constant else weight
    whole = PlainConvolution(x, windows, weights, *zero_points, _biases(op), narrowing, result)
    if op.op is Op.TRANSPOSE_CONV2D:
        _plan_transposed(program, op, whole)
    elif op.op is not Op.DEPTHWISE_CONV2D or x.shape[-1] == 1:
        plan_dense(program, whole)
    elif result.shape[-1] == x.shape[-1]:
        plan_depthwise(program, whole)
    else:
        repeated = repeat_channels(program, x, result.shape[-1])
        plan_depthwise(program, whole._replace(x=repeated))
        program.release(repeated)
