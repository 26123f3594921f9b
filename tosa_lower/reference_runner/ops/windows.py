"""Where the taps of a sliding window fall along one axis. Padding is never materialized."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_lower.tosa_ir import Operator
from tosa_lower.tosa_ir.types import Array, Shape


@dataclass(frozen=True)
class Window:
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

    def sources(self, outputs: Array) -> Array:
        """The input position for each of `outputs` and each tap; it may lie in the padding."""
        return np.add.outer(
            outputs * self.stride - self.pad, np.arange(self.kernel) * self.dilation
        )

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


def windows_of(op: Operator, kernel: Shape) -> list[Window]:
    """The windows of a convolution or a pool, one for each spatial axis."""
    inputs, outputs = op.inputs[0].shape[1:-1], op.outputs[0].shape[1:-1]
    stride, pad = op.attributes["stride"], op.attributes["pad"][::2]
    dilation = op.attributes.get("dilation", (1,) * len(kernel))
    axes = zip(inputs, outputs, kernel, stride, dilation, pad, strict=True)
    return [Window(*axis) for axis in axes]


def patch_pixels(batches: int, windows: Sequence[Window], rows: range) -> Array:
    """The number of the input pixel that each tap of the output pixels `rows` reads, or -1."""
    positions = (batches, *(window.outputs for window in windows))
    batch, *coordinates = np.unravel_index(np.arange(rows.start, rows.stop), positions)
    pixel: Array = batch[:, None]
    for outputs, window in zip(coordinates, windows, strict=True):
        outer, source = pixel[:, :, None], window.sources(outputs)[:, None, :]
        inside = (outer >= 0) & (source >= 0) & (source < window.inputs)
        pixel = np.where(inside, outer * window.inputs + source, -1).reshape(len(rows), -1)
    return pixel
