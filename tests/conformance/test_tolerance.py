import numpy as np
import pytest

from testkit.tosa_graphs import make_case, recipe_names
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.solving import decided, undecided
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.tosa_ir import Builder, DType, RoundingMode

FP32, ULP = DType.FP32, 2.0**-23


def expectation(call, *arrays, dtype=FP32):
    b = Builder()
    arrays = [np.array(array).astype(dtype.numpy) for array in arrays]
    graph = b.graph(call(b, *(b.input("", dtype, array.shape) for array in arrays)))
    return expectations(graph, arrays)[0]


def allows(expected, values):
    return (~expected.mismatches(np.array(values).astype(expected.dtype.numpy))).tolist()


def test_half_an_ulp_leaves_a_choice_only_at_a_tie():
    expected = expectation(Builder.add, [1, 1, 1], [ULP / 2, ULP / 4, ULP])
    assert expected.limits.tolist() == [[1, 1, 1 + ULP], [1 + ULP, 1, 1 + ULP]]


def test_exp_allows_more_for_larger_inputs():
    expected = expectation(Builder.exp, [0, 10])
    widths = (expected.limits[1] - expected.limits[0]) / expected.result / ULP
    np.testing.assert_allclose(widths, [2 * 3, 2 * 23], atol=1.5)


def test_special_values():
    expected = expectation(Builder.mul, [np.inf, 1e30, 1e-30, 2], [0, 1e30, 1e-10, 2])
    assert allows(expected, [np.nan, np.inf, 0, 4]) == [True] * 4
    assert allows(expected, [0, 3e38, 2e-40, np.nan]) == [False] * 4


def test_movement_keeps_the_sign_of_zero_but_a_maximum_need_not():
    assert allows(expectation(Builder.identity, [-0.0, np.nan]), [0.0, -np.nan]) == [False, True]
    assert allows(expectation(Builder.maximum, [-0.0], [-1]), [0.0]) == [True]


def test_a_dot_product_allows_two_roundings_for_each_term():
    expected = expectation(Builder.matmul, np.ones((1, 1, 8)), np.ones((1, 8, 1)))
    assert expected.limits.ravel().tolist() == [8 - 64 * ULP, 8 + 64 * ULP]


def test_allowances_add_up_through_a_graph():
    once, twice = (
        np.diff(expectation(call, [1.0]).limits.ravel())[0]
        for call in (Builder.exp, lambda b, x: b.sub(b.exp(x), b.exp(x)))
    )
    assert twice == 2 * once > 0


def test_inexact_rounding_of_unsigned_data_may_straddle_the_sign_bit():
    def halve(b, x):
        mode = RoundingMode.INEXACT_ROUND
        return b.rescale(x, DType.INT8, 1 << 30, 31, rounding_mode=mode, output_unsigned=True)

    expected = expectation(halve, [255] * 4, dtype=DType.INT16)
    assert allows(expected, [126, 127, -128, -127]) == [False, True, True, False]


@pytest.mark.parametrize(
    "step",
    [
        lambda b, x: x,
        lambda b, x: b.abs(x),
        lambda b, x: b.negate(b.negate(x)),
        lambda b, x: b.maximum(x, x),
        lambda b, x: b.clamp(x, 0, 1e5),
        lambda b, x: b.reduce_max(x, 0),
        lambda b, x: b.max_pool2d(x, kernel=(1, 1)),
    ],
)
def test_a_sum_that_only_rounding_puts_on_a_tie_leaves_its_integer_open(step):
    """Arm's runner keeps the sum in float64, where it is just below 27321.5."""
    b, dims = Builder(), (1, 1, 1, 1)
    total = b.add(b.input("x", FP32, dims), b.const(np.full(dims, -0.0005), FP32))
    graph = b.graph(b.cast(step(b, total), DType.INT16))
    (expected,) = expectations(graph, [np.full(dims, 27321.5, np.float32)])
    assert expected.limits.ravel().tolist() == [27321, 27322]


def test_inputs_whose_integer_result_is_open_are_replaced():
    b = Builder()
    graph = b.graph(b.cast(b.exp(b.input("x", FP32, (3,))), DType.INT8))
    case = Case(graph, [np.log(np.array([2, 2.5, 7], np.float32))])
    assert undecided(case)[0].tolist() == [False, True, False]
    assert not undecided(decided(np.random.default_rng(0), case))


@pytest.mark.parametrize(
    "op", ["add", "exp", "tanh", "pow", "conv2d", "reduce_sum", "avg_pool2d", "fft2d"]
)
def test_fp32_limits_refuse_results_of_half_precision(op):
    refused = []
    for name in recipe_names(f"operator/{op}/{op}_fp32"):
        expected = expectations(*make_case(name))[0]
        assert not expected.mismatches(expected.result).any()
        with np.errstate(over="ignore"):
            refused.append(expected.mismatches(expected.result.astype(np.float16)).any())
    assert np.mean(refused) >= 0.5
