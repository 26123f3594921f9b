"""Context.rescale and the long multiplication, against Python's integers, on Arm's model too."""

import math

import numpy as np
import pytest

from testkit.probing import evaluated, spread
from tosa_lower.armnn_graph import DataType
from tosa_lower.rescale import scale32
from tosa_lower.tosa_mappings.kernels.long_multiply import scaled_sum

S8, S16, S32 = DataType.QASYMM_S8, DataType.QSYMM_S16, DataType.SIGNED32


def gemmlowp(value, scale):
    """Two roundings, in the order of TFLite's kernels."""
    multiplier, shift = map(int, scale32(scale))
    left, right = max(31 - shift, 0), max(shift - 31, 0)
    high = ((value << left) * multiplier + 2**30) >> 31
    return (abs(high) + (1 << right >> 1) >> right) * (-1 if high < 0 else 1)


SCALES = [1e-12, 2**-31, 3e-7, 0.003, 0.25, 0.5, 0.75, 1, 3.3, 2**15, 70000.5, 2**28]


@pytest.mark.parametrize("target", ["all", "pro-int"])
@pytest.mark.parametrize("result", [S8, S16, S32])
@pytest.mark.parametrize("source", [S8, S16, S32])
def test_rescale_saturates_and_rounds_twice(source, result, target):
    input_zp, output_zp = 0 if source is S32 else -7, 11
    for scales in [SCALES, SCALES[:5], *([scale] for scale in SCALES[::2])]:
        values = spread(source, len(scales))
        got = evaluated(
            lambda b, x, scales=scales: b.rescale(
                x, np.array(scales), b.out.dtype, input_zp=input_zp, output_zp=output_zp
            ),
            values,
            source,
            result,
            target,
        )
        exact = [
            [gemmlowp(v - input_zp, scale) + output_zp for v in values[:, 0].tolist()]
            for scale in scales
        ]
        np.testing.assert_array_equal(got, np.clip(np.array(exact).T, *result.limits), str(scales))


def c_round(value):
    return math.copysign(math.floor(abs(value)) + (abs(value) % 1 >= 0.5), value)


@pytest.mark.parametrize("target", ["all", "ethos-u55"])
def test_long_multiplication_rounds_as_float64_does(target):
    # With these, many products are ties only once they are rounded to float64.
    scales = np.array([1 / 6, 1 / 10, 1 / 14, 1 / 22, 1 / 98, 0.7 / 3, 1 / 6e6, 3e-11, 1e-30, 7e9])
    values = np.concatenate([spread(S32, 10), np.arange(-4000, 4000).repeat(10).reshape(-1, 10)])
    constant = np.array([0, 0, 0, 0, 0, 0, 3_000_000, 2**42, 0, 0])
    got = evaluated(
        lambda b, x: b.clamp(
            scaled_sum(b, [(x, 0), (x, 8)], constant, scales, 2**43, as_float=True), -65536, 65536
        ),
        values,
        S32,
        S32,
        target,
    )
    exact = np.vectorize(c_round)((257 * values + constant) * scales)
    np.testing.assert_array_equal(got, np.clip(exact, -65536, 65536))
