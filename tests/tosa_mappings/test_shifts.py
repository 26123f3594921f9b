"""Shifts and casts on a target that lacks their plain forms, against NumPy and Arm's model."""

import numpy as np
import pytest

from testkit.layer_check import I32, S8, S16, types
from testkit.probing import evaluated, spread
from tosa_lower.tosa_ir import Builder, DType, check

U55 = "ethos-u55"


def near_every_power(dtype):
    """Values around each power of two, and that far from each end of the range."""
    least, most = dtype.limits
    steps = (2 ** np.arange(32)[:, None] + np.arange(-2, 3)).ravel()
    values = np.concatenate([steps, -steps, least + steps, most - steps, spread(dtype, 1)[:, 0]])
    return np.unique(values.clip(least, most))


@pytest.mark.parametrize("bits", range(1, 32))
def test_a_truncating_shift_by_a_number(bits):
    x = near_every_power(I32)
    found = evaluated(lambda b, x: b.shift_right(x, bits), x, I32, I32, U55)
    np.testing.assert_array_equal(found, x >> bits)


@types(S8, S16, I32)
@pytest.mark.parametrize("is_computed", [False, True])
def test_a_truncating_shift_by_every_amount(dtype, is_computed):
    amounts = np.arange(8 * dtype.numpy.itemsize)
    x = np.repeat(near_every_power(dtype)[:, None], len(amounts), 1)
    x[0] = amounts

    def emit(b, x):
        return b.shift_right(x, b.slice_axis(x, 0, 0, 1) if is_computed else amounts)

    np.testing.assert_array_equal(evaluated(emit, x, dtype, dtype, U55), x >> amounts)


@pytest.mark.parametrize("target", [U55, "ethos-u85"])
@pytest.mark.parametrize("rounds", [False, True])
def test_only_the_u55_refuses_a_truncating_shift(target, rounds):
    b = Builder()
    x = b.input("x", DType.INT32, [4])
    found = check(b.graph(b.arithmetic_right_shift(x, x, rounds)), target).violations
    refused = target == U55 and not rounds
    assert ["needs round to be true" in str(v) for v in found] == ([True] if refused else [])
