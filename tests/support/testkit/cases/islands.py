"""Float islands, which a target without floats must still compute exactly."""

import numpy as np

from testkit.cases import narrowings
from testkit.cases.draw import INT32_MAX, between
from testkit.cases.patterns import drawing
from testkit.cases.table import QUANTIZED, case


def floats(d, operator, operands, shape=None, **options):
    shape = operands[0].shape if shape is None else shape
    return d.op(operator, operands, d.tensor("float32", shape), **options)


def dequantized(d, shape, dtype=None):
    return floats(d, "DEQUANTIZE", [d.x(shape, dtype)])


def number(d, shape=()):
    return d.constant(d.rng.choice([-2, -0.75, 0.3, 0.5, 1, 1.7], shape), "float32")


def functions(d, x):
    for _ in range(d.int(0, 2)):
        if d.chance():
            x = floats(d, d.choice("NEG", "ABS", "SQUARE", "RELU", "FLOOR"), [x])
        else:
            x = floats(d, d.choice("ADD", "SUB", "MUL", "DIV", "MAXIMUM"), [x, number(d)])
    return x


def moved(d, x):
    rank, kind = len(x.shape), d.choice("TRANSPOSE", "RESHAPE", "TILE", "PAD", "PADV2", "SLICE")
    if kind == "TRANSPOSE":
        return floats(d, kind, [x, d.constant(list(range(rank))[::-1])], x.shape[::-1])
    if kind == "RESHAPE":
        return floats(d, kind, [x, d.constant(x.shape[::-1])], x.shape[::-1])
    if kind == "TILE":
        return floats(d, kind, [x, d.constant([2] * rank)], np.multiply(x.shape, 2))
    if kind == "SLICE":
        size = [d.int(1, n) for n in x.shape]
        begin = np.subtract(x.shape, size).tolist()
        return floats(d, kind, [x, *map(d.constant, (begin, size))], size)
    value = [number(d)] if kind == "PADV2" else []
    return floats(d, kind, [x, d.constant([[1, 0]] * rank), *value], np.add(x.shape, 1))


def moved_codes(d, shape):
    return moved(d, functions(d, dequantized(d, shape)))


def joined(d, shape):
    parts = [functions(d, dequantized(d, shape)), d.choice(dequantized, number)(d, shape)]
    return floats(d, "CONCATENATION", parts, (2 * shape[0], *shape[1:]), axis=0)


def two_inputs(d, shape):
    first = floats(d, "DEQUANTIZE", [d.x(shape[::-1], "int8")])
    first = floats(d, "TRANSPOSE", [first, d.constant(list(range(len(shape)))[::-1])], shape)
    second = dequantized(d, d.broadcastable(shape, grow=False), "uint8")
    return floats(d, d.choice("ADD", "MUL", "SQUARED_DIFFERENCE"), [first, second])


def by_channel(d, shape):
    x = floats(d, "MUL", [dequantized(d, shape, d.choice("int8", "uint8")), number(d, shape[-1:])])
    return floats(d, "ADD", [x, number(d, shape[-1:])])


def mask(d, shape):
    with drawing(d, "QUANTIZE"):
        largest = d.choice(
            2, 300, 2**16 if d.avoids(narrowings.QUANTIZED_PAST_INT32) else INT32_MAX
        )
    x = d.x(shape, "bool") if d.chance(0.3) else d.x(shape, "int32", between(-largest, largest))
    return floats(d, "CAST", [x])


def selected(d, shape):
    x = dequantized(d, shape)
    condition = d.op("GREATER", [x, number(d)], d.tensor("bool", shape))
    return floats(d, "SELECT_V2", [d.choice(condition, d.x(shape, "bool")), x, number(d)], shape)


def embedding(d, shape):
    table = d.constant(d.rng.normal(0, 1, (9, 4)), "float32")
    return floats(d, "GATHER", [table, d.x(shape, "int32", between(0, 8))], (*shape, 4))


def below_int32_steps(d, x):
    """Only squares grow so large that the oracle's QUANTIZE overflows."""
    has_squares = any(line[0].startswith("SQUARE") for line in d.lines)
    with drawing(d, "QUANTIZE"):
        if not (has_squares and d.avoids(narrowings.QUANTIZED_PAST_INT32)):
            return x
    return floats(d, "MAXIMUM", [floats(d, "MINIMUM", [x, d.constant(1e4)]), d.constant(-1e4)])


@case(
    "FLOAT_ISLAND",
    QUANTIZED,
    target="pro-int",
    only=dict.fromkeys(QUANTIZED.split(), "litert"),
)
def island(d):
    if d.chance(0.1):
        x = dequantized(d, d.shape(2, 3))
        index = d.tensor("int32", x.shape[1:])
        d.output(d.op("ARG_MAX", [x, d.constant(0)], index, output_type="int32"))
        return
    kind = d.choice(moved_codes, joined, two_inputs, by_channel, mask, selected, embedding)
    x = kind(d, d.shape(1, 3))
    if kind is mask:  # an int32 has too many values for any but a monotone function
        x = floats(d, "MUL", [floats(d, "SUB", [d.constant(1.0), x], x.shape), number(d)])
    else:
        x = below_int32_steps(d, functions(d, x))
    reach = 2 ** d.rng.uniform(0, 6)
    d.output(d.op("QUANTIZE", [x], d.result(x.shape, reach, "int8" if kind is mask else None)))
