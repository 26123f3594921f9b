"""A network's tensors as a mapping sees them.

TOSA has no unsigned tensors, so a uint8 code is held as int8, 128 lower, and so is its zero point.
A uint16 code is held as int16, 32768 lower.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tosa_lower.armnn_graph import DataType, TensorInfo
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.rescale.scaling import round_half_away
from tosa_lower.tosa_ir import DType, Value

_TOSA_TYPES = {
    DataType.FLOAT16: DType.FP16,
    DataType.FLOAT32: DType.FP32,
    DataType.BFLOAT16: DType.BF16,
    DataType.QASYMM_U8: DType.INT8,
    DataType.QASYMM_S8: DType.INT8,
    DataType.QSYMM_S8: DType.INT8,
    DataType.QSYMM_S16: DType.INT16,
    DataType.QASYMM_U16: DType.INT16,
    DataType.SIGNED32: DType.INT32,
    DataType.SIGNED64: DType.INT32,
    DataType.BOOLEAN: DType.BOOL,
}


def f32(value: float) -> float:
    """`value` rounded to float32, for where a kernel works out a scale in single precision."""
    return float(np.float32(value))


class TensorType:
    """A TensorInfo in TOSA's terms."""

    def __init__(self, info: TensorInfo) -> None:
        self.info, self.shape, self.rank = info, info.shape, info.rank
        self.dtype = _TOSA_TYPES[info.dtype]
        self.is_float = info.dtype.is_float
        self.is_unsigned = info.dtype in (DataType.QASYMM_U8, DataType.QASYMM_U16)
        #: How much lower than the network's elements TOSA's are: 128, 32768, or 0 if signed.
        self.lowered_by = -self.dtype.limits[0] if self.is_unsigned else 0
        #: Whether arithmetic on it is quantized: it has a scale, and 8 or 16 bits.
        self.is_quantized = info.is_quantized and info.dtype.is_narrow

    @property
    def scales(self) -> Array:
        """The scale, or one for each index of `info.axis`, as float64."""
        if self.info.scale is None:
            raise InvalidNetworkError(f"a tensor, {self.info}, has no scale")
        return np.asarray(self.info.scale)

    @property
    def scale(self) -> float:
        if self.info.axis is not None:
            raise UnsupportedError(f"per-axis {self._role} scales are not supported")
        return float(self.scales)

    @property
    def zero_points(self) -> Array:
        return np.asarray(np.subtract(self.info.offset, self.lowered_by))

    @property
    def zero_point(self) -> int:
        """The stored code of real zero."""
        if not isinstance(self.info.offset, int):
            raise UnsupportedError(f"per-axis {self._role} offsets are not supported")
        return self.info.offset - self.lowered_by

    @property
    def _role(self) -> str:
        return "input" if isinstance(self, Operand) else "output"

    def codes(self) -> Array:
        """Every stored code of an 8- or 16-bit type, in order."""
        least, most = self.dtype.limits
        return np.arange(least, most + 1)

    def encode(self, real: float) -> float:
        """The stored element nearest to a real number, as TFLite works out a bound."""
        if not self.dtype.is_integer:
            return real if self.is_float else bool(real)
        if np.isnan(real):
            raise InvalidNetworkError(f"{self.info} cannot hold NaN")
        if self.is_quantized and real:
            real = f32(f32(real) / self.scale)
        least, most = self.dtype.limits
        return int(min(max(float(round_half_away(real)) + self.zero_point, least), most))

    def stored(self, elements: Array) -> Array:
        """Elements of the network's type as TOSA holds them. int64 stays, as a bias may be."""
        if not self.is_unsigned:
            return elements
        top_bit = self.info.dtype.numpy.type(self.lowered_by)
        return np.asarray(elements ^ top_bit).view(self.dtype.numpy)


class Operand(TensorType):
    """An input of a layer: its type, its TOSA `value`, and its `data` if it is constant."""

    def __init__(
        self, info: TensorInfo, source: Value | Array, const: Callable[[Array, DType], Value]
    ) -> None:
        super().__init__(info)
        self._source, self._const = source, const

    def holds(self, value: Value) -> bool:
        return value is self._source

    @cached_property
    def data(self) -> Array | None:
        source = self._source
        return source.data if isinstance(source, Value) else self.stored(source)

    @cached_property
    def value(self) -> Value:
        """A constant gets its CONST only now, so that a mapping may rearrange `data` instead."""
        if not self.info.size:
            raise UnsupportedError(f"an input, {self.info}, is empty, and no TOSA tensor may be")
        if isinstance(self._source, Value):
            return self._source
        data, (least, most) = np.asarray(self.data), DType.INT32.limits
        if data.dtype == np.int64 and not least <= data.min() <= data.max() <= most:
            raise UnsupportedError("an int64 constant does not fit int32, TOSA's widest tensor")
        return self._const(data, self.dtype)
