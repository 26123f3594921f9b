"""Activation functions."""

from typing import Any

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.layers import ActivationFunction as Function
from tosa_lower.importers.tflite.operator import Operator, reads

_FIXED: dict[str, tuple[Any, ...]] = {
    "RELU": (Function.RELU,),
    "RELU6": (Function.BOUNDED_RELU, 6, 0),
    "RELU_N1_TO_1": (Function.BOUNDED_RELU, 1, -1),
    "RELU_0_TO_1": (Function.BOUNDED_RELU, 1, 0),
    "LOGISTIC": (Function.SIGMOID,),
    "TANH": (Function.TANH,),
    "HARD_SWISH": (Function.HARD_SWISH,),
    "ELU": (Function.ELU,),
}


@reads(*_FIXED)
def activation(op: Operator) -> Tensor:
    return op.result(layers.Activation(*_FIXED[op.type]), op.input(0))


@reads("LEAKY_RELU")
def leaky_relu(op: Operator) -> Tensor:
    slope = op.options("LeakyReluOptions").alpha
    return op.result(layers.Activation(Function.LEAKY_RELU, slope), op.input(0))


@reads("GELU")
def gelu(op: Operator) -> Tensor:
    function = Function.GELU_TANH if op.options("GeluOptions").approximate else Function.GELU
    return op.result(layers.Activation(function), op.input(0))


@reads("PRELU")
def prelu(op: Operator) -> Tensor:
    return op.result(layers.Prelu(), op.input(0), op.input(1))
