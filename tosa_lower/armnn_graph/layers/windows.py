"""The geometry of sliding windows, which convolution, pooling and resizing share."""

from collections.abc import Sequence
from enum import auto

from tosa_lower.armnn_graph.descriptor import Choice, require
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo

_MOST = 1 << 31

#: (before, after) for each spatial axis.
Padding = tuple[tuple[int, int], ...]


class DataLayout(Choice):
    NHWC = auto()
    NCHW = auto()
    NDHWC = auto()
    NCDHW = auto()

    @property
    def channels_first(self) -> bool:
        return self[1] == "c"

    def dimensions(self, x: TensorInfo, role: str = "the input") -> tuple[int, Shape, int]:
        """The batch size, the spatial sizes and the number of channels."""
        require(x.rank == len(self), f"{role} must be {self.name}, but is {x}")
        if self.channels_first:
            return x.shape[0], x.shape[2:], x.shape[1]
        return x.shape[0], x.shape[1:-1], x.shape[-1]

    def shape(self, batch: int, spatial: Sequence[int], channels: int) -> Shape:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)


def check_window(axes: int, padding: Padding, **steps: Sequence[int]) -> None:
    """Require a padding pair and a positive stride, dilation or size for each spatial axis."""
    for name, values in steps.items():
        require(
            isinstance(values, tuple)
            and len(values) == axes
            and 0 < min(values) <= max(values) < _MOST,
            f"{name} must be {axes} positive int32 numbers, not {values}",
        )
    require(
        len(padding) == axes
        and all(
            isinstance(p, tuple) and len(p) == 2 and 0 <= min(p) <= max(p) < _MOST for p in padding
        ),
        f"padding must be {axes} pairs (before, after) of int32, none negative, not {padding}",
    )


def dilated(kernel: Sequence[int], dilation: Sequence[int]) -> Shape:
    """How many input positions each axis of a kernel spans."""
    require(min(kernel) > 0, f"a kernel of {list(kernel)} is empty")
    reaches = [size * step for size, step in zip(kernel, dilation, strict=True)]
    require(max(reaches) < _MOST, f"a dilation of {list(dilation)} takes the kernel past int32")
    return tuple(reach - step + 1 for reach, step in zip(reaches, dilation, strict=True))


def window_counts(
    sizes: Sequence[int], spans: Sequence[int], stride: Sequence[int], padding: Padding
) -> Shape:
    """How many whole windows fit along each axis."""
    room = [n + sum(pad) - span for n, span, pad in zip(sizes, spans, padding, strict=True)]
    require(min(room) >= 0, f"a window of {list(spans)} does not fit an input of {list(sizes)}")
    return tuple(n // step + 1 for n, step in zip(room, stride, strict=True))


def same_padding(sizes: Sequence[int], spans: Sequence[int], stride: Sequence[int]) -> Padding:
    """TensorFlow's SAME padding, which gives ceil(size / stride) windows."""
    require(min(stride) >= 1, f"stride must be positive, not {list(stride)}")
    totals = [
        max(0, (n - 1) // step * step + span - n)
        for n, span, step in zip(sizes, spans, stride, strict=True)
    ]
    return tuple((total // 2, total - total // 2) for total in totals)
