"""A plug-in for MediaPipe's custom operator Convolution2DTransposeBias.

    tosa-lower convert selfie_segmentation.tflite -o selfie.tosa --plugin transpose_bias_plugin.py

The operator is a transposed convolution followed by a bias. A layer for that exists already, so
the plug-in only has to import it.
"""

import struct

from tosa_lower import Plugin
from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.importers.tflite import Operator

plugin = Plugin("transpose-bias")

# The options are the bytes of C's TfLiteTransposeConvParams: padding, stride_width, stride_height.
PARAMETERS = struct.Struct("<3i")
SAME, VALID = 1, 2


@plugin.imports("Convolution2DTransposeBias")
def transpose_bias(op: Operator) -> Tensor:
    if len(op.custom_options) < PARAMETERS.size:
        raise InvalidNetworkError("its options are too short for TfLiteTransposeConvParams")
    padding, stride_width, stride_height = PARAMETERS.unpack_from(op.custom_options)
    if padding not in (SAME, VALID) or min(stride_width, stride_height) < 1:
        raise InvalidNetworkError("its options give no valid padding and strides")
    x, weights, bias = op.input(0), op.input(1), op.input(2)
    if not len(x.shape) == len(weights.shape) == 4:
        raise InvalidNetworkError(f"the input and the weights are {x.info} and {weights.info}")

    stride, cuts = (stride_height, stride_width), []
    for size, kernel, step in zip(x.shape[1:3], weights.shape[1:3], stride, strict=True):
        # MediaPipe cuts as much as a SAME convolution of the *input* would pad.
        total = max(0, kernel - (size - 1) % step - 1) if padding == SAME else 0
        cuts.append((total // 2, total - total // 2))
    return op.result(layers.TransposeConvolution2d(stride, tuple(cuts)), x, weights, bias)
