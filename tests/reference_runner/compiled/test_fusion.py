"""The planner: what it fuses, and that no way of dividing a graph changes its results."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from testkit.evaluation import ENGINES, assert_same, codes, evaluate, graph_of, i32, unpredictable
from tosa_lower import Runner
from tosa_lower.errors import UnpredictableError
from tosa_lower.reference_runner.compiled.fusion import Compiler, Segment
from tosa_lower.reference_runner.schedule import schedule
from tosa_lower.tosa_ir import DType, RoundingMode

TWICE = {"rounding_mode": RoundingMode.DOUBLE_ROUND}


def quantized_add(b, x, y):
    wide = (b.rescale(v, DType.INT32, 1 << 30, 12, input_zp=3) for v in (x, y))
    return b.rescale(b.add(*wide), DType.INT8, 1_200_000_000, 49, output_zp=-2, **TWICE)


def convolution(b, x, rng, depthwise):
    channels = x.shape[-1]
    shape = (3, 3, channels, 1) if depthwise else (channels, 3, 3, channels)
    weight = b.reshape(b.const(codes(rng, shape).ravel()), shape)  # as Arm's converter writes them
    method = b.depthwise_conv2d if depthwise else b.conv2d
    sums = method(x, weight, b.const(i32(7)), pad=[1] * 4, input_zp=-5)
    return b.clamp(b.rescale(sums, DType.INT8, 1_500_000_000, 40 - depthwise, **TWICE), -99, 99)


def residual_block(b, x):
    rng = np.random.default_rng(0)
    return quantized_add(b, x, convolution(b, convolution(b, x, rng, False), rng, True))


IMAGE = codes(np.random.default_rng(1), (1, 64, 64, 24))


def test_a_residual_block_is_three_tasks_in_one_call():
    main = graph_of(residual_block, IMAGE).main
    ((step, _),) = schedule(main, main.outputs, Compiler(threads=2)).steps
    assert isinstance(step, Segment)
    kernels = [variant.function.__name__ for variant in step.program.kernels]
    assert kernels == ["product", "depthwise", "chain"]


@pytest.mark.parametrize(
    ("kernel", "weight", "is_reduction"),
    [((6, 1), 1, True), ((1, 5), 1, True), ((6, 1), 2, False), ((3, 1), 1, False)],
)
def test_an_int16_convolution_of_ones_is_a_reduction(kernel, weight, is_reduction):
    def build(b, x):
        weights = b.const(np.full((*kernel, 3, 1), weight, np.int8))
        sums = b.depthwise_conv2d(x, weights, b.const([0], DType.INT48))
        return b.rescale(sums, DType.INT32, 1 << 14, 14, scale32=False)

    x = np.random.default_rng(0).integers(-32768, 32768, (2, 6, 5, 3), np.int16)
    graph = graph_of(build, x)
    steps = schedule(graph.main, graph.main.outputs, Compiler(threads=1)).steps
    kernels = {variant.function.__name__ for variant in steps[0][0].program.kernels}
    assert ("window" not in kernels) == is_reduction
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel, (1, 2))
    (y,) = Runner(graph, engine="compiled").run([x])
    np.testing.assert_array_equal(y, weight * windows.sum((-2, -1)))


def test_memory_is_reused_along_a_chain():
    def build(b, x):
        for _ in range(50):
            x = b.max_pool2d(x, kernel=(1, 1))
        return x

    main, compiler = graph_of(build, IMAGE).main, Compiler(threads=1)
    schedule(main, main.outputs, compiler)
    assert compiler.buffers.allocated_bytes == 2 * IMAGE.nbytes


def random_network(b, x, seed):
    rng, values = np.random.default_rng(seed), [x]

    def constant(b, x):
        shape = [n if rng.random() < 0.5 else 1 for n in x.shape]
        return b.identity(b.const(codes(rng, shape)))

    layers = [
        lambda x, y: quantized_add(b, x, y),
        lambda x, y: quantized_add(b, x, constant(b, x)),
        lambda x, y: quantized_add(b, b.reduce_max(y, int(rng.integers(4))), x),
        lambda x, y: convolution(b, x, rng, depthwise=bool(rng.integers(2))),
        lambda x, y: b.transpose(x, (0, 2, 1, 3)),
        lambda x, y: b.reshape(b.bitwise_not(b.reshape(x, (-1,))), x.shape),
        lambda x, y: b.identity(x),
        lambda x, y: b.slice(b.concat([x, y], 3), (0, 0, 0, 2), x.shape),
        lambda x, y: b.table(x, codes(rng, 256)),
        lambda x, y: b.cast(b.cast(x, DType.FP16), DType.INT8),  # left to NumPy
    ]
    for _ in range(25):
        x, y = (values[-min(len(values), rng.geometric(0.4))] for _ in range(2))
        values.append(layers[rng.integers(len(layers))](x, y))
    return [values[-1], *(value for value in values[1:-1] if rng.random() < 0.15)]


@pytest.mark.parametrize("seed", range(30))
def test_engines_agree_on_random_networks(seed):
    side = (3, 11, 30)[seed % 3]
    x = codes(np.random.default_rng(seed), (1, side, side, 5 + seed))
    assert evaluate(lambda b, x: random_network(b, x, seed), x)[0].shape == x.shape


def test_twenty_thousand_operators_need_no_recursion():
    def build(b, x):
        one = b.const(i32(1))
        for _ in range(20_000):
            x = b.add(x, one)
        return x

    assert evaluate(build, i32(5, 6))[0].tolist() == [20_005, 20_006]


def test_a_failed_run_does_not_spoil_the_next():
    x = np.zeros(300_000, np.int32)
    runner = Runner(graph_of(lambda b, x: b.add(x, x), x), engine="compiled")
    with pytest.raises(UnpredictableError, match=r"element \[299999\]"):
        runner.run([np.append(x[1:], i32(2**30))])
    assert (runner.run([x + 1])[0] == 2).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_runners_work_from_separate_threads(engine):
    graph = graph_of(residual_block, IMAGE)
    inputs = [[np.roll(IMAGE, i)] for i in range(4)]
    expected = [Runner(graph, engine="numpy").run(x) for x in inputs]

    def check(i):
        runner = Runner(graph, engine=engine, threads=1 + i % 2)
        for _ in range(10):
            assert_same(runner.run(inputs[i]), expected[i])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(4)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_prepared_runner_survives_a_fork():
    runner = Runner(graph_of(residual_block, IMAGE), engine="compiled")
    (expected,) = runner.run([IMAGE])
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(runner.run([IMAGE])[0], expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_failure_is_reported_though_an_earlier_step_shares_its_constant():
    def build(b, x):
        most = b.const(i32(2**31 - 1))
        (copy,) = b.custom("first", [x, most], [(DType.INT32, (1,))])
        return b.add(copy, most)

    custom = {"first": lambda inputs, _: inputs[:1]}
    runner = Runner(graph_of(build, i32(1)), engine="compiled", custom=custom)
    with pytest.raises(UnpredictableError, match="the sum 2147483648 overflows int32"):
        runner.run([i32(1)])


@pytest.mark.parametrize("count", [1, 5])
def test_a_constant_int48_keeps_its_high_bits(count):
    def build(b, x):
        wide = b.const([1 << 40] * count, DType.INT48)
        return b.add(x, b.rescale(wide, DType.INT32, 1 << 14, 14, scale32=False))

    assert "1099511627776 overflows int32" in unpredictable(build, i32(1))


@pytest.mark.parametrize("computed", ["weight_zp", "output_zp"])
def test_a_sum_of_int16s_may_compute_its_zero_points(computed):
    def build(b, x):
        zeros = {"weight_zp": b.const(np.zeros(1, np.int8)), "output_zp": b.const(i32(0))}
        zeros[computed] = b.identity(zeros[computed])
        ones, bias = b.const(np.ones((3, 1, 2, 1), np.int8)), b.const([0], DType.INT48)
        sums = b.depthwise_conv2d(x, ones, bias, weight_zp=zeros["weight_zp"])
        return b.rescale(
            sums, DType.INT32, 1 << 14, 14, scale32=False, output_zp=zeros["output_zp"]
        )

    assert evaluate(build, np.ones((1, 3, 1, 2), np.int16))[0].ravel().tolist() == [3, 3]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("source", ["input", "constant", "custom"])
def test_any_byte_but_zero_is_true(source, engine):
    """Pillow's one-bit images, for one, hold 255."""
    mask = np.tile(np.uint8([0, 255, 1, 2]), 500).view(bool)

    def build(b, x, true):
        if source == "constant":
            x = b.const(mask)
        elif source == "custom":
            (x,) = b.custom("mask", [x], [(DType.BOOL, mask.shape)])
        return b.cast(b.logical_xor(x, true), DType.INT8)

    inputs, custom = [mask, np.ones(1, bool)], {"mask": lambda *_: [mask]}
    (y,) = Runner(graph_of(build, *inputs), engine=engine, custom=custom).run(inputs)
    assert y.tolist() == [1, 0, 0, 0] * 500


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32])
def test_what_would_take_long_to_plan_is_left_to_numpy(dtype):
    bias_type = {np.int8: DType.INT32, np.int16: DType.INT48, np.float32: DType.FP32}[dtype]

    def build(b, x):
        weights = b.const(np.ones((1, 2, 2, 1), np.float32 if dtype is np.float32 else np.int8))
        pooled = b.max_pool2d(x, kernel=(15, 15), pad=[7] * 4)
        return b.transpose_conv2d(pooled, weights, b.const([0], bias_type), stride=(17, 17))

    main = graph_of(build, np.zeros((1, 200, 200, 1), dtype)).main
    steps = schedule(main, main.outputs, Compiler(threads=1)).steps
    assert not any(isinstance(step, Segment) for step, _ in steps)
