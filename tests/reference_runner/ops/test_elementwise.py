import math

import numpy as np
import pytest

from testkit.evaluation import assert_equals_arm, codes, evaluate, i32, unpredictable
from tosa_lower.tosa_ir import DType, NanMode

MIN, MAX = DType.INT32.limits
EDGES = i32(MIN, MIN + 1, -65537, -3, -2, -1, 0, 1, 2, 3, 46341, MAX - 1, MAX)
BROADCASTS = [
    ((), ()),
    ((2, 50, 41), (2, 50, 41)),
    ((2, 50, 41), (1, 1, 1)),
    ((2, 50, 41), (1, 1, 41)),
    ((2, 50, 41), (1, 50, 41)),
    ((2, 50, 41), (2, 50, 1)),
    ((2, 1, 41), (1, 50, 1)),
    ((3, 1, 4, 1, 5, 2), (1, 2, 4, 3, 1, 2)),
]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("shapes", BROADCASTS)
def test_broadcasting_equals_arm(shapes, constant):
    rng = np.random.default_rng(0)
    x, y = (np.asarray(codes(rng, shape, np.int32) // 4) for shape in shapes)
    if constant:
        assert_equals_arm(lambda b, x: [b.sub(x, b.const(y)), b.sub(b.const(y), x)], x)
    else:
        assert_equals_arm(lambda b, x, y: [b.sub(x, y), b.add(y, x)], x, y)


def test_int32_edges_equal_arm():
    def build(b, x, y):
        names = "maximum minimum equal greater greater_equal bitwise_and bitwise_or bitwise_xor mul"
        pairs = [getattr(b, name)(x, y) for name in names.split()]
        return [
            *pairs,
            b.clz(x),
            b.bitwise_not(x),
            b.select(b.greater(x, y), y, x),
            b.mul(x, y, 32),
        ]

    assert_equals_arm(build, EDGES[:, None], EDGES[None])


def test_division_truncates():
    divisors = EDGES[(EDGES != 0) & (EDGES != -1)]
    assert_equals_arm(lambda b, x, y: b.intdiv(x, y), EDGES[:, None], divisors[None])


def test_the_largest_product_at_the_largest_shift():
    assert evaluate(lambda b, x: b.mul(x, x, 63), i32(MIN, MAX))[0].tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_every_shift_equals_arm(dtype):
    limits = np.iinfo(dtype)
    x = np.append(codes(np.random.default_rng(0), 200, dtype), dtype([limits.min, limits.max, -1]))

    def build(b, x, by):
        shifts = [b.logical_left_shift(x, by), b.logical_right_shift(x, by)]
        shifts += [b.arithmetic_right_shift(x, by, round) for round in (False, True)]
        # Widening shows any stray upper bit that a fused chain might keep.
        return [y if dtype is np.int32 else b.cast(y, DType.INT32) for y in shifts]

    assert_equals_arm(build, x[:, None], np.arange(limits.bits, dtype=dtype)[None])


def test_negate_saturates_around_zero_points():
    x = np.arange(-128, 128, dtype=np.int8)
    assert_equals_arm(lambda b, x: [b.negate(x, input_zp=z, output_zp=5) for z in (-128, 127)], x)


def test_logic_equals_arm():
    def build(b, x, y):
        return [b.logical_and(x, y), b.logical_or(x, y), b.logical_xor(x, y), b.logical_not(x)]

    assert_equals_arm(build, np.array([[False], [True]]), np.array([[False, True]]))


@pytest.mark.parametrize("mode", NanMode)
def test_float_arithmetic_equals_arm(mode):
    specials = [np.nan, np.inf, -np.inf, 0, 1e-45, 3e38, -1.5, 2.5]
    x = np.float32([*specials, *np.random.default_rng(0).normal(size=40)])

    def build(b, x, y):
        pairs = [getattr(b, name)(x, y) for name in ("add", "sub", "mul", "equal", "greater")]
        singles = [getattr(b, name)(x) for name in ("abs", "negate", "floor", "ceil", "reciprocal")]
        bounded = b.maximum(x, y, mode), b.minimum(x, y, mode), b.clamp(x, -1, 0.7, mode)
        # The compiled engine must round the product before it adds.
        return [*pairs, *singles, *bounded, b.greater_equal(x, y), b.add(b.mul(x, y), x)]

    assert_equals_arm(build, x[:, None], x[None])


def test_erf_is_correctly_rounded():
    x = np.float32([*np.linspace(-5, 5, 2001), 1e-30, np.inf, -np.inf, np.nan])
    expected = np.float32([math.erf(number) for number in x.tolist()])
    np.testing.assert_array_equal(evaluate(lambda b, x: b.erf(x), x)[0], expected)


@pytest.mark.parametrize(("dtype", "entries"), [(np.int8, 256), (np.int16, 513)])
def test_tables_equal_arm_on_every_code(dtype, entries):
    table = codes(np.random.default_rng(0), entries, dtype) // 2
    x = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    assert_equals_arm(lambda b, x: b.table(x, table), x)


STEEP = np.int16([-20000] * 257 + [20000] * 256)


@pytest.mark.parametrize(
    ("build", "operands", "reason"),
    [
        (lambda b, x, y: b.add(x, y), [i32(1, MAX), i32(1)], "the sum 2147483648 overflows int32"),
        (
            lambda b, x, y: b.sub(x, y),
            [i32(1, MIN), i32(1)],
            "the difference -2147483649 overflows",
        ),
        (lambda b, x: b.abs(x), [i32(MAX, MIN)], "the magnitude 2147483648 overflows"),
        (lambda b, x: b.negate(x), [i32(MAX, MIN)], "the negation 2147483648 overflows"),
        (lambda b, x: b.mul(x, x, 1), [i32(65535, 65536)], "the shifted product 2147483648"),
        (lambda b, x, y: b.intdiv(x, y), [i32(7), i32(1, 0)], "7 is divided by zero"),
        (lambda b, x, y: b.intdiv(x, y), [i32(MIN), i32(1, -1)], "the quotient 2147483648"),
        (lambda b, x: b.logical_left_shift(x, x), [np.int8([7, 8])], "shift 8 is outside 0 to 7"),
        (lambda b, x: b.logical_right_shift(x, x), [i32(31, 32)], "shift 32 is outside 0 to 31"),
        (lambda b, x: b.arithmetic_right_shift(x, x), [np.int16([0, -1])], "shift -1 is outside"),
        (lambda b, x: b.pow(x, x), [np.float32([1, -2])], "-2.0 to the power -2.0 is not defined"),
        (lambda b, x: b.pow(x, x), [np.float32([1, 0])], "0.0 to the power 0.0 is not defined"),
        (lambda b, x: b.table(x, STEEP), [np.int16([-1, 0])], "the table's slope 40000 overflows"),
    ],
)
def test_a_failed_require_names_the_operator_and_the_element(build, operands, reason):
    message = unpredictable(build, *operands)
    assert f"(from the test): the result is unpredictable: element [1]: {reason}" in message
    assert message.startswith("operator ")


def test_only_int32_products_may_shift():
    assert "shift 1 is outside 0 to 0 for int8" in unpredictable(
        lambda b, x: b.mul(x, x, 1), np.int8([1])
    )
