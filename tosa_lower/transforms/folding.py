"""Layers whose inputs are all known become constants."""

import numpy as np

from tosa_lower.arithmetic import Arithmetic, Quantizing
from tosa_lower.armnn_graph import DataType, Descriptor, Layer, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, called_networks
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale.scaling import quantized_codes
from tosa_lower.transforms.settings import Settings

MOST_GROWTH = 1 << 16  # elements; a larger result of small constants is computed at run time


def fold_constants(editor: NetworkEditor, settings: Settings) -> None:
    """Replace each layer of constants by its results, unless that would make the file grow."""
    for layer in editor.nodes():
        if layer in editor and _is_known(layer) and _is_worth_folding(editor, layer, settings):
            results = _results(editor, layer, settings)
            if results is not None:
                fold(editor, layer, *results)


def fold(editor: NetworkEditor, layer: Layer, *results: Array) -> None:
    """Put these constants in the place of a layer."""
    pairs = zip(results, layer.outputs, strict=True)
    editor.forward(layer, *(editor.constant(x, old.info, before=layer) for x, old in pairs))


def can_evaluate(descriptor: Descriptor) -> bool:
    return type(descriptor).evaluate is not Descriptor.evaluate


def quantized(real: Array, info: TensorInfo, arithmetic: Arithmetic) -> Array:
    """The codes of floats, as the source's kernel has them."""
    to_even = arithmetic.quantize is Quantizing.DIVIDE_TIES_TO_EVEN
    scale, offset = np.asarray(info.scale), np.asarray(info.offset)
    if info.axis is not None:
        scale, offset = info.along_axis(scale), info.along_axis(offset)
    codes = quantized_codes(real, scale, ties_to_even=to_even) + offset
    # NaN has no right code. LiteRT makes it the least int32, which a negative offset wraps around.
    codes = np.where(np.isnan(real) & (offset < 0) & (not to_even), np.inf, codes)
    return np.asarray(np.clip(codes, *info.dtype.limits)).astype(info.dtype.numpy)


def _is_known(layer: Layer) -> bool:
    if not layer.inputs:
        return isinstance(layer.descriptor, layers.Fill)
    is_about_shape = isinstance(layer.descriptor, layers.Shape | layers.Rank)
    return is_about_shape or all(tensor.data is not None for tensor in layer.inputs)


def _is_worth_folding(editor: NetworkEditor, layer: Layer, settings: Settings) -> bool:
    if not settings.is_standard(layer.descriptor) or called_networks(layer.descriptor):
        return False
    # A constant that another layer also reads stays in the file, so it makes no room.
    freed = {x for x in layer.inputs if x.data is not None and editor.only_user(x) is layer}
    room = sum(x.info.size for x in freed) + MOST_GROWTH
    sizes = [x.info.size for x in layer.outputs]
    return all(sizes) and sum(sizes) <= room


def _results(editor: NetworkEditor, layer: Layer, settings: Settings) -> list[Array] | None:
    descriptor, info = layer.descriptor, layer.outputs[0].info
    if isinstance(descriptor, layers.Shape | layers.Rank):
        shape = layer.inputs[0].shape
        known = shape if isinstance(descriptor, layers.Shape) else len(shape)
        return [np.array(known, info.dtype.numpy)]
    if isinstance(descriptor, layers.Quantize) and not settings.target.has("pro-fp"):
        (x,) = layer.inputs  # like any island there, it breaks ties as the source's kernel does
        if x.info.dtype is DataType.FLOAT32 and info.dtype.is_narrow:
            return [quantized(np.asarray(x.data), info, settings.arithmetic)]
    if _can_evaluate_itself(layer):
        result = descriptor.evaluate(*(np.asarray(x.data) for x in layer.inputs))
        if result is not None:
            return [np.asarray(result).astype(info.dtype.numpy, copy=False)]
    outputs = {f"output{i}": tensor for i, tensor in enumerate(layer.outputs)}
    return settings.evaluate(editor.extract({}, outputs))


def _can_evaluate_itself(layer: Layer) -> bool:
    """On floats a descriptor follows the source's kernel, which TOSA's operators only come near."""
    return can_evaluate(layer.descriptor) and all(x.info.dtype.is_float for x in layer.inputs)
