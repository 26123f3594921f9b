"""Where Resize samples its input, and with which weights.

Positions are in float32, as in ONNX Runtime, because their last bit can decide the nearest pixel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError

_TIE = 1e-6  # ONNX Runtime takes a position this near to the middle of two pixels for a tie


class ResizedAxis(NamedTuple):
    """An axis of `length` pixels that becomes `outputs`. `crop` is in shares of the length."""

    length: int
    outputs: int
    scale: float
    crop: tuple[float, float] = (0, 1)

    @property
    def is_unchanged(self) -> bool:
        return self.scale == 1 and self.crop == (0, 1)

    def positions(self, mode: str) -> Array:
        """The position in the input of each output, for a `coordinate_transformation_mode`."""
        index, last = np.arange(self.outputs, dtype=np.float32), self.length - 1
        scale, start, end = np.array([self.scale, *self.crop], np.float32)
        match mode:
            case "asymmetric":
                found = index / scale
            case "align_corners":
                found = index * last / max(self.outputs - 1, 1)
            case "pytorch_half_pixel" if self.outputs == 1:
                found = index
            case "half_pixel" | "pytorch_half_pixel":
                found = (index + 0.5) / scale - 0.5
            case "half_pixel_symmetric":
                offset = self.length / 2 * (1 - self.outputs / (scale * self.length))
                found = offset + (index.astype(np.float64) + 0.5) / scale - 0.5
            case "tf_half_pixel_for_nn":
                found = (index + 0.5) / scale
            case "tf_crop_and_resize" if self.outputs == 1:
                found = index + 0.5 * (start + end) * last
            case "tf_crop_and_resize":
                found = start * last + index * (end - start) * last / (self.outputs - 1)
            case _:
                raise InvalidNetworkError("coordinate_transformation_mode has no such value")
        return np.asarray(index if self.is_unchanged else found, np.float32)


def nearest_pixels(positions: Array, length: int, rounding: str) -> Array:
    """The pixel that a `nearest_mode` picks for each position."""
    below = np.floor(positions)
    beyond_tie = positions - below - 0.5
    goes_up = {
        "floor": False,
        "ceil": positions > below,
        "round_prefer_floor": beyond_tie > _TIE,
        "round_prefer_ceil": beyond_tie >= -_TIE,
    }
    if rounding not in goes_up:
        raise InvalidNetworkError("nearest_mode has no such value")
    return np.asarray(np.clip(below + goes_up[rounding], 0, length - 1), np.int64)


class Filter(NamedTuple):
    """The weight of a pixel by its distance from a position, which is zero from `radius` on."""

    weight: Callable[[Array], Array]
    radius: float

    @classmethod
    def linear(cls) -> "Filter":
        return cls(lambda distance: 1 - distance, 1)

    @classmethod
    def cubic(cls, a: float) -> "Filter":
        """Keys's cubic convolution, whose slope at a distance of 1 is `a`."""

        def weight(d: Array) -> Array:
            return np.asarray((d - 1) * np.where(d <= 1, (a + 2) * d * d - d - 1, a * (d - 2) ** 2))

        return cls(weight, 2)

    def widened(self, factor: float) -> "Filter":
        """The filter that prevents aliasing when an image shrinks `factor` times."""
        return Filter(lambda distance: self.weight(distance / factor), self.radius * factor)

    @property
    def tap_count(self) -> int:
        return 2 * math.ceil(self.radius)

    def taps(self, positions: Array, length: int, *, only_inside: bool) -> tuple[Array, Array]:
        """The pixels around each position and their weights, both as [positions, taps].

        A tap beyond an edge reads the pixel at that edge, or with `only_inside` has no weight.
        """
        centres = positions.astype(np.float64)[:, None]
        pixels = np.floor(centres) + np.arange(self.tap_count) + 1 - self.tap_count // 2
        distances, inside = np.abs(pixels - centres), pixels.clip(0, length - 1)
        counts = (distances < self.radius) & ((pixels == inside) | (not only_inside))
        weights = np.where(counts, self.weight(distances), 0)
        return inside.astype(np.int64), np.nan_to_num(weights / weights.sum(1, keepdims=True))
