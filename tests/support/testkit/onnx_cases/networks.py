"""Small networks as exporters write them, for the rewrites and the folding that they need."""

from math import prod

import numpy as np
from onnx import TensorProto

from testkit.onnx_cases.sketch import case


def _list(d, *numbers):
    return d.constant(numbers, np.int64)


def _convolution(d, x, shape, channels=4):
    kernel = [d.choice([1, 3]) for _ in shape[2:]]
    weights = d.values([channels, shape[1], *kernel], least=-0.4, most=0.4)
    y = d.add("Conv", x, d.constant(weights), auto_pad="SAME_UPPER")
    return y, [shape[0], channels, *shape[2:]]


def _activation(d, x, shape):
    slope = d.constant(d.values([shape[1], *[1] * len(shape[2:])], least=0, most=1))
    return d.add("PRelu", x, slope) if d.chance() else d.add(d.choice(["Relu", "Tanh"]), x), shape


def _normalization(d, x, shape):
    statistics = [d.constant(d.values(shape[1:2], least=0.5, most=1)) for _ in range(4)]
    if d.chance():
        return d.add("BatchNormalization", x, *statistics), shape
    if d.opset >= 21 and shape[1] % 2 == 0:
        return d.add("GroupNormalization", x, *statistics[:2], num_groups=2, epsilon=0.1), shape
    return d.add("InstanceNormalization", x, *statistics[:2], epsilon=0.1), shape


def _pool(d, x, shape):
    count = len(shape) - 2
    operator = d.choice(["MaxPool", "AveragePool"])
    return d.add(operator, x, kernel_shape=[2] * count, pads=[0] * count + [1] * count), shape


def _gate(d, x, shape):
    return d.add("Mul", x, d.add("Sigmoid", d.add("GlobalAveragePool", x))), shape


def _by_peak(d, x, shape):
    """Dynamic quantization scales an image so."""
    return d.add("Div", x, d.add("ReduceMax", d.add("Abs", x), keepdims=0)), shape


def _mirror(d, x, shape):
    pads = _list(d, *[0, 0, *[1] * len(shape[2:])] * 2)
    padded = d.add("Pad", x, pads, mode="reflect")
    backwards = [_list(d, n) for n in (-1, -99, -1, -1)]
    return d.add("Slice", padded, *backwards), [*shape[:2], *(n + 2 for n in shape[2:])]


def _enlarged(d, x, shape):
    sizes = [*shape[:2], *(d.choice([n + 1, 2 * n]) for n in shape[2:])]
    return d.add("Resize", x, "", "", _list(d, *sizes), mode=d.choice(["nearest", "linear"])), sizes


def _even_and_odd_channels(d, x, shape):
    """ShuffleNet V2's split, after which the halves are joined."""
    x, (batch, channels, *sizes) = _convolution(d, x, shape, 6)
    pairs = d.add("Reshape", x, _list(d, batch * channels // 2, 2, prod(sizes)))
    apart = d.add("Transpose", pairs, perm=[1, 0, 2])
    halves = d.add("Reshape", apart, _list(d, 2, -1, channels // 2, *sizes))
    parts = [d.add("Gather", halves, d.constant(half, np.int64)) for half in (1, 0)]
    return d.add("Concat", *parts, axis=1), [batch, channels, *sizes]


def channel_shuffle(d, x, shape):
    x, shape = _convolution(d, x, shape, 6)
    groups = d.add("Reshape", x, _list(d, shape[0], d.choice([2, 3]), -1, *shape[2:]))
    swapped = d.add("Transpose", groups, perm=[0, 2, 1, *range(3, len(shape) + 1)])
    return d.add("Reshape", swapped, _list(d, *shape)), shape


def _as_tokens(d, x, shape):
    """A transformer's block between two convolutions."""
    x, shape = _convolution(d, x, shape)
    tokens = d.add("Transpose", d.add("Reshape", x, _list(d, 0, 0, -1)), perm=[0, 2, 1])
    mixed = d.add("MatMul", tokens, d.constant(d.values([4, 4], least=-0.5, most=0.5)))
    image = d.add("Reshape", d.add("Transpose", mixed, perm=[0, 2, 1]), _list(d, *shape))
    return _convolution(d, image, shape)


#: None of these needs a TRANSPOSE once the channels are last.
BLOCKS = (
    *(_convolution, _activation, _normalization, _pool, _gate, _mirror, _enlarged),
    *(_by_peak, _even_and_odd_channels, _as_tokens),
)


def image_network(d, blocks, rank):
    """A convolution, these blocks, and another. It gives its result and that result's shape."""
    shape = [d.randint(1, 2), 3, *d.numbers(rank - 2, 2, 4)]
    x = d.input(d.values(shape, least=-1, most=1))
    for block in (_convolution, *blocks, _convolution):
        x, shape = block(d, x, shape)
    return x, shape


def classifier(d, x, shape):
    weights = d.values([3, prod(shape[1:])], least=-0.05, most=0.05)
    by_output = d.randint(0, 1)
    matrix = d.constant(weights if by_output else weights.T)
    return d.add("Gemm", d.add("Flatten", x), matrix, transB=by_output)


@case("ImageNetwork")
def network(d):
    blocks = d.sample([*BLOCKS, channel_shuffle], 3)
    x, shape = image_network(d, blocks, d.choice([3, 4, 4, 5]))
    if d.chance():
        classifier(d, x, shape)


@case("Rearrangement")
def rearrangement(d):
    """Reshapes and transposes, in turn, over the factors of one size."""
    factors = d.sample([1, 2, 2, 3, 3, 4], 4)

    def shape():
        d.shuffle(factors)
        cuts = [0, *sorted(d.sample(range(1, 4), d.randint(1, 3))), 4]
        return [prod(factors[cuts[i] : cuts[i + 1]]) for i in range(len(cuts) - 1)]

    sizes = shape()
    x = d.input(d.rng.permutation(prod(sizes)).astype(np.float32).reshape(sizes))
    for _ in range(d.randint(1, 3)):
        sizes = shape()
        x = d.add("Reshape", x, _list(d, *sizes))
        x = d.add("Transpose", x, perm=d.sample(range(len(sizes)), len(sizes)))
    d.add("Reshape", x, _list(d, *shape()))


def _size_steps(d):
    """Ways to get from one list of three sizes to another."""

    def in_float(sizes):
        dtype = d.choice([np.float32, np.float64])
        real = d.add(
            "Cast", sizes, to=TensorProto.FLOAT if dtype is np.float32 else TensorProto.DOUBLE
        )
        scaled = d.add("Div", d.add("Sqrt", real), d.constant([0.7], dtype))
        joined = d.add("Concat", d.add(d.choice(["Floor", "Round"]), scaled), real, axis=0)
        return d.add("Cast", d.add("Gather", joined, _list(d, 0, -1, 2)), to=TensorProto.INT64)

    def counted(sizes):
        ones = d.add("ConstantOfShape", d.add("Slice", sizes, _list(d, 0), _list(d, 1)))
        places = d.add("NonZero", d.add("Equal", ones, ones))
        return d.add("Concat", d.add("Shape", places), d.add("Gather", sizes, _list(d, 1)), axis=0)

    def padded(sizes):
        empty = d.add("Reshape", d.add("Slice", sizes, _list(d, 3), _list(d, 3)), _list(d, -1))
        joined = d.add("Concat", empty, sizes, axis=0)
        return d.add("Pad", joined, _list(d, -1, 1), d.constant(2, np.int64))

    return [
        *(in_float, counted, padded),
        lambda sizes: d.add("Where", d.add("Equal", sizes, _list(d, 2)), _list(d, 1), sizes),
        lambda sizes: d.add("Add", d.add("Mod", sizes, _list(d, 3)), _list(d, 1)),
        lambda sizes: d.add("Min", d.add("CumSum", sizes, d.constant(0, np.int64)), _list(d, 5)),
        lambda sizes: d.add("Clip", sizes, d.constant(2, np.int64), d.constant(1 << 62, np.int64)),
        lambda sizes: d.add("ScatterND", sizes, d.constant([[1]], np.int64), _list(d, 3)),
        lambda sizes: d.add("ScatterElements", sizes, _list(d, -1), _list(d, 2)),
        lambda sizes: d.add("GatherElements", sizes, _list(d, 2, 0, 0)),
        lambda sizes: d.add("GatherND", sizes, d.constant([[1], [2], [0]], np.int64)),
        lambda sizes: d.add("Add", sizes, d.add("ArgMax", sizes)),
        lambda sizes: d.add("Div", d.add("ReduceProd", sizes), d.add("Max", sizes, sizes)),
        lambda sizes: d.add("Expand", d.add("ReduceMax", sizes), d.add("Shape", sizes)),
    ]


@case("ShapeArithmetic")
def shape_arithmetic(d):
    sizes = d.add("Shape", d.input(d.values(d.numbers(3, 1, 4))))
    for step in d.sample(_size_steps(d), 3):
        sizes = step(sizes)
    d.add("Expand", d.input(d.values([])), sizes)
