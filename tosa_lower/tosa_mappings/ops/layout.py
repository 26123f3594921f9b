"""Making, reshaping, joining and cutting tensors."""

from itertools import accumulate

from tosa_lower.armnn_graph import layers
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.codes import in_output_scale
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.Fill)
def fill(b: Context, layer: layers.Fill) -> Value:
    """One element as a constant, tiled to the shape."""
    return b.broadcast_to(b.const(b.out.encode(layer.value), b.out.dtype), layer.shape)


@standard.maps(layers.Shape)
def shape(b: Context, layer: layers.Shape, x: Operand) -> Value:
    """A constant, since shapes are static."""
    return b.const(x.shape, b.out.dtype)


@standard.maps(layers.Rank)
def rank(b: Context, layer: layers.Rank, x: Operand) -> Value:
    """A constant, since shapes are static."""
    return b.const(x.rank, b.out.dtype)


@standard.maps(layers.Reshape)
def reshape(b: Context, layer: layers.Reshape, x: Operand) -> Value:
    """RESHAPE, or nothing if the shape stays the same."""
    return b.reshape(x.value, b.out.shape)


@standard.maps(layers.Transpose)
def transpose(b: Context, layer: layers.Transpose, x: Operand) -> Value:
    """TRANSPOSE, or RESHAPE if only axes of size 1 move."""
    return b.transpose(x.value, layer.sources)


@standard.maps(layers.Concat)
def concat(b: Context, layer: layers.Concat, *parts: Operand) -> Value:
    """CONCAT of the parts that are not empty, in the output's quantization.

    reference/concatenation.h requantizes only uint8: round(code * r - zero point * r) in float32,
    with r = sx / so. Other types take M(x, r).
    """
    return b.concat([in_output_scale(b, part) for part in parts if part.info.size], layer.axis)


@standard.maps(layers.Stack)
def stack(b: Context, layer: layers.Stack, *parts: Operand) -> Value:
    """Give each part the new axis, and CONCAT them in the output's quantization."""
    sizes = list(b.out.shape)
    sizes[layer.axis] = 1
    return b.concat([b.reshape(in_output_scale(b, part), sizes) for part in parts], layer.axis)


@standard.maps(layers.Splitter)
def splitter(b: Context, layer: layers.Splitter, x: Operand) -> list[Value]:
    """A SLICE for each output that is not empty."""
    sizes = [out.shape[layer.axis] for out in b.outs]
    return [
        b.slice_axis(x.value, layer.axis, end - size, size)
        if size
        else Value("", x.dtype, out.shape)
        for out, size, end in zip(b.outs, sizes, accumulate(sizes), strict=True)
    ]


@standard.maps(layers.Slice)
def slice_(b: Context, layer: layers.Slice, x: Operand) -> Value:
    """SLICE."""
    return b.slice(x.value, layer.begin, b.out.shape)


@standard.maps(layers.StridedSlice)
def strided_slice(b: Context, layer: layers.StridedSlice, x: Operand) -> Value:
    """SLICE to the bounding box, and then take every n-th element along each axis."""
    taken, _ = layer.plan(x.shape)
    starts = [min(indices[0], indices[-1]) for indices in taken]
    value = b.slice(x.value, starts, [abs(indices[-1] - indices[0]) + 1 for indices in taken])
    for axis, (indices, start) in enumerate(zip(taken, starts, strict=True)):
        value = b.take(
            value, axis, range(indices.start - start, indices.stop - start, indices.step)
        )
    return b.reshape(value, b.out.shape)


@standard.maps(layers.Pad)
def pad(b: Context, layer: layers.Pad, x: Operand) -> Value:
    """PAD for a constant. Mirrored edges are reversed slices, joined to x by CONCAT."""
    if layer.mode is layers.PaddingMode.CONSTANT:
        if x.dtype.is_integer and not x.is_quantized and abs(layer.value) > 1 << 31:
            raise UnsupportedError(f"the padding, {layer.value}, does not fit int32")
        if not x.info.size:
            return fill(b, layers.Fill(b.out.shape, layer.value))
        return b.pad(x.value, layer.padding, x.encode(layer.value))
    value, skip = x.value, int(layer.mode is layers.PaddingMode.REFLECT)
    for axis, (before, after) in enumerate(layer.padding):
        last = x.shape[axis] - 1 - skip
        runs = (
            range(before - 1 + skip, skip - 1, -1),
            range(x.shape[axis]),
            range(last, last - after, -1),
        )
        value = b.concat([b.take(value, axis, run) for run in runs if run], axis)
    return value


@standard.maps(layers.Tile)
def tile(b: Context, layer: layers.Tile, x: Operand) -> Value:
    """TILE, or nothing if every multiple is 1."""
    return x.value if x.shape == b.out.shape else b.tosa.tile(x.value, layer.multiples)


@standard.maps(layers.BroadcastTo)
def broadcast_to(b: Context, layer: layers.BroadcastTo, x: Operand) -> Value:
    """TILE along the axes of size 1."""
    return b.broadcast_to(x.value, layer.shape)


@standard.maps(layers.ReverseV2)
def reverse(b: Context, layer: layers.ReverseV2, x: Operand) -> Value:
    """A REVERSE for each axis."""
    value = x.value
    for axis in layer.axes:
        value = b.take(value, axis % x.rank, range(x.shape[axis])[::-1])
    return value
