import math

import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import INT32_MAX, between, half_range, noise, positive, reach, wide
from testkit.cases.table import EVERY_TYPE, FLOATS, INTEGERS, QUANTIZED, case, micro_is_wrong


def pair(d, first=noise, second=noise, same_quantization=False, swap=True):
    """Two operands that broadcast together, and the shape that they give."""
    x = d.main(0, 6, values=first)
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
    return pair(d, *[d.choice(noise, between(-150, 150))] * 2) if d.plain else pair(d)


def divisors(d, takes_zero=False):
    """Not zero, unless the kernel takes it."""
    if takes_zero or not d.avoids(narrowings.ZERO_DIVISOR):
        return noise
    return d.replacing(
        noise,
        lambda values, tensor: values == tensor.zero_point,
        lambda tensor: tensor.zero_point + (1 if tensor.zero_point < 100 else -1),
    )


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
    d.limit_integers(INT32_MAX // 2)
    if d.dtype == "int16" and d.chain is None and d.chance(0.15):
        shape, scale = d.shape(1, 4), 2.0 ** -d.int(8, 15)
        shifts = [0 if d.avoids(narrowings.SHIFTED_OPERANDS) else 1, d.int(0, 5)]
        operands = [d.x(shape, scale=scale / 2**n) for n in d.rng.permutation(shifts)]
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
    d.limit_integers(math.isqrt(INT32_MAX))
    x, y, shape = maybe_plain_pair(d, d.type == "int16")
    out = d.result(shape, reach(x) * reach(y))
    d.emit([x, y], out, **d.activation(out))


@case("DIV", f"float32 {QUANTIZED} int32")
def divide(d):
    if d.dtype not in QUANTIZED.split():
        d.limit_integers(INT32_MAX - 1)
        second = divisors(d, takes_zero=d.dtype == "float32")
        if d.dtype == "float32" and d.avoids(narrowings.SUBNORMAL_DIVISOR):
            second = d.replacing(noise, lambda y, _: (y != 0) & (abs(y) < 2**-126), lambda _: 1)
        x, y, shape = pair(d, second=second, swap=False)
        out = d.result(shape)
    else:
        exponent = d.int(4, 8) + 8 * (d.dtype == "int16")  # of the multiplier, give or take one

        def within_31_bits(rng, tensor):
            codes = np.arange(np.iinfo(d.dtype).min, np.iinfo(d.dtype).max + 1)
            size = np.abs(codes - tensor.zero_point)
            fits = (size > 4 * half_range(d.dtype) >> exponent) & (size < 1 << 28 - exponent)
            return rng.choice(codes[fits], tensor.shape)

        x = d.x(d.shape(), values=within_31_bits if d.avoids(narrowings.QUOTIENT_SHIFT) else noise)
        y = d.operand(d.broadcastable(x.shape), values=divisors(d), reach=reach(x))
        scale = (
            x.scale / y.scale / 2**exponent * (1 if d.style == "ties" else d.rng.uniform(0.5, 1))
        )
        shape = np.broadcast_shapes(x.shape, y.shape)
        out = d.tensor(d.dtype, shape, scale, d.zero_point(d.dtype))
    d.emit([x, y], out, **d.activation(out))


def tenths(rng, tensor):
    """Floats whose quotients are often a hair from an integer."""
    return rng.choice([-1, 1], tensor.shape) * rng.integers(1, 30, tensor.shape) / 10


@case("FLOOR_DIV", "float32 int8 int16 int32", exact=True, plain=True)
@case("FLOOR_MOD", f"float32 int8 int16 {INTEGERS}", exact=True, plain=True)
def floor_divide(d):
    d.limit_integers(INT32_MAX - 1)
    samplers = noise, divisors(d, takes_zero=(d.operator, d.dtype) == ("FLOOR_MOD", "float32"))
    if d.dtype == "float32" and d.chance(0.4):
        samplers = tenths, d.replacing(tenths, lambda y, _: y == 0, lambda _: 0.1)
    is_narrow_quotient = d.operator == "FLOOR_DIV" and d.dtype in ("int8", "int16")
    if is_narrow_quotient and d.avoids(narrowings.LOWEST_OVER_MINUS_ONE):
        lowest = np.iinfo(d.dtype).min
        samplers = d.replacing(noise, lambda x, _: x == lowest, lambda _: lowest + 1), samplers[1]
    x, y, shape = pair(d, *samplers, swap=False)
    d.emit([x, y], d.result(shape))


@case("POW", "float32 int32")
def power(d):
    def whole(rng, tensor):
        return rng.integers(-2, 4, tensor.shape)

    if d.dtype == "int32":
        least = 0 if d.avoids(narrowings.NEGATIVE_EXPONENT) else -2
        most = d.choice(1, 2, 3, 8, 30, 100)
        base = int(INT32_MAX ** (1 / most)) if d.avoids(narrowings.INT32_OVERFLOW) else 1000
        samplers = between(-base, base), between(least, most)
    else:
        samplers = d.choice(between(0.05, 4), noise), d.choice(noise, whole)
    x, y, shape = pair(d, *samplers, swap=False)
    d.emit([x, y], d.result(shape))


@case("SQUARED_DIFFERENCE", "float32 int8 int16 int32", only={"int16": "micro"})
def squared_difference(d):
    d.limit_integers(math.isqrt(INT32_MAX) // 2)
    x, y, shape = pair(d)
    d.emit([x, y], d.result(shape, (reach(x) + reach(y)) ** 2))


@case("MAXIMUM MINIMUM", f"{FLOATS} {QUANTIZED} {INTEGERS}", exact=True)
def extreme(d):
    x, y, shape = pair(d, wide, wide, same_quantization=bool(d.chain) or d.chance(0.8))
    d.emit([x, y], d.relabelled(x, shape))


@case("EQUAL NOT_EQUAL", EVERY_TYPE)
@case(
    "LESS LESS_EQUAL GREATER GREATER_EQUAL",
    f"{FLOATS} {QUANTIZED} {INTEGERS}",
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
    if d.dtype in QUANTIZED.split():
        extent = 2 if d.avoids(narrowings.COMPARED_SCALES) else 500
        x = d.x(d.shape(0, 6), values=values, reach=extent)
        quantization = d.choice(x.quantization, {"reach": extent})
        is_ordering = d.operator.startswith(("LESS", "GREATER"))
        if d.dtype == "int16" and is_ordering and d.avoids(narrowings.INT16_ORDER):
            quantization = x.quantization
        y = d.operand(d.broadcastable(x.shape), values=values, **quantization)
    else:
        x, y, _ = pair(d, values, values)
    d.emit([x, y], d.tensor("bool", np.broadcast_shapes(x.shape, y.shape)))


@case("LOGICAL_AND LOGICAL_OR", "bool")
@case("BITWISE_XOR", f"{QUANTIZED} int32", plain=True)
def bitwise(d):
    x, y, shape = pair(d, wide, wide)
    d.emit([x, y], d.result(shape))


@case("RIGHT_SHIFT", f"{QUANTIZED} int32", plain=True)
def shift(d):
    amounts = between(0 if d.dtype == "uint8" else -2, 8 * np.dtype(d.dtype).itemsize + 2)
    x, y, shape = pair(d, wide, amounts, swap=False)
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
    if d.operator in ("STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"):
        d.omit(narrowings.MAXIMUM_OF_NAN, "nan")
    if d.operator in ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY"):
        d.limit_integers(INT32_MAX // 2 if d.operator == "STABLEHLO_ADD" else math.isqrt(INT32_MAX))
    x = d.main(1, 4)
    d.emit([x, d.operand(x.shape)], d.like(x))


@case("STABLEHLO_SHIFT_LEFT", "int8 int16 int32", plain=True)
def shift_left(d):
    x = d.main(1, 4)
    bits = 8 * np.dtype(d.dtype).itemsize
    amounts = between(0, bits - 1) if d.avoids(narrowings.SHIFT_RANGE) else between(-2, 40)
    d.emit([x, d.operand(x.shape, values=amounts)], d.like(x))


@case("ADD_N", "float32 int32")
def add_n(d):
    d.omit(narrowings.PARTIAL_SUMS, "infinite", "huge")
    d.limit_integers(INT32_MAX // 5)
    x = d.main(1)
    d.emit([x, *(d.operand(x.shape) for _ in range(d.int(1, 4)))], d.like(x))


@case("SELECT SELECT_V2", EVERY_TYPE, exact=True)
def select(d):
    x = d.main(values=wide)
    if d.operator == "SELECT":
        shapes = d.choice(x.shape, x.shape, x.shape[:1], ()), x.shape
    else:
        grows = d.chance()
        shapes = d.broadcastable(x.shape, grow=grows), d.broadcastable(x.shape, grow=not grows)
    condition, y = d.operand(shapes[0], "bool"), d.operand(shapes[1], values=wide, **x.quantization)
    shape = x.shape if d.operator == "SELECT" else np.broadcast_shapes(x.shape, *shapes)
    d.emit([condition, x, y], d.like(x, shape))


@case("CEIL", "float32", exact=True)
@case("FLOOR ROUND", FLOATS, exact=True)
@case("SIGN", "float32 int32", exact=True)
@case("NEG", f"{FLOATS} int8 int16 {INTEGERS}", exact=True, plain=True)
@case("SQUARE", "float32", exact=True)
@case("LOGICAL_NOT", "bool")
def unary(d):
    def sometimes_large(rng, tensor):
        return noise(rng, tensor) * 2.0 ** rng.choice([0, 0, 0, 3, 22, 23, 40], tensor.shape)

    if d.operator == "NEG":
        d.limit_integers(INT32_MAX - 1)
    x = d.main(values=sometimes_large if d.dtype == "float32" else noise)
    d.emit([x], d.like(x))


@case("SIN COS", FLOATS)
def periodic(d):
    x = d.main(values=d.choice(noise, between(-20, 20)))
    d.emit([x], d.like(x))


@case("ABS", "float32 int8 int16 int32", exact=True)
def absolute(d):
    d.limit_integers(INT32_MAX - 1)
    x = d.main(shape=every_code(d))
    d.emit([x], d.like(x) if d.chance(0.3) else d.result(x.shape, reach(x)))


@case("EXP", "float32 int8 int16")
def exponential(d):
    x = d.main(shape=every_code(d), reach=2)
    d.emit([x], d.result(x.shape, 10))


@case("LOG SQRT RSQRT", "float32 int8 int16")
def of_positive(d):
    quantization, values = d.quantization(reach=4), d.choice(noise, positive)
    if quantization.get("zero_point", 0) > 100:  # leave room for positive values
        quantization["zero_point"] = -128
    if quantization and d.operator != "LOG" and d.avoids(narrowings.NEGATIVE_ROOT):
        values = d.replacing(values, lambda x, t: x < t.zero_point, lambda t: t.zero_point)
    x = d.main(shape=every_code(d), values=values, **quantization)
    largest = {"LOG": 5, "SQRT": reach(x) ** 0.5, "RSQRT": 8 * reach(x) ** -0.5}[d.operator]
    d.emit([x], d.result(x.shape, largest))


@case("RFFT2D REAL IMAG COMPLEX_ABS", "float32", note="Complex values stay inside the graph.")
def spectrum(d):
    d.omit(narrowings.NONFINITE_SPECTRUM, "nan", "infinite")
    d.prepare_sums()
    height, width = 2 ** d.int(0, 2), 2 ** d.int(1, 4)
    batch = d.ints(d.int(0, 2), 1, 2)
    size = d.choice((height, width), (d.int(1, height + 1), d.int(1, width + 2)))
    x, shape = d.x((*batch, *size), values=between(-1, 1)), (*batch, height, width // 2 + 1)
    z = d.op("RFFT2D", [x, d.constant([height, width])], d.tensor("complex64", shape))
    for part in ("REAL", "IMAG") if d.operator == "RFFT2D" else (d.operator,):
        d.output(d.op(part, [z], d.result(shape)))
