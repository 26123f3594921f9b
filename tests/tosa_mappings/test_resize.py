from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from testkit.layer_check import (
    F32,
    REALS,
    S8,
    S16,
    U8,
    check,
    check_in_both_layouts,
    sample,
    types,
)
from tosa_lower.armnn_graph.layers import Resize

methods = pytest.mark.parametrize("method", ["nearest_neighbor", "bilinear"])
samplings = pytest.mark.parametrize(
    "sampling", [(False, False), (True, False), (False, True)], ids=str
)


def resized(layer, x):
    half = Fraction(layer.half_pixel_centers, 2)
    for axis, count in enumerate(layer.size, start=1):
        length, corners = x.shape[axis], layer.align_corners and count > 1
        centres = (np.arange(count) + half) * Fraction(length - corners, count - corners)
        if layer.method == "bilinear":
            at = (centres - half).astype(float)
            x = np.apply_along_axis(partial(np.interp, at, np.arange(length)), axis, x)
        else:
            at = (centres + Fraction(layer.align_corners, 2)) // 1
            x = x.take(np.minimum(at, length - 1).astype(int), axis)
    return x


@types(*REALS)
@methods
@samplings
def test_each_type(dtype, method, sampling):
    # These sizes keep every position a multiple of 1/1024, to which TFLite rounds it.
    layer = Resize((9, 3) if sampling[0] else (8, 4), method, *sampling)
    check_in_both_layouts(layer, partial(resized, layer), sample(dtype, (2, 3, 6, 2)))


@types(F32, U8, S8, S16)
@methods
@samplings
@pytest.mark.parametrize("size", [(1, 1), (5, 1), (7, 11), (2, 37)], ids=str)
def test_awkward_ratios(dtype, method, sampling, size):
    layer, x = Resize(size, method, *sampling), sample(dtype, (1, 5, 4, 2))
    # The signed kernel's step is off by up to 1/2048 of a pixel, and that adds up along a row.
    drift = sum(size) / 2048 * 2 ** (8 * x.data.itemsize) if dtype in (S8, S16) else 0.01
    check(layer, partial(resized, layer), x, steps=0.5 + drift if method == "bilinear" else 0)
