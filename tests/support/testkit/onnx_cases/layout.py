"""Operators that move elements, or make them."""

from math import prod

import numpy as np
from onnx import helper, numpy_helper

from testkit.onnx_cases.sketch import case


@case("Reshape")
def reshape(d):
    shape = d.shape(1)
    kept = d.randrange(len(shape))
    wanted = [0] * kept + d.sample([*shape[kept + 1 :], 1, -1], len(shape) - kept + 1)
    d.node(d.data(shape), d.constant(wanted, np.int64))


@case("Flatten Shape Size Transpose Dropout")
def by_attributes(d):
    rank = len(shape := d.shape(1))
    limits = {"start": d.randint(-5, 1), "end": d.randint(-1, 5)}
    settings = d.sometimes(axis=d.axes(rank)[0], perm=d.sample(range(rank), rank), **limits)
    d.node(d.data(shape), **settings)


@case("Squeeze Unsqueeze")
def ones(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    if d.operator == "Unsqueeze":
        shape = np.delete(shape, axes).tolist()
    elif d.chance(0.2):
        axes = None
    d.node_with_lists(d.data(shape), {"axes": axes})


@case("Concat")
def concat(d):
    shape, parts = d.shape(1), []
    axis = d.axes(len(shape))[0]
    for _ in range(d.randint(1, 4)):
        shape[axis] = d.randint(0, 3)
        parts.append(d.data(shape) if shape[axis] else d.constant(d.values(shape)))
    d.node(*parts, axis=axis)


@case("Split")
def split(d):
    shape, sizes = d.shape(1), d.numbers(d.randint(1, 3), 1, 3)
    axis, count, is_even = d.axes(len(shape))[0], len(sizes), d.chance()
    shape[axis] = sum(sizes) if d.opset >= 18 or not is_even else count * sizes[0]
    settings = {"num_outputs": count} if is_even and d.opset >= 18 else {}
    lists = {"split": None if is_even else sizes}
    d.node_with_lists(d.data(shape), lists, axis=axis, outputs=count, **settings)


@case("Slice")
def slice_(d):
    shape = d.numbers(d.randint(1, 4), 3, 6)
    axes = d.axes(len(shape))
    steps = [d.choice([1, 1, 2, 3, -1, -2]) if d.opset >= 10 else 1 for _ in axes]
    lows = [d.choice([0, 1, -3, -9, -(1 << 63)]) for _ in axes]
    highs = [d.choice([2, 3, -1, 9, (1 << 63) - 1]) for _ in axes]
    bounds = [pair[:: np.sign(step)] for *pair, step in zip(lows, highs, steps, strict=True)]
    lists = dict(zip(("starts", "ends"), zip(*bounds, strict=True), strict=True), axes=axes)
    d.node_with_lists(d.data(shape), lists | ({"steps": steps} if d.opset >= 10 else {}))


@case("Pad")
def pad(d):
    shape = d.numbers(d.randint(1, 4), 4, 6)
    mode = d.choice(["constant", "reflect", "edge", *(["wrap"] if d.opset >= 19 else [])])
    axes = d.axes(len(shape)) if d.opset >= 18 and d.chance() else None
    x, pads = d.data(shape), d.numbers(2 * len(axes or shape), -1, 2)
    if d.has("pads"):
        d.node(x, pads=pads, mode=mode, **d.sometimes(value=1.5))
        return
    fill = d.either(d.values([])) if d.chance() else ""
    d.node(
        x, d.constant(pads, np.int64), fill, d.constant(axes, np.int64) if axes else "", mode=mode
    )


@case("CenterCropPad")
def center_crop_pad(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    d.node(d.data(shape), d.constant(d.numbers(len(axes), 1, 7), np.int64), axes=axes)


@case("Tile Expand")
def repeat(d):
    shape = d.shape(1)
    if d.operator == "Tile":
        d.node(d.data(shape), d.constant(d.numbers(len(shape), 1, 3), np.int64))
    else:
        d.node(d.data(d.broadcasting_to(shape)), d.constant(d.broadcasting_to(shape), np.int64))


@case("DepthToSpace SpaceToDepth")
def blocks(d):
    side = d.randint(1, 3)
    factors = [1, side * side, 1, 1] if d.operator == "DepthToSpace" else [1, 1, side, side]
    shape = np.multiply(d.numbers(4, 1, 3), factors)
    d.node(d.data(shape), blocksize=side, **d.sometimes(mode=d.choice(["DCR", "CRD"])))


def _indices(d, shape, lengths, dtype=np.int64):
    lengths = np.asarray(lengths)
    return np.asarray(d.rng.integers(-lengths if d.opset >= 11 else 0, lengths, shape), dtype)


@case("Gather")
def gather(d):
    shape = d.shape(1, 3)
    axis = d.axes(len(shape))[0]
    indices = _indices(d, d.shape(0, 2), shape[axis], d.type_of_input(1))
    d.node(d.data(shape), d.either(indices), axis=axis)


def _reduction(d):
    """Without one, the result of a repeated index is not defined."""
    if not d.has("reduction") or d.dtype.kind == "b" or d.chance(0.3):
        return {}
    return {"reduction": d.choice(["add", "mul", *(["max", "min"] if d.opset >= 18 else [])])}


@case("GatherElements Scatter ScatterElements")
def elements(d):
    shape = d.shape(1)
    axis, counts = d.axes(len(shape))[0], [d.randint(1, size) for size in shape]
    indices, settings = _indices(d, counts, shape[axis], d.type_of_input(1)), _reduction(d)
    if d.operator != "GatherElements" and not settings:
        indices = d.rng.random(counts).argsort(axis).astype(indices.dtype)
    updates = "" if d.operator == "GatherElements" else d.data(counts)
    d.node(d.data(shape), d.either(indices), updates, axis=axis, **settings)


@case("GatherND")
def gather_nd(d):
    shape = d.shape(1)
    batches = d.randrange(len(shape)) if d.has("batch_dims") else 0
    lengths = shape[batches : d.randint(batches + 1, len(shape))]
    indices = _indices(d, [*shape[:batches], *d.shape(0, 2), len(lengths)], lengths)
    d.node(d.data(shape), d.either(indices), **({"batch_dims": batches} if batches else {}))


@case("ScatterND")
def scatter_nd(d):
    shape, settings = d.shape(1), _reduction(d)
    lengths = shape[: d.randint(1, len(shape))]
    rows = _indices(d, [d.randint(1, 4), len(lengths)], lengths)
    if not settings:
        rows = rows[np.unique(rows % lengths, axis=0, return_index=True)[1]]
    d.node(d.data(shape), d.either(rows), d.data([len(rows), *shape[len(lengths) :]]), **settings)


@case("Compress")
def compress(d):
    shape = d.shape(1)
    settings = d.sometimes(axis=d.axes(len(shape))[0])
    length = shape[settings["axis"]] if settings else prod(shape)
    d.node(d.data(shape), d.constant(d.values([d.randint(1, length)], "bool")), **settings)


@case("ReverseSequence")
def reverse_sequence(d):
    shape, batch = d.shape(2), d.randint(0, 1)
    lengths = d.either(d.values([shape[batch]], np.int64, 0, shape[1 - batch]))
    d.node(d.data(shape), lengths, batch_axis=batch, time_axis=1 - batch)


@case("OneHot")
def one_hot(d):
    shape, dtype = d.shape(1, 3), d.choice([np.int64, np.int64, np.float32])
    indices = d.either(d.values(shape, np.int64, -6 if d.opset >= 11 else 0, 6).astype(dtype))
    values = d.either(d.values([2], np.float32))
    d.node(indices, d.constant(d.randint(1, 5), dtype), values, axis=d.axes(len(shape) + 1)[0])


@case("Trilu")
def triangle(d):
    diagonal = d.either(d.values([], np.int64, -6, 6)) if d.chance(0.8) else ""
    d.node(d.data(d.shape(2)), diagonal, **d.sometimes(upper=d.randint(0, 1)))


@case("EyeLike")
def eye_like(d):
    dtype = helper.np_dtype_to_tensor_dtype(d.type_of_input(0))
    d.node(d.data(d.shape(2, 2)), **d.sometimes(k=d.randint(-5, 5), dtype=dtype))


@case("Range")
def range_(d):
    start, step = d.values([]), d.choice([1, 2, -3, *([0.3] if d.dtype.kind == "f" else [])])
    d.node(*(d.constant(x, d.dtype) for x in (start, start + step * d.uniform(0, 9), step)))


@case("ConstantOfShape")
def constant_of_shape(d):
    value = numpy_helper.from_array(d.values([1], d.choice(["float32", "int64", "bool"])))
    d.node(d.constant(d.shape(), np.int64), **d.sometimes(value=value))
