"""Fourier transforms, their windows, and the matrix of mel bands."""

import numpy as np

from testkit.onnx_cases.sketch import case


@case("DFT")
def fourier_transform(d):
    is_inverse, is_onesided, axis = d.randint(0, 1), d.randint(0, 1), d.choice([1, -2])
    parts = 1 + is_inverse if is_onesided else d.randint(1, 2)
    shape, length = [*d.numbers(d.randint(2, 3), 2, 8), parts], d.choice([4, 5, 8, 10])
    if is_inverse and is_onesided:  # with any other number of bins, ONNX Runtime is not standard
        shape[1] = shape[-2] = length // 2 + 1
    x, length = d.data(shape, least=-1, most=1), d.constant(length) if d.chance() else ""
    given = d.constant(axis) if d.opset >= 20 and d.chance() else ""
    d.node(x, length, given, inverse=is_inverse, onesided=is_onesided, **d.sometimes(axis=axis))


@case("STFT")
def short_time_transform(d):
    length, is_onesided = d.choice([4, 6, 7, 8]), d.randint(0, 1)
    x = d.data([2, 21, 1 if is_onesided else d.randint(1, 2)], least=-1, most=1)
    window = d.either(d.values([length], least=0, most=1)) if d.chance(0.7) else ""
    given = d.constant(length) if not window or d.chance() else ""
    d.node(x, d.constant(d.choice([1, 3, 9])), window, given, onesided=is_onesided)


@case("BlackmanWindow HammingWindow HannWindow")
def window(d):
    d.node(d.constant(d.randint(2, 40), d.dtype), periodic=d.randint(0, 1))


@case("MelWeightMatrix")
def mel_weight_matrix(d):
    counts = d.choice([5, 40, 80]), d.choice([16, 400, 512]), 16000
    edges = np.float32([d.uniform(0, 300), d.uniform(3000, 8000)])
    d.node(*(d.constant(count, d.dtype) for count in counts), *map(d.constant, edges))
