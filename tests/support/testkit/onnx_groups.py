"""Random quantized ONNX groups, and the check of their promise. The oracle is ONNX Runtime.

Each model has one rounding, on inputs that are codes, so that no difference can spread.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from testkit.onnx_builder import run_on_onnxruntime
from tosa_lower import Runner, convert

MS = "com.microsoft"
#: How near to a tie, in steps, a code may fall the other way: by the bytes of a code. This has
#: room for the rounding errors of the oracle's own float32.
TIE = {1: 2.0**-10, 2: 2.0**-3}
FAMILIES = {}


class Group:
    """A model being built. Its result is quantized with a scale that suits the values."""

    def __init__(self, seed, types=("int8", "uint8", "int8", "uint8", "int16", "uint16")):
        self.rng = np.random.default_rng(seed)
        self.type, self.has_ties = self.pick(*types), self.rng.random() < 0.3
        self.nodes, self.constants, self.inputs = [], {}, {}
        #: ONNX Runtime's own operator for the group, with the inputs that its result's scale joins.
        self.kernel = None
        self.is_exact = False
        #: The scale and zero point of the result, if they are not to be fitted to its values.
        self.result = None

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(value)
        return name

    def node(self, kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def codes(self, dtype, shape=()):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def scale(self, near, shape=()):
        """Powers of two make ties common."""
        scales = near * 2 ** self.rng.uniform(-1, 1, shape)
        return np.float32(2 ** np.rint(np.log2(scales)) if self.has_ties else scales)

    def operand(self, shape, span=8.0, dtype=None):
        """The codes of a new input, their scale and their zero point."""
        dtype = np.dtype(dtype or self.type)
        self.inputs[name := f"x{len(self.inputs)}"] = codes = self.codes(dtype, shape)
        codes.flat[0], codes.flat[-1] = np.iinfo(dtype).min, np.iinfo(dtype).max
        middle = dtype.type(0 if dtype.kind == "i" else 1 << (8 * dtype.itemsize - 1))
        zero_point = self.pick(middle, self.codes(dtype), self.codes(dtype))
        return [name, self.scale(span / 256**dtype.itemsize), zero_point]

    def real(self, shape, span=8.0, dtype=None):
        return self.node("DequantizeLinear", *self.operand(shape, span, dtype))

    def real_like_result(self, shape):
        """Half the time the result keeps these parameters, as quantizers often choose."""
        x = self.operand(shape)
        self.result = self.pick(None, x[1:])
        return self.node("DequantizeLinear", *x)

    def weights(self, shape, axis, dtype=None):
        """Constant codes, with scales and zero points for the tensor or for each channel."""
        dtype = np.dtype(dtype or self.pick("int8", "uint8"))
        channels = self.pick((), (shape[axis],))
        zero_points = self.pick(
            np.full(channels, 128 * (dtype.kind == "u"), dtype),
            np.full(channels, self.codes(dtype)),
            self.codes(dtype, channels),
        )
        return [self.codes(dtype, shape), self.scale(1 / 256, channels), zero_points]

    def real_weights(self, shape, axis):
        """Also with scales along another axis, by block, in 4 bits, or quantized by the model."""
        form = self.pick("plain", "plain", "plain", "int4", "late", "other axis", "blocks")
        if self.type.endswith("16") and form in ("other axis", "blocks"):
            form = "plain"  # their sums need more than 32 bits, so they stay in float
        if form == "blocks":
            across = 1 - axis % 2 if len(shape) == 2 else 1
            blocks = [-(-n // 2) if i == across else n for i, n in enumerate(shape)]
            scales = self.scale(1 / 8, blocks) * self.rng.choice(np.float32([-1, 1]), blocks)
            return self.node(
                "DequantizeLinear", self._int4(shape), scales, axis=across, block_size=2
            )
        axis = (axis + 1) % len(shape) if form == "other axis" else axis
        codes, *parameters = self.weights(shape, axis)
        if form == "int4":
            return self.node("DequantizeLinear", self._int4(shape), parameters[0], axis=axis)
        if form == "late":
            floats = np.float32(self.rng.normal(0, 0.3, shape))
            codes = self.node("QuantizeLinear", floats, *parameters, axis=axis)
        return self.node("DequantizeLinear", codes, *parameters, axis=axis)

    def _int4(self, shape):
        int4 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
        return self.rng.integers(-8, 8, shape).astype(int4)

    def real_bias(self, count):
        """Floats, or codes whose scale has nothing to do with the sums'."""
        if self.pick(True, False):
            return np.float32(self.rng.normal(0, 1, count))
        return self.node("DequantizeLinear", self.codes("int8", count), self.scale(1 / 100))

    def activated(self, x, channels=()):
        match self.pick("none", "none", "Relu", "Clip", "LeakyRelu", "PRelu"):
            case "Relu":
                return self.node("Relu", x)
            case "Clip":
                return self.node("Clip", x, np.float32(-0.7), np.float32(2.3))
            case "LeakyRelu":
                return self.node("LeakyRelu", x, alpha=self.pick(0.1, 0.25, -0.5, 2.0))
            case "PRelu":
                return self.node("PRelu", x, np.float32(self.rng.uniform(-1, 1, channels)))
        return x

    def model(self, outputs):
        def declared(name, dtype, shape):
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            return helper.make_tensor_value_info(name, kind, shape)

        graph = helper.make_graph(
            self.nodes,
            "group",
            [declared(name, x.dtype, x.shape) for name, x in self.inputs.items()],
            [declared(name, dtype, None) for name, dtype in outputs.items()],
            [numpy_helper.from_array(x, name) for name, x in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MS, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def on_oracle(self, name, dtype):
        return run_on_onnxruntime(self.model({name: dtype}), self.inputs.values())[0]


def family(*types):
    def register(build):
        FAMILIES[build.__name__] = build, types
        return build

    return register


def check_group(name, seed, **options):
    """Without floats in the graph, each code is ONNX Runtime's or a step from it at a tie.

    Under `match="onnxruntime"` it is equal, where ONNX Runtime has an integer kernel or a table
    does the work. Returns the conversion.
    """
    build, types = FAMILIES[name]
    g = Group(seed, *filter(None, [types]))
    real = build(g)
    values, limits = g.on_oracle(real, "float32").astype(np.float64), np.iinfo(g.type)
    low, high = min(values.min(), 0), max(values.max(), 0.01)
    scale = g.scale((high - low) / (limits.max - limits.min))  # so some results saturate
    zero_point = np.asarray(np.clip(limits.min - low / scale, limits.min, limits.max), g.type)
    scale, zero_point = g.result or (scale, zero_point)
    written = [g.node("QuantizeLinear", real, scale, zero_point)]
    if g.kernel:
        written.append(g.kernel(scale, zero_point))
    expected = g.on_oracle(written[-1], g.type)
    ideal = np.clip(values / scale + zero_point, limits.min, limits.max)
    for result in written:
        converted = convert(g.model({result: g.type}), **options)
        assert set(converted.profiles) <= {"PRO-INT"} or options.get("match"), converted.notes
        (got,) = Runner(converted).run(list(g.inputs.values()))
        got = got.view(g.type)
        assert got.shape == expected.shape
        wrong = got != expected
        if not (g.is_exact and options.get("match") == "onnxruntime"):
            wrong &= np.abs(got - ideal) > 0.5 + TIE[got.itemsize]
        assert not wrong.any(), f"{got[wrong][:5]} for {expected[wrong][:5]}, {ideal[wrong][:5]}"
    return converted


def _window(g, rank, *, dilates=True):
    kernel = [g.size(1, 3) for _ in range(rank)]
    return kernel, {
        "strides": [g.size(1, 2) for _ in kernel],
        "pads": [g.size(0, size - 1) for size in kernel * 2],
        **({"dilations": [g.size(1, 2) for _ in kernel]} if dilates else {}),
    }


def _convolution(g):
    rank, groups = g.pick(1, 2, 2, 2, 3), g.pick(1, 1, 2, 3)
    kernel, attributes = _window(g, rank)
    inputs, outputs = g.size(1, 3), g.size(1, 3) * groups
    image = (g.size(1, 2), inputs * groups, *(g.size(5, 8) for _ in kernel))
    return image, (outputs, inputs, *kernel), {"group": groups, **attributes}


def _with_int32_bias(g, x, weights, count):
    codes = g.rng.integers(-5000, 5000, count, np.int32)
    return codes, g.node("DequantizeLinear", codes, x[1] * weights[1], axis=0)


# x86 without VNNI saturates uint8 x int8, so the integer kernels get factors of one type.


@family("int8", "uint8")
def integer_convolution(g):
    image, shape, attributes = _convolution(g)
    x, weights = g.operand(image), g.weights(shape, 0, g.type)
    bias, real_bias = _with_int32_bias(g, x, weights, shape[0])
    g.kernel = lambda *y: g.node("QLinearConv", *x, *weights, *y, bias, **attributes)
    g.is_exact = True
    factors = g.node("DequantizeLinear", *x), g.node("DequantizeLinear", *weights, axis=0)
    return g.node("Conv", *factors, real_bias, **attributes)


@family("int8", "uint8")
def integer_matrix_product(g):
    depth, width, batches = g.size(1, 20), g.size(2, 9), g.pick((), (2,), (2, 3))
    x = g.operand((*batches, g.size(8, 30), depth))
    is_constant = g.pick(True, False)
    y = g.weights((depth, width), 1, g.type) if is_constant else g.operand((*batches, depth, width))
    g.kernel, g.is_exact = lambda *result: g.node("QLinearMatMul", *x, *y, *result), True
    return g.node("MatMul", g.node("DequantizeLinear", *x), g.node("DequantizeLinear", *y, axis=-1))


@family("int8", "uint8")
def integer_general_product(g):
    rows, depth, width = g.size(8, 30), g.size(1, 20), g.size(2, 9)
    flips = {"transA": g.size(0, 1), "transB": g.size(0, 1)}
    x, axis = g.operand((depth, rows) if flips["transA"] else (rows, depth)), 1 - flips["transB"]
    weights = g.weights((depth, width) if axis else (width, depth), axis, g.type)
    bias, real_bias = _with_int32_bias(g, x, weights, width)
    g.kernel = lambda *y: g.node("QGemm", *x, *weights, bias, *y, domain=MS, **flips)
    g.is_exact = True
    factors = g.node("DequantizeLinear", *x), g.node("DequantizeLinear", *weights, axis=axis)
    return g.node("Gemm", *factors, real_bias, **flips)


@family("int16", "uint16")
def long_sums(g):
    """They pass int32, by a few bits or by many."""
    depth = g.pick(600, 3000)
    weights = g.weights((depth, 5), 1, g.pick("int8", "uint8", "int16"))
    weights[2] = np.zeros_like(weights[2])
    return g.node("MatMul", g.real((20, depth)), g.node("DequantizeLinear", *weights, axis=1))


@family("int8", "uint8")
def global_pool(g):
    x = g.operand((2, g.size(20, 40), *g.pick((4, 4), (3, 7), (2, 1), (9, 11), (6,))))
    g.kernel = lambda *y: g.node("QLinearGlobalAveragePool", *x, *y, domain=MS)
    g.is_exact = True
    return g.node("GlobalAveragePool", g.node("DequantizeLinear", *x))


@family()
def convolution(g):
    image, shape, attributes = _convolution(g)
    bias = g.pick([], [g.real_bias(shape[0])])
    y = g.node("Conv", g.real(image), g.real_weights(shape, 0), *bias, **attributes)
    channels = (shape[0],) + (1,) * (len(image) - 2)
    if g.rng.random() < 0.2:
        statistics = np.float32(g.rng.uniform([[-1], [-1], [-1], [0.5]], 1, (4, shape[0])))
        y = g.node("BatchNormalization", y, *statistics)
    return g.activated(y, channels)


@family()
def transposed_convolution(g):
    image, (outputs, _, *kernel), attributes = _convolution(g)
    weights = g.real_weights((image[1], outputs // attributes["group"], *kernel), 1)
    bias = g.pick([], [g.real_bias(outputs)])
    return g.activated(g.node("ConvTranspose", g.real(image), weights, *bias, **attributes))


@family()
def linear_layer(g):
    """As PyTorch writes it: no rounding between the product and the bias."""
    depth, width = g.size(2, 20), g.size(2, 9)
    weights = g.node("Transpose", g.real_weights((width, depth), 0))
    product = g.node("MatMul", g.real((*g.pick((), (2,)), 12, depth)), weights)
    return g.activated(g.node("Add", product, g.real_bias(width)), width)


@family()
def attention_scores(g):
    keys = g.node("Transpose", g.real((2, 9, 6)), perm=[0, 2, 1])
    return g.node("Div", g.node("MatMul", g.real((2, 7, 6)), keys), np.float32(6**0.5))


@family()
def arithmetic(g):
    shape, kind = (2, 5, 6, 7), g.pick("Add", "Add", "Sub", "Mul", "Max", "Min")
    other = g.pick(shape, shape, (5, 1, 1), (7,), (1,))
    x, y = g.operand(shape), g.operand(other, g.pick(8.0, 1.0, 50.0))
    if g.pick(True, False):
        y[0] = g.inputs.pop(y[0])
    if g.type.endswith("int8") and kind in ("Add", "Mul") and g.pick(True, False):
        g.kernel = lambda *z: g.node(f"QLinear{kind}", *x, *y, *z, domain=MS)
    real = g.node(kind, g.node("DequantizeLinear", *x), g.node("DequantizeLinear", *y))
    g.is_exact = g.has_ties and g.type.endswith("int8") and not g.kernel  # no float is rounded
    return (
        real if g.kernel or g.is_exact or kind in ("Max", "Min") else g.activated(real, (5, 1, 1))
    )


@family()
def mixed_types(g):
    x, y = (g.real((4, 50), dtype=g.pick("int8", "uint8", "int16", "uint16")) for _ in range(2))
    return g.node(g.pick("Add", "Sub", "Mul"), x, y)


@family()
def scales_by_channel(g):
    codes = g.operand((3, 4, 20))[0]
    parameters = g.scale(8 / np.iinfo(g.type).max, 4), g.codes(g.type, 4)
    return g.activated(g.node("DequantizeLinear", codes, *parameters, axis=1))


@family()
def pool(g):
    kind, rank = g.pick("AveragePool", "AveragePool", "MaxPool"), g.pick(1, 2, 2)
    kernel, attributes = _window(g, rank, dilates=False)
    attributes |= {"kernel_shape": kernel, "ceil_mode": g.size(0, 1)}
    if kind == "AveragePool":
        attributes["count_include_pad"] = g.size(0, 1)
    return g.node(kind, g.real_like_result((2, 4, *(g.size(4, 9) for _ in kernel))), **attributes)


@family()
def reduction(g):
    kind, axes = g.pick("Mean", "Sum", "Max", "Min"), g.pick([1], [-1], [2, 3], [0, 2])
    x = g.real_like_result((4, 9, 6, 8))
    return g.activated(g.node(f"Reduce{kind}", x, np.int64(axes), keepdims=g.size(0, 1)))


@family()
def softmax(g):
    shape = g.pick((40, 2), (9, 31), (6, 32), (2, 1000), (4, 7, 5))
    return g.node("Softmax", g.real(shape, g.pick(2.0, 20.0, 200.0)), axis=g.pick(1, -1))


@family()
def function(g):
    x = g.real_like_result((4, 256))
    match kind := g.pick("Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Gelu", "Elu", "x", "silu"):
        case "x":
            g.is_exact = g.type.endswith("int8")
            return g.activated(x)
        case "silu":
            return g.node("Mul", x, g.node("Sigmoid", x))
    return g.node(kind, x)


@family()
def movement(g):
    x = g.real_like_result((1, 4, 6, 6))
    g.is_exact = g.type.endswith("int8")
    match g.pick("Concat", "Pad", "Transpose", "Gather", "DepthToSpace", "Where"):
        case "Concat":
            return g.node("Concat", x, g.node("Relu", g.real((1, 3, 6, 6), 3.0)), axis=1)
        case "Pad":
            pads, mode = np.int64([0, 0, 1, 2, 0, 1, 2, 0]), g.pick("constant", "reflect")
            return g.node("Pad", x, pads, np.float32(g.pick(0, 1.3)), mode=mode)
        case "Transpose":
            return g.node("Reshape", g.node("Transpose", x, perm=[0, 2, 3, 1]), np.int64([-1, 2]))
        case "Gather":
            return g.node("Gather", x, np.int64([3, -1, 0]), axis=2)
        case "DepthToSpace":
            return g.node("DepthToSpace", x, blocksize=2)
    return g.node("Where", g.rng.random((6, 6)) < 0.5, x, g.real((4, 1, 1)))


@family()
def resize(g):
    coordinates = g.pick("half_pixel", "asymmetric", "align_corners")
    options = {"mode": g.pick("nearest", "linear", "linear", "cubic")}
    sizes = np.int64([1, 3, *g.pick((8, 10), (16, 20), (7, 9), (3, 4))])
    x = g.real_like_result((1, 3, 4, 5))
    return g.node("Resize", x, "", "", sizes, coordinate_transformation_mode=coordinates, **options)
