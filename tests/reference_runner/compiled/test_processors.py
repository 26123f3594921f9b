"""Kernels as they are shaped for each kind of processor. The oracle is the NumPy engine.

A kind that this machine is not runs with portable operations in place of its instructions.
"""

import os
from dataclasses import replace

import numpy as np
import pytest

from testkit.evaluation import assert_same, codes, graph_of
from tosa_lower import Runner
from tosa_lower.errors import InputError
from tosa_lower.reference_runner.compiled import fusion, machine_code, vectors
from tosa_lower.reference_runner.compiled.fusion import Compiler, Segment
from tosa_lower.reference_runner.compiled.language import Local, call
from tosa_lower.reference_runner.compiled.processors import PROCESSORS, chosen_processor
from tosa_lower.reference_runner.schedule import schedule
from tosa_lower.tosa_ir import DType, ResizeMode, RoundingMode

SEEDS = int(os.environ.get("TOSA_LOWER_TEST_SEEDS", "1"))


def narrowed(b, rng, sums, typical):
    """`typical` is about how large the sums are. Some channels saturate, and some meet ties."""
    count = sums.shape[-1] if rng.random() < 0.7 else 1
    multipliers = np.where(rng.random(count) < 0.3, 1 << 30, rng.integers(1 << 30, 1 << 31, count))
    shifts = int(typical).bit_length() + 24 + rng.integers(-2, 3, count)
    y = b.rescale(
        *(sums, DType.INT8, multipliers.tolist(), shifts.tolist()),
        output_zp=int(rng.choice([-128, 0, 127, rng.integers(-128, 128)])),
        rounding_mode=RoundingMode.DOUBLE_ROUND
        if rng.random() < 0.7
        else RoundingMode.SINGLE_ROUND,
    )
    return b.clamp(y, -100, 90) if rng.random() < 0.3 else y


def zero_point(rng):
    return int(rng.choice([0, 0, -128, 127, rng.integers(-128, 128)]))


def convolution(b, rng, x, kind):
    kernel, stride, dilation = (rng.integers(1, most, 2) for most in (5, 4, 3))
    channels, columns = x.shape[-1], int(rng.choice([3, 8, 16, 24, 50, 112, 150]))
    options = {"stride": stride, "input_zp": zero_point(rng), "weight_zp": zero_point(rng)}
    shape, terms = (columns, *kernel, channels), kernel.prod() * channels
    if kind == "transpose_conv2d":
        options["out_pad"] = [rng.integers(1 - k // 2 - k % 2, 3) for k in kernel.repeat(2)]
    else:
        reach, before = (kernel - 1) * dilation, rng.integers(0, 3, 2)
        after = np.maximum(reach + 1 - x.shape[1:3] - before, 0)
        after += -(x.shape[1:3] + before + after - reach - 1) % stride
        options |= {"dilation": dilation, "pad": np.stack([before, after], 1).ravel()}
    if kind == "depthwise_conv2d":
        shape, terms = (*kernel, channels, rng.choice([1, 1, 2])), kernel.prod()
        columns = channels * shape[-1]
    bias = b.const(rng.integers(-9999, 9999, columns, np.int32))
    sums = getattr(b, kind)(x, b.const(codes(rng, shape)), bias, **options)
    return narrowed(b, rng, sums, 9000 * terms**0.5) if rng.random() < 0.8 else sums


def matrix_product(b, rng, x):
    left = b.reshape(x, (x.shape[0], -1, x.shape[3]))
    right = b.transpose(left, (0, 2, 1))
    if rng.random() < 0.3:
        right = b.const(codes(rng, right.shape))
    sums = b.matmul(left, right, a_zp=zero_point(rng), b_zp=zero_point(rng))
    return narrowed(b, rng, sums, 9000 * x.shape[3] ** 0.5) if rng.random() < 0.5 else sums


def layers(b, rng, x):
    kinds = ("conv2d", "depthwise_conv2d", "transpose_conv2d")
    resized = b.resize(x, scale=(4, 2, 6, 2), border=(2, 4), mode=ResizeMode.BILINEAR)
    return [
        *(convolution(b, rng, x, kind) for kind in kinds),
        matrix_product(b, rng, x),
        narrowed(b, rng, resized, 3000),
        b.table(x, codes(rng, 256)),
        b.transpose(x, rng.permutation(4)),
        b.pad(x, rng.integers(0, 3, (4, 2)), zero_point(rng)),
        b.max_pool2d(x, kernel=(2, 2), pad=(1, 0, 0, 1)),
        b.argmax(x, int(rng.integers(2, 4))),
    ]


def assert_engines_agree(build, x):
    graph = graph_of(build, x)
    ((step, _),) = schedule(graph.main, graph.main.outputs, Compiler(threads=1)).steps
    assert isinstance(step, Segment)
    expected = Runner(graph, engine="numpy").run([x])
    assert_same(step.run([x]), [expected[graph.main.outputs.index(y)] for y in step.outputs])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", PROCESSORS)
def test_random_layers(name, seed, monkeypatch):
    monkeypatch.setenv("TOSA_LOWER_PROCESSOR", name)
    rng = np.random.default_rng([seed, list(PROCESSORS).index(name)])
    shape = rng.integers(1, 3), *rng.integers(2, 15, 2), rng.choice([1, 3, 8, 16, 37, 72, 130])
    assert_engines_agree(lambda b, x: layers(b, rng, x), codes(rng, shape))


def call_on_avx2(name, dtype, lanes, *operands):
    """An x86 instruction as Intel's manual defines it, or as its two halves."""
    if "vpdpbusd" in name:
        sums, unsigned, signed = operands
        left = unsigned.view(np.int8).to(np.int32, unsigned=True)
        products = left * signed.view(np.int8).to(np.int32)
        return sums + products[::4] + products[1::4] + products[2::4] + products[3::4]
    if "vpermi2var" in name:
        low, indices, high = operands
        return vectors.gather(Local(vectors.joined([low, high])).address, indices & 127, np.int8)
    if not name.endswith(".512"):
        return call(name, dtype, lanes, *operands)
    name = name.removesuffix(".512").replace("avx512", "avx2").replace("pmaddw.d", "pmadd.wd")
    halves = zip(*(vectors.parts(x, x.lanes // 2) for x in operands), strict=True)
    return vectors.joined([call(name, dtype, lanes // 2, *half) for half in halves])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("name", ["avx512-vbmi", "avx512"])
def test_the_code_for_avx512_itself_runs_on_avx2(name, seed, monkeypatch):
    """Its wider tiles, masked stores and table look-ups are not in the portable form."""
    host = chosen_processor()
    if host.family != "x86":
        pytest.skip("this processor has no AVX2")
    machine = machine_code.target_machine(host)
    features = *PROCESSORS[name].features, "emulated"  # so it is not taken for the kind's own code
    kind = replace(PROCESSORS[name], triple=host.triple, features=features)
    monkeypatch.setattr(fusion, "chosen_processor", lambda: kind)
    monkeypatch.setattr(machine_code, "target_machine", lambda _: machine)
    monkeypatch.setattr(vectors, "call", call_on_avx2)
    rng = np.random.default_rng([seed, len(name)])

    def build(b, x):
        results = [convolution(b, rng, x, kind) for kind in ("conv2d", "depthwise_conv2d")]
        return [*results, matrix_product(b, rng, x), b.table(x, codes(rng, 256))]

    assert_engines_agree(build, codes(rng, (1, 9, 9, 72)))


@pytest.mark.parametrize("name", ["avx512-vnni", "avx2"])
def test_pixels_with_few_channels_share_a_row(name, monkeypatch):
    monkeypatch.setenv("TOSA_LOWER_PROCESSOR", name)
    rng = np.random.default_rng(0)

    def build(b, x):
        weights, bias = b.const(codes(rng, (3, 2, 3, 2))), b.const(codes(rng, 3).astype(np.int32))
        options = {"stride": (1, 2), "pad": (1, 0, 1, 0), "input_zp": 5, "weight_zp": -9}
        return narrowed(b, rng, b.conv2d(x, weights, bias, **options), 30_000)

    assert_engines_agree(build, codes(rng, (2, 5, 24, 2)))


@pytest.mark.parametrize("name", ["avx512-vnni", "avx2", "neon-dot"])
def test_no_dot_product_saturates(name, monkeypatch):
    """Two of these products pass int16, whether or not the input is made unsigned."""
    monkeypatch.setenv("TOSA_LOWER_PROCESSOR", name)
    extremes = np.array([-128, 127], np.int8)
    x = np.broadcast_to(extremes[:, None], (1, 1, 2, 64)).copy()
    weights = x.reshape(2, 1, 1, 64)
    graph = graph_of(lambda b, x: b.conv2d(x, b.const(weights), b.const(np.zeros(1, np.int32))), x)
    (sums,) = Runner(graph, engine="compiled").run([x])
    assert sums[0, 0].tolist() == [[64 * a * b for b in (-128, 127)] for a in (-128, 127)]


def test_an_unknown_processor_is_refused(monkeypatch):
    monkeypatch.setenv("TOSA_LOWER_PROCESSOR", "avx3")
    with pytest.raises(InputError, match=r"must be one of .*avx2.*, not 'avx3'"):
        chosen_processor()
