import math
from fractions import Fraction

import numpy as np
import pytest

from tosa_lower.errors import InvalidNetworkError
from tosa_lower.rescale import Scaling, apply_scaling, narrow_to_16, scale16, scale32
from tosa_lower.rescale.scaling import round_half_away


@pytest.mark.parametrize(
    ("function", "scale", "expected"),
    [
        (scale32, 1.0, (2**30, 30)),
        (scale32, 0.1, (1717986918, 34)),
        (scale16, 0.1, (26214, 18)),
        (scale32, 1 - 2**-33, (2**30, 30)),  # the multiplier rounds up to 2**31
        (scale16, 1 - 2**-17, (2**14, 14)),  # and here to 32768
        (scale32, 2**-32, (2**30, 62)),
        (scale32, 1e-12, (0, 62)),
        (scale16, 2**-48, (2**14, 62)),
        (scale16, 2**-49, (0, 62)),
        (scale32, 0.0, (0, 62)),
        (scale32, 2**28, (2**30, 2)),
        (scale32, 1e30, (2**31 - 1, 2)),
        (scale32, math.inf, (2**31 - 1, 2)),
        (scale16, 1e30, (2**15 - 1, 2)),
    ],
)
def test_known_scales(function, scale, expected):
    assert tuple(map(int, function(scale))) == expected


@pytest.mark.parametrize(("function", "bits"), [(scale32, 31), (scale16, 15)])
def test_each_channel_gets_the_nearest_multiplier(function, bits):
    scales = 2.0 ** np.random.default_rng(0).uniform(-31, 12, 500)
    for scale, multiplier, shift in zip(scales, *function(scales), strict=True):
        assert 2 ** (bits - 1) <= multiplier < 2**bits
        assert abs(Fraction(scale) * 2 ** int(shift) - int(multiplier)) <= Fraction(1, 2)


@pytest.mark.parametrize("scale", [-1.0, math.nan])
def test_a_scale_without_meaning_is_refused(scale):
    with pytest.raises(InvalidNetworkError, match="a scale cannot be"):
        scale32([0.5, scale])


def test_narrowing_never_reaches_32768():
    assert tuple(map(int, narrow_to_16(Scaling.of(2**31 - 1, 40)))) == (32767, 24)


def test_double_rounding_differs_from_single():
    values = [1, 5, -1, -2, -6, 2]
    assert apply_scaling(values, scale32(0.25)).tolist() == [1, 2, 0, -1, -2, 1]
    assert apply_scaling(values, scale32(0.25), double_round=False).tolist() == [0, 1, 0, 0, -1, 1]


def test_rounding_is_exact_just_below_a_tie():
    values = [0.5, -0.5, 2.5, np.nextafter(0.5, 0), 2.0**52 + 1]
    assert round_half_away(np.array(values)).tolist() == [1, -1, 3, 0, 2**52 + 1]
