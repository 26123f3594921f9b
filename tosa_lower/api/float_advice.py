"""Advice for a model that needs floats, when the target has only integers."""

from collections.abc import Callable

from tosa_lower import provenance
from tosa_lower.api.refusals import UnsupportedLayersError, needs_floats, sources_of
from tosa_lower.armnn_graph import Layer, Network, Tensor, layers

_HOW_TO_QUANTIZE = (
    "  a .tflite: with ai-edge-quantizer and its recipe static_wi8_ai8\n"
    "  a TensorFlow model: with TFLiteConverter, a representative_dataset and"
    " TFLITE_BUILTINS_INT8\n"
    "  an .onnx: with onnxruntime.quantization.quantize_static"
)
_QUANTIZE_FIRST = (
    "this is a float model, and the target has only integers; "
    f"quantize it first, activations as well as weights:\n{_HOW_TO_QUANTIZE}"
)
_QUANTIZE_THE_REST = f"to have no floats left, quantize these operators too:\n{_HOW_TO_QUANTIZE}"
_USE_INTEGER_IO = (
    "the only floats are in the QUANTIZE of inputs and the DEQUANTIZE of outputs, "
    "which --io integer drops"
)


def advise_on_floats(
    error: UnsupportedLayersError, network: Network, with_integer_io: Callable[[], Network]
) -> None:
    """Add the remedy to `error`. Both networks are as they would be lowered."""
    floats = [refusal for refusal in error.refusals if needs_floats(refusal)]
    # A layer of integers can have a float kernel too, which no quantizing changes.
    if not floats or not _layers_with_floats(network).issuperset(sources_of(floats)):
        return
    if not any(tensor.info.is_quantized for tensor in _computed(network)):
        error.outputs, advice = [], _QUANTIZE_FIRST
    elif not _layers_with_floats(with_integer_io()):
        error.io, advice = "integer" if floats == error.refusals else None, _USE_INTEGER_IO
    elif any(map(_converts_floats, network.layers)):
        advice = _QUANTIZE_THE_REST
    else:
        return
    error.args = (f"{error}\n{advice}",)


def _converts_floats(layer: Layer) -> bool:
    is_conversion = isinstance(layer.descriptor, layers.Quantize | layers.Dequantize)
    return is_conversion and any(x.info.dtype.is_float for x in (*layer.inputs, *layer.outputs))


def _computed(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.needed() if tensor.data is None]


def _layers_with_floats(network: Network) -> set[str]:
    """Their origins."""
    floats, needed = {x for x in _computed(network) if x.info.dtype.is_float}, network.needed()
    return {
        origin.name
        for layer in network.layers
        if not needed.isdisjoint(layer.outputs)
        and floats.intersection((*layer.inputs, *layer.outputs))
        for origin in provenance.parse(layer.origin)
    }
