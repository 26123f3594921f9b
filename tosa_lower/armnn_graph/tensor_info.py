"""The shape, element type and quantization of a tensor."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tosa_lower.errors import InvalidNetworkError

Array = NDArray[Any]
Shape = tuple[int, ...]

MAX_RANK = 32  # the most that NumPy broadcasts


class DataType(Enum):
    """Arm NN's element types, and uint16. Those of 8 and 16 bits are plain without a scale."""

    FLOAT16 = "Float16"
    FLOAT32 = "Float32"
    BFLOAT16 = "BFloat16"
    QASYMM_U8 = "QAsymmU8"
    QASYMM_S8 = "QAsymmS8"
    QSYMM_S8 = "QSymmS8"
    QSYMM_S16 = "QSymmS16"
    SIGNED32 = "Signed32"
    SIGNED64 = "Signed64"
    BOOLEAN = "Boolean"
    QASYMM_U16 = "QAsymmU16"

    def __str__(self) -> str:
        return self.name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The type of an array that holds such elements."""
        if self is DataType.BFLOAT16:
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(_NUMPY_NAMES[self.name])

    @cached_property
    def is_float(self) -> bool:
        return "FLOAT" in self.name

    @cached_property
    def is_integer(self) -> bool:
        return not self.is_float and self is not DataType.BOOLEAN

    @cached_property
    def is_narrow(self) -> bool:
        """Whether this is an 8- or 16-bit integer type, on which arithmetic is quantized."""
        return self.name.startswith("Q")

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        limits = np.iinfo(self.numpy)
        return int(limits.min), int(limits.max)


_NUMPY_NAMES = {
    "FLOAT16": "float16",
    "FLOAT32": "float32",
    "QASYMM_U8": "uint8",
    "QASYMM_S8": "int8",
    "QSYMM_S8": "int8",
    "QSYMM_S16": "int16",
    "QASYMM_U16": "uint16",
    "SIGNED32": "int32",
    "SIGNED64": "int64",
    "BOOLEAN": "bool",
}


def data_type_of(array: Array) -> DataType:
    for dtype in DataType:
        if array.dtype.name == _NUMPY_NAMES.get(dtype.name, "bfloat16"):
            return dtype
    raise InvalidNetworkError(f"no DataType holds {array.dtype} elements")


@dataclass(frozen=True, init=False)
class TensorInfo:
    """A tensor's static description. A code q stands for the real value (q - offset) * scale.

    With `axis`, `scale` has one entry for each index of that axis, and `offset` may have too.
    Scales are rounded to float32, as Arm NN and TFLite store them.
    """

    shape: Shape
    dtype: DataType
    scale: float | tuple[float, ...] | None
    offset: int | tuple[int, ...]
    axis: int | None

    def __init__(
        self,
        shape: Iterable[int],
        dtype: DataType,
        scale: float | Sequence[float] | Array | None = None,
        offset: int | Sequence[int] | Array = 0,
        axis: int | None = None,
    ) -> None:
        if not isinstance(dtype, DataType):
            raise InvalidNetworkError(f"the type must be a DataType, not {dtype!r}")
        fields = {"shape": _checked_shape(shape), "dtype": dtype}
        self.__dict__.update(fields, scale=None, offset=0, axis=None)
        if scale is not None:
            self.__dict__.update(self._checked_quantization(scale, offset, axis))
        elif axis is not None or not isinstance(offset, int) or offset:
            raise InvalidNetworkError("an offset or an axis needs a scale")

    def _checked_quantization(self, scale: Any, offset: Any, axis: int | None) -> dict[str, Any]:
        if not self.dtype.is_integer:
            raise InvalidNetworkError(f"a {self.dtype} tensor takes no scale")
        with np.errstate(over="ignore"):
            scales, offsets = np.asarray(scale, np.float32).ravel(), np.asarray(offset).ravel()
        usable = (scales > 0) & (scales < np.inf)
        if not usable.all():
            raise InvalidNetworkError(
                f"a scale must be positive and finite, not {scales[~usable][0]:g}"
            )
        low, high = (0, 0) if self.dtype is DataType.QSYMM_S8 else self.dtype.limits
        distinct = set(offsets.tolist())
        if offsets.dtype.kind not in "iu" or min(distinct) < low or max(distinct) > high:
            raise InvalidNetworkError(
                f"the offset of a {self.dtype} tensor must be a whole number from {low} to {high},"
                f" not {max(distinct, key=abs, default='empty')}"
            )
        channels = 1
        if axis is not None:
            axis = resolve_axis(axis, self.rank)
            channels = self.shape[axis] if scales.size != 1 else 1
        if scales.size != channels or offsets.size not in (1, channels):
            place = "without an axis" if axis is None else f"for axis {axis} of {list(self.shape)}"
            raise InvalidNetworkError(f"{scales.size} scales and {offsets.size} offsets {place}")
        return {
            "scale": float(scales[0]) if channels == 1 else tuple(scales.tolist()),
            "offset": distinct.pop() if len(distinct) == 1 else tuple(offsets.tolist()),
            "axis": None if channels == 1 else axis,
        }

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_quantized(self) -> bool:
        return self.scale is not None

    def same_quantization(self, other: "TensorInfo") -> bool:
        """Whether a code means the same here as in `other`."""
        mine = self.dtype.numpy, self.scale, self.offset, self.axis
        return mine == (other.dtype.numpy, other.scale, other.offset, other.axis)

    def with_shape(self, shape: Iterable[int], axis: int | None = None) -> "TensorInfo":
        """The same type and quantization in another shape; per-axis scales move to `axis`."""
        if self.axis is None:
            changed = object.__new__(TensorInfo)  # the quantization is already checked
            changed.__dict__.update(self.__dict__, shape=_checked_shape(shape))
            return changed
        axis = self.axis if axis is None else axis
        return TensorInfo(shape, self.dtype, self.scale, self.offset, axis)

    def along_axis(self, values: Any) -> Array:
        """One value, or one for each index of `axis`, shaped to broadcast against the tensor."""
        return np.reshape(values, [-1 if i == self.axis else 1 for i in range(self.rank)])

    def dequantize(self, codes: Array) -> Array:
        """The float32 values that `codes` stand for."""
        if self.scale is None:
            return codes.astype(np.float32)
        scale, offset = np.asarray(self.scale, np.float32), np.asarray(self.offset, np.float32)
        if self.axis is not None:
            scale, offset = self.along_axis(scale), self.along_axis(offset)
        values = codes.astype(np.float32)
        values -= offset
        values *= scale
        return values


def _checked_shape(shape: Iterable[int]) -> Shape:
    try:
        dimensions = tuple(map(operator.index, shape))
    except TypeError:
        raise InvalidNetworkError(f"a shape is a sequence of integers, not {shape!r}") from None
    if len(dimensions) > MAX_RANK:
        raise InvalidNetworkError(f"rank {len(dimensions)} is past the limit of {MAX_RANK}")
    if dimensions and min(dimensions) < 0:
        raise InvalidNetworkError(f"the shape {list(dimensions)} has a negative dimension")
    return dimensions


def resolve_axis(axis: int, rank: int) -> int:
    """An axis counted from the front; a negative one counts from the back."""
    if not -rank <= axis < rank:
        raise InvalidNetworkError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank
