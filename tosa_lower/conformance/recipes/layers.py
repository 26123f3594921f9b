"""Tests of each layer's lowering, as `convert` writes it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.random import Generator

from tosa_lower.api.conversion import convert
from tosa_lower.armnn_graph import DataType, Descriptor, Network, Tensor, TensorInfo, layers
from tosa_lower.conformance.case import Case, NoTestError, Recipe
from tosa_lower.conformance.recipes.sketch import IMAGE, Sketch
from tosa_lower.conformance.solving import aim_at_rounding_steps, decided, undecided
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Target
from tosa_lower.tosa_ir.types import Shape

# What a layer is tried on: its variant's name, the types, and a function that adds it to a sketch.
Entry = tuple[Descriptor, str, tuple[DataType, ...], Callable[[Sketch, Descriptor], None]]

F32, F16, INT32, BOOL = DataType.FLOAT32, DataType.FLOAT16, DataType.SIGNED32, DataType.BOOLEAN
S8, U8, S16 = DataType.QASYMM_S8, DataType.QASYMM_U8, DataType.QSYMM_S16
REAL, ALL_REAL = (F32, S8), (F32, F16, S8, U8, S16)

_SAME = ((1, 1), (1, 1))
_ATTEMPTS = 8


def one(
    s: Sketch, layer: Descriptor, shape: Shape = IMAGE, positive: bool = False, size: float = 4
) -> None:
    s.add(layer, s.x(shape, positive=positive), size=size)


def two(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x(), s.x((1, 6, 1, 12)), size=6)


def _two_positive(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x(positive=True), s.x(positive=True), size=6)


def _shift(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x(), s.indices(IMAGE, 16))


def _elementwise() -> Iterator[Entry]:
    types: tuple[DataType, ...]
    for function in layers.ActivationFunction:
        positive = function.name == "SQRT"
        yield (
            layers.Activation(function),
            function.name,
            (F32, S8, S16),
            partial(one, positive=positive),
        )
    for unary in layers.UnaryOperation:
        types = (BOOL,) if unary.name == "LOGICAL_NOT" else REAL
        positive = unary.name in ("LOG", "SQRT", "RSQRT")
        yield layers.ElementwiseUnary(unary), unary.name, types, partial(one, positive=positive)
    for binary in layers.BinaryOperation:
        name, layer = binary.name, layers.ElementwiseBinary(binary)
        if name.endswith("SHIFT") or name.startswith("BITWISE"):
            yield layer, name, (INT32,), _shift if name.endswith("SHIFT") else two
        elif name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQ_DIFF"):
            yield layer, name, (*ALL_REAL, INT32), two
        else:
            types = {"DIV": (*REAL, INT32), "POWER": REAL, "ATAN2": (F32,)}.get(name, (F32, INT32))
            yield layer, name, types, _two_positive
    for comparison in layers.ComparisonOperation:
        yield layers.Comparison(comparison), comparison.name, (*REAL, INT32), two
    for logical in layers.LogicalBinaryOperation:
        yield layers.LogicalBinary(logical), logical.name, (BOOL,), two
    yield layers.Prelu(), "", (F32, S8, U8), two
    yield layers.ShiftedAddition(), "", (S16,), two
    yield layers.AddN(), "", REAL, lambda s, layer: s.add(layer, s.x(), s.x(), s.x(), size=8)
    yield layers.Select(), "", REAL, lambda s, layer: s.add(layer, s.flags(IMAGE), s.x(), s.x())


def _weighted(shape: Shape, weights: Shape, axis: int) -> Callable[[Sketch, Descriptor], None]:
    def add(s: Sketch, layer: Descriptor) -> None:
        s.add(layer, s.x(shape), s.weights(weights, axis), s.bias(weights[axis]), size=5)

    return add


def _products() -> Iterator[Entry]:
    image, nchw = (1, 19, 21, 16), layers.DataLayout.NCHW
    convolution, depthwise = layers.Convolution2d, layers.DepthwiseConvolution2d
    yield convolution(padding=_SAME), "same", ALL_REAL, _weighted(image, (24, 3, 3, 16), 0)
    yield convolution(), "pointwise", ALL_REAL, _weighted(image, (40, 1, 1, 16), 0)
    yield convolution((2, 2), dilation=(2, 1)), "strided", REAL, _weighted(image, (8, 3, 2, 16), 0)
    yield convolution(), "grouped", REAL, _weighted(image, (8, 3, 3, 4), 0)
    yield convolution(data_layout=nchw), "nchw", REAL, _weighted((1, 4, 9, 9), (8, 4, 3, 3), 0)
    yield depthwise(padding=_SAME), "same", ALL_REAL, _weighted(image, (1, 3, 3, 16), 3)
    yield depthwise((2, 2)), "multiplier", REAL, _weighted(image, (1, 3, 3, 32), 3)
    yield layers.Convolution3d(), "", REAL, _weighted((1, 5, 6, 7, 4), (2, 3, 3, 4, 6), 4)
    transposed = layers.TransposeConvolution2d((2, 2), ((0, 1), (0, 1)))
    yield transposed, "", (F32, S8, U8), _weighted(IMAGE, (5, 3, 3, 12), 0)
    yield layers.FullyConnected(), "", ALL_REAL, _weighted((150, 48), (20, 48), 0)
    yield (
        layers.BatchMatMul(transpose_y=True),
        "",
        (F32, S8, S16),
        lambda s, layer: s.add(layer, s.x((3, 9, 20)), s.x((1, 11, 20)), size=50),
    )


def _windows() -> Iterator[Entry]:
    for algorithm, method in product(layers.PoolingAlgorithm, layers.PaddingMethod):
        pool = layers.Pooling2d(algorithm, (3, 2), (2, 1), ((1, 1), (0, 1)), method)
        yield pool, f"{algorithm.name}_{method.name}", REAL, one
    for algorithm in layers.PoolingAlgorithm:
        yield (
            layers.Pooling3d(algorithm, (2, 2, 2)),
            algorithm.name,
            REAL,
            partial(one, shape=(1, *IMAGE)),
        )
    for how, (name, corners, centers) in product(
        layers.ResizeMethod, [("plain", 0, 0), ("align_corners", 1, 0), ("half_pixel", 0, 1)]
    ):
        yield (
            layers.Resize((9, 5), how, bool(corners), bool(centers)),
            f"{how.name}_{name}",
            REAL,
            one,
        )
    for reduction in layers.ReduceOperation:
        types = (BOOL,) if reduction.name in ("ALL", "ANY") else REAL
        add = partial(one, shape=(9, 2, 2, 12), size=8)
        yield layers.Reduce(reduction, (1, 2)), reduction.name, types, add
    yield layers.Mean((1, 2)), "", (S8, U8, S16), partial(one, shape=(2, 7, 6, 150), size=1)
    for extreme in layers.ArgMinMaxFunction:
        yield layers.ArgMinMax(extreme), extreme.name, REAL, one
    yield layers.CumSum(), "", (F32, S8, INT32), partial(one, size=12)
    yield layers.TopK(3), "", REAL, partial(one, shape=(4, 12))
    yield layers.RealFft2d(), "", (F32,), partial(one, shape=(2, 4, 16))


def _fixed_output(scale: float, offset: int) -> Callable[[Sketch, Descriptor], None]:
    """For layers whose int8 output has a customary scale and zero point."""

    def add(s: Sketch, layer: Descriptor) -> None:
        x, info = s.x((40, 23)), None
        if s.dtype is S16:
            info = TensorInfo(x.shape, S16, scale / 128)
        elif s.dtype.is_narrow:
            info = TensorInfo(x.shape, s.dtype, scale, offset + 128 * (s.dtype is U8))
        s.add(layer, x, output=info)

    return add


def _batch_normalization(s: Sketch, layer: Descriptor) -> None:
    mean, beta, gamma = (s.floats(IMAGE[-1:]) for _ in range(3))
    s.add(layer, s.x(), mean, s.floats(IMAGE[-1:], 0.5, 2), beta, gamma)


def _normalizations() -> Iterator[Entry]:
    yield layers.Softmax(), "", ALL_REAL, _fixed_output(1 / 256, -128)
    yield layers.Softmax(0.37), "beta", (S8,), _fixed_output(1 / 256, -128)
    yield layers.LogSoftmax(), "", REAL, _fixed_output(1 / 16, 127)
    yield layers.L2Normalization(), "", REAL, _fixed_output(1 / 128, 0)
    yield layers.Normalization(3), "", (F32,), one
    yield layers.InstanceNormalization(), "", (F32,), one
    yield layers.BatchNormalization(), "", REAL, _batch_normalization


def _scatter(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x((9, 5)), s.indices((4, 1), 9), s.x((4, 5)))


def _movements() -> Iterator[Entry]:
    layer: Descriptor
    margins = ((0, 0), (1, 2), (2, 0), (0, 1))
    for layer in (
        layers.Reshape((-1, 16)),
        layers.Transpose((0, 3, 1, 2)),
        layers.Permute((0, 3, 1, 2)),
        layers.Splitter((5, 7), 3),
        layers.Slice((1, 2, 0, 3), (1, 3, 7, 5)),
        layers.StridedSlice((0, 5, 1, 0), (2, 0, 8, 12), (1, -2, 3, 2)),
        layers.Tile((1, 2, 1, 2)),
        layers.BroadcastTo((2, *IMAGE)),
        layers.ReverseV2((1, 3)),
        layers.ChannelShuffle(3),
        layers.DepthToSpace(2),
        layers.SpaceToDepth(2),
        layers.SpaceToBatchNd((2, 2), _SAME),
        layers.BatchToSpaceNd((2, 1), ((0, 1), (1, 0))),
        layers.Shape(),
        layers.Rank(),
    ):
        yield layer, "", REAL, one
    for mode in layers.PaddingMode:
        yield layers.Pad(margins, mode=mode), mode.name, REAL, one
    for layer in (layers.Concat(3), layers.Stack(1)):
        yield layer, "", (F32, S8, U8), lambda s, layer: s.add(layer, s.x(), s.x())
    for layer in (layers.Constant(np.arange(6, dtype=np.float32)), layers.Fill((2, 3), 1.5)):
        yield layer, "", (F32,), Sketch.add
    yield layers.Gather(1), "", REAL, lambda s, layer: s.add(layer, s.x(), s.indices((2, 3), 6))
    yield layers.GatherNd(), "", REAL, lambda s, layer: s.add(layer, s.x(), s.indices((5, 2), 2))
    for function in layers.ScatterNdFunction:
        yield layers.ScatterNd(function), function.name, (F32,), _scatter


def _body(*steps: Descriptor, constant: int) -> Network:
    network = Network()
    x = network.input("x", TensorInfo((1,), INT32))
    for step in steps:
        x = network.add(step, x, network.constant(np.array([constant], np.int32)))
    network.output("y", x)
    return network


def _lstm(s: Sketch, layer: Descriptor) -> None:
    assert isinstance(layer, layers.Lstm)
    x = s.x((2, 3, 6) if isinstance(layer, layers.UnidirectionalSequenceLstm) else (2, 6))
    if s.dtype.is_float:
        state, cell = s.x((2, 6)), s.x((2, 6))
    else:
        state = s.codes(TensorInfo((2, 6), s.dtype, 1 / 128))
        cell = s.codes(TensorInfo((2, 6), S16, 2**-12))
    parameters = [s.bias(6) if "bias" in name else s.weights((6, 6)) for name in layer.parameters]
    s.add(layer, x, state, cell, *parameters)


def _quantized_lstm(s: Sketch, layer: Descriptor) -> None:
    x, cell = (
        s.codes(TensorInfo((20, 16), U8, 2**-7, 128)),
        s.codes(TensorInfo((20, 6), S16, 2**-11)),
    )
    s.add(layer, x, cell, s.weights((24, 16)), s.bias(24))


def _svdf(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x((2, 9)), s.x((2, 8, 5)), s.weights((8, 9)), s.weights((8, 5)), s.bias(4))


def _qlstm(s: Sketch, layer: Descriptor) -> None:
    assert isinstance(layer, layers.QLstm)
    state = s.codes(TensorInfo((2, 6), S8, 1 / 128))
    cell = s.codes(TensorInfo((2, 6), S16, 2**-12))
    parameters = [s.bias(6) if "bias" in name else s.weights((6, 6)) for name in layer.parameters]
    s.add(layer, s.x((2, 6)), state, cell, *parameters)


def _stateful() -> Iterator[Entry]:
    doubled, lowered = (
        _body(layers.Multiplication(), constant=2),
        _body(layers.Subtraction(), constant=7),
    )
    is_small = _body(layers.Comparison(layers.ComparisonOperation.LESS), constant=100_000)
    yield (
        layers.If(doubled, lowered),
        "",
        (INT32,),
        lambda s, layer: s.add(layer, s.flags((1,)), s.x((1,))),
    )
    yield layers.While(is_small, doubled), "", (INT32,), partial(one, shape=(1,), positive=True)
    yield layers.Lstm(), "", REAL, _lstm
    yield layers.UnidirectionalSequenceLstm(), "", REAL, _lstm
    yield layers.QLstm(), "", (S8,), _qlstm
    yield layers.QuantizedLstm(), "", (U8,), _quantized_lstm
    yield layers.Svdf(2), "", REAL, _svdf


def _eighths(s: Sketch, shape: Shape, low: int, high: int) -> Tensor:
    """Floats whose sums and products are exact, so that rounding decides little."""
    return s.feed(s.rng.integers(low, high, shape) / 8, TensorInfo(shape, F32))


def _suppression(s: Sketch, layer: Descriptor) -> None:
    limits = (s.network.constant(np.array(limit, np.float32)) for limit in (0.37, 0.2))
    boxes, scores = (
        ((1, 12, 4), (1, 2, 12))
        if isinstance(layer, layers.PerClassSuppression)
        else ((12, 4), (12,))
    )
    s.add(layer, _eighths(s, boxes, 0, 8), _eighths(s, scores, 0, 64), *limits)


def _detection(s: Sketch, layer: Descriptor) -> None:
    """The best box of each class, unmoved. Limits on moves and overlaps are too wide to test."""
    encodings, scores = _eighths(s, (1, 12, 4), 0, 1), _eighths(s, (1, 12, 3), 0, 64)
    s.add(layer, encodings, scores, _eighths(s, (12, 4), 1, 8))


def _boxes() -> Iterator[Entry]:
    yield layers.NonMaxSuppression(4), "", (F32,), _suppression
    yield layers.PerClassSuppression(4), "", (F32,), _suppression
    yield layers.DetectionPostProcess(4, 3, 0.37, use_regular_nms=True), "", (F32,), _detection


def _case(entry: Entry, dtype: DataType, target: Target, rng: Generator) -> Case:
    layer, _, _, add = entry
    for _ in range(_ATTEMPTS):  # until no integer result depends on how floats round
        sketch = Sketch(rng, dtype)
        add(sketch, layer)
        try:
            graph = convert(sketch.network, target=target).graph
        except UnsupportedError:
            raise NoTestError from None
        pairs = zip(sketch.arrays, graph.main.inputs, strict=True)
        case = Case(graph, [array.astype(value.dtype.numpy) for array, value in pairs])
        case = decided(rng, aim_at_rounding_steps(rng, case) or case)
        if not undecided(case):
            break
    return case


def recipes_of(entries: Iterator[Entry], target: Target) -> Iterator[Recipe]:
    for entry in entries:
        layer, variant, types, _ = entry
        for dtype in types:
            name = f"{variant}_{dtype}".strip("_").lower()
            yield Recipe("layer", type(layer).__name__, name, partial(_case, entry, dtype, target))


def recipes(target: Target) -> Iterator[Recipe]:
    families = _elementwise, _products, _windows, _normalizations, _movements, _stateful, _boxes
    for family in families:
        yield from recipes_of(family(), target)
