"""Softmax and the normalizations."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.importers.tflite.operator import Operator, reads


@reads("SOFTMAX")
def softmax(op: Operator) -> Tensor:
    return op.result(layers.Softmax(op.options("SoftmaxOptions").beta), op.input(0))


@reads("LOG_SOFTMAX")
def log_softmax(op: Operator) -> Tensor:
    return op.result(layers.LogSoftmax(), op.input(0))


@reads("L2_NORMALIZATION")
def l2_normalization(op: Operator) -> Tensor:
    activation = op.options("L2NormOptions").fused_activation_function
    return op.result(layers.L2Normalization(), op.input(0), activation=activation)


@reads("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(op: Operator) -> Tensor:
    options = op.options("LocalResponseNormalizationOptions")
    size = 2 * options.radius + 1
    return op.result(
        layers.Normalization(size, options.alpha, options.beta, options.bias), op.input(0)
    )
