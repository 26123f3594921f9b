"""ONNX's quantized operators, and what becomes of groups. The oracle is ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import pytest

from testkit import vela
from testkit.onnx_builder import assert_matches_onnxruntime, run_on_onnxruntime, text_model
from tosa_lower import Runner, convert
from tosa_lower.errors import InvalidNetworkError, UnsupportedError

RNG = np.random.default_rng(0)
INT4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
MS = "com.microsoft"


@pytest.fixture(autouse=True)
def same_values_whatever_ran_before():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def signature(arrays):
    def declared(name, x):
        kind = "float" if x.dtype == np.float32 else x.dtype.name
        return f"{kind}{list(x.shape) if x.ndim else ''} {name}"

    return ", ".join(declared(name, np.asarray(x)) for name, x in arrays.items())


def model_of(body, result, inputs, constants=()):
    return text_model(f"({signature(inputs)}) => ({result}) {{ {body} }}", weights=dict(constants))


def assert_equal(body, result, inputs, constants=(), **options):
    model, arrays = model_of(body, result, inputs, constants), map(np.asarray, inputs.values())
    assert_matches_onnxruntime(model, *arrays, exact=True, **options)


def operators(converted):
    names = (operator.op.name for operator in converted.graph.main.operators)
    return Counter(name for name in names if not name.startswith("CONST"))


def around_each_tie(scale, least, most):
    ties = np.float32((np.arange(least - 2, most + 2) + 0.5) * np.float64(scale))
    near = [ties, *(np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf))]
    return np.concatenate([*near, np.float32([np.inf, -np.inf, 3e38, -3e38, -0.0, np.nan])])


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("scale", [0.25, 0.1, 0.0473, 7e-12, 3e11])
@pytest.mark.parametrize("zero", [np.int8(-3), np.uint8(77), np.int16(-301), np.uint16(40001)])
def test_quantize_divides_and_rounds_ties_to_even(zero, scale, is_constant):
    limits, parameters = np.iinfo(zero.dtype), {"s": np.float32(scale), "z": zero}
    x = around_each_tie(parameters["s"], limits.min - int(zero), limits.max - int(zero))
    inputs, constants = ({}, parameters) if is_constant else (parameters, {})
    assert_equal("y = QuantizeLinear(x, s, z)", f"{zero.dtype}[N] y", {"x": x} | inputs, constants)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("attributes", "shape"), [("axis=0", (3,)), ("axis=-1", (5,)), ("axis=1, block_size=2", (3, 3))]
)
def test_scales_by_axis_and_by_block(attributes, shape, is_constant):
    parameters = {"s": np.float32(RNG.uniform(0.01, 0.1, shape)), "z": codes("int8", *shape)}
    inputs, constants = ({}, parameters) if is_constant else (parameters, {})
    body = f"q = QuantizeLinear<{attributes}>(x, s, z) y = DequantizeLinear<{attributes}>(q, s, z)"
    x = np.float32(RNG.normal(0, 4, (3, 5)))
    assert_equal(body, "int8[3,5] q, float[3,5] y", {"x": x} | inputs, constants)


@pytest.mark.parametrize("channels", [(), (4,)])
def test_activations_of_four_bits_saturate_there(channels):
    constants = {"s": np.full(channels, 0.3, "f"), "z": np.full(channels, -3).astype(INT4)}
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    x = np.float32(RNG.normal(0, 3, (9, 4)))
    assert_equal(body, "float[9,4] y", {"x": x}, constants)


@pytest.mark.parametrize("scale", [0.0, -0.5])
def test_a_scale_that_is_not_positive_is_applied_as_written(scale):
    inputs, constants = {"x": codes("int8", 9)}, {"s": np.float32(scale)}
    assert_equal("y = DequantizeLinear(x, s)", "float[9] y", inputs, constants)


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (9, 1), (-9, 1), (0, 0), (0, 1e-20)])
def test_dynamic_quantization(mean, spread):
    x = np.float32(RNG.normal(mean, spread, (3, 500)))
    result = "uint8[3,500] y, float s, uint8 z"
    assert_equal("y, s, z = DynamicQuantizeLinear(x)", result, {"x": x})


@pytest.mark.parametrize("given", ["", "a", "b", "wab"])
@pytest.mark.parametrize("is_convolution", [True, False])
def test_integer_products_with_any_zero_points(is_convolution, given):
    """Those `given` are inputs, and the others constants."""
    x, w = ((2, 4, 5, 6), (6, 2, 3, 2)) if is_convolution else ((2, 5, 7), (7, 6))
    shapes = {"w": w, "a": (), "b": () if is_convolution else (6,)}
    arrays = {name: codes("uint8", *shape) for name, shape in shapes.items()}
    inputs = {"x": codes("uint8", *x)} | {name: arrays.pop(name) for name in given}
    operator = "ConvInteger<group=2, pads=[1,0,2,1]>" if is_convolution else "MatMulInteger"
    result = "int32[A,B,C,D] y" if is_convolution else "int32[A,B,C] y"
    assert_equal(f"y = {operator}(x, w, a, b)", result, inputs, arrays)


def convolution_operands(**changes):
    return {
        "sx": np.float32(0.031),
        "zx": np.uint8(120),
        "w": codes("uint8", 4, 3, 3, 3),
        "sw": np.float32([0.002, 0.003, 0.001, 0.0025]),
        "zw": np.uint8([128, 3, 250, 99]),
        "sy": np.float32(0.11),
        "zy": np.uint8(131),
        "b": np.int32([900, -4000, 0, 77]),
    } | changes


CONVOLUTION = "y = QLinearConv<pads=[1,1,1,1]>(x, sx, zx, w, sw, zw, sy, zy, b)"


@pytest.mark.parametrize("given", convolution_operands())
def test_any_operand_of_a_quantized_convolution_may_be_an_input(given):
    constants = convolution_operands()
    inputs = {"x": codes("uint8", 1, 3, 9, 9), given: constants.pop(given)}
    assert_equal(CONVOLUTION, "uint8[1,4,9,9] y", inputs, constants, match="onnxruntime")


def test_a_bias_at_the_end_of_int32():
    """ONNX Runtime's kernel wraps, and `onnxruntime` with it. The default gives the true result."""
    constants = convolution_operands(
        sw=np.float32([3e-8, 3e-8, 1e-3, 1e-3]),
        zw=np.uint8([128] * 4),
        b=np.int32([-(2**31), 2**31 - 1, -(2**31), 5]),
    )
    inputs = {"x": codes("uint8", 1, 3, 9, 9)}
    assert_equal(CONVOLUTION, "uint8[1,4,9,9] y", inputs, constants, match="onnxruntime")
    converted = convert(model_of(CONVOLUTION, "uint8[1,4,9,9] y", inputs, constants))
    (got,) = Runner(converted).run([inputs["x"]])
    assert [np.unique(plane).tolist() for plane in got.view(np.uint8)[0, :3]] == [[113], [149], [0]]
    assert operators(converted).keys() == {"RESCALE", "TRANSPOSE", "CONV2D"}


@pytest.mark.parametrize(
    "body",
    [
        f"y = {MS}.QLinearSigmoid(x, s, z, t, u)",
        f"y = {MS}.QLinearLeakyRelu<alpha=0.2>(x, s, z, t, u)",
        f"y = {MS}.QLinearConcat<axis=1>(t, u, x, s, z, x, t, u)",
        f"y = {MS}.QLinearSoftmax<axis=1, opset=13>(x, s, z, unit, low)",
        f"y = {MS}.QLinearSoftmax<axis=2, opset=11>(x, s, z, unit, low)",
        f"y = {MS}.QLinearAveragePool<kernel_shape=[2,3], channels_last=1>(x, s, z, t, u)",
        f"y = {MS}.QLinearGlobalAveragePool<channels_last=1>(x, s, z, t, u)",
        f"y = {MS}.QLinearWhere(mask, x, s, z, x, t, u, t, z)",
        f"r = {MS}.DequantizeLinear(x, s, z) y = {MS}.QuantizeLinear(r, t, u)",
        f"m = MaxPool<kernel_shape=[2,2]>(x) y = {MS}.QLinearMul(m, s, z, m, t, u, t, z)",
    ],
)
def test_onnx_runtimes_own_operators_become_integer(body):
    constants = {"s": np.float32(0.0371), "z": np.uint8(101), "t": np.float32(0.0213)}
    constants |= {"u": np.uint8(60), "unit": np.float32(1 / 256), "low": np.uint8(0)}
    constants["mask"] = RNG.random(8) < 0.5
    x = np.arange(256, dtype=np.uint8).reshape(1, 4, 8, 8) * np.uint8(37)
    assert_equal(body, "uint8[A,B,C,D] y", {"x": x}, constants, target="pro-int")


@pytest.mark.parametrize(
    "body",
    [
        f"y = {MS}.DynamicQuantizeMatMul(x, w, s, z, b)",
        f"q, t, u = DynamicQuantizeLinear(x) y = {MS}.MatMulIntegerToFloat(q, w, t, s, u, z, b)",
        f"q = QuantizeLinear(x, r, v) y = {MS}.QGemm<alpha=0.3>(q, r, v, w, s, z, c)",
        f"y = {MS}.MatMulNBits<K=24, N=5, bits=4, block_size=16>(x, packed, steps, zeros)",
        f"y = {MS}.MatMulNBits<K=24, N=5, bits=4, block_size=16>(x, packed, steps)",
    ],
)
def test_products_with_float_results(body):
    constants = {"w": codes("uint8", 24, 5), "z": codes("uint8", 5), "v": np.uint8(128)}
    constants |= {"s": np.float32(RNG.uniform(0.01, 0.02, 5)), "r": np.float32(0.02)}
    constants |= {"b": np.float32(RNG.normal(size=5)), "c": np.int32([5, -900, 0, 31, 7000])}
    constants |= {"packed": codes("uint8", 5, 2, 8), "zeros": codes("uint8", 5)}
    constants["steps"] = np.float32(RNG.normal(size=10))
    x = np.float32(RNG.normal(size=(3, 24)))
    assert_matches_onnxruntime(model_of(body, "float[3,5] y", {"x": x}, constants), x)


def test_codes_are_plain_integers_to_other_operators():
    body = "a = QuantizeLinear(x, s, z) b = QuantizeLinear(x, t) y = Add(a, b) e = Greater(a, b)"
    constants = {"s": np.float32(0.01), "z": np.uint8(100), "t": np.float32(0.003)}
    x = np.float32(RNG.normal(size=50))
    assert_equal(body, "uint8[50] y, bool[50] e", {"x": x}, constants)


def rounded(name, scale="s"):
    there = f" {name}q = QuantizeLinear({name}, {scale}, z)"
    return f"{there} {name}r = DequantizeLinear({name}q, {scale}, z) "


#: A residual block as PyTorch exports it.
BLOCK = (
    rounded("x")
    + "w = DequantizeLinear<axis=0>(codes, steps) b = DequantizeLinear<axis=0>(bias, units)"
    + " c = Conv<pads=[1,1,1,1]>(xr, w, b) a = Relu(c)"
    + rounded("a", "t")
    + "m = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(ar)"
    + rounded("m", "t")
    + "d = Add(mr, xr)"
    + rounded("d", "t")
    + "p = Softmax<axis=1>(dr) pq = QuantizeLinear(p, unit, z) y = DequantizeLinear(pq, unit, z)"
)
# Round numbers for the weights' scales would make ties common.
OF_BLOCK = {
    "s": np.float32(0.02),
    "t": np.float32(0.05),
    "z": np.int8(-20),
    "unit": np.float32(0.01),
}
OF_BLOCK |= {
    "codes": codes("int8", 4, 4, 3, 3),
    "steps": np.float32([0.002137, 0.001093, 0.003271, 0.004049]),
}
OF_BLOCK |= {"bias": np.int32([50, -700, 0, 9000]), "units": OF_BLOCK["s"] * OF_BLOCK["steps"]}
IMAGE = {"x": np.float32(RNG.normal(size=(1, 4, 8, 8)))}


def test_further_outputs_and_options_change_no_result():
    model = model_of(BLOCK, "float[1,4,8,8] y", IMAGE, OF_BLOCK)
    taps = ["y", "xq", "aq", "mq", "dq", "pq"]
    (plain,) = Runner(convert(model)).run([IMAGE["x"]])
    assert np.array_equal(plain, run_on_onnxruntime(model, [IMAGE["x"]])[0])
    for options in ({"outputs": taps}, {"outputs": ["y", "c", "d"]}, {"optimize": False}):
        assert np.array_equal(Runner(convert(model, **options)).run([IMAGE["x"]])[0], plain)


@pytest.mark.parametrize("npu", ["ethos-u55", "ethos-u85"])
def test_vela_compiles_a_block(npu):
    converted = convert(
        model_of(BLOCK, "float[1,4,8,8] y", IMAGE, OF_BLOCK), target=npu, io="integer"
    )
    assert not converted.notes
    assert operators(converted)["CONV2D"] == 1
    assert not vela.compiled(converted.to_bytes(), npu).problem


def test_an_integer_boundary_quantizes_real_values_with_ties_to_even():
    x = around_each_tie(np.float32(0.25), -9, 9)[:-6]
    constants = {"s": np.float32(0.25), "z": np.int8(3)}
    model = model_of(rounded("x"), "float[N] xr", {"x": x}, constants)
    converted = convert(model, io="integer")
    for port in (*converted.description.inputs, *converted.description.outputs):
        assert (port.source_type, port.scale, port.zero_point) == ("int8", 0.25, 3)
    (got,) = Runner(converted).run([x], real=True)
    assert np.array_equal(got, run_on_onnxruntime(model, [x])[0])


def test_integer_inputs_and_outputs_have_the_scales_that_operators_give_them():
    body = """a = Transpose(x) r = DequantizeLinear(a, s, z) q = QuantizeLinear(r, t, z)
              y = Transpose(q) u = DequantizeLinear(two, s, z) v = DequantizeLinear(two, t, z)"""
    inputs = {"x": codes("uint16", 2, 3), "two": codes("uint16", 2)}
    constants = {"s": np.float32(0.5), "t": np.float32(2), "z": np.uint16(40000)}
    model = model_of(body, "uint16[2,3] y, float[2] u, float[2] v", inputs, constants)
    description = convert(model).description
    found = [(x.scale, x.zero_point) for x in (*description.inputs, description.outputs[0])]
    assert found == [(0.5, 40000), (None, 0), (2, 40000)]


def test_notes_say_what_stays_in_float():
    body = (
        "e = Exp(x)" + rounded("e") + "n = LpNormalization(er) m = LogSoftmax(er)"
        + rounded("m") + "y = Add(mr, n)"
    )  # fmt: skip
    notes = convert(model_of(body, "float[1,4,8,8] y", IMAGE, OF_BLOCK)).notes
    assert [note.split(" (")[0] for note in notes] == [
        "left in float: 1 LpNormalization, 1 Add",
        "left in float: 1 Exp",
        "left in float: 1 LogSoftmax",
    ]
    assert notes[0].endswith("as their results are not quantized")
    assert notes[2].endswith("as LogSoftmax has no integer form on such operands")


def test_a_model_with_only_its_weights_quantized_gets_no_note():
    body = "w = DequantizeLinear<axis=0>(codes, steps) y = Conv(x, w)"
    model = model_of(body, "float[1,4,6,6] y", IMAGE, OF_BLOCK)
    assert not convert(model).notes
    assert_matches_onnxruntime(model, IMAGE["x"])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = QuantizeLinear<axis=2>(x, steps)", InvalidNetworkError, "4 scales .* for axis 2"),
        ("y = QuantizeLinear<axis=7>(x, steps)", InvalidNetworkError, "axis 7 is outside"),
        ("y = QuantizeLinear<block_size=3>(x, steps)", InvalidNetworkError, "in blocks of 3"),
        ("y = QuantizeLinear(x, z)", InvalidNetworkError, "a scale must be a float"),
        ("y = QuantizeLinear<output_dtype=17>(x, s)", UnsupportedError, "float8_e4m3fn"),
        ("y = DequantizeLinear(bias, s, z)", InvalidNetworkError, "the zero point is"),
    ],
)
def test_wrong_parameters_are_named(body, error, message):
    with pytest.raises(error, match=message):
        convert(model_of(body, "uint8[1,4,8,8] y", IMAGE, OF_BLOCK))


def test_a_convolution_before_a_split_is_done_once():
    body = (
        "r = DequantizeLinear(x, s, z) w = DequantizeLinear<axis=0>(codes, steps) c = Conv(r, w)"
        " a, b = Split<axis=1, num_outputs=2>(c)"
        " y = QuantizeLinear(a, t, z) v = QuantizeLinear(b, t, z)"
    )
    result, inputs = "int8[1,2,6,6] y, int8[1,2,6,6] v", {"x": codes("int8", 1, 4, 8, 8)}
    assert_equal(body, result, inputs, OF_BLOCK, target="pro-int")
    assert operators(convert(model_of(body, result, inputs, OF_BLOCK)))["CONV2D"] == 1


@pytest.mark.parametrize("condition", [True, False])
def test_groups_in_a_branch_become_integer(condition):
    body = """y = If(c) <
        then_branch = a () => (int8[9] p) {
            r = DequantizeLinear(x, s, z) e = Tanh(r) p = QuantizeLinear(e, unit, z) },
        else_branch = b () => (int8[9] q) {
            u = DequantizeLinear(x, t, z) m = Mul(u, u) q = QuantizeLinear(m, s, z) }>"""
    inputs = {"x": codes("int8", 9), "c": np.bool_(condition)}
    assert_equal(body, "int8[9] y", inputs, OF_BLOCK, target="pro-int+controlflow")


def test_every_second_channel_is_taken_with_the_channels_last():
    """ONNX Runtime's quantizer leaves a channel shuffle as a Reshape and a Gather."""
    body = (
        "r = DequantizeLinear(x, s, z) w = DequantizeLinear<axis=0>(codes, steps) c = Conv(r, w)"
        + rounded("c", "t")
        + "p = Reshape(cr, pairs) a = Gather<axis=2>(p, one) b = Concat<axis=1>(a, a)"
        + rounded("b", "t")
        + "d = Conv(br, w) y = QuantizeLinear(d, t, z)"
    )
    constants = OF_BLOCK | {"pairs": np.int64([1, 2, 2, 6, 6]), "one": np.int64(1)}
    result, inputs = "int8[1,4,4,4] y", {"x": codes("int8", 1, 4, 8, 8)}
    assert_equal(body, result, inputs, constants)
    assert operators(convert(model_of(body, result, inputs, constants)))["TRANSPOSE"] == 2


def test_codes_that_overflow_float32_give_onnx_runtimes_softmax():
    body = "r = DequantizeLinear(x, huge) p = Softmax(r) y = QuantizeLinear(p, fine, z)"
    inputs = {"x": np.int8([[-128, -128, -128], [0, -128, 0]])}
    constants = {"huge": np.finfo(np.float32).max / np.float32(127.5), "fine": np.float32(1 / 200)}
    assert_equal(body, "uint8[2,3] y", inputs, constants | {"z": np.uint8(0)})


def test_the_largest_of_dequantized_codes_is_found_in_integers():
    body, inputs = "r = DequantizeLinear(x, s) y = ArgMax <axis = 1> (r)", {"x": codes("i1", 4, 9)}
    arguments = body, "int64[4,1] y", inputs, {"s": np.float32(0.1)}
    assert_equal(*arguments)
    assert convert(model_of(*arguments)).profiles == ("PRO-INT",)


@pytest.mark.parametrize(
    "product",
    [
        "r = DequantizeLinear(q, s, z) p = Mul(r, r) pq = QuantizeLinear(p, s, z)",
        "pq = com.microsoft.QLinearMul(q, s, z, q, s, z, s, z)",
    ],
)
def test_a_shape_whose_arithmetic_was_quantized(product):
    body = f"""
        width = Shape <start = 1> (x) real = Cast <to = 1> (width) q = QuantizeLinear(real, s, z)
        {product}
        square = DequantizeLinear(pq, s, z) size = Cast <to = 7> (square) y = Reshape(x, size)
    """
    constants = {"s": np.float32(0.26), "z": np.uint8(5)}
    assert_equal(body, "int8[9] y", {"x": codes(np.int8, 3, 3)}, constants)
