"""A Pad before a convolution or a pool becomes that layer's own padding."""

from dataclasses import replace
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import Layer, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.layers.windows import Padding, dilated
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.rescale.scaling import quantized_codes
from tosa_lower.transforms.settings import Settings, made_by, pattern


@pattern(
    layers.Convolution2d, layers.DepthwiseConvolution2d, layers.Convolution3d, layers.Pooling2d
)
def fold_padding(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """Also through a reshape that only adds or drops axes of size 1, as 1-D layers have."""
    window: Any = layer.descriptor
    x = layer.inputs[0]
    reshape = made_by(x, layers.Reshape, settings)
    pad = made_by(reshape.inputs[0] if reshape else x, layers.Pad, settings)
    if pad is None or window.data_layout.channels_first or not pad.inputs[0].info.size:
        return
    if any(t.info.axis is not None for t in (x, pad.inputs[0])):
        return
    added = _added_padding(pad, x.shape)
    if added is None or any(added[0]) or any(added[-1]):
        return
    padding = tuple(map(tuple, np.add(window.padding, added[1:-1]).tolist()))
    if any(max(pair) >= span for pair, span in zip(padding, _spans(layer), strict=True)):
        return  # a window would hold only padding
    padded = _with_padding(editor, layer, pad, padding)
    if padded is None:
        return
    shape = tuple(size - sum(pair) for size, pair in zip(x.shape, added, strict=True))
    infos = [x.info.with_shape(shape), *(t.info for t in layer.inputs[1:])]
    if padded.infer(*infos).shape != layer.outputs[0].shape:
        return
    if settings.accepts(padded, [infos[0], *layer.inputs[1:]], layer.outputs[0].info):
        image = editor.reshaped(pad.inputs[0], shape, before=layer, like=x.info)
        absorbed = [pad, reshape] if reshape else [pad]
        editor.rewrite(layer, padded, image, *layer.inputs[1:], absorbing=absorbed)


def _added_padding(pad: Layer, shape: Shape) -> Padding | None:
    """What a Pad adds to each axis, once its result is given this shape."""
    descriptor: Any = pad.descriptor
    pairs = zip(pad.outputs[0].shape, descriptor.padding, strict=True)
    long_axes = [(size, pair) for size, pair in pairs if size > 1]
    is_same = [size for size, _ in long_axes] == [size for size in shape if size > 1]
    if descriptor.mode is not layers.PaddingMode.CONSTANT or not is_same:
        return None
    return tuple(long_axes.pop(0)[1] if size > 1 else (0, 0) for size in shape)


def _spans(layer: Layer) -> Shape:
    window: Any = layer.descriptor
    if isinstance(window, layers.Pooling2d):
        return window.pool_size
    weights = layer.inputs[1].shape
    kernel = weights[:3] if isinstance(window, layers.Convolution3d) else weights[1:3]
    return dilated(kernel, window.dilation)


def _with_padding(editor: NetworkEditor, layer: Layer, pad: Layer, padding: Padding) -> Any:
    """The descriptor that pads by itself, if its padding has the same effect as the Pad's value."""
    window, x = layer.descriptor, layer.inputs[0].info
    value = _stored_value(pad)
    if not isinstance(window, layers.Pooling2d):
        is_same = value == x.offset and zeros_add_nothing(layer.inputs[1])
        return replace(window, padding=padding) if is_same else None  # type: ignore[call-arg]
    if window.rounding is not layers.OutputShapeRounding.FLOOR:
        return None
    if window.algorithm is layers.PoolingAlgorithm.MAX:
        is_same = value <= _least_element(pad.inputs[0])
        return replace(window, padding=padding) if is_same else None
    counts_zeros = layers.PaddingMethod.IGNORE_VALUE
    if value == x.offset and (window.padding_method is counts_zeros or not np.any(window.padding)):
        return replace(window, padding=padding, padding_method=counts_zeros)
    return None


def zeros_add_nothing(weights: Tensor) -> bool:
    """A convolution skips its own padding, whereas zero times an infinite weight is NaN."""
    if not weights.info.dtype.is_float:
        return True
    return weights.data is not None and bool(np.isfinite(weights.data).all())


def _stored_value(pad: Layer) -> float:
    descriptor: Any = pad.descriptor
    return _stored(descriptor.value, pad.inputs[0].info)


def _least_element(x: Tensor) -> float:
    """A value that no stored element is below. A NaN beats any padding, so it does not count."""
    activation = x.producer.descriptor if x.producer else None
    bounds = activation.bounds if type(activation) is layers.Activation else None
    return _stored(bounds[0] if bounds else -np.inf, x.info)


def _stored(real: float, info: TensorInfo) -> float:
    if not info.dtype.is_integer or np.isnan(real):
        return real
    steps = quantized_codes(np.asarray(real), np.asarray(info.scale or 1))
    return float(np.clip(steps + info.offset, *info.dtype.limits))
