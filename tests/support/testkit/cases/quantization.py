import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import between, half_range, reach, wide
from testkit.cases.table import Known, case, micro_is_wrong

CAST_TYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")


def near_steps(scale, steps):
    """Floats on, and one bit beside, the places where rounding changes; some far out of range."""

    def sample(rng, tensor):
        halves = rng.integers(-3 * steps, 3 * steps, tensor.shape) / 2
        ties = np.float32(halves * np.reshape(scale, -1)[0])
        beside = np.nextafter(ties, np.float32(rng.choice([-np.inf, np.inf], tensor.shape)))
        kind = rng.random(tensor.shape)
        loose = ties * rng.uniform(0.5, 1, tensor.shape)
        return np.select([kind < 0.3, kind < 0.5, kind < 0.55], [ties, beside, ties * 100], loose)

    return sample


def per_axis(d, shape, dtype):
    axis = d.int(0, len(shape) - 1)
    zero_points = [d.zero_point(dtype) for _ in range(shape[axis])]
    return {"scale": d.scale(0.05, shape[axis]), "zero_point": zero_points, "axis": axis}


@case(
    "QUANTIZE",
    "float32>int8 float32>uint8 float32>int16 int8>int8 int8>uint8 int8>int16 uint8>int8 "
    "uint8>uint8 uint8>int16 int16>int8 int16>int16 "
    "int8>int32 int16>int32 int32>int8 int32>int16",
    only={"int8>int32": "micro"},
    known=(
        Known(
            "From float32, the default multiplies by the reciprocal of the scale and rounds ties "
            "to even, where TFLite divides and rounds them away from zero.",
            lambda d: d.dtype == "float32",
            bound=1,
            modes=("micro",),
        ),
    ),
)
def quantize(d):
    shape, to = d.choice(d.shape(1), (2, 128)), d.other_type
    if d.dtype == "float32":
        d.omit(narrowings.QUANTIZED_PAST_INT32, "nan", "infinite", "huge")
        is_per_axis = d.chance(0.2)
        if to == "int16" and max(shape) > 64 and d.avoids(narrowings.MANY_THRESHOLDS):
            is_per_axis = False
        y = (
            d.tensor(to, shape, **per_axis(d, shape, to))
            if is_per_axis
            else d.result(shape, dtype=to)
        )
        d.emit([d.x(shape, values=near_steps(y.scale, half_range(to)))], y)
        return
    if d.dtype == "int32":
        values, zero_point = d.choice(wide, between(-(2**20), 2**20)), d.choice(0, d.int(-99, 99))
        if values is wide and d.avoids(narrowings.INT32_OVERFLOW):
            zero_point = 0
        x = d.x(shape, values=values, scale=d.scale(2**-18), zero_point=zero_point)
    else:
        x = d.x(shape)
    if to == "int32":
        y = d.tensor(to, shape, d.scale(x.scale / 4))
    elif half_range(to) == half_range(x.dtype) and d.chance(0.25):
        moved = {"int8>uint8": 128, "uint8>int8": -128}.get(d.type, 0)
        y = d.tensor(to, shape, x.scale, x.zero_point + moved)
    else:
        y = d.result(shape, reach(x), to)
    d.emit([x], y)


@case(
    "DEQUANTIZE",
    "int8 uint8 int16 int4 float16",
    exact=True,
    known=(
        micro_is_wrong(
            "TFLite Micro uses only the first of per-axis scales.",
            lambda d: np.ndim(d.operands[0].scale),
        ),
    ),
)
def dequantize(d):
    shape = d.choice(d.shape(1), (2, 128))
    if d.dtype == "int4":
        x = d.weights(shape, 1, axis=0, dtype="int4")
    elif d.dtype in ("int8", "uint8") and d.chance(0.25):
        x = d.operand(shape, **per_axis(d, shape, d.dtype))
    else:
        x = d.operand(shape)
    if x.values is None:
        d.emit([x], d.tensor("float32", shape))
    else:
        times_input(d, d.op("DEQUANTIZE", [x], d.tensor("float32", shape)))
        d.operands = [x]


def times_input(d, weights):
    d.output(d.op("MUL", [d.x(weights.shape, "float32"), weights], d.like(weights)))


@case("DENSIFY", "float32 float16 int8", exact=True, note="Becomes a dense constant.")
def densify(d):
    rank = d.choice(2, 2, 4)
    block = d.ints(rank, 1, 3) if d.chance() else [1] * rank
    shape = np.multiply(block, d.ints(rank, 1, 3))
    values = np.round(d.rng.normal(0, 20, shape)) * (d.rng.random(shape) < d.choice(0.1, 0.5))
    values.flat[d.int(0, values.size - 1)] = 1
    x = d.sparse_constant(
        values.astype(d.dtype),
        block,
        d.choice(None, d.axes(rank)),
        d.choice("int32", "uint16", "uint8"),
        **d.quantization(),
    )
    dense = d.op("DENSIFY", [x], d.like(x))
    if d.dtype != "float32":
        dense = d.op("DEQUANTIZE", [dense], d.tensor("float32", shape))
    times_input(d, dense)


@case("FAKE_QUANT", "float32", exact=True)
def fake_quant(d):
    x, low, high = d.main(1, 4), d.choice(0, -1, -d.scale(2)), d.choice(1, 6, d.scale(2))
    if d.chance(0.2):  # a range without zero
        low, high = d.choice((high / 4, high), (-high, -high / 4))
    d.emit([x], d.like(x), min=low, max=high, num_bits=d.choice(8, 8, 2, 4, 16))


@case(
    "CAST",
    " ".join(f"{a}>{b}" for a in CAST_TYPES for b in CAST_TYPES),
    exact=True,
    plain=True,
    note="A float must lie within the range of the integer type.",
)
def cast(d):
    to, values = d.other_type, wide
    if np.dtype(d.dtype).kind == "f" and np.dtype(to).kind in "iu":
        limits = np.iinfo("int32" if to == "int64" else to)
        top = min(limits.max, d.choice(3, 100, 60000 if d.dtype == "float16" else 2**31))

        def is_outside(x, tensor):
            whole = np.trunc(x, dtype=np.float64)
            return ~((limits.min <= whole) & (whole <= limits.max))

        values = between(max(limits.min, -top), top)
        if d.avoids(narrowings.CAST_RANGE):
            values = d.replacing(values, is_outside, lambda _: 1)
    x = d.main(values=values)
    d.emit([x], d.tensor(to, x.shape))


@case(
    "BITCAST",
    "int8>uint8 uint8>int8 int16>int8 int8>int16 int32>int8 int8>int32 int32>int16 int16>int32 "
    "uint8>int32 int32>uint8",
    plain=True,
    note="Between integer types: TOSA cannot read the bits of a float.",
)
def bitcast(d):
    shape = d.shape(1, 3)
    ratio = np.dtype(d.other_type).itemsize / np.dtype(d.dtype).itemsize
    x = d.x((*shape, ratio) if ratio > 1 else shape, values=wide)
    d.emit([x], d.tensor(d.other_type, (*shape, 1 / ratio) if ratio < 1 else shape))
