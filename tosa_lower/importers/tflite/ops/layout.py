"""Reshaping, joining, cutting and padding. These kernels copy codes, whatever their scales."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_same_type
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.network import infer
from tosa_lower.armnn_graph.tensor_info import Shape, resolve_axis
from tosa_lower.importers.tflite import pieces
from tosa_lower.importers.tflite.affine import Affine, entries
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.ops.indexing import take_window
from tosa_lower.importers.tflite.tensors import is_packed


@reads("RESHAPE")
def reshape(op: Operator) -> Tensor:
    x, given = op.input(0), op.optional(1)
    if given is None or given.info.rank != 1:
        shape = op.options("ReshapeOptions").new_shape
        if shape in ((), (0,)):  # an old way to say "scalar", or no shape at all
            shape = () if x.info.size == 1 and shape else op.declared().shape
    else:
        shape = op.output_shape(1)
    return op.layer(layers.Reshape(shape), x)


@reads("SQUEEZE")
def squeeze(op: Operator) -> Tensor:
    x, named = op.input(0), op.options("SqueezeOptions").squeeze_dims
    axes = {resolve_axis(axis, x.info.rank) for axis in named}
    axes = axes or {axis for axis, size in enumerate(x.shape) if size == 1}
    return op.reshaped(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@reads("EXPAND_DIMS")
def expand_dims(op: Operator) -> Tensor:
    x = op.input(0)
    axis = resolve_axis(op.integer(1, "axis"), x.info.rank + 1)
    return op.reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@reads("TRANSPOSE")
def transpose(op: Operator) -> Tensor:
    x = op.input(0)
    order = tuple(resolve_axis(axis, x.info.rank) for axis in op.integers(1, "permutation"))
    return op.layer(layers.Transpose(order), x)


@reads("CONCATENATION")
def concatenation(op: Operator) -> Tensor:
    options, parts = op.options("ConcatenationOptions"), op.inputs()
    if any(map(pieces.is_piece, parts)):
        if whole := pieces.joined(op, parts, options.axis):
            return op.activated(whole, options.fused_activation_function)
        parts = [pieces.as_declared(op, part) for part in parts]
    if any(is_packed(op.scope.subgraph.tensors[index]) for index in op.source.outputs):
        parts = [op.relabelled(part, op.declared()) for part in parts]  # only these ignore scales
    scalars = all(not part.shape for part in parts)
    descriptor = (layers.Stack if scalars else layers.Concat)(options.axis)
    if all(op.declared().same_quantization(part.info) for part in parts):
        return op.activated(op.layer(descriptor, *parts), options.fused_activation_function)
    return op.result(descriptor, *parts, activation=options.fused_activation_function)


@reads("PACK")
def pack(op: Operator) -> Tensor:
    return op.layer(layers.Stack(op.options("PackOptions").axis), *map(op.codes, op.inputs()))


def _split(op: Operator, x: Tensor, sizes: Shape | int, axis: int) -> Sequence[Tensor]:
    splitter = layers.Splitter(sizes, axis)
    if x.data is None:
        return op.layers(splitter, x)
    parts = infer(splitter, [x.info])
    ends = list(accumulate(part.shape[axis] for part in parts))
    arrays = np.split(x.data, ends[:-1], axis)
    return [op.constant(array, part) for array, part in zip(arrays, parts, strict=True)]


@reads("SPLIT")
def split(op: Operator) -> Sequence[Tensor]:
    return _split(op, op.input(1), len(op.source.outputs), op.integer(0, "axis"))


@reads("SPLIT_V")
def split_v(op: Operator) -> Sequence[Tensor]:
    x, sizes = op.input(0), op.integers(1, "list of sizes")
    axis = resolve_axis(op.integer(2, "axis"), x.info.rank)
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return _split(op, x, tuple(rest if size == -1 else size for size in sizes), axis)


@reads("UNPACK")
def unpack(op: Operator) -> Sequence[Tensor]:
    x = op.input(0)
    axis = resolve_axis(op.options("UnpackOptions").axis, x.info.rank)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [op.reshaped(part, shape) for part in _split(op, x, len(op.source.outputs), axis)]


def padded(op: Operator, x: Tensor, padding: Padding, value: Tensor) -> Tensor:
    """`x`, as plain codes, padded with the one element of `value`."""
    require_same_type(x.info, value.info)
    x, value = op.codes(x), op.codes(op.reshaped(value, ()))
    if value.data is not None:
        return op.layer(layers.Pad(padding, value.data.item()), x)
    inside = op.layer(layers.BroadcastTo(x.shape), op.constant(True, DataType.BOOLEAN))
    mask, zero_padded = (op.layer(layers.Pad(padding), tensor) for tensor in (inside, x))
    return op.layer(layers.Select(), mask, zero_padded, value)


@reads("PAD", "PADV2")
def pad(op: Operator) -> Tensor:
    if op.input(1).data is None:
        return _moving_pad(op)
    return _constant_pad(op, op.pairs(1, "padding"))


def _moving_pad(op: Operator) -> Tensor:
    """Run-time padding with a fixed total for each axis: pad both ends by it, then slice."""
    x, amounts = op.input(0), entries(op.input(1))
    require(len(amounts) == 2 * x.info.rank, f"the padding does not fit {x.info}")
    padding, windows = [], []
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if before.known is not None and after.known is not None:
            padding.append((before.known, after.known))
            continue
        total = (before + after).known
        if total is None:
            shape = op.fixed_shape()
            require(len(shape) == x.info.rank, f"the output does not have the rank of {x.info}")
            total = shape[axis] - x.shape[axis]
            op.scope.note(f"{op.origin} keeps its declared shape, whatever input 1 holds")
        padding.append((total, total))
        windows.append((axis, Affine(total) - before, x.shape[axis] + total))
    x = _constant_pad(op, tuple(padding))
    for axis, start, length in windows:
        x = take_window(op, x, axis, start.computed(op), length)
    return x


def _constant_pad(op: Operator, padding: Padding) -> Tensor:
    x, value = op.input(0), op.optional(2)
    if value is None:
        return op.layer(layers.Pad(padding), op.relabelled(x, op.declared()))
    return padded(op, x, padding, value)


@reads("MIRROR_PAD")
def mirror_pad(op: Operator) -> Tensor:
    mode = "SYMMETRIC" if op.options("MirrorPadOptions").mode else "REFLECT"
    return op.layer(layers.Pad(op.pairs(1, "padding"), mode=layers.PaddingMode[mode]), op.input(0))


def spread(op: Operator, x: Tensor, steps: Shape, value: Tensor) -> Tensor:
    """`x` with `steps[i] - 1` copies of `value` between neighbours along each axis i."""
    require(
        len(steps) == x.info.rank and min(steps, default=1) > 0, f"{steps} does not fit {x.info}"
    )
    for axis, step in enumerate(steps):
        if step > 1:
            before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
            rows = op.reshaped(x, (int(np.prod(before)) * length, 1, -1))
            rows = padded(op, rows, ((0, 0), (0, step - 1), (0, 0)), value)
            size = (*before, (length - 1) * step + 1, *after)
            whole = op.reshaped(rows, (*before, length * step, *after))
            x = op.layer(layers.Slice((0,) * len(size), size), whole)
    return x


@reads("DILATE")
def dilate(op: Operator) -> Tensor:
    return spread(op, op.input(0), op.integers(1, "dilation"), op.input(2))


@reads("TILE")
def tile(op: Operator) -> Tensor:
    return op.layer(layers.Tile(op.integers(1, "list of multiples")), op.input(0))


@reads("BROADCAST_TO")
def broadcast_to(op: Operator) -> Tensor:
    return op.layer(layers.BroadcastTo(op.output_shape(1)), op.input(0))


@reads("REVERSE_V2")
def reverse(op: Operator) -> Tensor:
    return op.layer(layers.ReverseV2(op.integers(1, "list of axes")), op.input(0))


@reads("DEPTH_TO_SPACE")
def depth_to_space(op: Operator) -> Tensor:
    return op.layer(layers.DepthToSpace(op.options("DepthToSpaceOptions").block_size), op.input(0))


@reads("SPACE_TO_DEPTH")
def space_to_depth(op: Operator) -> Tensor:
    return op.layer(layers.SpaceToDepth(op.options("SpaceToDepthOptions").block_size), op.input(0))


@reads("SPACE_TO_BATCH_ND")
def space_to_batch(op: Operator) -> Tensor:
    descriptor = layers.SpaceToBatchNd(op.integers(1, "block shape"), op.pairs(2, "padding"))
    return op.layer(descriptor, op.relabelled(op.input(0), op.declared()))


@reads("BATCH_TO_SPACE_ND")
def batch_to_space(op: Operator) -> Tensor:
    descriptor = layers.BatchToSpaceNd(op.integers(1, "block shape"), op.pairs(2, "cropping"))
    return op.layer(descriptor, op.input(0))
