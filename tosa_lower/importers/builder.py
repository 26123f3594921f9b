"""Adding the layers of one source operator: each is inferred, checked, and folded if it can be."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.armnn_graph import DataType, Descriptor, Network, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import Movement, require
from tosa_lower.armnn_graph.network import check_output, infer
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.session import Session

_FOLDED_GROWTH = 1 << 16  # elements; a larger result of small constants is computed at run time


def add_constant(network: Network, data: Array, info: TensorInfo, origin: str) -> Tensor:
    """A constant that is not copied, nor counted against the budget: one that the file holds."""
    return network.append(layers.Constant(data), (), [info], origin).outputs[0]


def add_stand_in(
    network: Network,
    reason: str,
    operands: Sequence[Tensor],
    outputs: Sequence[TensorInfo],
    origin: str,
) -> Sequence[Tensor]:
    """A layer in place of an operator that cannot be imported. Lowering reports its `reason`."""
    return network.append(layers.StandIn(reason, tuple(outputs)), operands, outputs, origin).outputs


class LayerBuilder:
    """Adds layers to `network`, all with one `origin`."""

    def __init__(self, session: Session, network: Network, origin: str) -> None:
        self.session, self._network, self.origin = session, network, origin

    def constant(self, data: ArrayLike, like: TensorInfo | DataType = DataType.SIGNED32) -> Tensor:
        """A constant with the type and quantization of `like`."""
        info = TensorInfo((), like) if isinstance(like, DataType) else like
        array = np.asarray(data, info.dtype.numpy)
        self.session.budget.reserve(array.nbytes)
        return add_constant(self._network, array, info.with_shape(array.shape), self.origin)

    def layers(
        self, descriptor: Descriptor, *inputs: Tensor, like: Sequence[TensorInfo] | None = None
    ) -> Sequence[Tensor]:
        """Add a layer. `like` gives each output's type and quantization, but not its shape."""
        infos = [tensor.info for tensor in inputs]
        outputs = inferred = infer(descriptor, infos)
        if like is not None:
            require(len(like) == len(inferred), f"it has {len(inferred)} outputs, not {len(like)}")
            outputs = [a.with_shape(b.shape) for a, b in zip(like, inferred, strict=True)]
        for info, expected in zip(outputs, inferred, strict=True):
            check_output(descriptor, infos, info, expected)
        if len(outputs) == 1 and (folded := _folded(descriptor, inputs, outputs[0])) is not None:
            return [self.constant(folded, outputs[0])]
        for info in outputs:
            check_size(info)
        return self._network.append(descriptor, inputs, outputs, self.origin).outputs

    def layer(
        self, descriptor: Descriptor, *inputs: Tensor, like: TensorInfo | None = None
    ) -> Tensor:
        """Add a layer with one output, or a constant if its result is already known."""
        return self.layers(descriptor, *inputs, like=None if like is None else [like])[0]

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if x.shape == tuple(shape) else self.layer(layers.Reshape(tuple(shape)), x)

    def relabelled(self, x: Tensor, like: TensorInfo) -> Tensor:
        """The same codes under the quantization of `like`, for kernels that ignore scales."""
        if x.info.same_quantization(like):
            return x
        return self.layer(layers.Reshape(x.shape), x, like=like)

    def codes(self, x: Tensor) -> Tensor:
        """The stored codes as plain integers."""
        return self.relabelled(x, TensorInfo(x.shape, x.info.dtype))

    def dequantized(self, x: Tensor, dtype: DataType) -> Tensor:
        plain = TensorInfo(x.shape, dtype)
        if x.data is None:
            return self.layer(layers.Dequantize(), x, like=plain)
        infer(layers.Dequantize(), [x.info])
        require(dtype.is_float, f"the output must be float, not {dtype}")
        check_size(plain, computed=False)
        return self.constant(x.info.dequantize(x.data), plain)


def _folded(descriptor: Descriptor, inputs: Sequence[Tensor], output: TensorInfo) -> Array | None:
    arrays = [data for tensor in inputs if (data := tensor.data) is not None]
    if len(arrays) < len(inputs) or output.size > sum(a.size for a in arrays) + _FOLDED_GROWTH:
        return None
    quantized = [t.info for t in inputs if t.info.is_quantized and t.info.dtype.is_narrow]
    if quantized:
        keeps_codes = len(inputs) == 1 or all(map(output.same_quantization, quantized))
        if not (isinstance(descriptor, Movement) and keeps_codes):
            return None
    result = descriptor.evaluate(*arrays)
    return None if result is None else result.astype(output.dtype.numpy, copy=False)
