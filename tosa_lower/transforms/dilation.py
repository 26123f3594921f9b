"""SpaceToBatchNd and BatchToSpaceNd around a convolution become its dilation."""

from dataclasses import replace
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import Layer, Tensor, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, joint_origin
from tosa_lower.transforms.padding import zeros_add_nothing
from tosa_lower.transforms.settings import Settings, made_by, pattern

_CONVOLUTIONS = (layers.Convolution2d, layers.DepthwiseConvolution2d, layers.Convolution3d)


@pattern(layers.BatchToSpaceNd)
def dilate_convolution(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """This is how TensorFlow writes a dilated convolution. A 1-D one has reshapes in between."""
    path = _path_from_space_to_batch(editor, layer, settings)
    convolutions = [x for x in path if isinstance(x.descriptor, _CONVOLUTIONS)]
    if len(convolutions) != 1:
        return
    (spread, *_), (convolution,) = path, convolutions
    position = path.index(convolution)
    after = [x for x in path[position + 1 :] if not isinstance(x.descriptor, layers.Reshape)]
    if not all(isinstance(x.descriptor, layers.Reshape) for x in path[1:position]):
        return
    axes = _blocked_axes(spread, convolution, layer)
    dilating = axes and _dilating(spread, convolution, layer, axes)
    if not (axes and dilating and zeros_add_nothing(convolution.inputs[1])):
        return
    (x,), (image, *parameters), (result,) = spread.inputs, convolution.inputs, layer.outputs
    shape = [x.shape[0], *image.shape[1:]]
    for axis, size in zip(axes, x.shape[1:], strict=False):
        shape[1 + axis] = size
    infos = [image.info.with_shape(shape), *(t.info for t in parameters)]
    output = convolution.outputs[0].info.with_shape(dilating.infer(*infos).shape)
    if not settings.accepts(dilating, [infos[0], *parameters], output):
        return
    origin = joint_origin(*path, layer)
    y = editor.reshaped(x, shape, before=layer, like=image.info)
    y = editor.add(dilating, y, *parameters, before=layer, like=output, origin=origin)
    for later in after:
        operands = [y if t.data is None else t for t in later.inputs]
        like = later.outputs[0].info
        y = editor.add(later.descriptor, *operands, before=layer, like=like, origin=origin)
    editor.rewrite(layer, layers.Reshape(result.shape), y, absorbing=path)


def _path_from_space_to_batch(
    editor: NetworkEditor, layer: Layer, settings: Settings
) -> list[Layer]:
    """The layers from a SpaceToBatchNd up to `layer`, if none is seen from outside, else none."""
    path: list[Layer] = []
    x: Tensor | None = layer.inputs[0]
    while x and x.producer and editor.only_user(x) and settings.is_standard(x.producer.descriptor):
        path.insert(0, x.producer)
        if made_by(x, layers.SpaceToBatchNd, settings):
            return path
        x = _passed_operand(x.producer)
    return []


def _passed_operand(layer: Layer) -> Tensor | None:
    """The image that a layer takes, if the layer does the same at every place and in each batch."""
    if isinstance(layer.descriptor, _CONVOLUTIONS):
        return layer.inputs[0]
    computed = [x for x in layer.inputs if x.data is None]
    if len(computed) != 1 or len(layer.outputs) != 1:
        return None
    (x,), (result,) = computed, layer.outputs
    if x.info.axis is not None or result.info.axis is not None or not x.shape or not result.shape:
        return None
    if isinstance(layer.descriptor, layers.Reshape):
        before, after = ([n for n in t.shape if n > 1] for t in (x, result))
        keeps_ends = (x.shape[0], x.shape[-1]) == (result.shape[0], result.shape[-1])
        return (
            x if before == after and keeps_ends and x.info.same_quantization(result.info) else None
        )
    by_channel = all(t is x or t.shape[:-1] == (1,) * (t.info.rank - 1) for t in layer.inputs)
    is_elementwise = Trait.ELEMENTWISE in layer.descriptor.traits and x.shape == result.shape
    return x if is_elementwise and by_channel else None


def _blocked_axes(spread: Layer, convolution: Layer, gather: Layer) -> list[int]:
    """Which of the convolution's spatial axes each of the blocks divides; none if unclear."""
    descriptor: Any = spread.descriptor
    count = len(descriptor.block_shape)
    outer = [t.shape[1:-1] for t in (spread.outputs[0], gather.inputs[0])]
    inner = [t.shape[1:-1] for t in (convolution.inputs[0], convolution.outputs[0])]
    if outer == inner and count <= len(inner[0]):
        return list(range(count))
    if count != 1:
        return []
    added_first, added_last = ([(1, *s) for s in outer], [(*s, 1) for s in outer])
    if len(outer[0]) == 1 and inner in (added_first, added_last):
        return [1] if inner == added_first else [0]
    return []


def _dilating(spread: Layer, convolution: Layer, gather: Layer, axes: list[int]) -> Any:
    """The descriptor of the dilated convolution, or None if there is none."""
    first, window, last = (x.descriptor for x in (spread, convolution, gather))
    assert isinstance(first, layers.SpaceToBatchNd) and isinstance(last, layers.BatchToSpaceNd)
    assert isinstance(window, _CONVOLUTIONS)
    layouts = (first.data_layout, window.data_layout, last.data_layout)
    if first.block_shape != last.block_shape or any(x.channels_first for x in layouts):
        return None
    dilation, padding = np.array(window.dilation), np.array(window.padding)
    for axis, block, pad, crop in zip(
        axes, first.block_shape, first.padding, last.crops, strict=True
    ):
        if window.stride[axis] != 1:
            return None
        dilation[axis] *= block
        padding[axis] = padding[axis] * block + pad - crop
    if padding.min() < 0 or not gather.outputs[0].info.size or not spread.inputs[0].info.size:
        return None
    return replace(window, dilation=dilation.tolist(), padding=padding.tolist())
