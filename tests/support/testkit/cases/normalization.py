from testkit.cases import narrowings
from testkit.cases.activation import fixed_result, signed_unit_interval, unit_interval
from testkit.cases.draw import between, noise
from testkit.cases.table import FLOATS, QUANTIZED, case


def rows(d):
    longest = 400 if d.avoids(narrowings.LONG_ROWS) else 4000
    shape = (*d.ints(d.int(0, 3), 1, 3), d.choice(1, 2, 10, d.int(3, 40), d.int(40, longest)))
    shape = (1, *shape) if d.large else shape
    values = d.choice(noise, between(-60, 60)) if d.dtype == "float32" and not d.chain else noise
    return d.main(1, 4, shape=shape, values=values, reach=d.choice(2, 8, 20))


@case("SOFTMAX", f"{FLOATS} {QUANTIZED} int8>int16")
def softmax(d):
    x = rows(d)
    if d.other_type:
        y = d.tensor("int16", x.shape, 2**-16, -32768)
    else:
        y = unit_interval(d, x.shape)
    beta = d.choice(1.0, 1.0, 1.0, 0.5, 2.0, 0.3, *([] if d.chain else [0.001, 50.0]))
    d.emit([x], y, beta=beta if d.avoids(narrowings.NEGATIVE_BETA) else d.choice(0.0, -beta))


@case("LOG_SOFTMAX", "float32 int8 uint8")
def log_softmax(d):
    x = rows(d)
    d.emit([x], fixed_result(d, x.shape, int8=(1 / 16, 127), uint8=(1 / 16, 255)))


@case("L2_NORMALIZATION", "float32 int8 uint8")
def l2_normalization(d):
    x = rows(d)
    d.emit([x], signed_unit_interval(d, x.shape), fused_activation_function="NONE")


@case(
    "LOCAL_RESPONSE_NORMALIZATION",
    "float32",
    only={"float32": "litert-optimized"},
    note="LiteRT's reference kernel leaves the last channel of each window out. "
    "Results equal its optimized kernel's, which has the whole window.",
)
def local_response_normalization(d):
    d.omit(narrowings.RUNNING_SQUARES, "nan", "infinite", "huge")
    x = d.main(4, 4, shape=(*d.ints(3, 1, 3), d.int(1, 12)))
    options = {"bias": d.choice(1.0, 2.0, 0.1), "alpha": d.choice(1e-4, 0.3, 1.0)}
    d.emit([x], d.like(x), radius=d.int(0, 6), beta=d.choice(0.5, 0.75, 1.0), **options)
