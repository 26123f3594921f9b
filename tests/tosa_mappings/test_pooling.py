import math
from functools import partial

import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F16,
    F32,
    REALS,
    ROUNDED_ONCE,
    ROUNDED_TWICE,
    S8,
    S16,
    U8,
    check,
    check_exactly,
    check_in_both_layouts,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph.layers import Pooling2d, Pooling3d

algorithms = pytest.mark.parametrize("algorithm", ["max", "average", "l2"])
methods = pytest.mark.parametrize("method", ["exclude", "ignore_value"])


def pooled(layer, x):
    """Arm NN's reference: windows are cut at the padding's end, and one of padding alone is 0."""
    axes, rounded = [], math.ceil if layer.rounding == "ceiling" else math.floor
    for size, span, step, (before, after) in zip(
        x.shape[1:-1], layer.pool_size, layer.stride, layer.padding, strict=True
    ):
        starts = [
            i * step - before for i in range(rounded((size + before + after - span) / step) + 1)
        ]
        starts = starts[:-1] if starts[-1] >= size else starts
        axes.append([(start, min(start + span, size + after)) for start in starts])
    result = np.zeros((len(x), *map(len, axes), x.shape[-1]))
    for place in np.ndindex(result.shape[1:-1]):
        ends = [axis[i] for axis, i in zip(axes, place, strict=True)]
        window = x[:, *(slice(max(start, 0), max(end, 0)) for start, end in ends)]
        window = window.reshape(len(x), -1, x.shape[-1])
        area = math.prod(end - start for start, end in ends)
        count = window.shape[1] if layer.padding_method == "exclude" else area
        if window.size:
            result[:, *place] = {
                "max": window.max(1),
                "average": window.sum(1) / count,
                "l2": np.sqrt(np.square(window).sum(1) / count),
            }[layer.algorithm]
    return result


def check_pooling(layer, x, **options):
    check_in_both_layouts(layer, partial(pooled, layer), x, **options)


@types(*REALS)
@methods
@algorithms
def test_each_type(dtype, algorithm, method):
    layer = Pooling2d(algorithm, (3, 2), (2, 1), ((1, 2), (1, 0)), method)
    check_pooling(layer, sample(dtype, (2, 6, 5, 3)))


@types(F32, U8)
@methods
@pytest.mark.parametrize("algorithm", ["max", "average"])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "rounding"),
    [
        ((2, 3), (2, 3), ((0, 0), (0, 0)), "floor"),  # a remainder is left
        ((2, 3), (2, 3), ((0, 0), (0, 0)), "ceiling"),
        ((3, 3), (3, 2), ((1, 0), (1, 1)), "ceiling"),  # the last window passes the padding
        ((2, 1), (2, 4), ((1, 1), (0, 0)), "ceiling"),  # the last would start beyond the input
        ((3, 2), (1, 2), ((1, 2), (2, 1)), "floor"),  # the first column holds only padding
        ((2, 2), (3, 1), ((5, 7), (3, 4)), "ceiling"),
        ((1, 1), (20, 1), ((2, 0), (0, 0)), "floor"),  # no window meets the input
    ],
    ids=str,
)
def test_geometry(dtype, algorithm, method, size, stride, padding, rounding):
    layer = Pooling2d(algorithm, size, stride, padding, method, rounding)
    check(layer, partial(pooled, layer), sample(dtype, (1, 7, 8, 2)))


@types(F32, F16, S8, S16)
@methods
@algorithms
def test_three_dimensions(dtype, algorithm, method):
    layer = Pooling3d(algorithm, (3, 2, 2), (2, 1, 2), ((1, 0), (2, 1), (0, 0)), method, "ceiling")
    check_pooling(layer, sample(dtype, (2, 5, 3, 5, 2)))


@types(*CODES)
@algorithms
def test_another_output_scale(dtype, algorithm):
    layer = Pooling2d(algorithm, (2, 2), padding=((2, 1), (1, 1)), padding_method="ignore_value")
    steps = ROUNDED_TWICE if algorithm == "max" else ROUNDED_ONCE
    check_pooling(layer, sample(dtype, (1, 4, 4, 3)), refit=True, steps=steps)


def test_half_precision_squares_do_not_overflow():
    check_pooling(Pooling2d("l2", (2, 2)), sample(F16, (1, 3, 3, 2), 300, 9000))


def test_averages_of_codes_round_ties_away_from_the_code_zero():
    layer, pairs = Pooling2d("average", (1, 2)), np.array([[1, 2], [-1, -2], [0, -1]])
    x = pairs.reshape(3, 1, 2, 1)
    check_exactly(layer, np.reshape([2, -2, -1], (3, 1, 1, 1)), given(x, S8, 1.0, 50))
    check_exactly(layer, np.reshape([12, 9, 10], (3, 1, 1, 1)), given(x + 10, U8, 1.0, 50))


def test_a_window_too_large_for_avg_pool2d_to_divide_exactly():
    layer = Pooling2d("average", (100, 100), padding=((1, 0), (0, 0)))
    check(layer, partial(pooled, layer), sample(S16, (1, 100, 100, 2), -4, 1), steps=0.5)
