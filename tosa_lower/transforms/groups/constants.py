"""Constants in a group. Each becomes floats, or a Dequantize of codes that fusion can use."""

import numpy as np

from tosa_lower.armnn_graph import Descriptor, Layer, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import Movement
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.transforms.folding import MOST_GROWTH, can_evaluate, fold, quantized
from tosa_lower.transforms.settings import Settings, pattern


def constant_codes(x: Tensor) -> Tensor | None:
    """The quantized constant of which `x` is the Dequantize."""
    layer = x.producer
    if layer is None or type(layer.descriptor) is not layers.Dequantize:
        return None
    (codes,) = layer.inputs
    return codes if codes.data is not None and codes.info.is_quantized else None


def is_known(x: Tensor) -> bool:
    return x.data is not None or constant_codes(x) is not None


def centred(codes: Tensor) -> Array:
    """A quantized constant less its zero points."""
    info = codes.info
    wide = np.asarray(codes.data).astype(np.int32 if info.dtype.is_narrow else np.int64)
    return np.asarray(wide - info.along_axis(info.offset).astype(wide.dtype))


def real_values(x: Tensor) -> Array:
    """The elements of a tensor that `is_known`, as float64 and with no rounding."""
    if codes := constant_codes(x):
        return np.asarray(centred(codes) * codes.info.along_axis(codes.info.scale))
    return np.asarray(x.data, np.float64)


def compact(array: Array) -> Array:
    """The array with a size of 1 for each axis along which it does not vary."""
    array = np.asarray(array)
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        array = first if not array.strides[axis] or (array == first).all() else array
    return array


@pattern(Descriptor)
def fold_around_codes(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Fold a layer of constants. One that only moves dequantized codes moves the codes."""
    descriptor, result = layer.descriptor, layer.outputs[0].info
    if len(layer.outputs) != 1 or not all(map(is_known, layer.inputs)):
        return
    if not 0 < result.size <= sum(x.info.size for x in layer.inputs) + MOST_GROWTH:
        return
    if isinstance(descriptor, Movement) and (moved := _moved_codes(layer)):
        codes = editor.constant(*moved, before=layer)
        editor.rewrite(layer, layers.Dequantize(), codes)
    elif isinstance(descriptor, layers.Quantize) and layer.inputs[0].info.dtype.is_float:
        fold(editor, layer, quantized(_elements(layer.inputs[0]), result, settings.arithmetic))
    elif can_evaluate(descriptor) and not any(x.info.is_quantized for x in layer.inputs):
        values = descriptor.evaluate(*map(_elements, layer.inputs))
        if values is not None:
            fold(editor, layer, np.asarray(values).astype(result.dtype.numpy, copy=False))


def _elements(x: Tensor) -> Array:
    if codes := constant_codes(x):
        return codes.info.dequantize(np.asarray(codes.data)).astype(x.info.dtype.numpy)
    return np.asarray(x.data)


def _moved_codes(layer: Layer) -> tuple[Array, TensorInfo] | None:
    """The codes after the move, if their scales then still lie along one axis."""
    first, *others = layer.inputs
    codes = constant_codes(first)
    if codes is None or any(x.info.dtype.is_float for x in others):
        return None
    info, indices = codes.info, [np.asarray(x.data) for x in others]
    data = layer.descriptor.evaluate(np.asarray(codes.data), *indices)
    if data is None:
        return None
    if info.axis is None:
        return np.asarray(data), info.with_shape(data.shape)
    channels = info.along_axis(np.arange(info.shape[info.axis], dtype=np.int32))
    moved = layer.descriptor.evaluate(np.broadcast_to(channels, info.shape), *indices)
    sources = compact(np.asarray(moved))
    axes = [axis for axis, size in enumerate(sources.shape) if size > 1]
    if len(axes) > 1:
        return None
    parameters = np.broadcast_arrays(np.asarray(info.scale), info.offset)
    scales, offsets = (by_channel[sources.ravel()] for by_channel in parameters)
    axis = axes[0] if axes else None
    return np.asarray(data), TensorInfo(data.shape, info.dtype, scales, offsets, axis)
