"""The small operators that ONNX Runtime's optimizer fuses, each as the ones that it replaced."""

from collections.abc import Sequence

from tosa_lower.armnn_graph import Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import UnsupportedError, printable
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.convolution import convolved, multiplied, scaled_product
from tosa_lower.importers.onnx.steps import activation, add, mul, transposed


def _activated(op: Node, x: Tensor, parameters: Sequence[float]) -> Tensor:
    name = op.attribute("activation", "")
    match (name, *parameters):
        case ("", *_):
            return x
        case ("Relu" | "Sigmoid" | "Tanh", *_):
            return activation(op, name, x)
        case ("LeakyRelu" | "Elu", float(alpha), *_):
            return activation(op, name, x, alpha)
        case ("Clip", float(least), float(most)):
            return activation(op, "bounded_relu", x, most, min(least, most))
        case ("HardSigmoid", float(alpha), float(beta)):
            return activation(op, "bounded_relu", activation(op, "linear", x, alpha, beta), 1, 0)
    raise UnsupportedError(
        f"its activation {printable(name)} is not supported with these parameters;"
        " convert the model as it was before ONNX Runtime optimized it"
    )


@reads("com.microsoft.FusedConv")
def convolution(op: Node) -> Tensor:
    sums, residual = convolved(op, op.input(0), op.input(1), op.optional(2)), op.optional(3)
    total = add(op, sums, residual) if residual else sums
    return _activated(op, total, op.attribute("activation_params", ()))


@reads("com.microsoft.FusedGemm")
def general_product(op: Node) -> Tensor:
    parameters = [op.attribute(f"activation_{name}") for name in ("alpha", "beta")]
    return _activated(op, scaled_product(op), parameters)


@reads("com.microsoft.FusedMatMul")
def matrix_product(op: Node) -> Tensor:
    x, y = (_factor(op, position, letter) for position, letter in enumerate("AB"))
    product, alpha = multiplied(op, x, y), op.attribute("alpha", 1.0)
    return product if alpha == 1 else mul(op, product, alpha)


def _factor(op: Node, position: int, letter: str) -> Tensor:
    """`transBatch` moves the first axis to the last but one, and `trans` swaps the last two."""
    x = op.input(position)
    order = list(range(x.info.rank))
    if op.attribute(f"transBatch{letter}", 0):
        require(len(order) > 2, f"{x.info} has no batch axes")
        order.insert(-1, order.pop(0))
    if op.attribute(f"trans{letter}", 0):
        order[-2:] = order[-2:][::-1]
    return transposed(op, x, order)


@reads("com.microsoft.QuickGelu")
def quick_gelu(op: Node) -> Tensor:
    x, alpha = op.input(0), op.attribute("alpha", 1.702)
    return mul(op, x, activation(op, "sigmoid", x if alpha == 1 else mul(op, x, alpha)))


@reads("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(op: Node) -> Tensor:
    x, bias = op.input(0), op.optional(1)
    function = "gelu_tanh" if op.type.endswith("FastGelu") else "gelu"
    return activation(op, function, add(op, x, bias) if bias else x)
