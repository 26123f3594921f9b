"""The default, cheap form of each layer, and the plain one, against TFLite Micro and LiteRT."""

import numpy as np
import pytest

from testkit.cheap_forms import Pairs, assert_as_oracle, every_code, operators, random_codes
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert

ORACLES = [("int8", "micro"), ("int8", "litert"), ("uint8", "litert")]
SCALES = {
    "typical": lambda rng: 0.05 * 2 ** rng.uniform(-2, 2, 3),
    "ties": lambda rng: 2.0 ** rng.integers(-7, -2, 3) * rng.choice([1, 1, 3, 5], 3),
    "decimal": lambda rng: rng.integers(1, 12, 3) / 100,
    "extreme": lambda rng: 2 ** np.array([*rng.uniform(-16, 3, 2), rng.uniform(-12, 6)]),
}
NO_ACTIVATION = {"fused_activation_function": "NONE"}


def quantizations(rng, dtype, style):
    """For two operands and a result. In one case of five, the operands have one scale."""
    scales = SCALES[style](rng)
    scales[1] = scales[0] if rng.random() < 0.2 else scales[1]
    zero_points = [int(rng.choice([-128, 127, 0, *rng.integers(-128, 128, 2)])) for _ in scales]
    offset = {"int8": 0, "uint8": 128}.get(dtype)
    return [
        (scale, 0 if offset is None else zero_point + offset)
        for scale, zero_point in zip(scales, zero_points, strict=True)
    ]


def cases(seed, dtype, count):
    """The generator, the quantizations and the constant operand, if any, in every style."""
    rng = np.random.default_rng(seed)
    for style in SCALES:
        for _ in range(count):
            yield rng, quantizations(rng, dtype, style), rng.choice([0, 1, None, None])


def unary(operator, x, source, result, shape=None, operands=(), **options):
    m = Model()
    inputs = [m.input(x.dtype, x.shape, *source), *map(m.constant, operands)]
    y = m.tensor(x.dtype, x.shape if shape is None else shape, *result)
    return m.output(m.op(operator, inputs, y, **options))


@pytest.mark.parametrize(("dtype", "oracle"), ORACLES)
def test_addition_on_every_pair(dtype, oracle):
    m = Pairs()
    for rng, scales, constant in cases(len(dtype + oracle), dtype, 4):
        activation = rng.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
        operator = rng.choice(["ADD", "SUB"])
        m.pair(operator, dtype, *scales, constant, fused_activation_function=activation)
    assert_as_oracle(m, m.arrays, oracle)


def test_addition_keeps_the_long_form_only_where_it_must():
    lengths = {style: [] for style in ("typical", "decimal")}
    rng = np.random.default_rng(0)
    for style, found in lengths.items():
        for _ in range(12):
            m = Pairs().pair("ADD", "int8", *quantizations(rng, "int8", style), **NO_ACTIVATION)
            found.append(len(operators(m)))
            if found[-1] > 4:
                assert_as_oracle(m, m.arrays, targets=["all"])
    assert set(lengths["typical"]) == {4}
    assert set(lengths["decimal"]) == {4, 5}


@pytest.mark.parametrize("oracle", ["micro", "litert"])
def test_int16_addition_on_every_code_of_each_operand(oracle):
    m, codes = Pairs(), every_code("int16")
    for rng, scales, _ in cases(len(oracle), "int16", 1):
        operands = [m.operand(rng.permutation(codes), *scale) for scale in scales[:2]]
        y = m.tensor("int16", codes.shape, max(scales[0][0], scales[1][0]) * rng.uniform(0.5, 2))
        m.output(m.op(rng.choice(["ADD", "SUB"]), operands, y, pot_scale_int16=False))
    assert_as_oracle(m, m.arrays, oracle)


def test_squared_difference_on_every_pair():
    m = Pairs()
    for _, (left, right, (_, zero_point)), constant in cases(1, "int8", 3):
        scale = 40 * max(left[0], right[0]) ** 2
        m.pair("SQUARED_DIFFERENCE", "int8", left, right, (scale, zero_point), constant)
    assert_as_oracle(m, m.arrays)


@pytest.mark.parametrize("operator", ["GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"])
def test_ordering_on_every_pair(operator):
    m = Pairs()
    for _, (left, right, _), constant in cases(len(operator), "int8", 3):
        if max(left[0], right[0]) < 1:  # TFLite takes no others
            m.pair(operator, "int8", left, right, None, constant)
    m.pair(operator, "int8", (0.1, 3), (0.1, 3), None)
    assert_as_oracle(m, m.arrays, targets=["all"])
    assert "RESCALE" in operators(m)


@pytest.mark.parametrize(("dtype", "oracle"), ORACLES[::2])
def test_maximum_and_minimum_on_every_pair(dtype, oracle):
    m, same = Pairs(), (0.1, 7)
    for operator, constant in (("MAXIMUM", None), ("MINIMUM", None), ("MAXIMUM", 1)):
        m.pair(operator, dtype, same, same, same, constant)
    assert_as_oracle(m, m.arrays, oracle)
    assert "CAST" not in operators(m)


@pytest.mark.parametrize(("dtype", "oracle"), ORACLES[::2])
def test_prelu_on_every_pair(dtype, oracle):
    m = Pairs()
    for rng, (x, alpha, y), constant in cases(2, dtype, 2):
        codes, y = every_code(dtype), (max(y[0], x[0] / 500), y[1])
        slopes = codes if constant is None or constant else np.repeat(rng.choice(codes), 256)
        operands = [
            m.operand(np.repeat(codes[:, None], 256, 1), *x),
            m.operand(slopes, min(alpha[0], 0.1), alpha[1], constant=constant is not None),
        ]
        m.output(m.op("PRELU", operands, m.tensor(dtype, (256, 256), *y)))
    assert_as_oracle(m, m.arrays, oracle)


@pytest.mark.parametrize(
    ("slope", "scale"), [(0.1, 0.001), (0.25, 0.0007), (0, 0.003), (1.5, 0.002)]
)
def test_int16_leaky_relu_on_every_code(slope, scale):
    x = every_code("int16")
    m = unary("LEAKY_RELU", x, (0.001,), (scale,), alpha=slope)
    assert_as_oracle(m, [x])
    assert ("CAST" in operators(m)) == (slope > 1)


def test_int16_abs_on_every_code():
    x = every_code("int16")
    assert_as_oracle(unary("ABS", x, (0.001,), (0.0013,)), [x])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 7, 7, 48), [1, 2]),  # one kernel
        ((2, 9, 11, 3), [1, 2]),  # a partial sum for each column
        ((1, 70, 3, 5), [1, 2]),  # five partial sums, of channels that fill no block
        ((1, 197, 24), [1]),  # a prime
        ((3, 9, 8), [1]),  # a kernel of one row
        ((2, 4099, 2), [1]),  # too long for that
        ((2, 6, 5, 7), [2, 3]),  # the last axes
        ((2, 3, 33), [2]),
        ((4, 3, 5, 8), [0, 2]),  # axes that are apart
        ((4, 3, 1, 6), [0, 2, 3]),
        ((1, 1, 9), [0, 1]),  # nothing to add
    ],
)
@pytest.mark.parametrize(("dtype", "oracle"), [*ORACLES[::2], ("int16", "litert")])
def test_mean_and_sum(shape, axes, dtype, oracle):
    rng, m = np.random.default_rng(shape), Pairs()
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    count, codes = np.prod(shape) // np.prod(kept), every_code(dtype)
    zero_point = {"int8": -5, "uint8": 133}.get(dtype, 0)
    for operator, values, scale in (
        ("MEAN", random_codes(rng, dtype, shape), 1.5 / count**0.5),
        ("SUM", random_codes(rng, dtype, shape), 1.3 * count**0.5),
        ("MEAN", np.full(shape, codes[0]), 1.1),
    ):
        operands = [m.operand(values, 0.01, zero_point), m.constant(axes)]
        y = m.tensor(dtype, kept, 0.01 * scale, zero_point)
        m.output(m.op(operator, operands, y, keep_dims=False))
    assert_as_oracle(m, m.arrays, oracle)


def test_a_global_mean_is_one_convolution():
    m = unary("MEAN", np.zeros((1, 7, 7, 64), np.int8), (0.1,), (0.02,), (1, 64), [[1, 2]])
    assert operators(m) == ["RESHAPE", "DEPTHWISE_CONV2D", "RESCALE", "RESHAPE"]
    assert operators(m, optimize=False)[:3] == ["RESCALE", "REDUCE_SUM", "REDUCE_SUM"]


@pytest.mark.parametrize("operator", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize(("dtype", "oracle"), [*ORACLES[::2], ("int16", "micro")])
def test_global_pooling(operator, dtype, oracle):
    x = random_codes(np.random.default_rng(0), dtype, (1, 2, 3, 208))
    window = {"filter_height": 2, "filter_width": 3, "stride_h": 2, "stride_w": 3}
    m = unary(operator, x, (0.1,), (0.1,), (1, 1, 1, 208), padding="VALID", **window)
    assert_as_oracle(m, [x], oracle, ["all", "ethos-u55"])
    assert "RESHAPE" in operators(m)


def test_a_pool_is_not_reshaped_if_its_input_is_shared():
    m = Model()
    x = m.input("int8", (1, 2, 2, 32), 0.1)
    window = {"filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
    mean = m.op("AVERAGE_POOL_2D", [x], m.like(x, (1, 1, 1, 32)), padding="VALID", **window)
    m.output(m.op("MUL", [x, mean], m.like(x), **NO_ACTIVATION))
    assert "RESHAPE" not in operators(m)


@pytest.mark.parametrize(("zero_point", "count"), [(3, 1), (4, 2)])
def test_quantizing_uint8_to_the_same_int8_adds_nothing(zero_point, count):
    m = Model()
    x = m.op(
        "QUANTIZE", [m.input("uint8", (256,), 0.1, 131)], m.tensor("int8", (256,), 0.1, zero_point)
    )
    m.output(m.op("RESHAPE", [x, m.constant([16, 16])], m.like(x, (16, 16))))
    assert_as_oracle(m, [every_code("uint8")], "litert")
    assert operators(m).count("RESCALE") == count


def test_a_requantizing_stays_next_to_its_concatenation():
    m = Model()
    x = m.input("int8", (1, 2, 2, 4), 0.1)
    flat = m.op("RESHAPE", [x, m.constant([1, 16])], m.like(x, (1, 16)))
    parts = [m.op("QUANTIZE", [flat], m.tensor("int8", (1, 16), 0.3)), m.input("int8", (1, 4), 0.3)]
    m.output(m.op("CONCATENATION", parts, m.tensor("int8", (1, 20), 0.3), axis=1))
    assert operators(m) == ["RESHAPE", "RESCALE", "CONCAT"]


@pytest.mark.parametrize("shape", [(1, 5), (2, 1001), (3, 8, 7), (4, 16, 80), (67, 67), (2, 4100)])
@pytest.mark.parametrize(
    ("operator", "dtype", "result"),
    [
        ("SOFTMAX", "int8", ("int8", 2**-8, -128)),
        ("SOFTMAX", "int8", ("int16", 2**-16, -32768)),
        ("SOFTMAX", "int16", ("int16", 2**-15, 0)),
        ("LOG_SOFTMAX", "int8", ("int8", 2**-4, 127)),
    ],
)
def test_softmax(shape, operator, dtype, result):
    rng, m = np.random.default_rng(shape), Pairs()
    options = {"beta": 1.0} if operator == "SOFTMAX" else {}
    for scale in (0.09, 0.9) if shape[-1] > 500 else (0.004, 0.3):  # TFLite stops at sums of 512
        x = m.operand(random_codes(rng, dtype, shape), scale / (256 if dtype == "int16" else 1))
        m.output(m.op(operator, [x], m.tensor(result[0], shape, *result[1:]), **options))
    targets = ["all", "pro-int"] if dtype == "int16" else ["ethos-u55", "pro-int"]
    assert_as_oracle(m, m.arrays, targets=targets)


def test_softmax_of_a_sum_too_large_for_tflite_is_the_quotient():
    x = np.full((3, 1200), -128, np.int8)
    for row, count in enumerate((300, 520, 1200)):
        x[row, :count] = 127
    m = unary("SOFTMAX", x, (0.5,), (2**-8, -128), beta=1.0)
    (y,) = Runner(convert(m.to_bytes()), engine="numpy").run([x])
    assert y[:, 0].tolist() == [-127, -128, -128]  # 256 / count, rounded
    assert (y[:, -1] == -128).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "oracle"), [("int8", "micro"), ("int8", "litert")])
def test_a_constant_matrix_is_a_convolution(dtype, oracle, transposed):
    rng, m = np.random.default_rng(0), Pairs()
    x = m.operand(random_codes(rng, dtype, (2, 6, 9)), 0.1, 4)
    weights = random_codes(rng, "int8", (1, 5, 9) if transposed else (1, 9, 5))
    operands = [x, m.operand(weights, 0.01, -3, constant=True)]
    m.output(m.op("BATCH_MATMUL", operands, m.tensor(dtype, (2, 6, 5), 0.25, 1), adj_y=transposed))
    assert_as_oracle(m, m.arrays, oracle)
    assert "CONV2D" in operators(m)
    assert "MATMUL" in operators(m, optimize=False)
