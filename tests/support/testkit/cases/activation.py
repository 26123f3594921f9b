from testkit.cases import narrowings
from testkit.cases.draw import between, noise, reach
from testkit.cases.elementwise import every_code
from testkit.cases.table import FLOATS, QUANTIZED, Known, case, micro_is_wrong


def operand(d, reach):
    values = d.choice(noise, between(-30, 30)) if d.dtype.startswith("float") else noise
    return d.main(shape=every_code(d), values=noise if d.chain else values, reach=reach)


def fixed_result(d, shape, **by_type):
    """A result with the scale and zero point that TFLite fixes for its type."""
    if not d.avoids(narrowings.UNUSUAL_OUTPUT):
        return d.result(shape)
    return d.tensor(d.dtype, shape, *by_type.get(d.dtype, ()))


def unit_interval(d, shape):
    return fixed_result(d, shape, int8=(2**-8, -128), uint8=(2**-8, 0), int16=(2**-15, 0))


def signed_unit_interval(d, shape):
    return fixed_result(d, shape, int8=(2**-7, 0), uint8=(2**-7, 128), int16=(2**-15, 0))


@case("RELU", f"float32 {QUANTIZED}", exact=True)
@case(
    "RELU6",
    f"float32 {QUANTIZED}",
    exact=True,
    known=(
        micro_is_wrong(
            "TFLite Micro ignores an output quantization that is not the input's.",
            lambda d: d.operands[0].quantization != d.results[0].quantization,
        ),
    ),
)
@case("RELU_N1_TO_1 RELU_0_TO_1", "float32 int8 uint8", exact=True)
def clamp(d):
    x = operand(d, 4)
    d.emit([x], d.like(x) if d.chance(0.4) else d.result(x.shape, reach(x) / 2))


@case("LOGISTIC", f"{FLOATS} {QUANTIZED}")
def logistic(d):
    x = operand(d, 8)
    d.emit([x], unit_interval(d, x.shape))


@case("TANH", f"{FLOATS} {QUANTIZED}")
def tanh(d):
    x = operand(d, 6)
    d.emit([x], signed_unit_interval(d, x.shape))


@case("HARD_SWISH", "float32 int8 uint8")
@case("ELU", "float32 int8")
def smooth(d):
    if d.operator == "HARD_SWISH":
        d.omit(narrowings.HARD_SWISH_OVERFLOW, "huge")
    x = operand(d, 5)
    d.emit([x], d.result(x.shape, reach(x)))


@case(
    "GELU",
    f"{FLOATS} {QUANTIZED}",
    known=(
        Known(
            "LiteRT fills its int16 table with the C library's erfc or tanh, whose last bit varies "
            "by platform. Here they are correctly rounded.",
            lambda d: d.dtype == "int16",
            bound=1,
        ),
    ),
)
def gelu(d):
    x = operand(d, 5)
    d.emit([x], d.result(x.shape, reach(x)), approximate=d.chance())


@case("LEAKY_RELU", f"float32 {QUANTIZED}", exact=True)
def leaky_relu(d):
    x = operand(d, 4)
    d.emit(
        [x], d.result(x.shape, reach(x)), alpha=d.choice(0.01, 0.1, 0.2, 0.25, 0.5, 0, 1.5, -0.3)
    )


@case("PRELU", f"float32 {QUANTIZED}", exact=True)
def prelu(d):
    x = d.main(1, 4)
    dtype = "int8" if d.dtype == "int16" and d.avoids(narrowings.WIDE_ALPHA) else d.dtype
    alpha = d.operand(d.broadcastable(x.shape, grow=False), dtype, reach=0.7)
    d.emit([x, alpha], d.result(x.shape, reach(x)))
