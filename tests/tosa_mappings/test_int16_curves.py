"""int16 LOGISTIC, TANH and LSTM gates on every code, against TFLite Micro and LiteRT."""

import numpy as np
import pytest

from testkit.arm import run_on_arm
from testkit.differential import difference, oracle_stream
from testkit.trading import EVERY_INT16, curve, lstm_of_every_code
from tosa_lower import Runner, convert
from tosa_lower.tosa_ir import Op
from tosa_lower.verifier.oracles import Oracle

# Past 16 / 3 the kernels' product wraps. From 8 / 3 its multiplier no longer fits int16.
SCALES = [
    1e-9,
    3e-6,
    1e-4,
    2**-12,
    2.619e-4,
    2.9e-4,
    2**-11,
    0.002,
    0.0203,
    0.1,
    2.7,
    5.3,
    16.93,
    1e4,
]


def run(converted, x):
    return Runner(converted, engine="numpy").run([x])[0]


def count(converted, op=None):
    return sum(bool(o.inputs) and op in (None, o.op) for o in converted.graph.main.operators)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH"])
def test_every_form_against_micro(operator, scale):
    model = curve(operator, scale)
    (expected,) = Oracle("micro", model).run([EVERY_INT16])
    short = convert(model, target="ethos-u55")
    assert count(short) <= 19
    assert not short.trades
    for exact in (short, convert(model, optimize=False), convert(model, target="pro-int")):
        np.testing.assert_array_equal(run(exact, EVERY_INT16), expected)

    cheap = convert(model, target="ethos-u55", allow_error=3)
    worst = np.abs(run(cheap, EVERY_INT16).astype(int) - expected).max()
    assert [trade.bound for trade in cheap.trades] == ([worst] if worst else [])
    assert worst <= 3
    assert count(cheap, Op.TABLE) == 1


@pytest.mark.parametrize("allow_error", [0, 3])
@pytest.mark.parametrize("scale", [1e-4, 0.002, 16.93])
def test_arms_model_agrees(scale, allow_error):
    converted = convert(curve("LOGISTIC", scale), allow_error=allow_error)
    (theirs,) = run_on_arm(converted.to_bytes(), [EVERY_INT16])
    np.testing.assert_array_equal(run(converted, EVERY_INT16), theirs)


def test_few_codes_on_the_curve_make_one_exact_table():
    assert count(convert(curve("TANH", 0.1)), Op.TABLE) == 1


def test_a_bound_that_no_table_meets_leaves_the_layer_as_it_is():
    model = curve("TANH", 2**-12)
    assert [trade.bound for trade in convert(model, allow_error=2).trades] == [2]
    assert str(convert(model, allow_error=1)) == str(convert(model))


@pytest.mark.parametrize("cell_exponent", [-14, -12, -9])
def test_lstm_gates_equal_micro(cell_exponent):
    model, x = lstm_of_every_code(cell_exponent), EVERY_INT16.reshape(-1, 1, 1)
    expected = oracle_stream("micro", model, [[x], [x]])  # the forget gate shows in the second run
    assert all(np.unique(expected[1][0][..., unit]).size > 100 for unit in range(5))
    runner = Runner(convert(model, target="ethos-u55"), engine="numpy")
    assert not difference([runner.run([x]), runner.run([x])], expected)
