"""Cases that random inputs rarely reach, each against the oracle that defines it."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import at_boundary
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.verifier.oracles import Oracle

BOTH = ("micro", "litert")


def ours(model, inputs, match):
    data, arrays = convert(model.to_bytes(), match=match).to_bytes(), map(at_boundary, inputs)
    (result,) = Runner(data, engine="numpy").run(inputs)
    np.testing.assert_array_equal(at_boundary(result), run_on_arm(data, list(arrays))[0])
    return result


def assert_exact(model, inputs, matches=BOTH):
    for match in matches:
        (expected,) = Oracle(match, model.to_bytes()).run(inputs)
        got = ours(model, inputs, match)
        np.testing.assert_array_equal(at_boundary(got), at_boundary(expected), match)


def unary(operator, x, source, result, **options):
    m = Model()
    tensors = m.input(x.dtype, x.shape, *source), m.tensor(result[0], x.shape, *result[1:])
    return m.output(m.op(operator, tensors[:1], tensors[1], **options))


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def dense(x, weights, bias, scales, zero_point=0, weight_zero_point=0):
    """A FULLY_CONNECTED with scales for its input, weights and output."""
    m = Model()
    operands = [
        m.input(x.dtype, x.shape, scales[0]),
        m.constant(weights, None, scales[1], weight_zero_point),
        m.constant(bias, None, np.multiply(scales[0], scales[1])),
    ]
    y = m.tensor(x.dtype, (len(x), len(weights)), scales[2], zero_point)
    return m.output(m.op("FULLY_CONNECTED", operands, y, keep_num_dims=False))


@pytest.mark.parametrize("output_scale", [4, 3, 6, 10, 14, 98, 0.3])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_fully_connected_at_every_tie(dtype, output_scale):
    x = every(dtype)[:, None][:: 1 if dtype == "int8" else 7]
    weights, bias = (
        np.int8([[1], [3], [-7]]),
        np.array([0, 100, -5], "i4" if dtype == "int8" else "i8"),
    )
    assert_exact(dense(x, weights, bias, (1, [0.5, 1, 0.25], output_scale)), [x])


def test_fully_connected_where_no_31_bit_multiplier_will_do():
    """Sums of many millions, placed on the steps by the bias."""
    rng, x = np.random.default_rng(0), every("int8")[:, None]
    scales = np.float32(rng.uniform(1e-7, 2e-7, 64)).astype(float)
    bias = np.int32((rng.integers(-120, 120, 64) + 0.5) / scales)
    assert_exact(dense(x, np.ones((64, 1), np.int8), bias, (1, scales, 1), 3), [x])


def test_int16_sums_past_32_bits():
    x, weights = np.full((2, 2048), 32767, np.int16), np.full((2, 2048), 127, np.int8)
    x[1], weights[1] = -32768, -127
    assert_exact(dense(x, weights, np.int64([2**33, -5]), (1e-3, 1e-3, 0.7)), [x])


def test_weights_with_a_zero_point():
    x, weights = every("int8").reshape(-1, 4), np.int8([[-128, 127, 3, 0], [9, 9, 9, 9]])
    assert_exact(dense(x, weights, np.int32([5, -5]), (0.1, 0.01, 0.2), 0, 9), [x])


def test_scales_are_multiplied_in_float64():
    """Sums on which a float32 product of the scales would round the other way."""
    sums, found = np.arange(-250_000, 250_000), 0
    for scales in np.float32(np.random.default_rng(0).uniform(0.01, 0.05, (12, 3))).astype(float):
        a, b, c = scales * [1, 1, 64]
        double, single = (scale32(product / c) for product in (a * b, float(np.float32(a * b))))
        telling = sums[apply_scaling(sums, double) != apply_scaling(sums, single)]
        if telling.size:
            found, x = found + 1, np.zeros((1, 1), np.int8)
            assert_exact(
                dense(x, np.ones((telling.size, 1), "i1"), np.int32(telling), (a, b, c)), [x]
            )
    assert found


@pytest.mark.parametrize("operator", ["RELU", "ABS", "LEAKY_RELU", "QUANTIZE"])
def test_every_int16_code(operator):
    x, options = every("int16"), {"alpha": 0.3} if operator == "LEAKY_RELU" else {}
    assert_exact(unary(operator, x, (1.216e-4,), ("int16", 1.061e-4), **options), [x])


@pytest.mark.parametrize("scale", [2**-12, 2**-11, 1e-4, 0.003, 1.5, 16.93])
@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH"])
def test_int16_sigmoids_on_every_code(operator, scale):
    x = every("int16")
    assert_exact(unary(operator, x, (scale,), ("int16", 2**-15)), [x])


@pytest.mark.parametrize("scale", [1e-5, 0.02, 0.0625, 1.7, 3, 5])
def test_int8_sigmoids_on_every_code(scale):
    x = every("int8")
    assert_exact(unary("LOGISTIC", x, (scale, 7), ("int8", 2**-8, -128)), [x])
    assert_exact(unary("TANH", x, (scale, -7), ("int8", 2**-7, 0)), [x])


def test_logistic_of_zero_is_a_half_where_micro_says_otherwise():
    x = np.int8([-1, 0, 1])
    model = unary("LOGISTIC", x, (20, 0), ("int8", 2**-8, -128))
    assert Oracle("micro", model.to_bytes()).run([x])[0].tolist() == [-128, -128, 127]
    assert ours(model, [x], "micro").tolist() == [-128, 0, 127]


def test_hard_swish_where_the_oracles_part():
    x = every("int8")
    model = unary("HARD_SWISH", x, (0.06071467325091362,), ("int8", 0.0417356863617897, -100))
    assert_exact(model, [x])
    assert (ours(model, [x], "micro") != ours(model, [x], "litert")).any()


@pytest.mark.parametrize("scale", [0.05, 0.1, 1 / 3, 2**-7, 7.3e-6])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -3), ("uint8", 200), ("int16", 0)])
def test_quantize_on_each_side_of_every_step(dtype, zero_point, scale):
    ties = np.float32((every(dtype)[:: 11 if dtype == "int16" else 1] + 0.5 - zero_point) * scale)
    x = (ties.view(np.int32)[:, None] + np.arange(-3, 4, dtype=np.int32)).view(np.float32)
    assert_exact(unary("QUANTIZE", x, (), (dtype, scale, zero_point)), [x], ["litert"])


@pytest.mark.parametrize("match", BOTH)
def test_quantize_saturates(match):
    x = np.float32([1e3, 1e10, 3e38, np.inf, -1e3, -1e10, -np.inf])
    model = unary("QUANTIZE", x, (), ("int8", 0.01, 5))
    assert ours(model, [x], match).tolist() == [127] * 4 + [-128] * 3


@pytest.mark.parametrize("depth", [600, 5000, 70_000])
def test_softmax_of_long_rows(depth):
    """The oracles stop once the exponentials add up to 512; the result must still be right."""
    x = np.full((3, depth), -128, np.int8)
    x[0, 3], x[1, :4] = 127, 127
    got = ours(unary("SOFTMAX", x, (0.1,), ("int8", 2**-8, -128), beta=1.0), [x], "micro")
    expected = np.full_like(x, -128)
    expected[0, 3], expected[1, :4] = 127, -64
    np.testing.assert_array_equal(got, expected)


def test_average_of_a_very_large_int16_window():
    m, x = Model(), np.full((1, 160, 160, 4), 32767, np.int16)
    x[0, :80, :, 1], x[..., 2], x[0, :80, :, 3] = 32766, -32768, -32768
    x[0, 0, 0, 1] = 32765  # one step below the tie
    window = {"filter_height": 160, "filter_width": 160, "stride_h": 1, "stride_w": 1}
    y = m.tensor("int16", (1, 1, 1, 4), 0.1)
    m.output(
        m.op("AVERAGE_POOL_2D", [m.input("int16", x.shape, 0.1)], y, padding="VALID", **window)
    )
    assert_exact(m, [x])


def test_floor_of_a_quotient_that_is_whole():
    m, y = Model(), np.arange(1, 2000, dtype=np.float32)
    operands = [m.input("float32", y.shape) for _ in range(2)]
    quotient = m.op("DIV", operands, m.like(operands[0]))
    assert_exact(m.output(m.op("FLOOR", [quotient], m.like(quotient))), [7 * y, y])


def test_pow_at_its_edges():
    edges = np.float32([0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan])
    m, (x, y) = Model(), np.meshgrid(edges, edges)
    operands = [m.input("float32", x.shape) for _ in range(2)]
    data = convert(m.output(m.op("POW", operands, m.like(operands[0]))).to_bytes()).to_bytes()
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), y)
    expected[(x == -np.inf) & (y == 0.5)] = np.inf  # C's pow, where NumPy may take a square root
    np.testing.assert_allclose(Runner(data).run([x, y])[0], expected, rtol=1e-6)


def test_a_wide_concatenation_stays_within_the_level():
    m, x = Model(), np.float32([[1, 2]])
    part = m.input("float32", x.shape)
    m.output(m.op("CONCATENATION", [part] * 200, m.like(part, (1, 400)), axis=1))
    assert_exact(m, [x], ["litert"])


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 128)])
def test_int16_product_into_8_bits(dtype, zero_point):
    m, inputs = Model(), [every("int16"), np.random.default_rng(0).permutation(every("int16"))]
    operands = [m.input("int16", x.shape, 2**-15) for x in inputs]
    m.output(m.op("MUL", operands, m.tensor(dtype, inputs[0].shape, 2**-7, zero_point)))
    assert_exact(m, inputs, ["litert"])


def test_fully_connected_with_int16_weights():
    x, weights = np.random.default_rng(0).integers(-32768, 32768, (2, 40, 300), np.int16)
    assert_exact(dense(x, weights, np.arange(40) << 27, (1e-3, 1e-4, 0.3)), [x], ["litert"])


def test_a_convolution_subtracts_its_weights_zero_point():
    """The oracles refuse or ignore it for int8."""
    m, x = Model(), np.int8([[[[10], [20]]]])
    operands = [m.input("int8", x.shape, 1), m.constant([[[[7]]]], "int8", 1, 5)]
    m.output(m.op("CONV_2D", operands, m.tensor("int8", x.shape, 1), stride_h=1, stride_w=1))
    assert ours(m, [x], "micro").ravel().tolist() == [20, 40]


def test_an_int16_result_past_int32_saturates():
    x = np.int16([[32767] * 8, [-32768] * 8, [0] * 7 + [1]])
    model = dense(x, np.full((1, 8), 127, np.int8), np.int64([0]), (1, 1, 1 / 128))
    for match in BOTH:
        assert ours(model, [x], match).ravel().tolist() == [32767, -32768, 127 * 128]


def test_an_int16_matrix_product_past_int32_saturates():
    m, x = Model(), np.int16([[32767] * 4, [-32768] * 4, [0, 0, 0, 1]])
    operands = [m.input("int16", x.shape, 1), m.constant([[32767]] * 3 + [[5]], "int16", 1)]
    m.output(m.op("BATCH_MATMUL", operands, m.tensor("int16", (3, 1), 0.25), adj_x=False))
    assert ours(m, [x], "litert").ravel().tolist() == [32767, -32768, 20]
