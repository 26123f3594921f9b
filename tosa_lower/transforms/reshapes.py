"""Reshapes are merged, and moved out from between layers that could fuse."""

from tosa_lower import provenance
from tosa_lower.armnn_graph import Descriptor, Layer, Tensor, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.transforms.settings import Settings, made_by, pattern


@pattern(layers.Reshape)
def merge_reshapes(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A reshape of a reshape is one, and a reshape that changes nothing goes."""
    (result,) = layer.outputs
    _skip_earlier_reshape(editor, layer, settings)
    (x,) = layer.inputs
    names_an_input = x.producer is None and result.name  # as reading a variable does
    if x.info == result.info and not names_an_input:
        editor.forward(layer, x)


def _skip_earlier_reshape(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    if first := made_by(layer.inputs[0], layers.Reshape, settings):
        whole = layers.Reshape(layer.outputs[0].shape)
        editor.rewrite(layer, whole, first.inputs[0], absorbing=[first])


@pattern(Descriptor)
def sink_reshape(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """f(reshape(x)) becomes reshape(f(x)) for a function of one element, which can then fuse."""
    x = sole_operand(layer)
    reshape = x and made_by(x, layers.Reshape, settings)
    if not (x and reshape and editor.only_user(x) is layer):
        return
    _skip_earlier_reshape(editor, reshape, settings)  # or each would move one step in a sweep
    (source,), (result,) = reshape.inputs, layer.outputs
    keeps_codes = source.info.same_quantization(x.info) and result.info.dtype is x.info.dtype
    is_per_axis = x.info.axis is not None or result.info.axis is not None
    if not keeps_codes or is_per_axis or source.shape == x.shape:
        return
    if any(isinstance(user.descriptor, layers.Concat) for user in editor.users(result)):
        return  # it can write straight into the joined tensor, where a reshape would be copied
    operands = [source if t is x else as_scalar(editor, t, layer) for t in layer.inputs]
    early = editor.add(layer.descriptor, *operands, before=layer, like=result.info)
    early.name = provenance.reshaped(result.name, early.shape)
    editor.rewrite(layer, layers.Reshape(result.shape), early, absorbing=[reshape])


@pattern(Descriptor)
def sink_reshapes_of_both(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A residual around a 1-D convolution is added in the convolution's own shape.

    Its input then needs no second shape, for which Vela would copy it.
    """
    if Trait.ELEMENTWISE not in layer.descriptor.traits or len(layer.inputs) != 2:
        return
    result = layer.outputs[0]
    if any(x.shape != result.shape or x.info.axis is not None for x in (*layer.inputs, result)):
        return
    for x, other in (layer.inputs, layer.inputs[::-1]):
        reshape = made_by(x, layers.Reshape, settings)
        if not (reshape and editor.only_user(x) is layer and x is not other):
            continue
        shape = reshape.inputs[0].shape
        only_drops_ones = len(shape) > len(x.shape) and _long_axes(shape) == _long_axes(x.shape)
        if only_drops_ones and shape in _other_shapes(editor, other):
            operands = [editor.reshaped(t, shape, before=layer) for t in layer.inputs]
            early = editor.add(layer.descriptor, *operands, before=layer, like=result.info)
            early.name = provenance.reshaped(result.name, shape)
            editor.rewrite(layer, layers.Reshape(result.shape), early)
            return


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _other_shapes(editor: NetworkEditor, x: Tensor) -> list[Shape]:
    """The shapes from which or to which a tensor is reshaped."""
    near = (layer for layer in (x.producer, *editor.users(x)) if layer)
    reshapes = [layer for layer in near if isinstance(layer.descriptor, layers.Reshape)]
    return [t.shape for layer in reshapes for t in (*layer.inputs, *layer.outputs)]


def sole_operand(layer: Layer) -> Tensor | None:
    """The input of a layer whose every result depends on just that input's element."""
    if Trait.ELEMENTWISE not in layer.descriptor.traits or len(layer.outputs) != 1:
        return None
    varying = {x for x in layer.inputs if not is_scalar(x)}
    x = varying.pop() if len(varying) == 1 else None
    return x if x and x.data is None and x.shape == layer.outputs[0].shape else None


def is_scalar(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.info.size == 1


def as_scalar(editor: NetworkEditor, constant: Tensor, before: Layer) -> Tensor:
    """A constant of one element with rank 0, so that it broadcasts against any shape."""
    return editor.reshaped(constant, (), before=before)
