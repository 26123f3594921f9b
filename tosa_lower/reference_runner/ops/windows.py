"""Where the taps of a sliding window fall, and what they read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tosa_lower.tosa_ir import Operator
from tosa_lower.tosa_ir.types import Array, Shape


@dataclass(frozen=True)
class AxisWindow:
    """Tap `k` of output `o` reads input `o * stride + k * dilation - pad`, if there is one."""

    inputs: int
    outputs: int
    kernel: int
    stride: int
    dilation: int
    pad: int

    @property
    def is_pointwise(self) -> bool:
        return (self.kernel, self.stride, self.pad, self.outputs) == (1, 1, 0, self.inputs)

    def spread(self) -> tuple[Array, int, int]:
        """Input positions, then how far apart in them outputs are, and how far apart taps are.

        They are the whole padded span, or only what is read if that is less.
        """
        reach = (self.kernel - 1) * self.dilation
        span = (self.outputs - 1) * self.stride + reach + 1
        if span <= self.outputs * self.kernel:
            return np.arange(span) - self.pad, self.stride, self.dilation
        starts = np.arange(self.outputs) * self.stride - self.pad
        return np.add.outer(starts, np.arange(self.kernel) * self.dilation).ravel(), self.kernel, 1

    def taps(self) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that meets the input, with the outputs that it serves and what they read."""
        for tap in range(self.kernel):
            offset = tap * self.dilation - self.pad
            first = max(0, -(offset // self.stride))
            last = min(self.outputs - 1, (self.inputs - 1 - offset) // self.stride)
            if first <= last:
                read = slice(
                    first * self.stride + offset, last * self.stride + offset + 1, self.stride
                )
                yield tap, slice(first, last + 1), read

    def counts(self) -> Array:
        """How many inputs each output of an undilated window covers."""
        start = np.arange(self.outputs) * self.stride - self.pad
        covered: Array = np.minimum(start + self.kernel, self.inputs) - np.maximum(start, 0)
        return covered


def windows_of(op: Operator, kernel: Shape) -> list[AxisWindow]:
    """The windows of a convolution or a pool, one for each spatial axis."""
    inputs, outputs = op.inputs[0].shape[1:-1], op.outputs[0].shape[1:-1]
    stride, pad = op.attributes["stride"], op.attributes["pad"][::2]
    dilation = op.attributes.get("dilation", (1,) * len(kernel))
    axes = zip(inputs, outputs, kernel, stride, dilation, pad, strict=True)
    return [AxisWindow(*axis) for axis in axes]


def patches(x: Array, windows: Sequence[AxisWindow], padding: int) -> Array:
    """A view [batch, *outputs, *taps, channel] of what each tap of each output reads."""
    positions, steps, gaps = zip(*(window.spread() for window in windows), strict=True)
    for axis, (window, wanted) in enumerate(zip(windows, positions, strict=True), start=1):
        x = x.take(wanted, axis, mode="clip")
        x[(slice(None),) * axis + ((wanted < 0) | (wanted >= window.inputs),)] = padding
    shape = (len(x), *(w.outputs for w in windows), *(w.kernel for w in windows), x.shape[-1])
    spatial = (
        step * stride for step, stride in zip(steps + gaps, x.strides[1:-1] * 2, strict=True)
    )
    return as_strided(x, shape, (x.strides[0], *spatial, x.strides[-1]), writeable=False)


def patch_pixels(batches: int, windows: Sequence[AxisWindow]) -> Array:
    """For each output pixel and tap, the number of the input pixel that it reads, or -1."""
    shape = (batches, *(window.inputs for window in windows), 1)
    numbers = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    return patches(numbers, windows, -1).reshape(-1, prod(window.kernel for window in windows))
