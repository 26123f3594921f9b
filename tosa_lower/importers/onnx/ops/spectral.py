"""Fourier transforms, their windows, and the matrix of mel bands."""

from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array, resolve_axis
from tosa_lower.errors import LimitError
from tosa_lower.importers.budget import MAX_DIMENSION
from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    cast,
    moved,
    mul,
    sliced,
    stacked,
    sub,
    taken,
    unary,
)
from tosa_lower.importers.onnx.tensors import numpy_type

_LONGEST_TRANSFORM = 8192  # TOSA's level 8K

reads("BlackmanWindow", "HammingWindow", "HannWindow")(by_definition)


class _Signal(NamedTuple):
    """Complex numbers, transformed along the last axis. A real signal has no imaginary part."""

    real: Tensor
    imaginary: Tensor | None = None

    @property
    def parts(self) -> list[Tensor]:
        return [part for part in self if part is not None]


def _length(op: Node, position: int, role: str) -> int:
    values = op.integers(position, role)
    require(len(values) == 1 and values[0] > 0, f"the {role} must be one positive number")
    if values[0] > MAX_DIMENSION:
        raise LimitError(f"the {role} is past the limit of {MAX_DIMENSION}")
    return values[0]


def _signal(op: Node, x: Tensor) -> _Signal:
    require(x.info.dtype.is_float and x.info.size, f"{x.info} must be float, and not empty")
    require(x.shape[-1:] in ((1,), (2,)), f"the last axis of {x.info} must have 1 or 2 elements")
    x = cast(op, x, DataType.FLOAT32)
    parts = (sliced(op, x, x.info.rank - 1, part, 1) for part in range(x.shape[-1]))
    return _Signal(*(op.reshaped(part, x.shape[:-1]) for part in parts))


def _resized(op: Node, x: Tensor, length: int) -> Tensor:
    if x.shape[-1] >= length:
        return sliced(op, x, x.info.rank - 1, 0, length)
    return op.layer(layers.Pad((*((0, 0) for _ in x.shape[1:]), (0, length - x.shape[-1]))), x)


def _half_spectrum(op: Node, x: Tensor) -> list[Tensor]:
    """The bins 0 to n // 2 of a real signal. TOSA's own transform needs a power of two."""
    *rows, length = x.shape
    bins = length // 2 + 1
    if length > _LONGEST_TRANSFORM:
        raise LimitError(
            f"a transform of {length} points is past the limit of {_LONGEST_TRANSFORM}"
        )
    if length > 1 and length.bit_count() == 1:
        parts = op.layers(layers.RealFft2d(), op.reshaped(x, (*rows, 1, length)))
        return [op.reshaped(part, (*rows, bins)) for part in parts]
    turns = np.outer(np.arange(bins), np.arange(length)) % length
    angles, product = (
        np.arange(length) * (-2 * np.pi / length),
        layers.FullyConnected(keep_dims=True),
    )
    matrices = (op.constant(wave(angles)[turns], x.info) for wave in (np.cos, np.sin))
    return [op.layer(product, x, matrix) for matrix in matrices]


def _mirrored(op: Node, half: list[Tensor], length: int) -> list[Tensor]:
    """A real signal's whole spectrum, in which bin n - k is the conjugate of bin k."""
    bins = np.arange(length)
    real, *imaginary = (
        taken(op, x, x.info.rank - 1, np.minimum(bins, length - bins)) for x in half
    )
    return [real, *(mul(op, x, np.where(2 * bins > length, -1, 1)) for x in imaginary)]


def _transformed(op: Node, x: _Signal, *, is_onesided: bool = False) -> list[Tensor]:
    if is_onesided:
        require(x.imaginary is None, "a one-sided transform needs a real signal")
        return _half_spectrum(op, x.real)
    first, *others = (_mirrored(op, _half_spectrum(op, part), part.shape[-1]) for part in x.parts)
    for second in others:  # F(a + ib) = F(a) + i F(b)
        return [sub(op, first[0], second[1]), add(op, first[1], second[0])]
    return first


@reads("DFT")
def fourier_transform(op: Node) -> Tensor:
    x, is_inverse, is_onesided = op.input(0), op.attribute("inverse"), op.attribute("onesided")
    given = (op.attribute("axis", -2),) if op.held(2) is None else op.integers(2, "axis")
    require(len(given) == 1, "the axis must be one number")
    axis = resolve_axis(given[0], x.info.rank)
    require(axis < x.info.rank - 1, "the last axis holds the parts of complex numbers")
    is_to_real = is_inverse and is_onesided
    length = 2 * (x.shape[axis] - 1) if is_to_real else x.shape[axis]
    length = length if op.held(1) is None else _length(op, 1, "length of the transform")
    require(length > 0, "the transform has no points")
    kept = length // 2 + 1 if is_to_real else length
    parts = [_resized(op, part, kept) for part in _signal(op, moved(op, x, axis, -2)).parts]
    if is_inverse:  # it is the conjugate of the transform of the conjugate, over the length
        real, *imaginary = _mirrored(op, parts, length) if is_to_real else parts
        parts = _transformed(op, _Signal(real, *(unary(op, "neg", part) for part in imaginary)))
        parts = [mul(op, parts[0], 1 / length), mul(op, parts[1], -1 / length)]
    else:
        parts = _transformed(op, _Signal(*parts), is_onesided=is_onesided)
    result = stacked(op, parts[:1] if is_to_real else parts, -1)
    return cast(op, moved(op, result, -2, axis), x.info.dtype)


@reads("STFT")
def short_time_transform(op: Node) -> Tensor:
    x, step, window = op.input(0), _length(op, 1, "frame step"), op.optional(2)
    require(x.info.rank in (2, 3), f"the signal must have rank 3, but is {x.info}")
    signal = _signal(op, op.reshaped(x, (*x.shape, 1)[:3]))  # exporters leave the last axis out
    length = window.info.size if window else x.shape[1]
    length = length if op.held(3) is None else _length(op, 3, "frame length")
    require(0 < length <= x.shape[1], f"a frame of {length} does not fit {x.info}")
    require(window is None or window.shape == (length,), f"the window must have {length} elements")
    starts = np.arange(0, x.shape[1] - length + 1, step)
    op.session.budget.reserve(8 * starts.size * length)
    frames = [taken(op, part, 1, starts[:, None] + np.arange(length)) for part in signal.parts]
    if window:
        frames = [mul(op, part, cast(op, window, DataType.FLOAT32)) for part in frames]
    parts = _transformed(op, _Signal(*frames), is_onesided=op.attribute("onesided"))
    return cast(op, stacked(op, parts, -1), x.info.dtype)


@reads("MelWeightMatrix")
def mel_weight_matrix(op: Node) -> Array:
    """One triangle for each band, with corners at whole bins that are evenly spaced in mels."""
    roles = ("number of bands", "length of the transform", "sample rate")
    bands, length, rate = (_length(op, position, role) for position, role in enumerate(roles))
    edges = [op.array(position, "edge of the bands") for position in (3, 4)]
    require(all(edge.size == 1 for edge in edges), "each edge must be one number")
    low, high = (2595 * np.log10(1 + float(edge.item()) / 700) for edge in edges)
    op.session.budget.reserve(32 * bands * (length // 2 + 1))
    mels = low + np.arange(bands + 2) * ((high - low) / (bands + 2))
    corners = np.floor((length + 1) * 700 * (10 ** (mels / 2595) - 1) / rate)
    bins = np.arange(length // 2 + 1)[:, None]
    require(0 <= corners[0] <= corners[-1] <= bins.size, "the bands lie outside the spectrum")
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(
        bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre)
    )
    weights = np.where(bins == centre, 1, np.where((left < bins) & (bins < right), slopes, 0))
    return weights.astype(numpy_type(op.attribute("output_datatype")))
