"""Tensors whose elements are integer sums, written out term by term.

A model's format describes its convolutions, pools and reductions this way, and a proof describes
a graph's. Images have their channels last.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array, Shape

#: In `LinearForm.reads`, a term that is left out, as under padding.
NOTHING = -1

Combine = Literal["sum", "max", "min"]


@dataclass(frozen=True)
class LinearForm:
    """Element i is offset[i] plus the sum over k of x[reads[window[i], k]] * weights[filter[i], k].

    x is flat, and so are `window`, `filter` and `offset`. With another `combine`, the greatest or
    least term takes the place of their sum.
    """

    reads: Array
    weights: Array
    window: Array
    filter: Array
    offset: Array
    combine: Combine = "sum"

    def take(self, places: Array) -> "LinearForm":
        """These elements, in this order."""
        places = places.ravel()
        window, filter_, offset = self.window[places], self.filter[places], self.offset[places]
        return replace(self, window=window, filter=filter_, offset=offset)

    def plus(self, constants: Array | int) -> "LinearForm":
        return replace(self, offset=self.offset + np.ravel(constants))


class Summing(NamedTuple):
    """An operator whose result is a step function of sums, which never falls as a sum rises."""

    #: The sums are of this tensor's codes, less `zero_point`.
    operand: int
    zero_point: int
    sums: LinearForm
    #: For each element, the number of its step function.
    channel: Array
    #: For each step function, the magnitude of a sum past which the oracles overflow.
    limits: Array
    #: Given an oracle's name, n channels and sums [m, n], gives that oracle's results [m, n].
    ask: Callable[[str, Array, Array], Array]


def sliding(size: int, outputs: int, kernel: int, stride: int, dilation: int, pad: int) -> Array:
    """Along one axis, the input that each output reads with each tap. `pad` comes before."""
    places = np.add.outer(np.arange(outputs) * stride, np.arange(kernel) * dilation) - pad
    return np.where((places >= 0) & (places < size), places, NOTHING)


def scattering(size: int, outputs: int, kernel: int, stride: int, cut: int) -> Array:
    """`sliding` for a transposed convolution, whose first `cut` outputs are dropped."""
    places, rest = np.divmod(np.subtract.outer(np.arange(outputs) + cut, np.arange(kernel)), stride)
    return np.where((rest == 0) & (places >= 0) & (places < size), places, NOTHING)


def convolution(shape: Shape, taps: Sequence[Array], weights: Array, bias: Array) -> LinearForm:
    """`taps` has `sliding` for rows and columns. `weights` is [channels, rows, columns, depth]."""
    batches, height, width, depth = shape
    channels, groups, area = len(weights), depth // weights.shape[3], prod(weights.shape[1:3])
    rows, columns = taps[0][:, None, :, None], taps[1][None, :, None, :]
    pixels = np.add.outer(np.arange(batches) * height * width, rows * width + columns)
    pixels = pixels.reshape(-1, 1, area, 1).astype(np.int32)
    reads = pixels * depth + np.arange(depth, dtype=np.int32).reshape(groups, 1, -1)
    is_padding = np.tile(((rows < 0) | (columns < 0)).reshape(-1, area), (batches, 1))
    np.copyto(reads, NOTHING, where=is_padding[:, None, :, None])
    group = np.arange(channels) // (channels // groups)
    return LinearForm(
        reads.reshape(len(pixels) * groups, -1),
        weights.reshape(channels, -1).astype(np.int64),
        np.add.outer(np.arange(len(pixels)) * groups, group).ravel(),
        np.tile(np.arange(channels), len(pixels)),
        np.tile(np.broadcast_to(bias.astype(np.int64), channels), len(pixels)),
    )


def pooling(shape: Shape, taps: Sequence[Array], combine: Combine) -> LinearForm:
    ones = np.ones((shape[3], taps[0].shape[1], taps[1].shape[1], 1), np.int64)
    sums = convolution(shape, taps, ones, np.zeros(1))
    return replace(sums, weights=sums.weights[:1], filter=sums.filter * 0, combine=combine)


def reduction(shape: Shape, axes: Sequence[int], combine: Combine) -> LinearForm:
    numbers = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    count = prod(shape[axis] for axis in axes)
    reads = np.moveaxis(numbers, axes, range(-len(axes), 0)).reshape(-1, count)
    zeros = np.zeros(len(reads), np.int64)
    return LinearForm(
        reads, np.ones((1, count), np.int64), np.arange(len(reads)), zeros, zeros, combine
    )


def matrix_product(reads: Array, weights: Array, bias: Array) -> LinearForm:
    """Of the elements `reads` [..., rows, depth] and `weights` [..., depth, columns]."""
    weights, depth = np.swapaxes(weights, -1, -2), reads.shape[-1]
    window, filter_, offset = np.broadcast_arrays(
        np.arange(reads.size // depth).reshape(*reads.shape[:-1], 1),
        np.arange(weights.size // depth).reshape(*weights.shape[:-2], 1, -1),
        bias.astype(np.int64),
    )
    tables = reads.reshape(-1, depth).astype(np.int32), weights.reshape(-1, depth).astype(np.int64)
    return LinearForm(*tables, window.ravel(), filter_.ravel(), offset.ravel())
