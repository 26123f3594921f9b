"""Which float tensors can hold an infinity or a NaN, by interval arithmetic.

Strict intervals would soon allow anything anywhere, so two things are assumed:

- Sums and products of ordinary values are ordinary: they stay within `ORDINARY`.
- An input may hold anything, as a mask does. But what a layer with weights makes of an input is
  taken to be ordinary by the layers after it.

Other extreme values start at constants, and at functions such as EXP, LOG and DIV. They flow on
until a bounded function stops them.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, assert_never

import numpy as np

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.descriptor import Movement, Trait
from tosa_lower.armnn_graph.layers import ActivationFunction as Function
from tosa_lower.armnn_graph.layers import (
    BinaryOperation,
    PoolingAlgorithm,
    ReduceOperation,
    UnaryOperation,
)
from tosa_lower.armnn_graph.network import Layer, Tensor
from tosa_lower.armnn_graph.tensor_info import Array

ORDINARY = 1e12


class Range(NamedTuple):
    """Bounds on the elements of a tensor, and whether any can be NaN."""

    low: float
    high: float
    has_nan: bool = False

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def has_infinity(self) -> bool:
        return self.magnitude == math.inf


_ANYTHING = Range(-math.inf, math.inf, True)
_USUAL = Range(-ORDINARY, ORDINARY)


class Ranges:
    """The range of each float tensor, worked out on demand. The network may still be growing."""

    def __init__(self) -> None:
        self._with_usual_inputs: dict[Tensor, Range] = {}
        self._with_any_inputs: dict[Tensor, Range] = {}

    def of(self, tensor: Tensor) -> Range:
        """The range as the layers that use the tensor see it."""
        pending = [tensor]
        while pending:  # a network can be deeper than Python's stack
            current = pending.pop()
            if current in self._with_any_inputs:
                continue
            operands = _float_inputs(current.producer) if current.producer else []
            if missing := [t for t in operands if t not in self._with_any_inputs]:
                pending += [current, *missing]
            else:
                self._with_usual_inputs[current], self._with_any_inputs[current] = self._of(current)
        return self._with_any_inputs[tensor]

    def as_computed(self, tensor: Tensor) -> Range:
        """Like `of`, but a layer with weights is not yet assumed to give ordinary values."""
        found, layer = self.of(tensor), tensor.producer
        if layer and Trait.HAS_WEIGHTS in layer.descriptor.traits:
            return _result(layer, tensor, self._with_any_inputs)
        return found

    def _of(self, tensor: Tensor) -> tuple[Range, Range]:
        layer = tensor.producer
        if layer is None or isinstance(layer.descriptor, layers.If | layers.While):
            return _USUAL, _ANYTHING
        usual = _result(layer, tensor, self._with_usual_inputs)
        if not layer.inputs or Trait.HAS_WEIGHTS in layer.descriptor.traits:
            return usual, usual
        return usual, _result(layer, tensor, self._with_any_inputs)


def _float_inputs(layer: Layer) -> list[Tensor]:
    return [tensor for tensor in layer.inputs if tensor.info.dtype.is_float]


def _result(layer: Layer, output: Tensor, known: dict[Tensor, Range]) -> Range:
    operands = [known[tensor] for tensor in _float_inputs(layer)]
    with np.errstate(all="ignore"):
        found = _exact_result(layer, operands)
        low, high = np.array(found[:2]).astype(output.info.dtype.numpy).tolist()  # may overflow
    return Range(low, high, found.has_nan or any(x.has_nan for x in operands))


def _exact_result(layer: Layer, operands: Sequence[Range]) -> Range:
    """The result before it is rounded to its type, and without the NaNs that operands bring."""
    descriptor = layer.descriptor
    match descriptor:
        case layers.Constant():
            return _of_array(descriptor.data)
        case layers.Fill():
            return _of_array(np.asarray(descriptor.value))
        case layers.Dequantize() if not operands:
            info = layer.inputs[0].info
            least, most = info.dtype.limits
            return _within((most - least) * float(np.max(np.asarray(info.scale))))
        case _ if not operands:
            return _USUAL
        case layers.ElementwiseBinary():
            return _binary(descriptor.operation, layer, *operands)
        case layers.ElementwiseUnary():
            return _unary(descriptor.operation, *operands)
        case layers.Activation():
            return _activation(descriptor, *operands)
        case layers.AddN():
            return reduce(_sum, operands)
        case layers.Softmax():
            return Range(0, 1, operands[0].has_infinity)
        case layers.Pad():
            return _hull(*operands, _of_array(np.asarray(descriptor.value)))
        case (
            Movement()
            | layers.Splitter()
            | layers.Cast()
            | layers.Dequantize()
            | layers.TopK()
            | layers.Reduce(operation=ReduceOperation.MAX | ReduceOperation.MIN)
            | layers.Pooling2d(algorithm=PoolingAlgorithm.MAX)
        ):
            return _hull(*operands)
        case (
            layers.Reduce(operation=ReduceOperation.SUM | ReduceOperation.MEAN)
            | layers.Pooling2d(algorithm=PoolingAlgorithm.AVERAGE)
            | layers.CumSum()
        ):
            return _product(_hull(*operands, Range(0, 0)), Range(1, layer.inputs[0].info.size))
        case _:  # at most a sum of products of two operands
            largest, terms = max(x.magnitude for x in operands), layer.inputs[0].info.size
            fits = largest * largest * terms < float(np.finfo(np.float32).max)
            return _USUAL if largest <= ORDINARY or fits else _ANYTHING


def _of_array(data: Array) -> Range:
    if not data.size:
        return Range(0, 0)
    low, high = float(data.min()), float(data.max())
    return _ANYTHING if math.isnan(low) else Range(low, high)


def _within(magnitude: float) -> Range:
    return Range(-magnitude, magnitude)


def _hull(*ranges: Range) -> Range:
    lows, highs, nans = zip(*ranges, strict=True)
    return Range(min(lows), max(highs), any(nans))


def _spanning(values: Sequence[float], *operands: Range) -> Range:
    """The range of a sum or product that has these extreme values."""
    if any(map(math.isnan, values)):
        return _ANYTHING
    low, high = min(values), max(values)
    if all(x.magnitude <= ORDINARY for x in operands):
        return Range(min(max(low, -ORDINARY), high), max(min(high, ORDINARY), low))
    return Range(low, high, any(x.has_infinity for x in operands))


def _sum(x: Range, y: Range) -> Range:
    found = _spanning([x.low + y.low, x.high + y.high], x, y)
    return found._replace(has_nan=x.has_infinity and y.has_infinity)


def _product(x: Range, y: Range) -> Range:
    return _spanning([a * b for a in x[:2] for b in y[:2]], x, y)


def _negated(x: Range) -> Range:
    return Range(-x.high, -x.low)


def _absolute(x: Range) -> Range:
    return Range(max(x.low, -x.high, 0), x.magnitude)


def _square(x: Range) -> Range:
    return _product(_absolute(x), _absolute(x))


def _reciprocal(x: Range) -> Range:
    return _ANYTHING if x.low <= 0 <= x.high else Range(1 / x.high, 1 / x.low)


def _monotone(function: Callable[[Array], Array], x: Range, least: float = -math.inf) -> Range:
    """For a function that gives NaN below `least`."""
    ends = function(np.maximum(x[:2], least))
    return Range(float(ends.min()), float(ends.max()), x.low < least)


def _power(x: Range, y: Range) -> Range:
    if y.low == y.high and y.low in (2, 3, 4):
        return _square(x) if y.low == 2 else _product(_square(x), x if y.low == 3 else _square(x))
    corners = np.power.outer(_absolute(x)[:2], y[:2], dtype=np.float64)
    if x.low < 0:
        return Range(-corners.max(), corners.max(), True)
    return Range(corners.min(), corners.max())


def _binary(operation: BinaryOperation, layer: Layer, x: Range, y: Range) -> Range:
    match operation:
        case BinaryOperation.ADD:
            return _sum(x, y)
        case BinaryOperation.SUB:
            return _sum(x, _negated(y))
        case BinaryOperation.MUL:
            return _square(x) if layer.inputs[0] is layer.inputs[1] else _product(x, y)
        case BinaryOperation.DIV:
            return _product(x, _reciprocal(y))
        case BinaryOperation.FLOOR_DIV:
            quotient = _product(x, _reciprocal(y))
            return quotient._replace(low=quotient.low - 1)
        case BinaryOperation.FLOOR_MOD:
            return Range(-y.magnitude, y.magnitude, x.has_infinity or y.low <= 0 <= y.high)
        case BinaryOperation.SQ_DIFF:
            return _square(_sum(x, _negated(y)))
        case BinaryOperation.MAXIMUM:
            return Range(max(x.low, y.low), max(x.high, y.high))
        case BinaryOperation.MINIMUM:
            return Range(min(x.low, y.low), min(x.high, y.high))
        case BinaryOperation.POWER:
            return _power(x, y)
        case _:  # ATAN2; the others are for integers
            return _within(4)


def _unary(operation: UnaryOperation, x: Range) -> Range:
    match operation:
        case UnaryOperation.ABS:
            return _absolute(x)
        case UnaryOperation.NEG:
            return _negated(x)
        case UnaryOperation.SIN | UnaryOperation.COS:
            return Range(-1, 1, x.has_infinity)
        case UnaryOperation.RSQRT if x.low <= 0:
            return _ANYTHING  # even -0.0 gives minus infinity
        case UnaryOperation.LOG | UnaryOperation.SQRT:
            return _monotone(layers.ElementwiseUnary(operation).evaluate, x, least=0)
        case _:
            return _monotone(layers.ElementwiseUnary(operation).evaluate, x)


def _activation(descriptor: layers.Activation, x: Range) -> Range:
    match function := descriptor.function:
        case Function.RELU | Function.BOUNDED_RELU | Function.SIGMOID | Function.TANH:
            return _monotone(descriptor.evaluate, x)
        case Function.SQRT:
            return _unary(UnaryOperation.SQRT, x)
        case Function.SQUARE:
            return _square(x)
        case (
            Function.LEAKY_RELU
            | Function.HARD_SWISH
            | Function.GELU
            | Function.GELU_TANH
            | Function.ELU
            | Function.LINEAR
            | Function.SOFT_RELU
            | Function.ABS
        ):
            gain = max(1, abs(descriptor.a))  # each of these is within gain * (|x| + 1) + |b|
            found = _sum(_product(x, _within(gain)), _within(gain + abs(descriptor.b)))
            return found._replace(has_nan=x.has_infinity)
        case _:
            assert_never(function)
