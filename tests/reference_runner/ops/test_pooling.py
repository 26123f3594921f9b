"""Pooling, reductions and resizing."""

import numpy as np
import pytest

from testkit.evaluation import assert_equals_arm, codes, i32, unpredictable
from tosa_lower.tosa_ir import NanMode, ResizeMode


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("seed", range(10))
def test_pools_equal_arm(seed, dtype):
    rng = np.random.default_rng(seed)
    kernel, stride = rng.integers(1, 5, 2), rng.integers(1, 4, 2)
    pad = rng.integers(0, kernel.repeat(2))
    size = rng.integers(3, 9, 2) * stride + kernel - pad[::2] - pad[1::2]
    window = {"kernel": kernel, "stride": stride, "pad": pad}
    zero_points = {"input_zp": -100, "output_zp": 30} if dtype is np.int8 else {}
    assert_equals_arm(
        lambda b, x: [b.avg_pool2d(x, **window, **zero_points), b.max_pool2d(x, **window)],
        codes(rng, (2, *size, rng.integers(1, 40)), dtype),
    )


@pytest.mark.parametrize("axis", range(3))
def test_integer_reductions_equal_arm(axis):
    def build(b, narrow, wide):
        extremes = [
            reduce(x, axis) for x in (narrow, wide) for reduce in (b.reduce_max, b.reduce_min)
        ]
        return [*extremes, b.argmax(narrow, axis), b.reduce_sum(wide, axis)]

    rng = np.random.default_rng(axis)
    ties = codes(rng, (5, 70, 19)) & -64
    assert_equals_arm(build, ties, codes(rng, (5, 70, 19), np.int32) // 128)


@pytest.mark.parametrize("mode", NanMode)
def test_nan_modes_equal_arm(mode):
    nan, inf = np.nan, np.inf
    x = np.float32([[1, nan, 2], [nan, nan, nan], [nan, -inf, -inf], [3, 3, nan], [-inf, 0, inf]])

    def build(b, x):
        pooled = b.max_pool2d(
            b.reshape(x, (1, 5, 3, 1)), kernel=(1, 2), pad=(0, 0, 1, 1), nan_mode=mode
        )
        return [b.reduce_max(x, 1, mode), b.reduce_min(x, 1, mode), b.argmax(x, 1, mode), pooled]

    assert_equals_arm(build, x)


def test_a_partial_sum_can_overflow():
    x = np.stack([i32(2**31 - 1, -1, 1), i32(2**31 - 1, 1, -1)])
    message = unpredictable(lambda b, x: b.reduce_sum(x, 1), x)
    assert "element [1, 0]: the sum 2147483648 overflows int32" in message


@pytest.mark.parametrize("mode", ResizeMode)
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize(
    ("scale", "offset", "border"),
    [
        ((4, 2, 4, 2), (-1, -1), (1, 1)),
        ((2048, 1024, 3, 1), (0, -3), (0, 2)),
        ((1, 2, 2, 3), (0, 1), (0, 1)),
    ],
)
def test_resize_equals_arm(scale, offset, border, dtype, mode):
    x = codes(np.random.default_rng(0), (2, 5, 7, 19)).astype(dtype)
    assert_equals_arm(
        lambda b, x: b.resize(x, scale=scale, offset=offset, border=border, mode=mode), x
    )
