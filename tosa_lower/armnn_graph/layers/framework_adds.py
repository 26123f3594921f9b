"""TensorFlow's and MXNet's quantized additions, whose codes get their meaning from ranges.

The scale and offset of an operand's TensorInfo are not read.
"""

from dataclasses import fields

import numpy as np

from tosa_lower.armnn_graph.descriptor import Descriptor, broadcast, parameters, require
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo
from tosa_lower.errors import InvalidNetworkError

#: (min, max), held as float32.
Range = tuple[float, float]

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def magnitude(bounds: Range) -> np.float32:
    return np.float32(max(map(abs, bounds)))


def levels(dtype: DataType) -> np.float32:
    """The code that stands for a range's largest magnitude in MXNet."""
    return np.float32(dtype.limits[1] + 0.5)


def _checked_range(name: str, given: Range) -> Range:
    try:
        least, most = map(float, given)
    except (TypeError, ValueError):
        raise InvalidNetworkError(f"{name} must be a pair (min, max), not {given!r}") from None
    largest = _FLOAT32_MAX / 2**31  # both frameworks scale a range up, in float32
    require(
        abs(least) <= largest and abs(most) <= largest,
        f"{name} must lie within +-{largest:.2g}, but is {given}",
    )
    return float(np.float32(least)), float(np.float32(most))


class _RangedAdd(Descriptor):
    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            if given is not field.default:
                bounds = _checked_range(field.name, given)
                self._check(field.name, bounds)
                object.__setattr__(self, field.name, bounds)

    def _check(self, name: str, bounds: Range) -> None:
        require(bounds[0] < bounds[1], f"{name} must have max above min, but is {bounds}")
        require(bounds[1] - bounds[0] >= 2.0**-100, f"{name} is too narrow for float32: {bounds}")


@parameters
class TensorFlowQuantizedAdd(_RangedAdd):
    """TensorFlow's QuantizedAdd: uint8 + uint8 into SIGNED32, with NumPy's broadcasting.

    The codes 0 and 255 stand for about the ends of an operand's range.
    """

    x_range: Range
    y_range: Range

    @property
    def output_range(self) -> Range:
        """What the least and the greatest int32 stand for: TensorFlow's min_z and max_z."""
        reach = float(max(magnitude(self.x_range), magnitude(self.y_range))) * 2**14
        return -reach, reach

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require(x.dtype is y.dtype is DataType.QASYMM_U8, f"{x} and {y} must both be QASYMM_U8")
        return TensorInfo(broadcast(x, y), DataType.SIGNED32, self.output_range[1] / 2**31)


@parameters
class MXNetQuantizedAdd(_RangedAdd):
    """MXNet's quantized_elemwise_add of int8 or uint8 codes, with NumPy's broadcasting.

    The result is SIGNED32; with `calibrated_range` it has the inputs' type, or int8 if they differ.
    """

    a_range: Range
    b_range: Range
    calibrated_range: Range | None = None

    def _check(self, name: str, bounds: Range) -> None:
        require(bounds[0] <= bounds[1], f"{name} has max below min: {bounds}")
        require(magnitude(bounds) >= 2.0**-100, f"{name} is too near zero for a scale: {bounds}")

    @property
    def output_range(self) -> Range:
        """The range that MXNet reports with the result."""
        reach = float(magnitude(self.a_range) + magnitude(self.b_range))
        return self.calibrated_range or (-reach, reach)

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        for operand in (a, b):
            is_byte = operand.dtype.is_narrow and operand.dtype.numpy.itemsize == 1
            require(is_byte, f"{operand} is neither int8 nor uint8")
        reach = magnitude(self.output_range)
        if self.calibrated_range is None:
            return TensorInfo(broadcast(a, b), DataType.SIGNED32, float(reach) / 2**31)
        dtype = b.dtype if a.dtype is DataType.QASYMM_U8 else a.dtype
        return TensorInfo(broadcast(a, b), dtype, float(reach / levels(dtype)))
