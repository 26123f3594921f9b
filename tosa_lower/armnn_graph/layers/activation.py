"""Activation functions."""

import math
from collections.abc import Callable
from enum import auto
from typing import assert_never

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Trait,
    broadcast,
    parameters,
    require,
    require_number,
    require_real,
)
from tosa_lower.armnn_graph.tensor_info import Array, TensorInfo


class ActivationFunction(Choice):
    RELU = auto()
    BOUNDED_RELU = auto()
    LEAKY_RELU = auto()
    SIGMOID = auto()
    TANH = auto()
    HARD_SWISH = auto()
    GELU = auto()
    GELU_TANH = auto()
    ELU = auto()
    LINEAR = auto()
    SOFT_RELU = auto()
    ABS = auto()
    SQRT = auto()
    SQUARE = auto()


_erfc = np.vectorize(math.erfc, [np.float64])


def rounded_once(function: Callable[..., Array], *arrays: Array) -> Array:
    """A function worked out in float64, so that the result is the same on every machine."""
    return np.asarray(function(*(x.astype(np.float64) for x in arrays))).astype(arrays[0].dtype)


@parameters
class Activation(Descriptor):
    """An activation function, with Arm NN's parameters `a` and `b`.

    BOUNDED_RELU is min(a, max(b, x)), LEAKY_RELU has the slope a, ELU is a * (exp(x) - 1) below
    zero, LINEAR is a * x + b, and TANH is a * tanh(b * x). Left out, `a` is 6 for BOUNDED_RELU,
    0.01 for LEAKY_RELU and otherwise 1; `b` is 1 for TANH and otherwise 0.
    GELU_TANH is GELU's approximation by tanh.
    """

    function: ActivationFunction
    a: float = math.nan
    b: float = math.nan
    output_type = "integer"
    traits = Trait.ELEMENTWISE | Trait.TAKES_SCALES

    def __post_init__(self) -> None:
        super().__post_init__()
        usual_a = {ActivationFunction.BOUNDED_RELU: 6, ActivationFunction.LEAKY_RELU: 0.01}
        usual = {"a": usual_a.get(self.function, 1), "b": self.function is ActivationFunction.TANH}
        for name, default in usual.items():
            value = default if math.isnan(given := getattr(self, name)) else given
            object.__setattr__(self, name, float(np.float32(value)))

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The limits of a function that only clamps."""
        if self.function is ActivationFunction.RELU:
            return 0.0, math.inf
        return (self.b, self.a) if self.function is ActivationFunction.BOUNDED_RELU else None

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.bounds:
            require_number(x)
            require(self.bounds[0] <= self.bounds[1], "the upper bound a is below the lower one b")
            return x
        require_real(x)
        if x.is_quantized:
            least, most = x.dtype.limits
            wide = most > 255
            if self.function is ActivationFunction.SIGMOID:
                return TensorInfo(x.shape, x.dtype, *((2**-15, 0) if wide else (2**-8, least)))
            if self.function is ActivationFunction.TANH and self.a == 1:
                return TensorInfo(
                    x.shape, x.dtype, *((2**-15, 0) if wide else (2**-7, least + 128))
                )
        return TensorInfo(x.shape, x.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        """Each step rounds to the array's type, in the order of TFLite's kernels."""
        (x,), a, b = arrays, self.a, self.b
        match self.function:
            case ActivationFunction.RELU:
                y = np.maximum(x, 0)
            case ActivationFunction.BOUNDED_RELU:
                y = np.clip(x, b, a)
            case ActivationFunction.LEAKY_RELU:
                y = np.where(x > 0, x, x * a)
            case ActivationFunction.SIGMOID:
                y = 1 / (1 + rounded_once(np.exp, -x))
            case ActivationFunction.TANH:
                y = a * rounded_once(np.tanh, b * x)
            case ActivationFunction.HARD_SWISH:
                y = x * np.clip(x + 3, 0, 6) / 6
            case ActivationFunction.GELU:
                y = 0.5 * x * rounded_once(_erfc, x * -math.sqrt(0.5))
            case ActivationFunction.GELU_TANH:
                inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
                y = 0.5 * x * (1 + rounded_once(np.tanh, inner))
            case ActivationFunction.ELU:
                y = np.where(x < 0, a * rounded_once(np.expm1, x), x)
            case ActivationFunction.LINEAR:
                y = a * x + b
            case ActivationFunction.SOFT_RELU:
                y = rounded_once(np.logaddexp, x, np.zeros_like(x))
            case ActivationFunction.ABS:
                y = np.abs(x)
            case ActivationFunction.SQRT:
                y = np.sqrt(x)
            case ActivationFunction.SQUARE:
                y = x * x
            case _:
                assert_never(self.function)
        return np.asarray(y)


class Prelu(Descriptor):
    """x where it is not negative, else x * alpha. The inputs broadcast."""

    output_type = "integer"
    traits = Trait.ELEMENTWISE

    def infer(self, x: TensorInfo, alpha: TensorInfo) -> TensorInfo:
        require_real(x)
        require_real(alpha)
        same = x.dtype is alpha.dtype or (x.is_quantized and alpha.is_quantized)
        require(same, f"the input is {x}, but alpha is {alpha}")
        return TensorInfo(broadcast(x, alpha), x.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        x, alpha = arrays
        return np.where(x >= 0, x, x * alpha)
