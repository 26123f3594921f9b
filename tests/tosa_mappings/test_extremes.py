"""Infinities and NaNs in a .tflite, and the oracles' faults that the random models avoid."""

import numpy as np
import pytest

import tosa_lower
from testkit.differential import difference, oracle_stream, runner_stream
from testkit.tflite_builder import Model
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.tosa_ir import Op

NAN, INF, LARGEST = np.nan, np.inf, float(np.finfo(np.float32).max)
ROWS = np.float32([[NAN, 1, 2], [1, NAN, 2], [2, 1, NAN], [NAN] * 3, [-INF] * 3, [NAN, INF, -INF]])
WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def apply(m, operator, x, *constants, **options):
    operands = [c if hasattr(c, "raw") else m.constant(c, "float32") for c in constants]
    return m.op(operator, [x, *operands], m.like(x), **options)


def convolved(m, x, activation="NONE"):
    options = {**WINDOW, "fused_activation_function": activation}
    return apply(m, "CONV_2D", x, np.eye(2).reshape(2, 1, 1, 2) * 2, [0, 0], **options)


def assert_follows_the_oracles(m, *inputs):
    """Each mode equals its own oracle. The result is that of the default."""
    model, stream = m.to_bytes(), [[np.float32(x) for x in inputs]]
    for mode in ("litert", "micro"):
        found = runner_stream(tosa_lower.convert(model, match=mode), stream)
        assert not difference(found, oracle_stream(mode, model, stream))
    return found[0][0]


def count(m, op):
    return sum(each.op is op for each in tosa_lower.convert(m.to_bytes()).graph.main.operators)


def test_softplus_stays_finite():
    m = Model()
    m.output(apply(m, "LOG", apply(m, "ADD", apply(m, "EXP", m.input("float32", [2])), 1)))
    assert assert_follows_the_oracles(m, [0, 100])[1] == pytest.approx(88.7228)


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_row_that_a_mask_hides_entirely_is_uniform(is_constant):
    m, mask = Model(), np.float32([[[[0, -INF], [-INF, -INF]]]])
    scores = convolved(m, m.input("float32", mask.shape))
    masked = apply(m, "ADD", scores, mask if is_constant else m.input("float32", mask.shape))
    m.output(apply(m, "SOFTMAX", masked, beta=1.0))
    inputs = [np.ones(mask.shape)] if is_constant else [np.ones(mask.shape), mask]
    assert assert_follows_the_oracles(m, *inputs).ravel().tolist() == [1, 0, 0.5, 0.5]


@pytest.mark.parametrize(
    ("operator", "constants", "value"),
    [("EXP", [], 100), ("LOG", [], 0), ("RSQRT", [], 0), ("MUL", [1e35], 1e5), ("DIV", [0], 1)],
)
def test_an_infinity_made_inside_a_network_is_clamped_by_each_later_layer(
    operator, constants, value
):
    m = Model()
    x = apply(m, operator, convolved(m, m.input("float32", (1, 1, 1, 2))), *constants)
    x = apply(m, "MUL", apply(m, "NEG", x), [1, 0.25])
    m.output(convolved(m, convolved(m, x)))
    assert abs(assert_follows_the_oracles(m, np.full(x.shape, value))).max() == LARGEST


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("exponent", [1, 2, 3, 1.000002, 2.999998, 2.0001, 0, -2, 2.0**31, NAN])
def test_a_whole_power_is_clamped_as_litert_clamps_it(exponent, is_constant):
    m, inputs = Model(), [np.float32([-INF, -1e30, -2, 0, 0.5, 1e30, INF, NAN])]
    x = m.input("float32", [8])
    if not is_constant:
        inputs.append(np.array(exponent, np.float32))
    m.output(apply(m, "POW", x, exponent if is_constant else m.input("float32", ())))
    found = runner_stream(tosa_lower.convert(m.to_bytes()), [inputs])
    assert not difference(found, oracle_stream("litert", m.to_bytes(), [inputs]))


def test_a_folded_sum_is_clamped():
    m = Model()
    m.output(apply(m, "MINIMUM", m.input("float32", [1]), apply(m, "ADD", m.constant([INF]), 1)))
    assert assert_follows_the_oracles(m, [INF]) == LARGEST


def test_an_ordinary_network_gains_no_operator():
    m = Model()
    x = convolved(m, m.input("float32", (1, 2, 2, 2)), "RELU")
    for _ in range(30):  # residual blocks, each normalized by its own magnitude
        variance = apply(m, "ADD", apply(m, "MUL", x, x), 1e-12)
        normalized = apply(m, "MUL", x, apply(m, "RSQRT", variance))
        x = apply(m, "ADD", normalized, convolved(m, normalized))
        x = apply(m, "MAX_POOL_2D", x, filter_height=2, filter_width=2, **WINDOW)
    m.output(x)
    assert (count(m, Op.CLAMP), count(m, Op.SELECT)) == (1, 0)


def test_a_bounded_function_stops_an_infinity():
    m = Model()
    m.output(apply(m, "MUL", apply(m, "TANH", apply(m, "EXP", m.input("float32", [2]))), 2))
    assert count(m, Op.CLAMP) == 0


def test_a_network_built_by_hand_keeps_its_infinities():
    network = Network()
    x = network.input("x", TensorInfo([1], DataType.FLOAT32))
    network.output("y", network.add(layers.Addition(), x, x))
    assert runner_stream(tosa_lower.convert(network), [[np.float32([LARGEST])]]) == [[INF]]


@pytest.mark.parametrize("operator", ["MAXIMUM", "MINIMUM"])
def test_a_maximum_passes_over_a_nan_only_in_its_first_operand(operator):
    m = Model()
    m.output(apply(m, operator, m.input("float32", [2]), m.input("float32", [2])))
    np.testing.assert_array_equal(assert_follows_the_oracles(m, [NAN, 1], [1, NAN]), [1, NAN])


@pytest.mark.parametrize(
    ("operator", "dtype", "expected"),
    [
        ("REDUCE_MAX", "float32", [2, 2, 2, -LARGEST, -LARGEST, INF]),
        ("REDUCE_MIN", "float32", [1, 1, 1, LARGEST, -INF, -INF]),
        ("ARG_MAX", "int32", [0, 2, 0, 0, 0, 0]),
        ("ARG_MIN", "int32", [0, 0, 1, 0, 0, 0]),
    ],
)
def test_a_search_passes_over_nans(operator, dtype, expected):
    m = Model()
    options = {"output_type": dtype} if dtype == "int32" else {"keep_dims": False}
    operands = [m.input("float32", ROWS.shape), m.constant(1)]
    m.output(m.op(operator, operands, m.tensor(dtype, ROWS.shape[:1]), **options))
    assert assert_follows_the_oracles(m, ROWS).tolist() == expected


def test_a_maximum_pool_passes_over_nans():
    m = Model()
    x = m.input("float32", (1, *ROWS.shape, 1))
    m.output(apply(m, "MAX_POOL_2D", x, filter_height=1, filter_width=3, **WINDOW))
    assert np.isfinite(assert_follows_the_oracles(m, ROWS.reshape(x.shape))).all()


def test_a_fused_tanh_is_applied_with_a_note_though_the_oracles_leave_it_out():
    m, stream = Model(), [[np.float32([1])]]
    m.output(apply(m, "ADD", m.input("float32", [1]), 1, fused_activation_function="TANH"))
    converted = tosa_lower.convert(m.to_bytes())
    assert runner_stream(converted, stream)[0][0] == pytest.approx(np.tanh(2))
    assert "fused TANH is applied" in converted.notes[0]
    for oracle in ("litert", "micro"):
        assert oracle_stream(oracle, m.to_bytes(), stream) == [[2]]


def test_an_int16_alpha_is_read_as_int16_though_litert_reads_its_bytes():
    def prelu(alpha):
        m = Model()
        x = m.input("int16", [4], 0.5)
        return m.output(m.op("PRELU", [x, m.constant(alpha, None, 2**-15)], m.like(x))).to_bytes()

    alpha, stream = np.int16([16384, 8192, -4096, 512]), [[np.full(4, -6400, np.int16)]]
    [[result]] = runner_stream(tosa_lower.convert(prelu(alpha)), stream)
    assert result.tolist() == [-3200, -1600, 800, -100]
    of_bytes = oracle_stream("litert", prelu(alpha.view(np.int8)[:4]), stream)
    assert not difference(oracle_stream("litert", prelu(alpha), stream), of_bytes)
