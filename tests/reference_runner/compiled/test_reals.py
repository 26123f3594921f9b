"""The compiled engine's fp32 and int16 kernels, against Arm's reference model and Python's math.

Small whole numbers make every order of a float sum give the same bits.
"""

import math

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.evaluation import (
    assert_equals_arm,
    assert_same,
    codes,
    evaluate,
    graph_of,
    unpredictable,
)
from tosa_lower import Runner, serializer
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.reference_runner.compiled.fusion import Compiler
from tosa_lower.reference_runner.schedule import schedule
from tosa_lower.tosa_ir import DType


def whole(rng, *shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


def kernels_of(build, *arrays):
    main = graph_of(build, *arrays).main
    ((segment, _),) = schedule(main, main.outputs, Compiler(threads=1)).steps
    return [variant.function.__name__ for variant in segment.program.kernels]


def random_window(seed, dtype):
    """A convolution or matrix product whose sizes fall on both sides of the tiles' edges."""
    rng, is_real = np.random.default_rng(seed), dtype == np.float32

    def draw(*shape, kind=dtype):
        return whole(rng, *shape) if is_real else codes(rng, shape, kind)

    channels, columns = (int(rng.choice([1, 3, 8, 9, 20, 33, 70])) for _ in range(2))
    batch, height, width, down, across = rng.integers(1, (3, 9, 9, 4, 4)).tolist()
    if seed % 5 == 0:
        return (lambda b, x, y: b.matmul(x, y)), [
            draw(batch, height * down, channels),
            draw(batch, channels, columns),
        ]
    method, shape, options = "conv2d", (columns, down, across, channels), {}
    x, pad = draw(batch, height, width, channels), [down - 1, 0, 0, across - 1]
    if seed % 5 == 1:
        multiplier = int(rng.integers(1, 3))
        method, shape = "depthwise_conv2d", (down, across, channels, multiplier)
        columns = channels * multiplier
    if seed % 5 == 2:
        method, options = "transpose_conv2d", {"stride": rng.integers(1, 4, 2).tolist()}
    elif seed % 5 == 3:
        x, method, shape = x[None], "conv3d", (columns, 1, *shape[1:])
        options = {"pad": [0, 0, *pad]}
    else:
        options = {"pad": [2 * n for n in pad], "dilation": (2, 2)}
    weights = draw(*shape, kind=np.int8)
    bias = whole(rng, columns) if is_real else rng.integers(-(1 << 39), 1 << 39, columns)

    def build(b, x):
        biases = b.const(bias, DType.FP32 if is_real else DType.INT48)
        zero_point = 0 if is_real else -128
        return getattr(b, method)(x, b.const(weights), biases, weight_zp=zero_point, **options)

    return build, [x]


def assert_sums_equal_arms(seed, dtype):
    build, inputs = random_window(seed, dtype)
    assert "window" in kernels_of(build, *inputs)
    if dtype == np.float32:
        assert_equals_arm(build, *inputs)
        return

    def both(b, *xs):
        sums = build(b, *xs)
        return b.rescale(sums, DType.INT32, 1, 10, scale32=False), sums

    # Arm's model gives out no int48, so only the NumPy engine sees the lowest bits.
    data = serializer.to_bytes(graph_of(lambda b, *xs: both(b, *xs)[0], *inputs))
    assert_same(evaluate(both, *inputs)[:1], run_on_arm(data, inputs))


@pytest.mark.parametrize("seed", range(40))
def test_sums_of_products_equal_arms(seed):
    assert_sums_equal_arms(seed, np.int16 if seed % 2 else np.float32)


@pytest.mark.parametrize("processor", ["avx512", "neon"])
def test_other_processors_shapes_equal_arms(processor, monkeypatch):
    monkeypatch.setenv("TOSA_LOWER_PROCESSOR", processor)
    for seed in range(40, 45):
        assert_sums_equal_arms(seed, np.int16 if seed % 2 else np.float32)


def test_the_greatest_int16_sums_are_exact():
    x = np.full((1, 2, 70_000), -32768, np.int16)
    (sums,) = evaluate(lambda b, x, y: b.matmul(x, y), x, x.transpose(0, 2, 1).copy())
    assert (sums == 70_000 << 30).all()


@pytest.mark.parametrize("columns", [3, 20])
def test_what_follows_a_convolution_is_done_in_its_kernel(columns):
    rng = np.random.default_rng(0)
    weights, slopes = whole(rng, columns, 1, 1, 5), whole(rng, 1, 1, 1, columns)

    def build(b, x, residual, by_row):
        sums = b.add(b.conv2d(x, b.const(weights), b.const(slopes.ravel())), residual)
        zero = b.const(np.zeros((1, 1, 1, 1), np.float32))
        prelu = b.select(b.greater_equal(sums, zero), sums, b.mul(sums, b.const(slopes)))
        return b.clamp(b.sub(prelu, by_row), -50.0, 60.0), sums

    inputs = whole(rng, 1, 7, 9, 5), whole(rng, 1, 7, 9, columns), whole(rng, 1, 7, 9, 1)
    inputs[1][0, 0, :3, 0] = np.nan, np.inf, -np.inf
    assert kernels_of(build, *inputs) == ["window"]
    assert_equals_arm(build, *inputs)


def test_an_operand_that_is_made_later_is_waited_for():
    rng = np.random.default_rng(0)
    weights, bias = whole(rng, 8, 1, 1, 8), whole(rng, 8)

    def build(b, x):
        first = b.conv2d(x, b.const(weights), b.const(bias))
        return b.add(b.abs(first), b.conv2d(first, b.const(weights), b.const(bias)))

    x = whole(rng, 1, 5, 5, 8)
    assert kernels_of(build, x) == ["window", "window"]
    assert_equals_arm(build, x)


@pytest.mark.parametrize("shift", [30, 2])
def test_an_int48_is_rescaled_in_the_kernel(shift):
    rng = np.random.default_rng(0)
    weights, x = codes(rng, (5, 3, 3, 4)), codes(rng, (1, 6, 6, 4), np.int16)

    def build(b, x):
        sums = b.conv2d(x, b.const(weights), b.const([1 << 33], DType.INT48))
        return b.rescale(sums, DType.INT16, [9, 1, 0, 999, 32767], [shift] * 5, scale32=False)

    assert kernels_of(build, x) == ["widen", "window"]
    if shift == 30:
        assert_equals_arm(build, x)
    else:
        assert "overflows int32" in unpredictable(build, x)


def test_an_infinite_weight_is_not_multiplied_by_padding():
    weights = np.array([np.inf, 1], np.float32).reshape(2, 1, 1, 1)

    def build(b, x):
        return b.depthwise_conv2d(x, b.const(weights), b.const([0.0]), pad=[1, 0, 0, 0])

    assert evaluate(build, np.ones((1, 2, 1, 1), np.float32))[0].ravel().tolist() == [1, np.inf]


@pytest.mark.parametrize("channels", [1, 21])
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pools_equal_arms(name, channels):
    x = whole(np.random.default_rng(0), 2, 7, 7, channels) * 36 - 720  # every mean is whole
    x[0, 0, 0, 0], x[1, 3, 3, -1] = np.nan, np.inf
    window = {"kernel": (3, 3), "stride": (2, 2), "pad": [1] * 4}
    assert_equals_arm(lambda b, x: getattr(b, name)(x, **window), x)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("name", ["reduce_sum", "reduce_max", "reduce_min"])
def test_reductions_equal_arms(name, axis):
    x = whole(np.random.default_rng(0), 3, 16, 21)
    x[0, 0, 20], x[1, 5, 0], x[2, 9, 3] = np.nan, np.inf, -np.inf
    assert_equals_arm(lambda b, x: getattr(b, name)(x, axis), x)


def test_rounded_sums_are_within_the_specifications_bounds():
    rng = np.random.default_rng(0)
    weights, x = (rng.normal(size=s).astype(np.float32) for s in [(19, 3, 3, 99), (1, 9, 9, 99)])
    graph = graph_of(lambda b, x: b.conv2d(x, b.const(weights), b.const([0.1]), pad=[1] * 4), x)
    (allowed,), (sums,) = expectations(graph, [x]), Runner(graph, engine="compiled").run([x])
    assert not allowed.mismatches(sums).any()


FUNCTIONS = {
    "exp": lambda x: math.exp(min(x, 700)),
    "log": lambda x: math.log(x) if x > 0 else -math.inf if x == 0 else math.nan,
    "sigmoid": lambda x: 1 / (1 + math.exp(min(-x, 700))),
    "tanh": math.tanh,
    "erf": math.erf,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_round_as_pythons_do(name):
    """On floats of every exponent and sign, subnormals and NaNs among them."""
    rng = np.random.default_rng(0)
    edges = [0, -0.0, 1, np.inf, -np.inf, 88.72284, 88.72283, -103.9721, -103.9720, 1e-45]
    any_bits = codes(rng, 9000, np.int32).view(np.float32)
    x = np.concatenate([np.float32(edges), any_bits, rng.normal(0, 4, 9000).astype(np.float32)])
    (y,) = Runner(graph_of(lambda b, x: getattr(b, name)(x), x), engine="compiled").run([x])
    with np.errstate(all="ignore"):
        expected = np.float32([math.nan if n != n else FUNCTIONS[name](n) for n in x.tolist()])
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))
