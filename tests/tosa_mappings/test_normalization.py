from functools import partial

import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F16,
    F32,
    REALS,
    S8,
    U8,
    check,
    check_in_both_layouts,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph import layers

IMAGE = (2, 4, 5, 6)


def unit_length(x, eps=1e-12):
    return x / np.sqrt(np.maximum(np.square(x).sum(-1, keepdims=True), eps))


def local_response(layer, x):
    radius, total = layer.norm_size // 2, np.zeros(x.shape)
    reach = (0, 0, 0, radius) if layer.channel_type == "across" else (0, radius, radius, 0)
    for place in np.ndindex(x.shape):
        window = (slice(max(i - r, 0), i + r + 1) for i, r in zip(place, reach, strict=True))
        total[place] = np.square(x[*window]).sum()
    return x * (layer.k + layer.alpha * total) ** -layer.beta


def standardized(x, mean, variance, beta, gamma, eps=0.01):
    return (x - mean) / np.sqrt(variance + eps) * gamma + beta


@types(*REALS)
def test_l2_normalization(dtype):
    check_in_both_layouts(layers.L2Normalization(), unit_length, sample(dtype, IMAGE))


@types(*CODES)
def test_l2_normalization_to_another_scale(dtype):
    check(layers.L2Normalization(), unit_length, sample(dtype, (9, 7)), refit=True)


@types(F32, F16, U8, S8)
@pytest.mark.parametrize("eps", [1e-12, 30.0])
def test_l2_normalization_of_short_vectors(dtype, eps):
    x = sample(dtype, (9, 5))
    x.data[0] = x.info.offset
    check(layers.L2Normalization(eps), partial(unit_length, eps=eps), x)


@types(*REALS)
@pytest.mark.parametrize("channel_type", ["across", "within"])
def test_local_response(dtype, channel_type):
    layer = layers.Normalization(3, alpha=0.2, beta=0.75, k=2, channel_type=channel_type)
    check_in_both_layouts(layer, partial(local_response, layer), sample(dtype, IMAGE))


@pytest.mark.parametrize("parameters", [(1, 1, 0.5, 1), (4, 1, 1, 0), (99, 0.1, -2, -3)], ids=str)
def test_local_response_parameters(parameters):
    layer = layers.Normalization(*parameters)
    check(layer, partial(local_response, layer), sample(F32, IMAGE))


@types(*REALS)
@pytest.mark.parametrize("is_constant", [False, True])
def test_batch_normalization(dtype, is_constant):
    statistics = [
        sample(dtype, (6,), 0.2, 2, seed)._replace(is_constant=is_constant) for seed in range(4)
    ]
    check_in_both_layouts(
        layers.BatchNormalization(0.01), standardized, sample(dtype, IMAGE), *statistics
    )


def test_batch_normalization_of_codes_by_float_statistics():
    statistics = [sample(F32, (6,), 0.2, 2, seed).constant for seed in range(4)]
    check(layers.BatchNormalization(0.01), standardized, sample(S8, IMAGE), *statistics)


@types(*REALS)
def test_instance_normalization(dtype):
    def meaning(x):
        return standardized(x, x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True), -1, 2)

    check_in_both_layouts(layers.InstanceNormalization(2, -1, 0.01), meaning, sample(dtype, IMAGE))


def test_instance_normalization_of_a_flat_plane():
    x = given(np.full((1, 4, 4, 2), 3), F32)
    check(layers.InstanceNormalization(beta=0.5), lambda x: x * 0 + 0.5, x, steps=0)
