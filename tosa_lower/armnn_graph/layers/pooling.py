"""Pooling."""

from enum import auto

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Trait,
    parameters,
    require,
    require_number,
)
from tosa_lower.armnn_graph.layers.windows import DataLayout, Padding, check_window, window_counts
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo


class PoolingAlgorithm(Choice):
    MAX = auto()
    AVERAGE = auto()
    L2 = auto()


class PaddingMethod(Choice):
    """Whether an average leaves the padding out, or counts it as zeros."""

    EXCLUDE = auto()
    IGNORE_VALUE = auto()


class OutputShapeRounding(Choice):
    FLOOR = auto()
    CEILING = auto()


@parameters
class Pooling2d(Descriptor):
    """The maximum, mean or root mean square of each window.

    CEILING adds a last, partial window. As in Arm NN, the last window is dropped if it starts
    beyond the input, and any other that holds only padding gives zero.
    """

    algorithm: PoolingAlgorithm
    pool_size: Shape
    stride: Shape = (1, 1)
    padding: Padding = ((0, 0), (0, 0))
    padding_method: PaddingMethod = PaddingMethod.EXCLUDE
    rounding: OutputShapeRounding = OutputShapeRounding.FLOOR
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"
    traits = Trait.TAKES_SCALES
    image_inputs = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_number(x)
        require(x.dtype.is_float or x.dtype.is_narrow, f"{x.dtype} cannot be pooled")
        batch, sizes, channels = self.data_layout.dimensions(x)
        check_window(len(sizes), self.padding, pool_size=self.pool_size, stride=self.stride)
        padding = self.padding
        if self.rounding is OutputShapeRounding.CEILING:
            padding = tuple(
                (before, after + step - 1)
                for (before, after), step in zip(padding, self.stride, strict=True)
            )
        counts = window_counts(sizes, self.pool_size, self.stride, padding)
        spatial = [
            count - ((count - 1) * step >= before + size)
            for count, step, (before, _), size in zip(
                counts, self.stride, padding, sizes, strict=True
            )
        ]
        return x.with_shape(self.data_layout.shape(batch, spatial, channels))


@parameters
class Pooling3d(Pooling2d):
    """Pooling2d over depth, height and width."""

    stride: Shape = (1, 1, 1)
    padding: Padding = ((0, 0), (0, 0), (0, 0))
    data_layout: DataLayout = DataLayout.NDHWC
