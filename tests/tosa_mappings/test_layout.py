import numpy as np
import pytest

from testkit.layer_check import (
    BOOL,
    CODES,
    F32,
    I32,
    I64,
    REALS,
    ROUNDED_ONCE,
    ROUNDED_TWICE,
    S8,
    SYMM8,
    check,
    covering,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph import layers

every_type = types(*REALS, I32, I64, BOOL)
SHAPE, PADDING = (3, 4, 5), ((0, 2), (3, 1), (0, 0))
MOVEMENTS = {
    layers.Reshape((-1, 6)): lambda x: x.reshape(10, 6),
    layers.Transpose((1, 2, 0)): lambda x: np.einsum("abc->bca", x),
    layers.Permute((1, 2, 0)): lambda x: np.einsum("abc->cab", x),
    layers.Slice((1, 0, 2), (2, 3, -1)): lambda x: x[1:, :3, 2:],
    layers.StridedSlice((0, -1, 1), (3, -9, 4), (2, -3, 1)): lambda x: x[::2, ::-3, 1:4],
    layers.Pad(PADDING): lambda x: np.pad(x, PADDING),
    layers.Pad(PADDING, mode="Reflect"): lambda x: np.pad(x, PADDING, "reflect"),
    layers.Pad(PADDING, mode="Symmetric"): lambda x: np.pad(x, PADDING, "symmetric"),
    layers.Tile((2, 1, 3)): lambda x: np.tile(x, (2, 1, 3)),
    layers.BroadcastTo((2, *SHAPE)): lambda x: np.stack([x, x]),
    layers.ReverseV2((0, -1)): lambda x: x[::-1, :, ::-1],
    layers.Splitter((1, 3), axis=1): lambda x: [x[:, :1], x[:, 1:]],
    layers.Splitter(5, axis=-1): lambda x: np.split(x, 5, -1),
}


def name_of(layer):
    return type(layer).__name__


@every_type
@pytest.mark.parametrize("layer", MOVEMENTS, ids=name_of)
def test_movement(layer, dtype):
    check(layer, MOVEMENTS[layer], sample(dtype, SHAPE), steps=0)


@pytest.mark.parametrize("layer", MOVEMENTS, ids=name_of)
def test_movement_of_a_constant(layer):
    check(layer, MOVEMENTS[layer], sample(CODES[0], SHAPE).constant, steps=0)


@pytest.mark.parametrize(
    "layer", [layers.Transpose((1, 2, 0)), layers.Permute((1, 2, 0))], ids=name_of
)
def test_scales_follow_their_axis(layer):
    x = given(sample(SYMM8, SHAPE).data, SYMM8, [1, 2, 3, 4], axis=1)
    check(layer, MOVEMENTS[layer], x, steps=0)


@pytest.mark.parametrize(
    ("masks", "index"),
    [
        ({"begin_mask": 0b001, "end_mask": 0b110}, np.s_[:2, 3::-1, 0::2]),
        ({"shrink_axis_mask": 0b011}, np.s_[1, 3, 0:4:2]),
        ({"new_axis_mask": 0b010}, np.s_[1:2, None, 0:4:2]),
        ({"ellipsis_mask": 0b010, "shrink_axis_mask": 0b100}, np.s_[1:2, ..., 0]),
        ({"ellipsis_mask": 0b001, "new_axis_mask": 0b100}, np.s_[..., 3:0:-1, None]),
    ],
    ids=str,
)
def test_strided_slice_masks(masks, index):
    layer = layers.StridedSlice((1, 3, 0), (2, 0, 4), (1, -1, 2), **masks)
    check(layer, lambda x: x[index], sample(S8, SHAPE), steps=0)


@types(*REALS, I32)
@pytest.mark.parametrize("value", [-2, 100])
def test_pad_with_a_real_number(dtype, value):
    x = sample(dtype, SHAPE)
    check(layers.Pad(PADDING, value), lambda x: np.pad(x, PADDING, constant_values=value), x)


@every_type
@pytest.mark.parametrize("axis", [0, -1])
def test_concat_and_stack(dtype, axis):
    parts = [sample(dtype, SHAPE, seed=seed) for seed in range(3)]
    check(layers.Concat(axis), lambda *x: np.concatenate(x, axis), *parts, steps=0)
    check(layers.Stack(axis), lambda *x: np.stack(x, axis), *parts, steps=0)


@types(*CODES)
def test_concat_and_stack_requantize(dtype):
    parts = sample(dtype, (40,)), sample(dtype, (40,), -9, 2)
    check(layers.Concat(), lambda *x: np.concatenate(x), *parts, refit=True, steps=ROUNDED_TWICE)
    check(layers.Stack(), lambda *x: np.stack(x), *parts, steps=ROUNDED_TWICE)


def test_more_parts_than_a_list_may_have():
    parts = [sample(F32, (2,), seed=seed) for seed in range(70)]
    check(layers.Concat(), lambda *x: np.concatenate(x), *parts, steps=0)


@every_type
def test_fill_and_constant(dtype):
    x = sample(dtype, (2, 3))
    output = covering(dtype, (2, 3), -1, 3)
    check(layers.Fill((2, 3), 1), lambda: np.ones((2, 3)), output=output, steps=ROUNDED_ONCE)
    check(layers.Constant(x.data), lambda: x.real, output=x.info, steps=0)


@types(F32, *CODES)
def test_shape_and_rank(dtype):
    check(layers.Shape(), np.shape, sample(dtype, SHAPE))
    check(layers.Rank(), np.ndim, sample(dtype, SHAPE))
