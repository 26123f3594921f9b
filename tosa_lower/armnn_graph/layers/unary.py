"""Functions of one tensor's elements, other than activations."""

import math
from collections.abc import Callable
from dataclasses import field
from enum import auto
from functools import partial

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Trait,
    parameters,
    require,
    require_number,
    require_real,
)
from tosa_lower.armnn_graph.layers.activation import rounded_once
from tosa_lower.armnn_graph.tensor_info import Array, DataType, TensorInfo


class UnaryOperation(Choice):
    ABS = auto()
    EXP = auto()
    LOG = auto()
    NEG = auto()
    SQRT = auto()
    RSQRT = auto()
    SIN = auto()
    COS = auto()
    CEIL = auto()
    FLOOR = auto()
    ROUND = auto()
    SIGN = auto()
    LOGICAL_NOT = auto()
    ERF = auto()


_FUNCTIONS: dict[UnaryOperation, Callable[..., Array]] = {
    UnaryOperation.ABS: np.abs,
    UnaryOperation.EXP: partial(rounded_once, np.exp),
    UnaryOperation.LOG: partial(rounded_once, np.log),
    UnaryOperation.NEG: np.negative,
    UnaryOperation.SQRT: np.sqrt,
    UnaryOperation.RSQRT: lambda x: 1 / np.sqrt(x),
    UnaryOperation.SIN: partial(rounded_once, np.sin),
    UnaryOperation.COS: partial(rounded_once, np.cos),
    UnaryOperation.CEIL: np.ceil,
    UnaryOperation.FLOOR: np.floor,
    UnaryOperation.ROUND: np.rint,
    UnaryOperation.SIGN: np.sign,
    UnaryOperation.LOGICAL_NOT: np.logical_not,
    UnaryOperation.ERF: partial(rounded_once, np.vectorize(math.erf, [np.float64])),
}


@parameters
class ElementwiseUnary(Descriptor):
    """A function of each element. ROUND takes ties to even."""

    operation: UnaryOperation
    output_type = "integer"
    traits = Trait.ELEMENTWISE | Trait.TAKES_SCALES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.operation in (UnaryOperation.CEIL, UnaryOperation.FLOOR, UnaryOperation.ROUND):
            object.__setattr__(self, "traits", self.traits | Trait.ROUNDS)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.operation is UnaryOperation.LOGICAL_NOT:
            require(x.dtype is DataType.BOOLEAN, f"the input must be BOOLEAN, not {x.dtype}")
        elif self.operation in (UnaryOperation.ABS, UnaryOperation.NEG, UnaryOperation.SIGN):
            require_number(x)
        else:
            require_real(x)
        return TensorInfo(x.shape, x.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return np.asarray(_FUNCTIONS[self.operation](*arrays))


@parameters
class Floor(ElementwiseUnary):
    """The greatest whole number that is not above x."""

    operation: UnaryOperation = field(default=UnaryOperation.FLOOR, init=False)
