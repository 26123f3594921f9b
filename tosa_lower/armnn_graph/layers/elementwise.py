"""Arithmetic, comparison and logic on each element. Inputs broadcast as in NumPy."""

from collections.abc import Callable
from dataclasses import field
from enum import auto
from functools import partial, reduce

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Movement,
    Trait,
    broadcast,
    parameters,
    require,
    require_number,
    require_real,
    require_same_type,
)
from tosa_lower.armnn_graph.layers.activation import rounded_once
from tosa_lower.armnn_graph.tensor_info import Array, DataType, TensorInfo


class BinaryOperation(Choice):
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    SQ_DIFF = auto()
    POWER = auto()
    FLOOR_DIV = auto()
    FLOOR_MOD = auto()
    ATAN2 = auto()
    BITWISE_AND = auto()
    BITWISE_OR = auto()
    BITWISE_XOR = auto()
    LEFT_SHIFT = auto()
    RIGHT_SHIFT = auto()


class ComparisonOperation(Choice):
    EQUAL = auto()
    NOT_EQUAL = auto()
    GREATER = auto()
    GREATER_OR_EQUAL = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()


class LogicalBinaryOperation(Choice):
    LOGICAL_AND = auto()
    LOGICAL_OR = auto()


def _divide(x: Array, y: Array) -> Array:
    return np.asarray((x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y)


def _floor_divide(x: Array, y: Array) -> Array:
    """A float quotient is not rounded to the operands' type before its floor is taken."""
    if x.dtype.kind in "iu":
        return np.asarray(x // y)
    return rounded_once(lambda dividend, divisor: np.floor(dividend / divisor), x, y)


_NUMPY: dict[str, Callable[..., Array]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "sq_diff": lambda x, y: np.square(x - y),
    "power": partial(rounded_once, np.power),
    "floor_div": _floor_divide,
    "floor_mod": np.mod,
    "atan2": partial(rounded_once, np.arctan2),
    "greater_or_equal": np.greater_equal,
    "less_or_equal": np.less_equal,
}


class _Operation(Descriptor):
    operation: Choice

    def evaluate(self, *arrays: Array) -> Array:
        """Operations that `_NUMPY` does not list have NumPy's name."""
        function = _NUMPY.get(self.operation) or getattr(np, self.operation)
        return np.asarray(function(*arrays))


@parameters
class ElementwiseBinary(_Operation):
    """Arithmetic on two tensors of one type. Integer DIV truncates towards zero."""

    operation: BinaryOperation
    output_type = "integer"
    traits = Trait.ELEMENTWISE | Trait.TAKES_SCALES

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require_same_type(x, y)
        require_number(x)
        if x.dtype.is_narrow:
            require(x.is_quantized == y.is_quantized, "only one of the inputs has a scale")
        if self.operation is BinaryOperation.ATAN2:
            require_real(x)
        if "bitwise" in self.operation or "shift" in self.operation:
            require(x.dtype.is_integer, f"the inputs must be integers, not {x.dtype}")
        picks = self.operation in (BinaryOperation.MAXIMUM, BinaryOperation.MINIMUM)
        if picks and x.same_quantization(y):
            return x.with_shape(broadcast(x, y))
        return TensorInfo(broadcast(x, y), x.dtype)


@parameters
class Addition(ElementwiseBinary):
    """x + y."""

    operation: BinaryOperation = field(default=BinaryOperation.ADD, init=False)


@parameters
class Subtraction(ElementwiseBinary):
    """x - y."""

    operation: BinaryOperation = field(default=BinaryOperation.SUB, init=False)


@parameters
class Multiplication(ElementwiseBinary):
    """x * y."""

    operation: BinaryOperation = field(default=BinaryOperation.MUL, init=False)


@parameters
class Division(ElementwiseBinary):
    """x / y."""

    operation: BinaryOperation = field(default=BinaryOperation.DIV, init=False)


@parameters
class Maximum(ElementwiseBinary):
    """The greater of x and y."""

    operation: BinaryOperation = field(default=BinaryOperation.MAXIMUM, init=False)


@parameters
class Minimum(ElementwiseBinary):
    """The lesser of x and y."""

    operation: BinaryOperation = field(default=BinaryOperation.MINIMUM, init=False)


@parameters
class ShiftedAddition(Descriptor):
    """x + y or x - y on int16 codes, as LiteRT has it when every scale is a power of two.

    Under `match="litert"` each operand is then shifted to the output's scale, and rounded, before
    the two are combined. In every other case this is Addition or Subtraction.
    """

    subtract: bool = False
    output_type = "integer"
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        for operand in (x, y):
            require(operand.dtype is DataType.QSYMM_S16, f"{operand} is not QSYMM_S16")
        return TensorInfo(broadcast(x, y), x.dtype)


class AddN(Descriptor):
    """The sum of any number of tensors; quantized ones are rounded once, at the end."""

    output_type = "integer"
    traits = Trait.ELEMENTWISE | Trait.TAKES_SCALES

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        require_same_type(first, *others)
        require_number(first)
        return TensorInfo(broadcast(first, *others), first.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return reduce(np.add, arrays)


@parameters
class Comparison(_Operation):
    """A comparison of two tensors of one type, as BOOLEAN."""

    operation: ComparisonOperation
    traits = Trait.ELEMENTWISE | Trait.RECONCILES_SCALES

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require_same_type(x, y)
        return TensorInfo(broadcast(x, y), DataType.BOOLEAN)


@parameters
class LogicalBinary(_Operation):
    """AND or OR of two BOOLEAN tensors."""

    operation: LogicalBinaryOperation
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require(x.dtype is y.dtype is DataType.BOOLEAN, f"{x} and {y} must both be BOOLEAN")
        return TensorInfo(broadcast(x, y), x.dtype)


class Select(Movement):
    """x where `condition` holds, else y."""

    traits = Trait.ELEMENTWISE | Trait.MOVES_DATA | Trait.RECONCILES_SCALES

    def infer(self, condition: TensorInfo, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        require(condition.dtype is DataType.BOOLEAN, f"the condition, {condition}, is not BOOLEAN")
        require_same_type(x, y)
        return x.with_shape(broadcast(condition, x, y))

    def evaluate(self, *arrays: Array) -> Array:
        condition, x, y = arrays
        return np.where(condition, x, y)
