"""Activation functions."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.layers import ActivationFunction as Function
from tosa_lower.importers.onnx.node import Node, reads


@reads("Relu")
def relu(op: Node) -> Tensor:
    return op.layer(layers.Activation(Function.RELU), op.input(0))


@reads("LeakyRelu")
def leaky_relu(op: Node) -> Tensor:
    return op.layer(layers.Activation(Function.LEAKY_RELU, op.attribute("alpha")), op.input(0))
