"""Float FLOOR_DIV and FLOOR_MOD, against both LiteRT and TFLite Micro."""

from itertools import product

import numpy as np
import pytest

import tosa_lower
from testkit.arm import run_on_arm
from testkit.differential import oracle_stream
from testkit.tflite_builder import Model

OPERATORS = ["FLOOR_DIV", "FLOOR_MOD"]
LIMITS = np.finfo(np.float32)
SIZES = [LIMITS.smallest_subnormal, 3e-42, LIMITS.tiny, 0.1, 0.7, 1, 3, 1e9, LIMITS.max, np.inf]
EDGES = np.float32([*SIZES, *np.negative(SIZES), np.nan])


def model_of(operator, x, y, constant=""):
    """The model, and the values of its inputs. `constant` names the operands that are."""
    m, given = Model(), {"x": np.float32(x), "y": np.float32(y)}
    operands = [
        m.constant(values) if name in constant else m.input("float32", values.shape)
        for name, values in given.items()
    ]
    m.output(m.op(operator, operands, m.like(operands[0])))
    return m.to_bytes(), [values for name, values in given.items() if name not in constant]


def assert_exact(operator, x, y, constant=""):
    model, inputs = model_of(operator, x, y, constant)
    converted = tosa_lower.convert(model, target="PRO-FP")
    [result] = tosa_lower.Runner(converted, engine="numpy").run(inputs)
    for oracle in ("litert", "micro"):
        [[expected]] = oracle_stream(oracle, model, [inputs])
        np.testing.assert_array_equal(result, expected, strict=True)
    return result


def any_bits(rng, count):
    values = rng.integers(0, 2**32, count, np.uint32).view(np.float32)
    return np.where(values == 0, np.float32(1), values)


def near_ties(rng, count):
    """Mantissas whose quotient is as near to the middle of two floats as any can be."""
    odd = [*range(2**24 - 1, 2**24 - 64, -2), *(rng.integers(2**22, 2**23, count) * 2 + 1).tolist()]
    pairs = product(odd, (-3, -1, 1, 3), (24, 25))
    return np.float64([(gap * pow(2, -bits, y) % y, y) for y, gap, bits in pairs]).T


@pytest.mark.parametrize("constant", ["", "y", "xy"])
def test_the_known_hard_cases(constant):
    assert assert_exact("FLOOR_DIV", [1], [0.1], constant) == 9
    assert assert_exact("FLOOR_MOD", [1e9], [0.7], constant) == np.float32(0.6298988)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("constant", ["", "xy"])
def test_every_pair_of_edges(operator, constant):
    assert_exact(operator, *np.transpose(list(product([0, *EDGES], EDGES))), constant)


@pytest.mark.parametrize("operator", OPERATORS)
def test_any_bits_and_quotients_beside_whole_numbers(operator):
    rng, count = np.random.default_rng(0), 20_000
    y = any_bits(rng, count)
    with np.errstate(all="ignore"):
        multiples = np.float32(y * np.round(2 ** rng.uniform(0, 52, count)))
    beside = [np.nextafter(multiples, np.float32(end)) for end in (-np.inf, np.inf)]
    assert_exact(operator, np.hstack([any_bits(rng, count), multiples, *beside]), np.tile(y, 4))


def test_quotients_beside_a_tie_between_two_floats():
    x, y = near_ties(np.random.default_rng(1), 100)
    gains = np.outer([1, -1], 2.0 ** np.r_[20:54, 100]).reshape(-1, 1)
    assert_exact("FLOOR_DIV", x * gains, np.broadcast_to(y, (len(gains), len(y))))


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("divisor", [1, -4, 0.25, 0.7, -360, 1e5, 1e-20, 1e-44, 3e38, np.inf])
def test_constant_divisors(operator, divisor):
    x = np.hstack([EDGES, any_bits(np.random.default_rng(2), 2000)])
    assert_exact(operator, x, [divisor], "y")


@pytest.mark.parametrize("operator", OPERATORS)
def test_arms_model_and_the_compiled_engine_agree(operator):
    model, inputs = model_of(operator, *np.transpose(list(product(EDGES, EDGES))))
    data, [[expected]] = (
        tosa_lower.convert(model).to_bytes(),
        oracle_stream("litert", model, [inputs]),
    )
    np.testing.assert_array_equal(run_on_arm(data, inputs)[0], expected)
    np.testing.assert_array_equal(
        tosa_lower.Runner(data, engine="compiled").run(inputs)[0], expected
    )
