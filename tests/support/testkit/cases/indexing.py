import math

import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import between, noise, wide
from testkit.cases.layout import NUMBERS, moved
from testkit.cases.table import EVERY_TYPE, INTEGERS, case, micro_is_wrong

IN_RANGE = "Indices must be in range."


def index_type(d):
    return d.choice("int32", "int32", "int64")


def reachable(d, sizes):
    """How many indices to draw from, for axes of these sizes."""
    return sizes if d.avoids(narrowings.STRAY_INDICES) else np.add(sizes, 1)


def positions(sizes, distinct=False):
    """Coordinates within `sizes`, along the last axis."""

    def sample(rng, tensor):
        count = math.prod(tensor.shape) // len(sizes)
        flat = rng.choice(math.prod(sizes), count, replace=not distinct)
        return np.stack(np.unravel_index(flat, sizes), -1).reshape(tensor.shape)

    return sample


@case("SLICE", EVERY_TYPE, exact=True)
def slice_of(d):
    x, dtype = moved(d), index_type(d)
    begin = [d.int(0, n - 1) for n in x.shape]
    shape = [d.int(1, n - b) for n, b in zip(x.shape, begin, strict=True)]
    size = [
        -1 if b + s == n and d.chance() else s
        for n, b, s in zip(x.shape, begin, shape, strict=True)
    ]
    start = d.constant(begin, dtype)
    if -1 not in size and not d.chain and d.chance(0.3):
        start = d.x(start.shape, dtype, between(0, np.subtract(x.shape, shape)))
    d.emit([x, start, d.constant(size, dtype)], d.relabelled(x, shape))


def stride_over(d, size):
    """A slice that is not empty. Its ends may be open, negative or out of range."""
    while True:
        ends = [d.choice(None, d.int(-size - 2, size + 2), d.int(0, size)) for _ in range(2)]
        found = slice(*ends, d.choice(1, 1, 1, 2, 3, -1, -1, -2))
        if range(size)[found]:
            return found


@case("STRIDED_SLICE", EVERY_TYPE, exact=True)
def strided_slice(d):
    x = moved(d)
    index = [d.int(-n, n - 1) if d.chance(0.2) else stride_over(d, n) for n in x.shape]
    if d.chance(0.25):
        start = d.int(0, len(index) - 1)
        index[start : d.int(start + 1, len(index))] = [...]
    elif d.chance(0.15):
        index = index[: d.int(1, len(index))]
    for _ in range(d.choice(0, 0, 0, 1, 2) if len(x.shape) < 4 else 0):
        index.insert(d.int(0, len(index)), None)
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    rows = []
    for bit, item in enumerate(index):
        if isinstance(item, slice):
            masks["begin"] |= (item.start is None) << bit
            masks["end"] |= (item.stop is None) << bit
            rows.append(
                [d.int(0, 1) if n is None else n for n in (item.start, item.stop, item.step)]
            )
        elif isinstance(item, int):
            masks["shrink_axis"] |= 1 << bit
            rows.append([item, item + 1, 1])
        else:
            masks["new_axis" if item is None else "ellipsis"] |= 1 << bit
            rows.append([0, 0, 1])
    options = {f"{name}_mask": mask for name, mask in masks.items() if mask}
    plain = all(isinstance(i, slice) for i in index) and all(0 <= b < e for b, e, _ in rows)
    if plain and not options and d.chance():
        rows, options = [[b, e - b, s] for b, e, s in rows], {"offset": True}
    y = d.like(x, np.empty(x.shape)[tuple(index)].shape)
    d.emit([x, *map(d.constant, zip(*rows, strict=True))], y, **options or {"begin_mask": 0})


@case("GATHER", EVERY_TYPE, exact=True, note=IN_RANGE)
def gather(d):
    x = d.operand(d.shape(1, 4), values=wide)
    axis, written = d.axis(len(x.shape))
    batch, extra = d.choice(0, d.int(0, axis)), d.ints(d.int(0, 2), 1, 3)
    make = d.operand if x.values is None else d.x
    indices = make(
        (*x.shape[:batch], *extra), index_type(d), between(0, reachable(d, x.shape[axis]) - 1)
    )
    y = d.relabelled(x, (*x.shape[:axis], *extra, *x.shape[axis + 1 :]))
    d.emit([x, indices], y, axis=written, batch_dims=batch)


@case("GATHER_ND", EVERY_TYPE, exact=True, note=IN_RANGE)
def gather_nd(d):
    x, outer = moved(d, 1, 4), d.ints(d.int(0, 2), 1, 3)
    depth = d.int(1, len(x.shape))
    indices = d.operand((*outer, depth), index_type(d), positions(reachable(d, x.shape[:depth])))
    d.emit([x, indices], d.like(x, (*outer, *x.shape[depth:])))


@case(
    "EMBEDDING_LOOKUP",
    f"{EVERY_TYPE} float32/int8 float32/int4",
    note=IN_RANGE,
    known=(
        micro_is_wrong(
            "TFLite Micro uses only the first of per-axis scales.",
            lambda d: np.ndim(d.operands[1].scale),
        ),
    ),
)
def embedding_lookup(d):
    is_even = d.other_type == "int4" and d.avoids(narrowings.ODD_ROWS)
    shape = (*d.shape(1, 2), 2 * d.int(1, 4) if is_even else d.int(1, 8))
    table = d.weights(shape, 1, axis=0) if d.other_type else d.fixed(shape)
    ids = d.x([d.int(1, 6)], "int32", between(0, reachable(d, shape[0]) - 1))
    shape = (*ids.shape, *shape[1:])
    d.emit([ids, table], d.result(shape) if d.other_type else d.like(table, shape))


@case("SCATTER_ND", f"float32 int8 uint8 {INTEGERS} bool", plain=True, note=IN_RANGE)
def scatter_nd(d):
    shape, outer = d.shape(1, 3), d.ints(d.int(1, 2), 1, 3)
    depth = d.int(1, len(shape))
    indices = d.operand((*outer, depth), "int32", positions(reachable(d, shape[:depth])))
    d.prepare_sums(terms=9)  # repeated indices add up
    updates = d.x((*outer, *shape[depth:]))
    d.emit([indices, updates, d.constant(shape)], d.result(shape))


@case("SPARSE_TO_DENSE", f"float32 int8 uint8 {INTEGERS}", exact=True, plain=True, note=IN_RANGE)
def sparse_to_dense(d):
    shape, dtype = d.shape(1, 4), index_type(d)
    count = d.int(1, min(5, math.prod(shape)))
    form = (count,) if len(shape) == 1 and d.chance() else (count, len(shape))
    indices = d.operand(
        form,
        dtype,
        positions(reachable(d, shape), distinct=d.avoids(narrowings.OVERLAPPING_UPDATES)),
    )
    operands = [indices, d.constant(shape, dtype), d.x(d.choice((), (count,))), d.operand(())]
    d.emit(operands, d.result(shape), validate_indices=False)


@case("DYNAMIC_UPDATE_SLICE", EVERY_TYPE, exact=True)
def dynamic_update_slice(d):
    x = moved(d, 1, 4)
    update = d.operand([d.choice(n, d.int(1, n)) for n in x.shape], values=wide, **x.quantization)
    start = d.operand([len(x.shape)], index_type(d), between(-1, max(x.shape)))  # it is clamped
    d.emit([x, update, start], d.like(x))


@case("ONE_HOT", f"float32 int8 uint8 {INTEGERS} bool", exact=True, plain=True)
def one_hot(d):
    depth = d.int(1, 6)
    indices = d.x(d.shape(0, 3), index_type(d), between(-1, depth))
    axis = d.int(0, len(indices.shape))
    y = d.result((*indices.shape[:axis], depth, *indices.shape[axis:]))
    written = -1 if axis == len(indices.shape) and d.chance() else axis
    d.emit([indices, d.constant(depth), d.operand(()), d.operand(())], y, axis=written)


@case("MATRIX_DIAG", NUMBERS, exact=True, plain=True)
def matrix_diag(d):
    x = moved(d, 1, 3)
    d.emit([x], d.like(x, (*x.shape, x.shape[-1])))


@case("MATRIX_SET_DIAG", NUMBERS, exact=True)
def matrix_set_diag(d):
    x = moved(d, 2, 4)
    diagonal = d.operand((*x.shape[:-2], min(x.shape[-2:])), values=wide, **x.quantization)
    d.emit([x, diagonal], d.like(x))


@case("BUCKETIZE", f"float32 {INTEGERS}")
def bucketize(d):
    x = d.main(1, 4, values=d.choice(noise, between(-4, 4)))
    boundaries = sorted(n / 2 for n in d.ints(d.int(1, 6), -6, 6))
    d.emit([x], d.tensor("int32", x.shape), boundaries=boundaries)


def windows(d):
    """An operand, start indices, and the sizes and dropped axes of the windows that they start."""
    x = d.x(d.shape(1, 3))
    rank, batch = len(x.shape), d.ints(d.int(1, 2), 1, 3)
    addressed, sizes = d.axes(rank), [d.int(1, n) for n in x.shape]
    dropped = [axis for axis, size in enumerate(sizes) if size == 1 and d.chance(0.7)]
    indices = d.operand((*batch, len(addressed)), index_type(d), between(-1, max(x.shape)))
    kept = [size for axis, size in enumerate(sizes) if axis not in dropped]
    window_axes = sorted(d.rng.permutation(len(batch) + len(kept))[: len(kept)].tolist())
    shape = [(kept if i in window_axes else batch).pop(0) for i in range(len(batch) + len(kept))]
    return x, indices, addressed, sizes, dropped, window_axes, shape


@case("STABLEHLO_GATHER", "float32 int8 int32", exact=True, plain=True)
def stablehlo_gather(d):
    x, indices, addressed, sizes, dropped, window_axes, shape = windows(d)
    d.emit(
        [x, indices],
        d.like(x, shape),
        offset_dims=window_axes,
        collapsed_slice_dims=dropped,
        start_index_map=addressed,
        index_vector_dim=len(indices.shape) - 1,
        slice_sizes=sizes,
    )


@case("STABLEHLO_SCATTER", "float32 int32")
def stablehlo_scatter(d):
    body, function = d.subgraph(), d.choice("ADD", "MAXIMUM", "MINIMUM", None)
    if function == "ADD":
        d.prepare_sums(terms=10)
    elif function:
        d.omit(narrowings.MAXIMUM_OF_NAN, "nan")
    x, indices, addressed, _, dropped, window_axes, shape = windows(d)
    operands = [body.input(d.dtype, ()), body.input(d.dtype, ())]
    if function:
        operands.append(body.op(f"STABLEHLO_{function}", operands[:], body.tensor(d.dtype, ())))
    body.output(operands[-1])
    are_alike = not function and d.avoids(narrowings.OVERLAPPING_UPDATES)
    updates = d.constant(np.full(shape, 7), d.dtype) if are_alike else d.x(shape)
    d.emit(
        [x, indices, updates],
        d.like(x),
        update_window_dims=window_axes,
        inserted_window_dims=dropped,
        scatter_dims_to_operand_dims=addressed,
        index_vector_dim=len(indices.shape) - 1,
        update_computation_subgraph_index=body,
    )


@case("HASHTABLE_LOOKUP", "float32 int32 uint8", exact=True, plain=True)
def hashtable_lookup(d):
    table, count = d.operand(d.shape(1, 3)), d.int(1, 8)
    keys = d.constant(np.sort(d.rng.permutation(50)[: table.shape[0]]).tolist())
    results = [d.like(table, (count, *table.shape[1:])), d.tensor("uint8", (count,))]
    d.emit([d.x((count,), "int32", between(-1, 30)), keys, table], results)
