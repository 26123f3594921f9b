"""A network of one layer in a chosen type, with made-up weights, scales and inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from tosa_lower.armnn_graph import DataType, Descriptor, Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.network import infer
from tosa_lower.conformance import samples
from tosa_lower.tosa_ir.types import Array, Shape

IMAGE = (2, 6, 8, 12)


class Sketch:
    """Quantized tensors span about `size` to each side of zero, as floats do."""

    def __init__(self, rng: Generator, dtype: DataType) -> None:
        self.rng, self.dtype = rng, dtype
        self.network = Network()
        self.arrays: list[Array] = []

    def info(self, shape: Shape, size: float = 4.0, dtype: DataType | None = None) -> TensorInfo:
        dtype = dtype or self.dtype
        if not dtype.is_narrow:
            return TensorInfo(shape, dtype)
        low, high = dtype.limits
        scale = 2 * size / (high - low) * self.rng.uniform(0.8, 1.2)
        symmetric = dtype.name.startswith("QSYMM")
        offset = 0 if symmetric else (low + high) // 2 + int(self.rng.integers(-40, 40))
        return TensorInfo(shape, dtype, scale, offset)

    def feed(self, array: Array, info: TensorInfo) -> Tensor:
        self.arrays.append(np.broadcast_to(array, info.shape).astype(info.dtype.numpy))
        return self.network.input(f"input-{len(self.arrays) - 1}", info)

    def codes(self, info: TensorInfo) -> Tensor:
        """An input with as many of its type's codes as fit."""
        return self.feed(samples.spanning(self.rng, *info.dtype.limits, info.shape), info)

    def x(self, shape: Shape = IMAGE, *, positive: bool = False) -> Tensor:
        info = self.info(shape)
        if self.dtype.is_narrow:
            low, high = self.dtype.limits
            least = int(np.max(info.offset)) + 1 if positive else low
            return self.feed(samples.spanning(self.rng, least, high, shape), info)
        if self.dtype is DataType.BOOLEAN:
            return self.flags(shape)
        if self.dtype.is_integer:
            return self.feed(self.rng.integers(1 if positive else -3000, 3000, shape), info)
        return self.feed(self.rng.uniform(0.25 if positive else -4, 4, shape), info)

    def flags(self, shape: Shape) -> Tensor:
        return self.feed(self.rng.integers(0, 2, shape), TensorInfo(shape, DataType.BOOLEAN))

    def indices(self, shape: Shape, below: int) -> Tensor:
        return self.feed(self.rng.integers(0, below, shape), TensorInfo(shape, DataType.SIGNED32))

    def floats(self, shape: Shape, low: float = -1, high: float = 1) -> Tensor:
        dtype = self.dtype if self.dtype.is_float else DataType.FLOAT32
        return self.network.constant(self.rng.uniform(low, high, shape).astype(dtype.numpy))

    def weights(self, shape: Shape, axis: int | None = None) -> Tensor:
        """Signed weights have a scale for each index of `axis`."""
        size = 3 / np.sqrt(np.prod(shape) / shape[axis or 0])
        if self.dtype.is_float:
            return self.floats(shape, -size, size)
        if self.dtype is DataType.QASYMM_U8:
            info = self.info(shape, size)
            return self.network.constant(self.rng.integers(0, 256, shape, np.uint8), info)
        scales = size / 127 * self.rng.uniform(0.3, 1, 1 if axis is None else shape[axis])
        info = TensorInfo(shape, DataType.QSYMM_S8, scales, axis=axis)
        return self.network.constant(self.rng.integers(-127, 128, shape, np.int8), info)

    def bias(self, count: int) -> Tensor:
        if self.dtype.is_float:
            return self.floats((count,))
        return self.network.constant(self.rng.integers(-3000, 3000, count, np.int32))

    def add(
        self,
        layer: Descriptor,
        *inputs: Tensor,
        size: float = 4.0,
        output: TensorInfo | Sequence[TensorInfo] | None = None,
    ) -> None:
        """Add the layer. A quantized result that may have a scale of its own spans `size`."""
        if output is None and layer.output_type == "integer":
            *states, result = infer(layer, [tensor.info for tensor in inputs])
            if result.dtype.is_narrow and inputs[0].info.is_quantized:
                output = [*states, self.info(result.shape, size, result.dtype)]
        results: Tensor | tuple[Tensor, ...] = self.network.add(layer, *inputs, output=output)  # type: ignore[arg-type]
        for index, tensor in enumerate(results if isinstance(results, tuple) else [results]):
            self.network.output(f"result-{index}", tensor)
