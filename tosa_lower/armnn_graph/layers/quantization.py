"""Layers that change how numbers are represented."""

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Descriptor,
    Trait,
    broadcast,
    parameters,
    require,
    require_number,
)
from tosa_lower.armnn_graph.tensor_info import Array, DataType, TensorInfo


class Quantize(Descriptor):
    """Floats or quantized codes to the quantized type of `output=`. Either may be per-axis."""

    output_type = "any"
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype.is_float or x.is_quantized, f"the input, {x}, has no scale")
        return TensorInfo(x.shape, DataType.QASYMM_S8)


class Dequantize(Descriptor):
    """Quantized codes to FLOAT32, or to the float type of `output=`."""

    output_type = "float"
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype.is_float or x.is_quantized, f"the input, {x}, has no scale")
        return TensorInfo(x.shape, DataType.FLOAT32)


class Cast(Descriptor):
    """Elements to the type of `output=`, ignoring scales.

    Floats are truncated towards zero and saturate; integers wrap; BOOLEAN is "not zero".
    """

    output_type = "any"
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x


class ConvertFp16ToFp32(Descriptor):
    """FLOAT16 to FLOAT32."""

    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype is DataType.FLOAT16, f"the input must be FLOAT16, not {x.dtype}")
        return TensorInfo(x.shape, DataType.FLOAT32)


class ConvertFp32ToFp16(Descriptor):
    """FLOAT32 to the nearest FLOAT16."""

    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype is DataType.FLOAT32, f"the input must be FLOAT32, not {x.dtype}")
        return TensorInfo(x.shape, DataType.FLOAT16)


@parameters
class Bitcast(Descriptor):
    """The same little-endian bytes as `dtype`. A change of width adds or drops the last axis."""

    dtype: DataType

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_number(x)
        source, result = x.dtype.numpy.itemsize, self.dtype.numpy.itemsize
        if source == result:
            return TensorInfo(x.shape, self.dtype)
        if source > result:
            return TensorInfo((*x.shape, source // result), self.dtype)
        require(x.shape[-1:] == (result // source,), f"{x} does not regroup into {self.dtype}")
        return TensorInfo(x.shape[:-1], self.dtype)


@parameters
class FakeQuantization(Descriptor):
    """Floats rounded to a grid of `bits` bits from about `min` to `max` that contains zero."""

    min: float
    max: float
    bits: int = 8
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(x.dtype is DataType.FLOAT32, f"the input must be FLOAT32, not {x.dtype}")
        require(-np.inf < self.min < self.max < np.inf, "max must be finite and above min")
        require(1 <= self.bits <= 16, f"bits must be from 1 to 16, not {self.bits}")
        return x


@parameters
class Lookup(Descriptor):
    """`table[x - least, ...]`: any function of one 8- or 16-bit input, or of two 8-bit inputs."""

    table: Array
    output_type = "any"
    traits = Trait.ELEMENTWISE

    def infer(self, *inputs: TensorInfo) -> TensorInfo:
        codes = tuple(256**x.dtype.numpy.itemsize for x in inputs if x.dtype.is_narrow)
        require(
            len(codes) == len(inputs) and self.table.shape == codes and self.table.size <= 65536,
            "the table needs one axis for each input, with an entry for each code",
        )
        return TensorInfo(broadcast(*inputs), inputs[0].dtype)
