"""Softmax and its logarithm."""

from dataclasses import replace

from tosa_lower.armnn_graph.descriptor import Descriptor, parameters, require_real
from tosa_lower.armnn_graph.tensor_info import Shape, TensorInfo, resolve_axis


@parameters
class Softmax(Descriptor):
    """exp(beta * x), divided by its sum along `axis`."""

    beta: float = 1.0
    axis: int = -1
    output_type = "integer"

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_real(x)
        resolve_axis(self.axis, x.rank)
        if not x.is_quantized:
            return x
        least, most = x.dtype.limits
        return TensorInfo(x.shape, x.dtype, *((2**-15, 0) if most > 255 else (2**-8, least)))

    def permuted(self, order: Shape, shape: Shape) -> Descriptor | None:
        return replace(self, axis=-1) if order[-1] == self.axis % len(shape) else None


@parameters
class LogSoftmax(Descriptor):
    """The logarithm of Softmax."""

    beta: float = 1.0
    axis: int = -1
    output_type = "integer"

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_real(x)
        resolve_axis(self.axis, x.rank)
        if x.dtype.numpy.itemsize == 1:
            return TensorInfo(x.shape, x.dtype, 1 / 16, x.dtype.limits[1])
        return TensorInfo(x.shape, x.dtype)

    def permuted(self, order: Shape, shape: Shape) -> Descriptor | None:
        return replace(self, axis=-1) if order[-1] == self.axis % len(shape) else None
