from functools import partial

import numpy as np
import pytest

from testkit.layer_check import BOOL, F32, I32, I64, REALS, S8, check, given, sample, types
from tosa_lower.armnn_graph import layers

every_type = types(*REALS, I32, BOOL)
known_or_not = pytest.mark.parametrize("is_constant", [False, True])
COMBINATIONS = {
    "update": lambda old, new: new,
    "add": np.add,
    "sub": np.subtract,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
}
functions = pytest.mark.parametrize("function", COMBINATIONS)


def indices(values, is_constant=False, dtype=I32):
    return given(values, dtype)._replace(is_constant=is_constant)


def scattered(function, x, rows, updates):
    x = x.copy()
    for place in np.ndindex(rows.shape[:-1]):
        row = tuple(rows[place])
        if all(0 <= i < size for i, size in zip(row, x.shape, strict=False)):
            x[row] = COMBINATIONS[function](x[row], updates[place])
    return x


@every_type
@known_or_not
@pytest.mark.parametrize(("axis", "at"), [(0, [[2, 0], [0, 1]]), (-1, [4, 1, 1]), (1, 3)], ids=str)
def test_gather(dtype, axis, at, is_constant):
    x = sample(dtype, (3, 4, 5))
    check(layers.Gather(axis), partial(np.take, axis=axis), x, indices(at, is_constant), steps=0)


def test_gather_in_batches():
    def meaning(x, at):
        return np.stack([one.take(row, 1) for one, row in zip(x, at, strict=True)])

    at = indices([[3, 0], [1, 1]], dtype=I64)
    check(layers.Gather(2, batch_dims=1), meaning, sample(F32, (2, 3, 4)), at, steps=0)


@every_type
@known_or_not
@pytest.mark.parametrize("at", [[[2], [0]], [[[2, 3], [0, 1]]], [1, 2, 4]], ids=str)
def test_gather_nd(dtype, at, is_constant):
    x, at = sample(dtype, (3, 4, 5)), indices(at, is_constant)
    check(layers.GatherNd(), lambda x, at: x[*np.moveaxis(at, -1, 0)], x, at, steps=0)


@types(*REALS, I32)
@functions
def test_scatter_nd_with_repeated_indices(dtype, function):
    x, updates = sample(dtype, (3, 4, 2)), sample(dtype, (5, 2), seed=1)
    at = indices([[2, 1], [0, 3], [2, 1], [1, 0], [2, 1]])
    check(layers.ScatterNd(function), partial(scattered, function), x, at, updates)


@functions
@known_or_not
@pytest.mark.parametrize(
    "at",
    [
        [[4], [1], [0]],
        [[1], [5], [-1], [1]],  # two lie outside
        [[[0], [1], [1]], [[4], [4], [7]]],  # more than there are rows
        [[3]],
    ],
    ids=str,
)
def test_scatter_nd_indices(function, at, is_constant):
    x, updates = sample(F32, (5, 3)), sample(F32, (*np.shape(at)[:-1], 3), seed=1)
    meaning = partial(scattered, function)
    check(layers.ScatterNd(function), meaning, x, indices(at, is_constant), updates)


@functions
def test_scatter_nd_of_updates_with_another_scale(function):
    x, updates = sample(S8, (4, 6)), sample(S8, (3, 6), -1, 1)
    meaning = partial(scattered, function)
    check(layers.ScatterNd(function), meaning, x, indices([[3], [0], [3]]), updates, steps=0.77)


def test_scatter_nd_of_booleans():
    x, updates = sample(BOOL, (4, 6)), sample(BOOL, (2, 6))
    check(layers.ScatterNd(), partial(scattered, "update"), x, indices([[3], [0]]), updates)
