import numpy as np
import pytest

from testkit.layer_check import (
    BOOL,
    CODES,
    FLOATS,
    I32,
    REALS,
    ROUNDED_ONCE,
    ROUNDED_TWICE,
    S8,
    S16,
    U8,
    check,
    covering,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph.layers import ElementwiseUnary, Floor

MEANINGS = {
    "Abs": np.abs,
    "Exp": np.exp,
    "Log": np.log,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: x**-0.5,
    "Sin": np.sin,
    "Cos": np.cos,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
}

# Where TFLite's kernel, which defines the result, is further from the real function.
INTERPOLATED = 5  # the 513 entries lie up to one input step from where they are read
KERNEL_STEPS = {
    **{("Abs", dtype): ROUNDED_TWICE for dtype in CODES},
    **{("Sqrt", dtype): 1.01 for dtype in CODES},  # it truncates
    **{("Rsqrt", dtype): ROUNDED_TWICE for dtype in (U8, S8)},
    ("Rsqrt", S16): 4,  # it keeps 20 bits of the root of a code
    **{(name, S16): INTERPOLATED for name in ("Exp", "Log")},
}


@types(*REALS)
@pytest.mark.parametrize("name", MEANINGS)
def test_function(name, dtype):
    x = sample(dtype, (30, 20), 0.5 if name in ("Log", "Sqrt", "Rsqrt") else -3.1, 4.1)
    steps = KERNEL_STEPS.get((name, dtype), ROUNDED_ONCE)
    # Interpolation would cut the corner where the result saturates.
    output = covering(S16, x.info.shape, 0, 64) if steps is INTERPOLATED else None
    check(ElementwiseUnary(name), MEANINGS[name], x, output=output, steps=steps)


@types(*REALS)
def test_floor(dtype):
    check(Floor(), np.floor, sample(dtype, (200,), -3.1, 4.1))


@types(*FLOATS)
@pytest.mark.parametrize("name", ["Sqrt", "Rsqrt", "Log", "Exp", "Abs", "Ceil"])
def test_zero_and_infinity(name, dtype):
    with np.errstate(divide="ignore"):
        check(ElementwiseUnary(name), MEANINGS[name], given([0, np.inf], dtype), steps=0)


@pytest.mark.parametrize("name", ["Abs", "Neg", "Sign"])
def test_plain_integers(name):
    check(ElementwiseUnary(name), MEANINGS[name], given([-(2**31) + 1, -1, 0, 2**31 - 1], I32))


def test_logical_not():
    check(ElementwiseUnary("LogicalNot"), np.logical_not, sample(BOOL, (3, 4)))
