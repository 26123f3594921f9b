"""The search for an equivalent multiplier. The oracle is each rounding itself, on every sum."""

import numpy as np
import pytest

from tosa_lower.rescale import Scaling, apply_scaling, round_half_away, scale32
from tosa_lower.rescale.search import equivalent_scaling, fitted_scaling

LIMITS, BOUND = (-128, 127), 1 << 15
SUMS = np.arange(-BOUND, BOUND)

ROUNDINGS = {
    "float64, ties away": lambda sums, scale: round_half_away(sums * scale),
    "float32, ties to even": lambda sums, scale: np.rint(sums.astype("f4") * np.float32(scale)),
    "twice": lambda sums, scale: apply_scaling(sums, scale32(scale)),
}


def saturated(results):
    return np.clip(results, *LIMITS).astype(np.int64)


def search(rounding, scale, **options):
    column = np.reshape(scale, (-1, 1))
    return equivalent_scaling(lambda sums: rounding(sums, column), scale, LIMITS, BOUND, **options)


@pytest.mark.parametrize("name", ROUNDINGS)
def test_a_scaling_that_is_found_is_equal_on_every_sum(name):
    rounding, twice, found = ROUNDINGS[name], name == "twice", 0
    for scale in np.exp(np.random.default_rng(0).uniform(-8, -1, 20)):
        if scaling := search(rounding, scale, double_round=twice):
            results = apply_scaling(SUMS, scaling, double_round=twice)
            np.testing.assert_array_equal(saturated(results), saturated(rounding(SUMS, scale)))
            found += 1
    assert found >= 18


def test_the_multiplier_moves_where_the_nearest_is_wrong():
    """Times 0.1 in float32, 5 and -5 are ties; so are 15 and -15, and so on."""

    def ties_to_zero(sums, scale):
        product = sums.astype("f4") * np.float32(scale)
        return np.sign(product) * np.ceil(np.abs(product) - 0.5)

    scale = float(np.float32(0.1))
    expected = saturated(ties_to_zero(SUMS, scale))
    nearest, fitted = (
        saturated(apply_scaling(SUMS, scaling, double_round=False))
        for scaling in (scale32(scale), search(ties_to_zero, scale))
    )
    assert (nearest != expected).any()
    np.testing.assert_array_equal(fitted, expected)


def test_each_channel_gets_its_own_multiplier():
    scales, rounding = np.array([0.25, 0.0123, 2.0**-7]), ROUNDINGS["float64, ties away"]
    results = apply_scaling(SUMS[:, None], search(rounding, scales), double_round=False)
    np.testing.assert_array_equal(saturated(results), saturated(rounding(SUMS[:, None], scales)))


def test_ties_to_even_have_no_equivalent_where_ties_occur():
    """With the scale 1/4, 2 goes down and 6 goes up, but 10 goes down again."""
    assert search(ROUNDINGS["float32, ties to even"], 0.25) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_fit_is_found_exactly_when_trying_every_multiplier_finds_one(seed):
    rng = np.random.default_rng(seed)
    values, near = rng.integers(-300, 300, 4), Scaling.of(600, 10)
    low = apply_scaling(values, Scaling.of(640, 10)) + rng.integers(-2, 2, 4)
    high = low + rng.integers(0, 4, 4)
    multipliers = np.arange(1 << 12)
    results = apply_scaling(values, Scaling.of(multipliers[:, None], 10))
    fitting = multipliers[((low <= results) & (results <= high)).all(axis=1)]
    found = fitted_scaling(values, low, high, near)
    if fitting.size:
        assert found.multiplier == fitting[np.abs(fitting - 600).argmin()]
    else:
        assert found is None
