import numpy as np
import pytest

from testkit.evaluation import assert_equals_arm, codes, evaluate, i32, unpredictable
from tosa_lower.tosa_ir import DType, RoundingMode

ROUNDINGS = [RoundingMode.SINGLE_ROUND, RoundingMode.DOUBLE_ROUND]
INTEGERS = [DType.INT8, DType.INT16, DType.INT32]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(ROUNDINGS[0], [0, 1, 0, 0, -1, 1]), (ROUNDINGS[1], [1, 2, 0, -1, -2, 1])],
)
def test_a_quarter_rounds_as_specified(mode, expected):
    def build(b, x):
        return b.rescale(x, DType.INT8, 1 << 30, 32, rounding_mode=mode)

    assert evaluate(build, i32(1, 5, -1, -2, -6, 2))[0].tolist() == expected


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize("multiplier", [0, 1 << 30, 1717986918, (1 << 31) - 1])
@pytest.mark.parametrize("least_shift", [2, 32])
def test_every_shift_equals_arm_around_ties(multiplier, mode, least_shift):
    shifts = np.arange(least_shift, 63)
    ties = np.arange(-20, 20)[:, None, None] * 2.0 ** (shifts - 1) / max(multiplier, 1)
    bound = 2.0 ** np.minimum(shifts - 1, 31)
    x = np.clip(np.rint(ties) + np.arange(-2, 3)[:, None], -bound, bound - 1).astype(np.int32)
    multipliers = [multiplier] * len(shifts)
    assert_equals_arm(
        lambda b, x: b.rescale(x, DType.INT32, multipliers, shifts, rounding_mode=mode), x
    )


@pytest.mark.parametrize("scale32", [False, True])
@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        (np.int8, DType.INT8, {"input_zp": -128, "output_zp": 127}),
        (np.int8, DType.INT8, {"input_zp": 200, "input_unsigned": True}),
        (np.int8, DType.INT8, {"output_zp": 200, "output_unsigned": True}),
        (np.int16, DType.INT16, {"input_zp": 32768, "input_unsigned": True}),
        (np.int16, DType.INT16, {"output_zp": 32768, "output_unsigned": True}),
        (np.int16, DType.INT8, {}),
    ],
)
def test_zero_points_and_signs_equal_arm_on_every_code(source, target, options, scale32):
    x = np.arange(np.iinfo(source).min, np.iinfo(source).max + 1).astype(source)
    scale = (1_500_000_000, 30) if scale32 else (23000, 14)

    def build(b, x):
        return b.cast(b.rescale(x, target, *scale, scale32=scale32, **options), DType.INT32)

    assert_equals_arm(build, x)


def test_channels_stay_aligned_across_blocks():
    rng = np.random.default_rng(0)
    multipliers, shifts = rng.integers(1 << 30, 1 << 31, 37), rng.integers(28, 36, 37)
    assert_equals_arm(
        lambda b, x: b.rescale(x, DType.INT16, multipliers, shifts), codes(rng, (701, 37), np.int16)
    )


@pytest.mark.parametrize(
    ("x", "scale", "options", "reason"),
    [
        (i32(-512, 511, 512), (1, 10), {}, "element [2]: 512 is too large for shift 10"),
        (i32(-513), (1, 10), {}, "element [0]: -513 is too large for shift 10"),
        (i32(0, 0), ([1, -1], [9, 9]), {}, "element [1]: multiplier -1 is negative"),
        (i32(0, 0), ([1, 1], [2, 1]), {}, "element [1]: shift 1 is outside 2 to 62"),
        (i32(0), (1, 63), {}, "element [0]: shift 63 is outside 2 to 62"),
        (i32(1, 1 << 30), (8, 2), {"scale32": False}, "element [1]: the result 2147483648"),
        (i32(2**31 - 1), (4, 2), {"scale32": False, "output_zp": 1}, "the result 2147483648"),
    ],
)
def test_rescale_requires(x, scale, options, reason):
    assert reason in unpredictable(lambda b, x: b.rescale(x, DType.INT8, *scale, **options), x)


def test_float_casts_round_to_even_and_saturate():
    x = np.float32([0.5, 1.5, -2.5, 127.5, -128.5, 32767.5, 2**31 - 128, 2**31, -3e9, np.inf])
    assert_equals_arm(lambda b, x: [b.cast(x, dtype) for dtype in INTEGERS], x)
    assert evaluate(lambda b, x: b.cast(x, DType.INT8), x)[0][:5].tolist() == [0, 2, -2, 127, -128]


def test_integer_casts_wrap():
    def build(b, x):
        narrow = [b.cast(x, dtype) for dtype in (DType.BOOL, DType.INT8, DType.INT16)]
        return [b.cast(x, DType.FP32), *(b.cast(y, DType.INT32) for y in narrow)]

    assert_equals_arm(build, np.append(codes(np.random.default_rng(0), 99, np.int32), i32(0, 256)))


def test_nan_has_no_integer():
    message = unpredictable(lambda b, x: b.cast(x, DType.INT8), np.float32([[0, np.nan]]))
    assert "CAST" in message and "element [0, 1]: NaN" in message


def test_int32_rounds_once_to_bfloat16():
    """Through the nearest float32, one past the tie would land on it and round down."""
    tie = 2**30 + 2**22
    (y,) = evaluate(lambda b, x: b.cast(x, DType.BF16), i32(tie, tie + 1, -tie - 1))
    assert y.astype(np.float64).tolist() == [2**30, 2**30 + 2**23, -(2**30) - 2**23]
