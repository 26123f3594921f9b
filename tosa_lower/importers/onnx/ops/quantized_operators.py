"""ONNX Runtime's QLinear operators, each as the group that it stands for."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.ops.activation import softmax_rows
from tosa_lower.importers.onnx.ops.pooling import average_pooled
from tosa_lower.importers.onnx.quantizers import Quantizer, codes_at, dequantized, quantized
from tosa_lower.importers.onnx.steps import activation, binary, joined, reduced, transposed


def _operand(op: Node, position: int) -> Tensor:
    """The real values of the codes at `position`, whose scale and zero point follow them."""
    by = Quantizer.at(op, position + 1)
    require(by.scale.info.size == 1, f"input {position} must have one scale")
    return dequantized(op, codes_at(op, position), by)


def _result(op: Node, real: Tensor, position: int, like: int = 0) -> Tensor:
    """Quantized by the scale at `position`, to the type of the input at `like`."""
    by = Quantizer.at(op, position)
    require(by.scale.info.size == 1, "the result must have one scale")
    return quantized(op, real, by, op.input(like).info.dtype.numpy.name)


@reads("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def arithmetic(op: Node) -> Tensor:
    return _result(op, binary(op, op.type[-3:], _operand(op, 0), _operand(op, 3)), 6)


@reads("com.microsoft.QLinearSigmoid")
def sigmoid(op: Node) -> Tensor:
    return _result(op, activation(op, "sigmoid", _operand(op, 0)), 3)


@reads("com.microsoft.QLinearLeakyRelu")
def leaky_relu(op: Node) -> Tensor:
    return _result(
        op, activation(op, "leaky_relu", _operand(op, 0), op.attribute("alpha", 0.01)), 3
    )


@reads("com.microsoft.QLinearSoftmax")
def softmax(op: Node) -> Tensor:
    """p / scale, where ONNX Runtime's p * floor(1 / scale) is up to a step too low."""
    x, flattens = _operand(op, 0), op.attribute("opset", 13) < 13
    rows, axis = softmax_rows(op, x, op.attribute("axis", -1), flattens=flattens)
    return _result(op, op.reshaped(op.layer(layers.Softmax(axis=axis), rows), x.shape), 3)


@reads("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def average_pool(op: Node) -> Tensor:
    x, is_last = _operand(op, 0), op.attribute("channels_last", 0)
    rank = x.info.rank
    require(rank >= 3, f"{x.info} has no spatial axis")
    x = transposed(op, x, (0, rank - 1, *range(1, rank - 1))) if is_last else x
    mean = reduced(op, "mean", x, range(2, rank)) if "Global" in op.type else average_pooled(op, x)
    return _result(op, transposed(op, mean, (0, *range(2, rank), 1)) if is_last else mean, 3)


@reads("com.microsoft.QLinearConcat")
def concatenation(op: Node) -> Tensor:
    count = len(op.source.inputs)
    require(count >= 5 and count % 3 == 2, f"it cannot have {count} inputs")
    parts = [_operand(op, position) for position in range(2, count, 3)]
    return _result(op, joined(op, parts, op.attribute("axis", 0)), 0, like=2)


@reads("com.microsoft.QLinearWhere")
def where(op: Node) -> Tensor:
    chosen = op.layer(layers.Select(), op.input(0), _operand(op, 1), _operand(op, 4))
    return _result(op, chosen, 7, like=1)
