"""Constants that pass through Quantize and Dequantize, as shapes do in some quantized models.

Those layers are not folded while importing, so that the codes of weights can be fused.
"""

import numpy as np

from tosa_lower.armnn_graph import Layer, Tensor, layers
from tosa_lower.armnn_graph.tensor_info import Array

_MOST_LAYERS = 1000
_MOST_ELEMENTS = 1 << 16


def value_from_constants(x: Tensor) -> Array | None:
    """A tensor's elements, if a few small layers compute them from constants alone."""
    values: dict[Tensor, Array] = {}
    pending = [x]
    while pending:
        tensor, layer = pending[-1], pending[-1].producer
        if tensor.data is not None:
            values[pending.pop()] = tensor.data
        elif layer is None or len(values) + len(pending) > _MOST_LAYERS:
            return None
        elif missing := next((t for t in layer.inputs if t not in values), None):
            pending.append(missing)
        elif (result := _result(layer, [values[t] for t in layer.inputs])) is None:
            return None
        else:
            values[pending.pop()] = np.asarray(result).astype(tensor.info.dtype.numpy)
    return values[x]


def _result(layer: Layer, operands: list[Array]) -> Array | None:
    if len(layer.outputs) != 1 or not operands:
        return None
    descriptor, first, result = layer.descriptor, layer.inputs[0].info, layer.outputs[0].info
    if isinstance(descriptor, layers.Dequantize):
        return first.dequantize(operands[0])
    if result.size > _MOST_ELEMENTS:
        return None
    if isinstance(descriptor, layers.Quantize) and result.dtype.is_narrow:
        steps = np.rint(operands[0] / result.along_axis(result.scale).astype(np.float32))
        return np.asarray((steps + result.along_axis(result.offset)).clip(*result.dtype.limits))
    if isinstance(descriptor, layers.Cast) and first.dtype.numpy == result.dtype.numpy:
        return operands[0]  # it gives codes a scale, or takes that away
    if isinstance(descriptor, layers.Cast) and first.dtype.is_float and result.dtype.is_integer:
        least, most = result.dtype.limits
        return operands[0] if ((operands[0] >= least) & (operands[0] < most)).all() else None
    is_plain = not any(t.info.is_quantized for t in (*layer.inputs, *layer.outputs))
    return descriptor.evaluate(*operands) if is_plain else None
