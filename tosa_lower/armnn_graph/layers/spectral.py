"""Fourier transforms."""

from tosa_lower.armnn_graph.descriptor import Descriptor, require
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo


class RealFft2d(Descriptor):
    """The transform of the last two axes: [..., H, W] to [..., H, W // 2 + 1, 2].

    H and W are powers of two. The new last axis holds the real and the imaginary part.
    """

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype is DataType.FLOAT32 and x.rank >= 2, f"{x} is no FLOAT32 plane")
        require(all(n.bit_count() == 1 for n in x.shape[-2:]), f"{x} needs sizes of 2 ** n")
        return x.with_shape((*x.shape[:-1], x.shape[-1] // 2 + 1, 2))
