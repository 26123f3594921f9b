"""Arithmetic on each element."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.importers.onnx.node import Node, reads

_BINARY = {
    "Add": layers.Addition(),
    "Sub": layers.Subtraction(),
    "Mul": layers.Multiplication(),
    "Div": layers.Division(),
}


@reads(*_BINARY)
def arithmetic(op: Node) -> Tensor:
    return op.layer(_BINARY[op.type], op.input(0), op.input(1))


@reads("Neg")
def negate(op: Node) -> Tensor:
    return op.layer(layers.ElementwiseUnary(layers.UnaryOperation.NEG), op.input(0))
