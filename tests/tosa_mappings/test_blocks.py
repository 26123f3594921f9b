import numpy as np
import pytest

from testkit.layer_check import BOOL, I32, REALS, S8, check, check_in_both_layouts, sample, types
from tosa_lower.armnn_graph import layers

every_type = types(*REALS, I32, BOOL)


def to_depth(x, side):
    corners = [x[:, row::side, column::side] for row, column in np.ndindex(side, side)]
    return np.concatenate(corners, axis=-1)


def to_space(x, side):
    result = np.zeros((len(x), x.shape[1] * side, x.shape[2] * side, x.shape[3] // side**2))
    for (row, column), part in zip(np.ndindex(side, side), np.split(x, side**2, -1), strict=True):
        result[:, row::side, column::side] = part
    return result


def strided(corner, blocks):
    return (slice(None), *(slice(i, None, n) for i, n in zip(corner, blocks, strict=True)))


def to_batch(x, blocks, padding):
    x = np.pad(x, [(0, 0), *padding, (0, 0)])
    return np.concatenate([x[strided(corner, blocks)] for corner in np.ndindex(blocks)])


def from_batch(x, blocks, crops):
    parts = np.split(x, np.prod(blocks))
    result = np.zeros((len(parts[0]), *np.multiply(x.shape[1:-1], blocks), x.shape[-1]))
    for corner, part in zip(np.ndindex(blocks), parts, strict=True):
        result[strided(corner, blocks)] = part
    return result[:, *(slice(before, -after or None) for before, after in crops)]


@every_type
@pytest.mark.parametrize("axis", [1, -1])
def test_channel_shuffle(dtype, axis):
    layer, order = layers.ChannelShuffle(2, axis), [0, 3, 1, 4, 2, 5]
    check(layer, lambda x: x.take(order, axis), sample(dtype, (2, 6, 3, 6)), steps=0)


@every_type
def test_space_to_depth(dtype):
    x = sample(dtype, (2, 6, 9, 2))
    check_in_both_layouts(layers.SpaceToDepth(3), lambda x: to_depth(x, 3), x, steps=0)


@every_type
def test_depth_to_space(dtype):
    x = sample(dtype, (2, 3, 5, 12))
    check_in_both_layouts(layers.DepthToSpace(2), lambda x: to_space(x, 2), x, steps=0)


@every_type
def test_space_to_batch(dtype):
    geometry, x = ((2, 3), ((1, 0), (2, 2))), sample(dtype, (2, 5, 5, 3))
    layer = layers.SpaceToBatchNd(*geometry)
    check_in_both_layouts(layer, lambda x: to_batch(x, *geometry), x, steps=0)


@every_type
def test_batch_to_space(dtype):
    geometry, x = ((2, 3), ((1, 0), (2, 1))), sample(dtype, (12, 2, 3, 2))
    layer = layers.BatchToSpaceNd(*geometry)
    check_in_both_layouts(layer, lambda x: from_batch(x, *geometry), x, steps=0)


@pytest.mark.parametrize("blocks", [(3,), (1, 1), (2, 1, 2)], ids=str)
def test_other_numbers_of_spatial_axes(blocks):
    geometry, sizes = (blocks, ((1, 1),) * len(blocks)), (4,) * len(blocks)
    x, y = sample(S8, (2, *sizes, 2)), sample(S8, (2 * np.prod(blocks), *sizes, 2))
    check_in_both_layouts(layers.SpaceToBatchNd(*geometry), lambda x: to_batch(x, *geometry), x)
    check_in_both_layouts(layers.BatchToSpaceNd(*geometry), lambda y: from_batch(y, *geometry), y)
