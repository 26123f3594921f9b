"""Layers that scale elements by a statistic of their neighbours."""

from enum import auto

from tosa_lower.armnn_graph.descriptor import Choice, Descriptor, parameters, require, require_real
from tosa_lower.armnn_graph.layers.windows import DataLayout
from tosa_lower.armnn_graph.tensor_info import TensorInfo


@parameters
class L2Normalization(Descriptor):
    """x / sqrt(max(sum of squares over the channels, eps)). NHWC means the last axis."""

    eps: float = 1e-12
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_real(x)
        require(x.rank > self.data_layout.channels_first, f"{x} has no channel axis")
        if x.dtype.numpy.itemsize == 1:
            return TensorInfo(x.shape, x.dtype, 1 / 128, x.dtype.limits[0] + 128)
        return TensorInfo(x.shape, x.dtype)


class NormalizationChannel(Choice):
    ACROSS = auto()
    WITHIN = auto()


@parameters
class Normalization(Descriptor):
    """Local response normalization: x * (k + alpha * sum of squares) ** -beta.

    The sum reaches `norm_size // 2` to each side: across channels, or within a channel's plane.
    """

    norm_size: int
    alpha: float = 1.0
    beta: float = 0.5
    k: float = 1.0
    channel_type: NormalizationChannel = NormalizationChannel.ACROSS
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"
    image_inputs = (0,)

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_real(x)
        self.data_layout.dimensions(x)
        require(self.norm_size >= 1, f"norm_size must be positive, not {self.norm_size}")
        return TensorInfo(x.shape, x.dtype)


@parameters
class BatchNormalization(Descriptor):
    """(x - mean) / sqrt(variance + eps) * gamma + beta, each given for every channel."""

    eps: float = 1e-4
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"

    def infer(
        self,
        x: TensorInfo,
        mean: TensorInfo,
        variance: TensorInfo,
        beta: TensorInfo,
        gamma: TensorInfo,
    ) -> TensorInfo:
        require_real(x)
        _, _, channels = self.data_layout.dimensions(x)
        for statistic in (mean, variance, beta, gamma):
            require_real(statistic)
            require(statistic.shape == (channels,), f"{statistic} does not fit {channels} channels")
        return TensorInfo(x.shape, x.dtype)


@parameters
class InstanceNormalization(Descriptor):
    """(x - mean) / sqrt(variance + eps) * gamma + beta, over each channel's plane."""

    gamma: float = 1.0
    beta: float = 0.0
    eps: float = 1e-12
    data_layout: DataLayout = DataLayout.NHWC
    output_type = "integer"

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_real(x)
        self.data_layout.dimensions(x)
        return TensorInfo(x.shape, x.dtype)
