"""Fourier transforms."""

from tosa_lower.armnn_graph.descriptor import MultiOutputDescriptor, require
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo


class RealFft2d(MultiOutputDescriptor):
    """The real and imaginary parts, [..., H, W // 2 + 1], of the transform of [..., H, W].

    H and W are powers of two.
    """

    def infer(self, x: TensorInfo) -> list[TensorInfo]:
        require(x.dtype is DataType.FLOAT32 and x.rank >= 2, f"{x} is no FLOAT32 plane")
        require(all(n.bit_count() == 1 for n in x.shape[-2:]), f"{x} needs sizes of 2 ** n")
        return [x.with_shape((*x.shape[:-1], x.shape[-1] // 2 + 1))] * 2
