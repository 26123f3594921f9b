import numpy as np

from testkit.cases.draw import between, half_range, noise, nonzero, positive, reach, wide
from testkit.cases.table import EVERY_TYPE, FLOATS, INTEGERS, QUANTIZED, case, micro_is_wrong


def pair(d, first=noise, second=noise, rank=6, same_quantization=False, swap=True):
    """Two operands that broadcast together, and the shape that they give."""
    x = d.main(0, rank, values=first)
    earlier = [t for t in d.chain or [] if t.shape == x.shape and not same_quantization]
    if earlier and d.chance():
        y = d.choice(*earlier)
    else:
        quantization = x.quantization if same_quantization else {"reach": reach(x)}
        y = d.operand(d.broadcastable(x.shape), values=second, **quantization)
    shape = np.broadcast_shapes(x.shape, y.shape)
    return (y, x, shape) if swap and d.chance() else (x, y, shape)


def maybe_plain_pair(d, has_kernel):
    d.plain = has_kernel and d.dtype == "int16" and d.chain is None and d.chance(0.1)
    return pair(d, *[between(-150, 150)] * 2) if d.plain else pair(d)


def every_code(d):
    """A shape for a function of one value, often large enough to hold each code."""
    if d.dtype == "int16":
        return d.choice(d.shape(1), (4, 256), (4, 256), (256, 256))
    return d.choice(d.shape(1), (2, 128), (1, 4, 8, 8))


@case(
    "ADD",
    f"{FLOATS} {QUANTIZED} {INTEGERS}",
    exact=True,
    known=(
        micro_is_wrong(
            "TFLite Micro ignores the fused activation on int32.", lambda d: d.dtype == "int32"
        ),
    ),
)
@case("SUB", f"float32 {QUANTIZED} {INTEGERS}", exact=True)
def add(d):
    if d.dtype == "int16" and d.chain is None and d.chance(0.15):
        # The kernel for scales that are powers of two shifts at most one operand.
        shape, scale = d.shape(1, 4), 2.0 ** -d.int(8, 15)
        operands = [d.x(shape, scale=scale / 2**n) for n in d.rng.permutation([0, d.int(0, 5)])]
        out = d.tensor("int16", shape, scale)
        d.emit(operands, out, pot_scale_int16=True, **d.activation(out))
        return
    x, y, shape = maybe_plain_pair(d, d.operator == "ADD")
    out = d.result(shape, max(reach(x), reach(y)) * 1.5)
    d.emit([x, y], out, pot_scale_int16=False, **d.activation(out))


@case(
    "MUL",
    f"{FLOATS} {QUANTIZED} {INTEGERS}",
    exact=True,
    known=(
        micro_is_wrong("TFLite Micro gives zeros for int16 that has no scale.", lambda d: d.plain),
    ),
)
def multiply(d):
    x, y, shape = maybe_plain_pair(d, d.type == "int16")
    out = d.result(shape, reach(x) * reach(y))
    d.emit([x, y], out, **d.activation(out))


@case(
    "DIV",
    f"float32 {QUANTIZED} int32",
    note="With a quantized dividend at or near zero, or a quotient far past the range, the oracles "
    "shift by more than 31 bits or less than 0, and give arbitrary codes. The right ones are "
    "given here.",
)
def divide(d):
    if d.dtype not in QUANTIZED.split():
        x, y, shape = pair(d, second=nonzero, swap=False)
        out = d.result(shape)
    else:
        exponent = d.int(4, 8) + 8 * (d.dtype == "int16")  # of the multiplier, give or take one

        def within_31_bits(rng, tensor):
            codes = np.arange(np.iinfo(d.dtype).min, np.iinfo(d.dtype).max + 1)
            size = np.abs(codes - tensor.zero_point)
            fits = (size > 4 * half_range(d.dtype) >> exponent) & (size < 1 << 28 - exponent)
            return rng.choice(codes[fits], tensor.shape)

        x = d.x(d.shape(), values=within_31_bits)
        y = d.operand(d.broadcastable(x.shape), values=nonzero, reach=reach(x))
        scale = (
            x.scale / y.scale / 2**exponent * (1 if d.style == "ties" else d.rng.uniform(0.5, 1))
        )
        shape = np.broadcast_shapes(x.shape, y.shape)
        out = d.tensor(d.dtype, shape, scale, d.zero_point(d.dtype))
    d.emit([x, y], out, **d.activation(out))


def clear_of_multiples(rng, tensor):
    """Divisors. Those that are floats are short, so that no quotient is a hair from an integer."""
    if np.dtype(tensor.dtype).kind == "f":
        return rng.choice([-3, -2, -1.5, -0.5, 0.25, 0.75, 1, 2, 3, 7], tensor.shape)
    values = nonzero(rng, tensor)
    return np.where(values == -1, -2, values)  # the lowest code over -1 overflows


@case("FLOOR_DIV", "float32 int8 int16 int32", plain=True)
@case("FLOOR_MOD", f"float32 int8 int16 {INTEGERS}", plain=True)
def floor_divide(d):
    x, y, shape = pair(
        d,
        noise if d.dtype == "float32" else d.choice(noise, wide),
        clear_of_multiples,
        rank=4,
        swap=False,
    )
    d.emit([x, y], d.result(shape))


@case("POW", "float32 int32")
def power(d):
    def whole(rng, tensor):
        return rng.integers(-2, 4, tensor.shape)

    if d.dtype == "int32":
        samplers = between(-9, 9), between(0, 8)
    else:
        samplers = d.choice((between(0.05, 4), noise), (nonzero, whole))
    x, y, shape = pair(d, *samplers, rank=4, swap=False)
    d.emit([x, y], d.result(shape))


@case("SQUARED_DIFFERENCE", "float32 int8 int16 int32", only={"int16": "micro"})
def squared_difference(d):
    x, y, shape = pair(d, rank=4)
    d.emit([x, y], d.result(shape, (reach(x) + reach(y)) ** 2))


@case("MAXIMUM MINIMUM", f"{FLOATS} {QUANTIZED} {INTEGERS}", exact=True)
def extreme(d):
    x, y, shape = pair(d, wide, wide, same_quantization=True)
    d.emit([x, y], d.relabelled(x, shape))


@case("EQUAL NOT_EQUAL", EVERY_TYPE)
@case(
    "LESS LESS_EQUAL GREATER GREATER_EQUAL",
    f"{FLOATS} {QUANTIZED} {INTEGERS}",
    note="LiteRT orders int16 codes without their scales. Real values are ordered here, "
    "which is the same when the two scales are.",
    known=(
        micro_is_wrong(
            "TFLite Micro's int16 GREATER uses multipliers that it never sets.",
            lambda d: (d.operator, d.dtype) == ("GREATER", "int16"),
        ),
    ),
)
def compare(d):
    def close(rng, tensor):
        low = np.clip(tensor.zero_point - 3, *((0, 249) if d.dtype == "uint8" else (-128, 121)))
        return low + rng.integers(0, 7, tensor.shape)

    values = wide if d.dtype == "bool" else d.choice(wide, close)
    if d.dtype in QUANTIZED.split():  # the kernel takes only scales below one
        x = d.x(d.shape(0, 4), values=values, reach=2)
        quantization = d.choice(x.quantization, {"reach": 2})
        if d.dtype == "int16" and d.operator.startswith(("LESS", "GREATER")):
            quantization = x.quantization
        y = d.operand(d.broadcastable(x.shape), values=values, **quantization)
    else:
        x, y, _ = pair(d, values, values, rank=4)
    d.emit([x, y], d.tensor("bool", np.broadcast_shapes(x.shape, y.shape)))


@case("LOGICAL_AND LOGICAL_OR", "bool")
@case("BITWISE_XOR", f"{QUANTIZED} int32", plain=True)
def bitwise(d):
    x, y, shape = pair(d, wide, wide, rank=4)
    d.emit([x, y], d.result(shape))


@case("RIGHT_SHIFT", f"{QUANTIZED} int32", plain=True)
def shift(d):
    amounts = between(0 if d.dtype == "uint8" else -2, 8 * np.dtype(d.dtype).itemsize + 2)
    x, y, shape = pair(d, wide, amounts, rank=4, swap=False)
    d.emit([x, y], d.result(shape))


@case("ATAN2", FLOATS)
@case("STABLEHLO_ADD STABLEHLO_MULTIPLY", f"{FLOATS} {INTEGERS}", exact=True)
@case(
    "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM",
    f"{FLOATS} {QUANTIZED} {INTEGERS}",
    exact=True,
    plain=True,
)
@case("STABLEHLO_AND", f"{QUANTIZED} {INTEGERS} bool", plain=True)
def same_shapes(d):
    x = d.main(1, 4)
    d.emit([x, d.operand(x.shape)], d.like(x))


@case("STABLEHLO_SHIFT_LEFT", "int8 int16 int32", plain=True)
def shift_left(d):
    x = d.main(1, 4)
    amounts = between(0, 8 * np.dtype(d.dtype).itemsize - 1)
    d.emit([x, d.operand(x.shape, values=amounts)], d.like(x))


@case("ADD_N", "float32 int32")
def add_n(d):
    x = d.main(1)
    d.emit([x, *(d.operand(x.shape) for _ in range(d.int(1, 4)))], d.like(x))


@case("SELECT SELECT_V2", EVERY_TYPE, exact=True)
def select(d):
    x = d.main(values=wide)
    if d.operator == "SELECT":
        shapes = d.choice(x.shape, x.shape, x.shape[:1], ()), x.shape
    else:
        shapes = d.broadcastable(x.shape, grow=False), d.broadcastable(x.shape)
    condition, y = d.operand(shapes[0], "bool"), d.operand(shapes[1], values=wide, **x.quantization)
    d.emit([condition, x, y], d.like(x, np.broadcast_shapes(x.shape, y.shape)))


@case("CEIL", "float32", exact=True)
@case("FLOOR ROUND", FLOATS, exact=True)
@case("SIGN", "float32 int32", exact=True)
@case("NEG", f"{FLOATS} int8 int16 {INTEGERS}", exact=True, plain=True)
@case("SQUARE", "float32", exact=True)
@case("LOGICAL_NOT", "bool")
def unary(d):
    def sometimes_large(rng, tensor):
        return noise(rng, tensor) * 2.0 ** rng.choice([0, 0, 0, 3, 22, 23, 40], tensor.shape)

    x = d.main(values=sometimes_large if d.dtype == "float32" else noise)
    d.emit([x], d.like(x))


@case("SIN COS", FLOATS)
def periodic(d):
    x = d.main(values=d.choice(noise, between(-20, 20)))
    d.emit([x], d.like(x))


@case("ABS", "float32 int8 int16 int32", exact=True)
def absolute(d):
    x = d.main(shape=every_code(d))
    d.emit([x], d.like(x) if d.chance(0.3) else d.result(x.shape, reach(x)))


@case("EXP", "float32 int8 int16")
def exponential(d):
    x = d.main(shape=every_code(d), reach=2)
    d.emit([x], d.result(x.shape, 10))


@case("LOG SQRT RSQRT", "float32 int8 int16", note="Inputs must be above zero.")
def of_positive(d):
    quantization = d.quantization(reach=4)
    if quantization.get("zero_point", 0) > 100:
        quantization["zero_point"] = -128
    x = d.main(shape=every_code(d), values=positive, **quantization)
    largest = {"LOG": 5, "SQRT": reach(x) ** 0.5, "RSQRT": 8 * reach(x) ** -0.5}[d.operator]
    d.emit([x], d.result(x.shape, largest))


@case("RFFT2D REAL IMAG COMPLEX_ABS", "float32", note="Complex values stay inside the graph.")
def spectrum(d):
    height, width = 2 ** d.int(0, 2), 2 ** d.int(1, 4)
    batch = d.ints(d.int(0, 2), 1, 2)
    size = d.choice((height, width), (d.int(1, height + 1), d.int(1, width + 2)))
    x, shape = d.x((*batch, *size), values=between(-1, 1)), (*batch, height, width // 2 + 1)
    z = d.op("RFFT2D", [x, d.constant([height, width])], d.tensor("complex64", shape))
    for part in ("REAL", "IMAG") if d.operator == "RFFT2D" else (d.operator,):
        d.output(d.op(part, [z], d.result(shape)))
