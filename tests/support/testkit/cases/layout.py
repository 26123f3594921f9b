import math

import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import INT32_MAX, between, reach, wide
from testkit.cases.table import EVERY_TYPE, FLOATS, INTEGERS, QUANTIZED, case, micro_is_wrong

NUMBERS = f"float32 {QUANTIZED} {INTEGERS}"
FOLDED = "Folded while converting."


def moved(d, lowest=1, highest=5, shape=None):
    return d.main(lowest, highest, shape, values=wide)


def replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def stays_within_micro(d):
    return bool(d.chain) and d.avoids(narrowings.CHAINS_BEYOND_MICRO)


@case("RESHAPE", EVERY_TYPE, exact=True)
def reshape(d):
    x, shape = moved(d, 0), [1] * d.int(1, 4)
    for size in x.shape:
        shape[d.int(0, len(shape) - 1)] *= size
    written = list(replaced(shape, d.int(0, len(shape) - 1), -1)) if d.chance() else shape
    if d.chance(0.7):
        d.emit([x, d.constant(written)], d.relabelled(x, shape))
    else:
        d.emit([x], d.like(x, shape), new_shape=written)


@case("SQUEEZE", EVERY_TYPE, exact=True)
def squeeze(d):
    x = moved(d, shape=[d.choice(1, n) for n in d.shape(1)])
    ones = [a for a, n in enumerate(x.shape) if n == 1]
    axes = [a for a in ones if d.chance()]
    shape = [n for a, n in enumerate(x.shape) if a not in (axes or ones)]
    d.emit([x], d.like(x, shape), squeeze_dims=[a - len(x.shape) * d.chance() for a in axes])


@case("EXPAND_DIMS", EVERY_TYPE, exact=True)
def expand_dims(d):
    x = moved(d, 0, 4)
    axis, written = d.axis(len(x.shape) + 1)
    d.emit([x, d.indices(written)], d.like(x, (*x.shape[:axis], 1, *x.shape[axis:])))


@case("TRANSPOSE", EVERY_TYPE, exact=True)
def transpose(d):
    x = moved(d, 1, 6)
    order = d.rng.permutation(len(x.shape)).tolist()
    written = order if stays_within_micro(d) else [a - len(order) * d.chance(0.05) for a in order]
    d.emit([x, d.constant(written)], d.relabelled(x, [x.shape[a] for a in order]))


@case("CONCATENATION", EVERY_TYPE, exact=True)
def concatenation(d):
    x = moved(d)
    axis, written = d.axis(len(x.shape))
    free = (d.dtype == "uint8" or not d.avoids(narrowings.MIXED_SCALES)) and d.chance()
    quantization = {"reach": reach(x)} if free else x.quantization
    parts = [
        d.operand(replaced(x.shape, axis, d.int(1, 3)), values=wide, **quantization)
        for _ in range(d.choice(0, 1, 1, 2, 3, 70 if d.chance(0.2) and not d.chain else 1))
    ]
    if d.chance(0.1) and not d.chain:
        parts.append(d.constant(np.empty(replaced(x.shape, axis, 0)), d.dtype, **x.quantization))
    parts.insert(d.int(0, len(parts)), x)
    shape = replaced(x.shape, axis, sum(part.shape[axis] for part in parts))
    d.emit(parts, d.result(shape, reach(x)) if free else d.like(x, shape), axis=written)


@case("PACK", NUMBERS, exact=True)
def pack(d):
    x = moved(d, 0, 4)
    parts = [x, *(d.operand(x.shape, values=wide, **x.quantization) for _ in range(d.int(0, 3)))]
    axis, written = d.axis(len(x.shape) + 1)
    y = d.like(x, (*x.shape[:axis], len(parts), *x.shape[axis:]))
    d.emit(parts, y, values_count=len(parts), axis=written)


@case("UNPACK", f"{FLOATS} {QUANTIZED} int32 bool", exact=True)
def unpack(d):
    x = moved(d)
    axis, written = d.axis(len(x.shape))
    parts = [d.like(x, x.shape[:axis] + x.shape[axis + 1 :]) for _ in range(x.shape[axis])]
    d.emit([x], parts, num=len(parts), axis=written)


@case("SPLIT", NUMBERS, exact=True)
def split(d):
    x = moved(d)
    axis, written = d.axis(len(x.shape))
    count = d.choice(*(n for n in range(1, 9) if x.shape[axis] % n == 0))
    parts = [d.like(x, replaced(x.shape, axis, x.shape[axis] // count)) for _ in range(count)]
    d.emit([d.constant(written), x], parts, num_splits=count)


@case("SPLIT_V", NUMBERS, exact=True)
def split_v(d):
    x = moved(d)
    axis, written = d.axis(len(x.shape))
    cuts = sorted({0, x.shape[axis], *d.ints(d.int(0, 3), 0, x.shape[axis])})
    sizes = np.diff(cuts).tolist()
    parts = [d.like(x, replaced(x.shape, axis, size)) for size in sizes]
    if d.chance():
        sizes[d.int(0, len(sizes) - 1)] = -1
    d.emit([x, d.indices(sizes), d.constant(written)], parts, num_splits=len(parts))


@case("PAD PADV2", EVERY_TYPE, exact=True)
def pad(d):
    x = moved(d)
    pads = [d.ints(2, 0, d.choice(0, 2)) for _ in x.shape]
    value = [d.operand(d.choice((), (1,)), **x.quantization)] if d.operator == "PADV2" else []
    amounts = d.constant(pads) if stays_within_micro(d) else d.indices(pads)
    d.emit([x, amounts, *value], d.like(x, np.add(x.shape, np.sum(pads, 1))))


@case("MIRROR_PAD", EVERY_TYPE, exact=True)
def mirror_pad(d):
    x, mode = moved(d, 1, 4), d.choice("REFLECT", "SYMMETRIC")
    pads = [d.ints(2, 0, min(3, n - (mode == "REFLECT"))) for n in x.shape]
    d.emit([x, d.indices(pads)], d.like(x, np.add(x.shape, np.sum(pads, 1))), mode=mode)


@case("STABLEHLO_PAD", EVERY_TYPE, exact=True, plain=True)
def stablehlo_pad(d):
    x = moved(d, 1, 3)
    low, high = ([d.int(-(n > 2), 2) for n in x.shape] for _ in range(2))
    inner = [d.choice(0, 0, 1, 2) for _ in x.shape]
    y = d.like(x, np.add(x.shape, low) + high + np.subtract(x.shape, 1) * inner)
    d.emit(
        [x, d.operand(())], y, edge_padding_low=low, edge_padding_high=high, interior_padding=inner
    )


@case("DILATE", EVERY_TYPE, exact=True)
def dilate(d):
    x = moved(d, 1, 4)
    steps, value = d.ints(len(x.shape), 1, 3), d.operand((), **x.quantization)
    d.emit([x, d.constant(steps), value], d.like(x, np.subtract(x.shape, 1) * steps + 1))


@case("TILE", EVERY_TYPE, exact=True)
def tile(d):
    x = moved(d, 1, 4)
    times = d.ints(len(x.shape), 1, 3)
    d.emit([x, d.indices(times)], d.relabelled(x, np.multiply(x.shape, times)))


@case("BROADCAST_TO", EVERY_TYPE, exact=True)
def broadcast_to(d):
    shape = d.shape(1)
    x = d.x(d.broadcastable(shape, grow=False), values=wide)
    d.emit([x, d.indices(shape)], d.like(x, shape))


@case("REVERSE_V2", EVERY_TYPE, exact=True)
def reverse(d):
    x = moved(d)
    axis, written = d.axis(len(x.shape))
    run = list(range(axis, d.int(axis + 1, len(x.shape))))
    if not d.avoids(narrowings.DISTANT_AXES):
        run = d.axes(len(x.shape))
    d.emit([x, d.constant(d.choice([written], run))], d.like(x))


@case("SPACE_TO_DEPTH DEPTH_TO_SPACE", f"float32 int8 uint8 {INTEGERS}", exact=True)
def space_and_depth(d):
    (batch, height, width, depth), block = d.ints(4, 1, 3), d.int(1, 3)
    shapes = [
        (batch, height * block, width * block, depth),
        (batch, height, width, depth * block**2),
    ]
    source, target = shapes if d.operator == "SPACE_TO_DEPTH" else shapes[::-1]
    x = d.x(source, values=wide)
    d.emit([x], d.like(x, target), block_size=block)


@case(
    "SPACE_TO_BATCH_ND",
    EVERY_TYPE,
    exact=True,
    known=(
        micro_is_wrong(
            "TFLite Micro does not pad with the zero point.",
            lambda d: d.operands[0].zero_point != 0,
        ),
    ),
)
@case("BATCH_TO_SPACE_ND", EVERY_TYPE, exact=True)
def space_and_batch(d):
    block, batch, depth = d.ints(d.choice(1, 2, 2), 1, 3), d.int(1, 2), d.int(1, 3)
    tiles = d.ints(len(block), 1, 4)
    pads = [d.ints(2, 0, min(2, (n - 1) // 2)) for n in np.multiply(block, tiles)]
    spatial = (batch, *(np.multiply(block, tiles) - np.sum(pads, 1)), depth)
    shapes = [spatial, (batch * math.prod(block), *tiles, depth)]
    source, target = shapes if d.operator == "SPACE_TO_BATCH_ND" else shapes[::-1]
    x = d.x(source, values=wide)
    d.emit([x, d.constant(block), d.constant(pads)], d.like(x, target))


# Shape arithmetic. Each model also does something with its input, as real ones do.


def offset_input(d, folded):
    d.limit_integers(INT32_MAX - 100)
    x = d.x(folded.shape, folded.dtype)
    d.output(d.op("ADD", [x, folded], d.like(x)))


@case("SHAPE", EVERY_TYPE, note=FOLDED)
def shape_of(d):
    x, dtype = moved(d), d.choice("int32", "int32", "int64")
    shape = d.op("SHAPE", [x], d.tensor(dtype, [len(x.shape)]), out_type=dtype)
    if dtype == "int64" or d.chance():
        offset_input(d, shape)
        return
    ends = [d.constant([n]) for n in (0, 1, 1)]
    batch = d.op("STRIDED_SLICE", [shape, *ends], d.tensor("int32", ()), shrink_axis_mask=1)
    flat = d.op("PACK", [batch, d.constant(-1)], d.tensor("int32", [2]), values_count=2)
    d.output(d.op("RESHAPE", [x, flat], d.like(x, (x.shape[0], math.prod(x.shape[1:])))))


@case("RANK", EVERY_TYPE, note=FOLDED)
def rank_of(d):
    offset_input(d, d.op("RANK", [moved(d, 0)], d.tensor("int32", ())))


@case("BROADCAST_ARGS", INTEGERS, note=FOLDED)
def broadcast_args(d):
    first = d.shape(1, 4)
    shapes = [first, d.broadcastable(first) or (1,)]
    operands = [d.constant(shape, d.dtype) for shape in shapes]
    offset_input(d, d.op("BROADCAST_ARGS", operands, d.result([len(first)])))


@case("RANGE", f"float32 {INTEGERS}", note=FOLDED)
def range_of(d):
    unit = d.choice(0.25, 0.5, 1, 0.1, 0.7) if d.dtype == "float32" else 1
    start, step = d.int(-9, 9), d.choice(1, 1, 2, 3, -1, -2)
    bounds = (start, start + np.sign(step) * d.int(1, 20), step)
    operands = [d.constant(n * unit, d.dtype) for n in bounds]
    first, limit, delta = (operand.values for operand in operands)
    count = math.ceil((limit - first) / delta)  # in float32, as the kernel counts
    offset_input(d, d.op("RANGE", operands, d.result([count])))


@case("FILL", EVERY_TYPE, exact=True)
def fill(d):
    shape, value = d.shape(1, 4), d.operand((), values=wide)
    d.emit([d.indices(shape), value], d.like(value, shape))


@case("ZEROS_LIKE", f"float32 int8 {INTEGERS}", exact=True, plain=True, only={"int8": "micro"})
def zeros_like(d):
    x = moved(d)
    d.emit([x], d.like(x))


@case("REVERSE_SEQUENCE", f"float32 uint8 int16 {INTEGERS}", exact=True)
def reverse_sequence(d):
    x = moved(d, 2, 4)
    time, batch = d.axes(len(x.shape), fewest=2)[:2]
    lengths = d.operand([x.shape[batch]], d.choice("int32", "int64"), between(0, x.shape[time]))
    d.emit([x, lengths], d.like(x), seq_dim=time, batch_dim=batch)
