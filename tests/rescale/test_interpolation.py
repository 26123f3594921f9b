import numpy as np

from tosa_lower.rescale.interpolation import fit_table, interpolate

POSITIONS = np.arange(-(2**15), 2**15)


def test_a_table_is_found_again_from_its_results():
    entries = np.cumsum(np.random.default_rng(0).integers(20, 30, 513)) - 5000
    assert fit_table(POSITIONS, interpolate(entries, POSITIONS)).error == 0


def test_the_fit_halves_the_error_of_sampling():
    def wave(x):
        return np.round(20000 * np.cos(x / 1200)).astype(np.int64)

    sampled = interpolate(wave(np.arange(-256, 257) * 128), POSITIONS)
    fit = fit_table(POSITIONS, wave(POSITIONS))
    assert fit.error == np.abs(interpolate(fit.entries, POSITIONS) - wave(POSITIONS)).max()
    assert fit.error <= np.abs(sampled - wave(POSITIONS)).max() / 2 + 1


def test_results_that_share_a_position_all_count():
    assert fit_table(np.array([0, 0, 900]), np.array([10, 20, 50])).error == 5


def test_a_slope_past_int16_is_refused():
    assert fit_table(POSITIONS, np.where(POSITIONS < 64, -32768, 32767)) is None
