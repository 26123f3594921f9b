"""TOSA 1.0's element types, operator codes and attribute enumerations, numbered as in files."""

from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


class DType(IntEnum):
    """An element type. SHAPE is the type of the shape operands that CONST_SHAPE makes."""

    BOOL = 1
    INT4 = 2
    INT8 = 3
    INT16 = 4
    INT32 = 5
    INT48 = 6
    FP32 = 7
    FP16 = 8
    BF16 = 9
    SHAPE = 10
    FP8E4M3 = 11
    FP8E5M2 = 12

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def numpy(self) -> np.dtype[Any]:
        """How arrays hold this type: int4 in int8, int48 and shapes in int64."""
        return _numpy_type(self)

    @property
    def bits(self) -> int:
        return _BITS[self]

    @property
    def itemsize(self) -> int:
        """The bytes of one element in an array."""
        return 8 if self is DType.INT48 else (_BITS[self] + 7) // 8

    @property
    def is_integer(self) -> bool:
        return DType.INT4 <= self <= DType.INT48

    @property
    def is_float(self) -> bool:
        return self >= DType.FP32 and self is not DType.SHAPE

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type. TOSA's int4 has no -8."""
        half = 1 << (_BITS[self] - 1)
        return (self is DType.INT4) - half, half - 1


_BITS = {
    DType.INT4: 4,
    **dict.fromkeys((DType.BOOL, DType.INT8, DType.FP8E4M3, DType.FP8E5M2), 8),
    **dict.fromkeys((DType.INT16, DType.FP16, DType.BF16), 16),
    **dict.fromkeys((DType.INT32, DType.FP32), 32),
    DType.INT48: 48,
    DType.SHAPE: 64,
}
_NUMPY_NAMES = {DType.INT4: "int8", DType.INT48: "int64", DType.SHAPE: "int64"}
_ML_DTYPES = {DType.BF16: "bfloat16", DType.FP8E4M3: "float8_e4m3fn", DType.FP8E5M2: "float8_e5m2"}


@cache
def _numpy_type(dtype: DType) -> np.dtype[Any]:
    if dtype in _ML_DTYPES:
        import ml_dtypes

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[dtype]))
        return found
    return np.dtype(_NUMPY_NAMES.get(dtype, str(dtype).replace("fp", "float")))


def holds(dtype: DType, data: Array) -> bool:
    """Whether a tensor of this type can hold these elements unchanged."""
    if dtype in (DType.INT4, DType.INT48) and data.size:
        half = 1 << (dtype.bits - 1)
        if not -half <= data.min() <= data.max() < half:
            return False
    if data.dtype == dtype.numpy:
        return True
    with np.errstate(all="ignore"):
        kept = data.astype(dtype.numpy).astype(np.float64)
    return bool(np.array_equal(kept, data.astype(np.float64), equal_nan=True))


class NanMode(IntEnum):
    PROPAGATE = 1
    IGNORE = 2


class ResizeMode(IntEnum):
    NEAREST = 1
    BILINEAR = 2


class RoundingMode(IntEnum):
    SINGLE_ROUND = 1
    INEXACT_ROUND = 2
    DOUBLE_ROUND = 3


class Op(IntEnum):
    """The 75 operators."""

    ARGMAX = 1
    AVG_POOL2D = 2
    CONV2D = 3
    CONV3D = 4
    DEPTHWISE_CONV2D = 5
    FFT2D = 6
    MATMUL = 7
    MAX_POOL2D = 8
    RFFT2D = 9
    TRANSPOSE_CONV2D = 10
    CLAMP = 11
    ERF = 12
    SIGMOID = 13
    TANH = 14
    ADD = 15
    ARITHMETIC_RIGHT_SHIFT = 16
    BITWISE_AND = 17
    BITWISE_OR = 18
    BITWISE_XOR = 19
    INTDIV = 20
    LOGICAL_AND = 21
    LOGICAL_LEFT_SHIFT = 22
    LOGICAL_RIGHT_SHIFT = 23
    LOGICAL_OR = 24
    LOGICAL_XOR = 25
    MAXIMUM = 26
    MINIMUM = 27
    MUL = 28
    POW = 29
    SUB = 30
    TABLE = 31
    ABS = 32
    BITWISE_NOT = 33
    CEIL = 34
    CLZ = 35
    COS = 36
    EXP = 37
    FLOOR = 38
    LOG = 39
    LOGICAL_NOT = 40
    NEGATE = 41
    RECIPROCAL = 42
    RSQRT = 43
    SIN = 44
    SELECT = 45
    EQUAL = 46
    GREATER = 47
    GREATER_EQUAL = 48
    REDUCE_ALL = 49
    REDUCE_ANY = 50
    REDUCE_MAX = 51
    REDUCE_MIN = 52
    REDUCE_PRODUCT = 53
    REDUCE_SUM = 54
    CONCAT = 55
    PAD = 56
    RESHAPE = 57
    REVERSE = 58
    SLICE = 59
    TILE = 60
    TRANSPOSE = 61
    GATHER = 62
    SCATTER = 63
    RESIZE = 64
    CAST = 65
    RESCALE = 66
    CONST = 67
    IDENTITY = 68
    CUSTOM = 69
    COND_IF = 70
    WHILE_LOOP = 71
    VARIABLE = 72
    VARIABLE_WRITE = 73
    VARIABLE_READ = 74
    CONST_SHAPE = 75
