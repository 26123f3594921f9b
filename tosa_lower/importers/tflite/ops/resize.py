"""The two resizes."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.importers.tflite.operator import Operator, reads


@reads("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(op: Operator) -> Tensor:
    options = op.options(op.type.title().replace("_", "") + "Options")
    method = layers.ResizeMethod[op.type.removeprefix("RESIZE_")]
    size = op.output_shape(1, slice(1, 3))
    descriptor = layers.Resize(size, method, options.align_corners, options.half_pixel_centers)
    return op.layer(descriptor, op.input(0))
