"""Reading an image at coordinates that are computed at run time."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product
from math import prod
from typing import NamedTuple

from tosa_lower.armnn_graph import DataType, Tensor, layers
from tosa_lower.importers.onnx.node import Node
from tosa_lower.importers.onnx.steps import (
    add,
    binary,
    cast,
    clamped,
    compare,
    mul,
    select,
    sub,
    unary,
)

_FAR = 1 << 30  # outside every image, yet safely an int32
_CUBIC_SLOPE = -0.75


class PixelTap(NamedTuple):
    """Along one axis, a pixel that each point reads. Without a weight it is read whole."""

    pixel: Tensor
    weight: Tensor | None = None


def whole_number(op: Node, x: Tensor) -> Tensor:
    """A whole float as int32. NaN and huge values come out far outside any image."""
    limited = select(op, compare(op, "greater", x, -_FAR), binary(op, "minimum", x, _FAR), -_FAR)
    return cast(op, limited, DataType.SIGNED32)


def nearest_taps(op: Node, coordinate: Tensor) -> list[PixelTap]:
    return [PixelTap(whole_number(op, unary(op, "round", coordinate)))]


def linear_taps(op: Node, coordinate: Tensor) -> list[PixelTap]:
    below = unary(op, "floor", coordinate)
    index, fraction = whole_number(op, below), sub(op, coordinate, below)
    return [PixelTap(index, sub(op, 1, fraction)), PixelTap(add(op, index, 1), fraction)]


def cubic_taps(op: Node, coordinate: Tensor) -> list[PixelTap]:
    """Keys' cubic convolution. With a its slope, and t and u the distances to the two nearest
    pixels, those weigh ((a + 2) t - (a + 3)) t t + 1, and the next ones a t u u.
    """
    below = unary(op, "floor", coordinate)
    index, fraction = whole_number(op, below), sub(op, coordinate, below)
    rest, taps = sub(op, 1, fraction), []
    for own, other, near, far in ((fraction, rest, 0, -1), (rest, fraction, 1, 2)):
        line = sub(op, mul(op, own, _CUBIC_SLOPE + 2), _CUBIC_SLOPE + 3)
        taps += [
            PixelTap(add(op, index, near), add(op, mul(op, line, mul(op, own, own)), 1)),
            PixelTap(
                add(op, index, far), mul(op, mul(op, own, _CUBIC_SLOPE), mul(op, other, other))
            ),
        ]
    return taps


def weighted_pixels(
    op: Node, image: Tensor, taps: Sequence[Sequence[PixelTap]]
) -> Iterator[Tensor]:
    """For each choice of one tap on every axis, the pixels times their weights.

    The image is [batch, *sizes, channels], and is zero outside. The taps broadcast to
    [batch, *points], and each result is [batch, *points, channels].
    """
    batch, *sizes, channels = image.shape
    # Every index that is outside reads a row of zeros after the end of its axis.
    padded = op.layer(layers.Pad(((0, 0), *((0, 1) for _ in sizes), (0, 0))), image)
    rows = op.reshaped(padded, (batch, prod(padded.shape[1:-1]), channels))

    def offset(axis: int, index: Tensor) -> Tensor:
        is_inside = compare(op, "equal", index, clamped(op, index, 0, sizes[axis]))
        return mul(op, select(op, is_inside, index, sizes[axis]), prod(padded.shape[axis + 2 : -1]))

    placed = [
        [PixelTap(offset(axis, i), weight) for i, weight in own] for axis, own in enumerate(taps)
    ]
    op.session.budget.count_steps(prod(map(len, placed)) // 16)
    for corner in product(*placed):
        at = reduce(partial(add, op), (tap.pixel for tap in corner))
        pixels = op.layer(layers.Gather(1, 1), rows, at)
        if weights := [tap.weight for tap in corner if tap.weight]:
            weight = reduce(partial(mul, op), weights)
            pixels = mul(op, pixels, op.reshaped(weight, (*weight.shape, 1)))
        yield pixels


def interpolated(op: Node, image: Tensor, taps: Sequence[Sequence[PixelTap]]) -> Tensor:
    """The sum of `weighted_pixels`."""
    return reduce(partial(add, op), weighted_pixels(op, image, taps))
