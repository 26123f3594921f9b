"""Steps for the operators that move elements."""

import numpy as np

from tosa_lower.conformance.fuzzing.growth import Growth
from tosa_lower.tosa_ir import DType, Op, ResizeMode, Value
from tosa_lower.tosa_ir.signature import Row


def concat(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    axis, parts = graph.axis(x), [x]
    for _ in range(0 if graph.goes_neutral() and graph.chance(0.3) else graph.integer(1, 3)):
        shape = (*x.shape[:axis], graph.extent(), *x.shape[axis + 1 :])
        earlier = [v for v in graph.known if v.type == x.type]
        is_new = not earlier or graph.chance(0.6)
        part = graph.operand(x.dtype, shape) if is_new else graph.one_of(earlier)
        parts.insert(graph.integer(0, len(parts)), part)
    return graph.concat(parts, axis)


def pad(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    """An image is mostly padded as a convolution could do for itself."""
    padding = graph.rng.integers(0, 3, (x.rank, 2))
    if x.rank == 4 and graph.chance(0.8):
        padding[[0, 3]] = 0
    if graph.goes_neutral() and graph.chance(0.3):
        padding[:] = 0
    any_number = graph.numbers(x.dtype, (1,))[0]
    number = graph.one_of([0, graph.zero_point(x.dtype), any_number])
    return graph.pad(x, padding.tolist(), number)


def reshape(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    if graph.goes_neutral():  # as it is, or as some earlier tensor was
        return graph.reshape(x, graph.one_of([v.shape for v in graph.known if v.size == x.size]))
    return graph.reshape(x, graph.factors(x.size, graph.integer(min(1, x.size - 1), 5)))


def reverse(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    return graph.reverse(x, graph.axis(x))


def slice_(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    whole = max(0.4, graph.habits.neutral)
    sizes = [size if graph.chance(whole) else graph.integer(1, size) for size in x.shape]
    starts = [graph.integer(0, end - size) for end, size in zip(x.shape, sizes, strict=True)]
    return graph.slice(x, starts, sizes)


def tile(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    return graph.tile(x, [1 if graph.goes_neutral() else graph.integer(1, 3) for _ in x.shape])


def transpose(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    """A neutral one is the identity, or undoes the TRANSPOSE before it."""
    if not graph.goes_neutral():
        return graph.transpose(x, graph.rng.permutation(x.rank).tolist())
    earlier = (o.attributes.get("perms") for o in graph.block.operators if x in o.outputs)
    return graph.transpose(x, np.argsort(next(earlier, None) or range(x.rank)).tolist())


def gather(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    batches, rows, _ = x.shape
    indices = graph.rng.integers(0, rows, (batches, graph.extent()))
    if graph.goes_neutral():
        indices = np.tile(np.arange(rows), (batches, 1))
    return graph.gather(x, graph.holding(indices, DType.INT32))


def scatter(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    batches, rows, channels = x.shape
    count = graph.integer(1, rows)
    indices = np.array([graph.rng.permutation(rows)[:count] for _ in range(batches)])
    updates = graph.operand(x.dtype, (batches, count, channels))
    return graph.scatter(x, graph.holding(indices, DType.INT32), updates)


def resize(graph: Growth, op: Op, row: Row, x: Value) -> Value:
    scale, offsets, borders = [], [], []
    is_neutral = graph.goes_neutral() and graph.chance(0.5)
    for size in x.shape[1:3]:
        up, down = (1, 1) if is_neutral else (graph.one_of([1, 2, 3, 4, 8]), graph.integer(1, 4))
        offset = 0 if is_neutral else graph.integer(1 - up, up - 1)
        border = 0 if is_neutral else graph.integer(0, up - 1)
        scale += [up, down]
        offsets.append(offset)
        borders.append(border - ((size - 1) * up - offset + border) % down)
    modes = list(ResizeMode) if x.dtype.is_float else [ResizeMode.NEAREST]
    mode = graph.one_of(modes) if row.output is x.dtype else ResizeMode.BILINEAR
    return graph.resize(x, scale=scale, offset=offsets, border=borders, mode=mode)


STEPS = {
    Op.CONCAT: concat,
    Op.PAD: pad,
    Op.RESHAPE: reshape,
    Op.REVERSE: reverse,
    Op.SLICE: slice_,
    Op.TILE: tile,
    Op.TRANSPOSE: transpose,
    Op.GATHER: gather,
    Op.SCATTER: scatter,
    Op.RESIZE: resize,
}
