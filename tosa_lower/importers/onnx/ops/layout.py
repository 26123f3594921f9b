"""Operators that reshape, join and cut tensors."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.tensor_info import MAX_RANK, resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import sliced, transposed


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    resolved = [resolve_axis(axis, rank) for axis in axes]
    require(len(set(resolved)) == len(resolved), f"the axes {list(axes)} name one twice")
    return resolved


@reads("Reshape")
def reshape(op: Node) -> Tensor:
    x, shape = op.input(0), op.integers(1, "shape")
    if not op.attribute("allowzero"):
        require(0 not in shape[x.info.rank :], f"{x.info} has no axis for a 0 in {list(shape)}")
        shape = tuple(size or x.shape[axis] for axis, size in enumerate(shape))
    return op.reshaped(x, layers.Reshape(shape).infer(x.info).shape)


@reads("Flatten")
def flatten(op: Node) -> Tensor:
    x, axis = op.input(0), op.attribute("axis")
    require(abs(axis) <= x.info.rank, f"axis {axis} is outside a tensor of rank {x.info.rank}")
    return op.reshaped(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@reads("Squeeze")
def squeeze(op: Node) -> Tensor:
    x, given = op.input(0), op.listed_integers("axes", 1)
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = {resolve_axis(axis, x.info.rank) for axis in given or ones}
    require(axes <= set(ones), f"the axes {sorted(axes)} of {x.info} are not all of size 1")
    return op.reshaped(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


@reads("Unsqueeze")
def unsqueeze(op: Node) -> Tensor:
    x, given = op.input(0), op.listed_integers("axes", 1) or ()
    shape = list(x.shape)
    for axis in sorted(distinct_axes(given, x.info.rank + len(given))):
        shape.insert(axis, 1)
    return op.reshaped(x, shape)


@reads("Transpose")
def transpose(op: Node) -> Tensor:
    x = op.input(0)
    return op.layer(layers.Transpose(op.attribute("perm", tuple(range(x.info.rank))[::-1])), x)


@reads("Concat")
def concat(op: Node) -> Tensor:
    parts = op.inputs()
    # Exporters join empty tensors of any shape, which ONNX Runtime passes over.
    return op.layer(
        layers.Concat(op.attribute("axis")), *([x for x in parts if x.info.size] or parts)
    )


@reads("Split")
def split(op: Node) -> list[Tensor]:
    x, count = op.input(0), len(op.source.outputs)
    axis, sizes = resolve_axis(op.attribute("axis"), x.info.rank), op.listed_integers("split", 1)
    require(count and op.attribute("num_outputs", count) == count, "num_outputs is wrong")
    if not sizes:
        length = x.shape[axis]
        require(op.opset >= 18 or length % count == 0, f"{length} makes no {count} equal parts")
        sizes = (-(-length // count),) * (count - 1)
        sizes += (length - sum(sizes),)
    require(len(sizes) == count and min(sizes) >= 0, f"{list(sizes)} are no sizes of {count} parts")
    splitter = layers.Splitter(sizes, axis)
    if x.data is None:
        return list(op.layers(splitter, x))
    splitter.infer(x.info)
    ends = zip(accumulate(sizes), sizes, strict=True)
    return [sliced(op, x, axis, end - size, size) for end, size in ends]


@reads("Slice")
def slice_(op: Node) -> Tensor:
    x = op.input(0)
    starts, ends = (op.listed_integers(name, i) or () for i, name in ((1, "starts"), (2, "ends")))
    axes = distinct_axes(op.listed_integers("axes", 3) or tuple(range(len(starts))), x.info.rank)
    steps = op.listed_integers("steps", 4) or (1,) * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its lists differ in length")
    require(all(steps), "a step is zero")
    ranges = list(map(range, x.shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = _indices(x.shape[axis], start, end, step)
    if all(indices.step == 1 for indices in ranges):
        size = tuple(map(len, ranges))
        return (
            x
            if size == x.shape
            else op.layer(layers.Slice(tuple(r.start for r in ranges), size), x)
        )
    begin, stop, stride = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    to_the_front = sum(1 << axis for axis, end in enumerate(stop) if end < 0)
    return op.layer(layers.StridedSlice(begin, stop, stride, end_mask=to_the_front), x)


def _indices(length: int, start: int, end: int, step: int) -> range:
    """As Python's slices, but a backward start before the first element is that element."""
    if step < 0 and start < -length:
        start = 0
    if end in ((1 << 31) - 1, (1 << 63) - 1) and step < 0:  # ONNX Runtime reads "to the end"
        end = -length - 1
    indices = range(length)[start:end:step]
    if len(indices) <= 1:
        return range(indices[0], indices[0] + 1) if indices else range(0)
    return range(indices[0], indices[-1] + (1 if step > 0 else -1), step)


@reads("Tile")
def tile(op: Node) -> Tensor:
    return op.layer(layers.Tile(op.integers(1, "repeats")), op.input(0))


@reads("Expand")
def expand(op: Node) -> Tensor:
    x, wanted = op.input(0), op.integers(1, "shape")
    require(len(wanted) <= MAX_RANK, f"rank {len(wanted)} is past the limit of {MAX_RANK}")
    own = (1,) * (len(wanted) - x.info.rank) + x.shape
    wanted = (1,) * (x.info.rank - len(wanted)) + wanted
    shape = tuple(mine if size == 1 else size for mine, size in zip(own, wanted, strict=True))
    return op.reshaped(x, shape) if shape == own else op.layer(layers.BroadcastTo(shape), x)


@reads("SpaceToDepth")
def space_to_depth(op: Node) -> Tensor:
    return op.layer(
        layers.SpaceToDepth(op.attribute("blocksize"), layers.DataLayout.NCHW), op.input(0)
    )


@reads("DepthToSpace")
def depth_to_space(op: Node) -> Tensor:
    x, side, mode = op.input(0), op.attribute("blocksize"), op.attribute("mode", "DCR")
    require(mode in ("DCR", "CRD"), "the mode must be DCR or CRD")
    layer = layers.DepthToSpace(side, layers.DataLayout.NCHW)
    if mode == "DCR":
        return op.layer(layer, x)
    require_rank(x.info, 4)
    shape = layer.infer(x.info).shape
    blocks = op.reshaped(x, (*shape[:2], side, side, *x.shape[2:]))
    return op.reshaped(transposed(op, blocks, (0, 1, 4, 2, 5, 3)), shape)


@reads("Dropout")
def dropout(op: Node) -> list[Tensor]:
    op.ignore("seed", "ratio", 1)
    if op.held(2) is not None and op.array(2, "training mode").any():
        is_zero = op.held(1) is not None and not op.array(1, "ratio").any()
        if not is_zero:
            raise UnsupportedError("in training mode its result is random; export for inference")
    x = op.input(0)
    kept = op.constant(1, DataType.BOOLEAN if op.opset >= 10 else x.info.dtype)
    return [x, op.layer(layers.BroadcastTo(x.shape), kept)] if op.wants(1) else [x]
