"""The geometry that ONNX's convolutions and pools share."""

from collections.abc import Sequence
from typing import NamedTuple

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers.windows import Padding, check_window, dilated, same_padding
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.onnx.node import Node


class Windows(NamedTuple):
    """One entry for each spatial axis."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: Padding

    @property
    def layout(self) -> layers.DataLayout:
        return layers.DataLayout.NCDHW if len(self.kernel) == 3 else layers.DataLayout.NCHW

    @property
    def is_dilated(self) -> bool:
        return dilated(self.kernel, self.dilation) != self.kernel

    def side_by_side(self) -> "Windows":
        """Windows of the same size with no gaps, overlap or padding."""
        count = len(self.kernel)
        return Windows(self.kernel, self.kernel, (1,) * count, ((0, 0),) * count)

    def as_image(self) -> "Windows":
        """TOSA has no window of one axis, so that becomes the width of an image one high."""
        if len(self.kernel) > 1:
            return self
        kernel, stride, dilation, padding = self
        return Windows((1, *kernel), (1, *stride), (1, *dilation), ((0, 0), *padding))


def geometry_of(op: Node, sizes: Shape, kernel: Sequence[int]) -> Windows:
    """The attributes of a window that slides over these spatial `sizes`."""
    count, mode = len(sizes), op.attribute("auto_pad", "NOTSET") or "NOTSET"
    if not 1 <= count <= 3:
        raise UnsupportedError(f"a window must have 1 to 3 spatial axes, not {count}")
    stride, dilation = (op.attribute(name, ()) or (1,) * count for name in ("strides", "dilations"))
    flat = op.attribute("pads", ()) or (0,) * (2 * count)
    require(len(flat) == 2 * count, f"{len(flat)} pads do not fit {count} axes")
    padding = tuple(zip(flat[:count], flat[count:], strict=True))
    check_window(count, padding, kernel_shape=tuple(kernel), strides=stride, dilations=dilation)
    require(mode in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "auto_pad has no such value")
    if mode == "VALID":
        padding = ((0, 0),) * count
    elif mode != "NOTSET":
        padding = same_padding(sizes, dilated(kernel, dilation), stride)
        padding = padding if mode == "SAME_UPPER" else tuple((b, a) for a, b in padding)
    return Windows(tuple(kernel), stride, dilation, padding)


def as_image(op: Node, x: Tensor) -> Tensor:
    """An input or weights with one spatial axis, for `Windows.as_image`."""
    return op.reshaped(x, (*x.shape[:2], 1, x.shape[2])) if x.info.rank == 3 else x


def as_given(op: Node, y: Tensor, rank: int) -> Tensor:
    """The inverse of `as_image`, for the result of an input of that rank."""
    return op.reshaped(y, (*y.shape[:2], y.shape[3])) if rank == 3 else y
