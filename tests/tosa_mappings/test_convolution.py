from functools import partial

import numpy as np
import pytest

from testkit.layer_check import (
    CODES,
    F32,
    I32,
    I64,
    REALS,
    ROUNDED_TWICE,
    S8,
    S16,
    SYMM8,
    U8,
    check,
    check_in_both_layouts,
    given,
    sample,
    types,
)
from tosa_lower.armnn_graph import layers

variants = pytest.mark.parametrize(
    ("dtype", "variant"),
    [(dtype, variant) for dtype in REALS for variant in ("constant", "run-time", "no bias")]
    + [(dtype, "per-axis") for dtype in CODES]
    + [(S16, "int32 bias"), (S16, "int16 weights")],
    ids=str,
)


def operands(dtype, variant, x_shape, weights_shape, axis):
    """An input, weights whose output channels lie along `axis`, and perhaps a bias."""
    x, channels = sample(dtype, x_shape), weights_shape[axis]
    is_narrowed = variant == "per-axis" or (dtype is S16 and variant != "int16 weights")
    weights = sample(SYMM8 if is_narrowed else dtype, weights_shape, -1, 0.7, seed=1)
    if variant == "per-axis":
        weights = given(weights.data, SYMM8, np.linspace(0.003, 0.011, channels), axis=axis)
    bias = sample(dtype if dtype.is_float else F32, (channels,), seed=2)
    if not dtype.is_float:
        scales = x.info.scale * np.broadcast_to(weights.info.scale, channels)
        wide = I64 if dtype is S16 and variant != "int32 bias" else I32
        bias = given(np.rint(bias.data / scales), wide, scales, axis=0)
    if variant == "run-time":
        return x, weights, bias
    return (x, weights.constant) if variant == "no bias" else (x, weights.constant, bias.constant)


def steps(dtype):
    """An int16 layer's multiplier has 15 bits, which is up to one more step at full scale."""
    return 1.5 if dtype is S16 else ROUNDED_TWICE


def convolved(layer, x, weights, bias=0):
    """For weights [O, ..., I] and any number of spatial axes."""
    x, (outputs, *kernel, depth) = np.pad(x, [(0, 0), *layer.padding, (0, 0)]), weights.shape
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, layer.dilation, strict=True)]
    axes = range(1, 1 + len(kernel))
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, axes)
    windows = windows[
        :, *(np.s_[::s] for s in layer.stride), :, *(np.s_[::d] for d in layer.dilation)
    ]
    groups = x.shape[-1] // depth
    windows = windows.reshape(*windows.shape[: axes.stop], groups, depth, -1)
    sums = np.einsum(
        "...gik,goki->...go", windows, weights.reshape(groups, outputs // groups, -1, depth)
    )
    return sums.reshape(*sums.shape[:-2], outputs) + bias


def outputs_last(layer, x, weights, bias=0):
    weights = np.moveaxis(weights, -1, 0)
    is_depthwise = isinstance(layer, layers.DepthwiseConvolution2d)
    return convolved(layer, x, np.moveaxis(weights, 1, -1) if is_depthwise else weights, bias)


def spread(layer, x, weights, bias=0):
    (top, bottom), (left, right) = layer.padding
    (dy, dx), (outputs, height, width, _) = layer.stride, weights.shape
    full = np.zeros((len(x), 40, 40, outputs))
    for row, column in np.ndindex(x.shape[1:3]):
        part = np.einsum("ni,ohwi->nhwo", x[:, row, column], weights)
        full[:, row * dy :, column * dx :][:, :height, :width] += part
    rows, columns = layer.output_size or (
        (x.shape[1] - 1) * dy + height - top - bottom,
        (x.shape[2] - 1) * dx + width - left - right,
    )
    return full[:, top : top + rows, left : left + columns] + bias


@variants
def test_convolution2d(dtype, variant):
    layer = layers.Convolution2d((2, 1), ((1, 0), (2, 1)), (1, 2))
    inputs = operands(dtype, variant, (2, 7, 6, 3), (4, 3, 2, 3), 0)
    check_in_both_layouts(
        layer, partial(convolved, layer), *inputs, weights_too=True, steps=steps(dtype)
    )


@types(F32, U8, S16)
@pytest.mark.parametrize("depth", [1, 2])
def test_groups(dtype, depth):
    layer = layers.Convolution2d(padding=((1, 1), (0, 0)))
    inputs = operands(dtype, "constant", (1, 4, 5, 4), (8, 2, 2, depth), 0)
    check_in_both_layouts(
        layer, partial(convolved, layer), *inputs, weights_too=True, steps=steps(dtype)
    )


@types(F32, S8)
@pytest.mark.parametrize(
    "geometry",
    [((3, 4), ((0, 0), (0, 0))), ((1, 1), ((5, 4), (3, 3))), ((20, 1), ((4, 0), (0, 0)))],
    ids=str,
)
def test_remainders_and_windows_of_padding(dtype, geometry):
    layer = layers.Convolution2d(*geometry)
    inputs = operands(dtype, "constant", (1, 6, 7, 2), (3, 2, 2, 2), 0)
    check(layer, partial(convolved, layer), *inputs, steps=ROUNDED_TWICE)


@variants
def test_depthwise_convolution2d(dtype, variant):
    layer = layers.DepthwiseConvolution2d((1, 2), ((1, 2), (0, 1)), (2, 1))
    inputs = operands(dtype, variant, (2, 6, 7, 3), (1, 2, 3, 6), 3)
    check_in_both_layouts(layer, partial(outputs_last, layer), *inputs, steps=steps(dtype))


@variants
def test_convolution3d(dtype, variant):
    layer = layers.Convolution3d((2, 1, 2), ((1, 0), (0, 1), (1, 1)), (1, 2, 1))
    inputs = operands(dtype, variant, (2, 4, 5, 4, 2), (2, 2, 3, 2, 3), 4)
    check_in_both_layouts(layer, partial(outputs_last, layer), *inputs, steps=steps(dtype))


@variants
def test_transpose_convolution2d(dtype, variant):
    layer = layers.TransposeConvolution2d((2, 3), ((1, 0), (0, 1)))
    inputs = operands(dtype, variant, (2, 3, 4, 2), (3, 3, 2, 2), 0)
    check_in_both_layouts(
        layer, partial(spread, layer), *inputs, weights_too=True, steps=steps(dtype)
    )


@types(F32, S8, S16)
@pytest.mark.parametrize(
    ("padding", "size"), [(((3, 3), (2, 4)), None), (((0, 0), (1, 0)), (12, 3))], ids=str
)
def test_transpose_convolution2d_cut_or_extended(dtype, padding, size):
    layer = layers.TransposeConvolution2d((2, 2), padding, size)
    inputs = operands(dtype, "constant", (1, 4, 5, 2), (3, 3, 2, 2), 0)
    check(layer, partial(spread, layer), *inputs, steps=steps(dtype))


@variants
@pytest.mark.parametrize("match", ["micro", "litert"])
def test_fully_connected(dtype, variant, match):
    inputs = operands(dtype, variant, (4, 2, 3), (5, 6), 0)
    layer, options = layers.FullyConnected(), {"steps": steps(dtype), "match": match}
    check(layer, lambda x, w, bias=0: x.reshape(4, 6) @ w.T + bias, *inputs, **options)


@variants
def test_fully_connected_with_untransposed_weights(dtype, variant):
    layer = layers.FullyConnected(transpose_weight_matrix=False, keep_dims=True)
    inputs = operands(dtype, variant, (4, 2, 6), (6, 5), 1)
    check(layer, lambda x, w, bias=0: x @ w + bias, *inputs, steps=steps(dtype))


@types(*REALS)
@pytest.mark.parametrize(
    ("left", "right", "transposed"),
    [
        ((3, 4), (4, 5), (False, False)),
        ((2, 1, 4, 3), (3, 4, 5), (True, False)),
        ((2, 3, 4), (1, 1, 5, 4), (False, True)),
        ((4, 3), (2, 5, 4), (True, True)),
    ],
    ids=str,
)
def test_batch_matmul(dtype, left, right, transposed):
    def product(x, y):
        return (x.mT if transposed[0] else x) @ (y.mT if transposed[1] else y)

    x, y = sample(dtype, left), sample(dtype, right, -2, 1)
    check(layers.BatchMatMul(*transposed), product, x, y, steps=steps(dtype))


@types(*CODES)
def test_batch_matmul_with_a_scale_for_each_column(dtype):
    inputs = operands(dtype, "per-axis", (2, 3, 4), (2, 4, 5), 2)[:2]
    check(layers.BatchMatMul(), np.matmul, *inputs, steps=steps(dtype))
