"""Resizing images."""

from enum import auto

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Trait,
    parameters,
    require,
    require_rank,
)
from tosa_lower.armnn_graph.layers.windows import DataLayout
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo


class ResizeMethod(Choice):
    BILINEAR = auto()
    NEAREST_NEIGHBOR = auto()


@parameters
class Resize(Descriptor):
    """An image at the `size` (height, width), with TensorFlow's two options for sampling."""

    size: Shape
    method: ResizeMethod = ResizeMethod.NEAREST_NEIGHBOR
    align_corners: bool = False
    half_pixel_centers: bool = False
    data_layout: DataLayout = DataLayout.NHWC
    traits = Trait.KEEPS_SCALE
    image_inputs = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_rank(x, 4)
        batch, _, channels = self.data_layout.dimensions(x)
        require(len(self.size) == 2 and min(self.size) > 0, f"{list(self.size)} is no image size")
        if self.method is ResizeMethod.BILINEAR:
            require(x.dtype.is_float or x.dtype.is_narrow, f"{x.dtype} cannot be interpolated")
            require(
                not (self.align_corners and self.half_pixel_centers),
                "align_corners and half_pixel_centers exclude each other",
            )
        return x.with_shape(self.data_layout.shape(batch, self.size, channels))
