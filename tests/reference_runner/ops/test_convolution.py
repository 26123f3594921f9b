import numpy as np
import pytest

from testkit.evaluation import assert_equals_arm, codes, evaluate, i32, unpredictable
from tosa_lower.tosa_ir import DType, RoundingMode


def geometry(rng, axes):
    """An input size, a kernel and attributes whose output size is whole."""
    kernel, stride, dilation = (rng.integers(1, 4, axes) for _ in range(3))
    pad = rng.integers(0, 3, (axes, 2))
    size = rng.integers(4, 9, axes) * stride + (kernel - 1) * dilation + 1 - pad.sum(1)
    return size, kernel, {"pad": pad.ravel(), "stride": stride, "dilation": dilation}


def zero_points(rng):
    return {"input_zp": int(rng.integers(-128, 128)), "weight_zp": int(rng.integers(-128, 128))}


def requantized(b, sums, rng, shift=(38, 42)):
    """The sums narrowed as a quantized network does, so that the compiled engine fuses them."""
    channels = sums.shape[-1] if rng.random() < 0.7 else 1
    y = b.rescale(
        sums,
        DType.INT8,
        rng.integers(1 << 30, 1 << 31, channels),
        rng.integers(*shift, channels),
        output_zp=int(rng.integers(-50, 50)),
        rounding_mode=(RoundingMode.SINGLE_ROUND, RoundingMode.DOUBLE_ROUND)[rng.integers(2)],
    )
    return b.clamp(y, -100, 90) if rng.random() < 0.5 else y


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", ["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"])
@pytest.mark.parametrize("seed", range(8))
def test_int8_convolutions_equal_arm(kind, seed, fused):
    rng = np.random.default_rng(seed)
    size, kernel, attributes = geometry(rng, 3 if kind == "conv3d" else 2)
    channels, outputs = int(rng.integers(1, 40)), int(rng.integers(1, 70))
    if kind == "conv3d":
        channels, outputs = channels // 8 + 1, outputs // 2 + 1
    weight = codes(rng, (outputs, *kernel, channels))
    if kind == "depthwise_conv2d":
        weight, outputs = codes(rng, (*kernel, channels, 1 + seed % 3)), channels * (1 + seed % 3)
    if kind == "transpose_conv2d":
        out_pad = [int(rng.integers(1 - k, 3)) for k in kernel.repeat(2)]
        size, attributes = size // 3 + 4, {"out_pad": out_pad, "stride": attributes["stride"]}
    bias = rng.integers(-9999, 9999, outputs if seed % 4 else 1).astype(np.int32)
    attributes |= zero_points(rng)

    def build(b, x):
        sums = getattr(b, kind)(x, b.const(weight), b.const(bias), **attributes)
        return requantized(b, sums, np.random.default_rng(seed)) if fused else sums

    assert_equals_arm(build, codes(rng, (1 + seed % 2, *size, channels)))


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (3, 7, 33, 50), (2, 100, 8, 300), (1, 5, 1001, 17)]
)
def test_matmul_equals_arm(shape, constant):
    rng, (batches, rows, depth, columns) = np.random.default_rng(0), shape
    left, right = codes(rng, (batches, rows, depth)), codes(rng, (batches, depth, columns))
    if constant:
        assert_equals_arm(lambda b, x: b.matmul(x, b.const(right), a_zp=-7, b_zp=99), left)
    else:
        assert_equals_arm(lambda b, x, y: b.matmul(x, y, a_zp=127, b_zp=-128), left, right)


@pytest.mark.parametrize("shift", [(30, 34), (32, 33)])
def test_fused_rescale_rounds_ties_as_arm_does(shift):
    """A weight of 1 and a multiplier of one half put every other sum on a tie."""
    x = np.arange(-128, 128, dtype=np.int8).reshape(1, 16, 16, 1)
    shifts = np.arange(*shift).repeat(3)

    def build(b, x):
        weight, bias = np.ones((len(shifts), 1, 1, 1), np.int8), np.arange(len(shifts), dtype="i4")
        return [
            b.rescale(
                b.conv2d(x, b.const(weight), b.const(bias)),
                DType.INT8,
                [1 << 30] * len(shifts),
                shifts,
                rounding_mode=mode,
            )
            for mode in (RoundingMode.SINGLE_ROUND, RoundingMode.DOUBLE_ROUND)
        ]

    assert_equals_arm(build, x)


@pytest.mark.parametrize("depth", [258, 259, 30001])
def test_sums_past_the_float32_significand_stay_exact(depth):
    x = np.full((1, 1, depth), 127, np.int8)
    weights = x.reshape(1, depth, 1)
    (y,) = evaluate(lambda b, x: b.matmul(x, b.const(weights), a_zp=-128, b_zp=-128), x)
    assert y.item() == 255 * 255 * depth


def test_int48_sums_are_exact():
    rng = np.random.default_rng(0)
    left, right = codes(rng, (1, 3, 5000), np.int16), codes(rng, (1, 5000, 4), np.int16)
    (y,) = evaluate(lambda b, x, w: b.matmul(x, w), left, right)
    np.testing.assert_array_equal(y, left.astype(np.int64) @ right.astype(np.int64), strict=True)


def test_a_sum_that_overflows_on_the_way_is_unpredictable():
    x = np.full((1, 1, 140_000), 127, np.int8)
    weights = np.repeat(np.int8([127, -127]), 70_000).reshape(1, -1, 1)
    message = unpredictable(lambda b, x: b.matmul(x, b.const(weights), a_zp=-128), x)
    assert "MATMUL" in message and "element [0, 0, 0]: the sum 2147514120 overflows" in message
    alternating = np.tile(np.int8([127, -127]), 70_000).reshape(1, -1, 1)
    assert evaluate(lambda b, x: b.matmul(x, b.const(alternating), a_zp=-128), x)[0].item() == 0


@pytest.mark.parametrize("kind", ["conv2d", "depthwise_conv2d", "transpose_conv2d"])
def test_a_bias_can_overflow(kind):
    def build(b, x):
        return getattr(b, kind)(x, b.const(np.ones((1, 1, 1, 1), np.int8)), b.const(i32(2**31 - 2)))

    assert evaluate(build, np.int8([0, 1]).reshape(1, 1, 2, 1))[0].max() == 2**31 - 1
    message = unpredictable(build, np.int8([1, 2]).reshape(1, 1, 2, 1))
    assert "element [0, 0, 1, 0]: the biased sum 2147483648 overflows int32" in message


def test_huge_padding_is_not_materialized():
    def build(b, x):
        weight, bias = b.const(np.ones((1, 1, 1, 64), np.int8)), b.const(i32(5))
        return b.conv2d(x, weight, bias, pad=[8192] * 4, stride=[8192, 8192])

    (y,) = evaluate(build, np.ones((1, 1, 1, 64), np.int8))
    assert y.ravel().tolist() == [5, 5, 5, 5, 69, 5, 5, 5, 5]


def test_the_inverse_fft_does_not_divide():
    real, imaginary = np.random.default_rng(0).normal(size=(2, 1, 4, 8)).astype(np.float32)
    back = evaluate(lambda b, r, i: b.fft2d(*b.fft2d(r, i), inverse=True), real, imaginary)
    np.testing.assert_allclose(back, [32 * real, 32 * imaginary], atol=1e-4)
