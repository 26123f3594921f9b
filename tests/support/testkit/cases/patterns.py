"""The runs of operators that transforms rewrite. Each function adds one to a chain."""

from contextlib import contextmanager

import numpy as np

from testkit.cases.draw import reach
from testkit.cases.table import ROWS

ONE_ELEMENT = "RELU LEAKY_RELU LOGISTIC TANH"
ANY_LAYOUT = f"""{ONE_ELEMENT} ADD SUB MUL MAXIMUM PAD CONCATENATION SPLIT SLICE STRIDED_SLICE MEAN
    SOFTMAX REVERSE_V2"""


@contextmanager
def drawing(d, operator):
    outer, d.operator = d.operator, operator
    yield
    d.operator = outer


def link(d, operators):
    """Add one of these operators, as its own row draws it."""
    with drawing(d, d.choice(*operators.split())):
        next(row for row in ROWS if row.operator == d.operator).build(d)


def add(d, operator, operands, result, **options):
    d.chain.append(d.op(operator, operands, result, **options))
    return result


def transposed(d, x, order):
    shape = [x.shape[axis] for axis in order]
    return add(d, "TRANSPOSE", [x, d.constant(list(map(int, order)))], d.like(x, shape))


def padded_window(d):
    if d.chance(0.3):
        link(d, "RELU")
    x, pads = d.main(4, 4), [[0, 0], d.ints(2, 0, 2), d.ints(2, 0, 2), [0, 0]]
    operands, operator = [x, d.constant(pads)], "PAD"
    if d.chance(0.3):
        lowest = -np.inf if d.dtype == "float32" else np.iinfo(d.dtype).min
        value = d.constant(d.choice(lowest, lowest, x.zero_point), d.dtype, **x.quantization)
        operands, operator = [*operands, value], "PADV2"
    add(d, operator, operands, d.like(x, np.add(x.shape, np.sum(pads, 1))))
    others = "CONV_2D DEPTHWISE_CONV_2D AVERAGE_POOL_2D MAX_POOL_2D"
    link(d, "MAX_POOL_2D" if operator == "PADV2" and d.dtype == "float32" else others)


def between_transposes(d):
    x = d.main(2, 4)
    order = d.rng.permutation(len(x.shape))
    transposed(d, x, order)
    for _ in range(d.int(0, 3)):
        link(d, ANY_LAYOUT)
    if len(d.chain[-1].shape) == len(order):
        transposed(d, d.chain[-1], np.argsort(order) if d.chance(0.8) else order)


def between_reshapes(d):
    for operators in ("RESHAPE", d.choice(ONE_ELEMENT, "RESHAPE"), "RESHAPE"):
        link(d, operators)


def residual_with_an_added_axis(d):
    x = d.main(2, 3)
    x = add(d, "REVERSE_V2", [x, d.constant([0])], d.like(x))
    shape = (x.shape[0], 1, *x.shape[1:])
    image = add(d, "RESHAPE", [x, d.constant(shape)], d.like(x, shape))
    y = add(d, "REVERSE_V2", [image, d.constant([len(x.shape)])], d.like(image))
    y = add(d, "RESHAPE", [y, d.constant(x.shape)], d.like(x))
    product = d.result(x.shape, reach(x) ** 2)
    with drawing(d, "MUL"):
        d.emit(d.choice([x, y], [y, x]), product, **d.activation(product))


def dilation_by_batches(d):
    x = d.main(4, 4)
    (batch, *sizes, depth), block, kernel = x.shape, d.ints(2, 1, 3), d.ints(2, 1, 3)
    before = [d.int(0, b * (k - 1)) for b, k in zip(block, kernel, strict=True)]
    tiles = np.maximum(-(-np.add(sizes, before) // block), kernel)
    pads = np.transpose([before, tiles * block - sizes - before]).tolist()
    spread = d.like(x, (batch * np.prod(block), *tiles, depth))
    add(d, "SPACE_TO_BATCH_ND", [x, d.constant(block), d.constant(pads)], spread)
    weights = d.weights((d.int(1, 3), *kernel, depth), np.prod(kernel) * depth, axis=0)
    y = d.result((spread.shape[0], *(tiles - kernel + 1), weights.shape[0]), reach(x))
    with drawing(d, "CONV_2D"):
        operands = [spread, weights, d.bias(y.shape[3], x, weights)]
        d.emit(operands, y, padding="VALID", stride_h=1, stride_w=1, **d.activation(y))
    if d.chance(0.3):
        link(d, ONE_ELEMENT)
    y, whole = d.chain[-1], np.multiply(y.shape[1:3], block)
    crops = [
        [0, d.int(0, min(size - 1, pad[1] + 1))] for size, pad in zip(whole, pads, strict=True)
    ]
    result = d.like(y, (batch, *(whole - np.sum(crops, 1)), y.shape[3]))
    add(d, "BATCH_TO_SPACE_ND", [y, d.constant(block), d.constant(crops)], result)


def functions_of_one_element(d):
    first = d.chain[-1]
    for _ in range(d.int(2, 4)):
        x = d.chain[-1]
        if d.chance():
            link(d, ONE_ELEMENT)
        elif d.chance(0.3):
            add(d, d.choice("MAXIMUM", "MINIMUM"), [x, d.fixed((), **x.quantization)], d.like(x))
        else:
            other = d.choice(first, d.fixed((), reach=reach(x)))
            y = d.result(x.shape, reach(x) * reach(other))
            with drawing(d, "MUL"):
                d.emit([x, other], y, **d.activation(y))


def repeated_work(d):
    link(d, f"{ONE_ELEMENT} CONV_2D MAX_POOL_2D TRANSPOSE MEAN")
    operator, operands, first, options = d.lines[-1]
    second = d.op(operator, operands, d.like(first), **options)
    add(d, "MUL", [first, second], d.result(first.shape, reach(first) ** 2))


def layers_of_constants(d):
    x, chain = d.chain[-1], d.chain
    d.chain = [d.fixed(x.shape, reach=reach(x))]
    for _ in range(d.int(1, 2)):
        link(d, f"{ONE_ELEMENT} SOFTMAX REVERSE_V2")
    known, d.chain = d.chain[-1], chain
    add(d, "MUL", [x, known], d.result(x.shape, reach(x) * reach(known)))


PATTERNS = (
    padded_window,
    between_transposes,
    between_reshapes,
    residual_with_an_added_axis,
    dilation_by_batches,
    functions_of_one_element,
    repeated_work,
    layers_of_constants,
)
