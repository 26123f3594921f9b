"""Labels: the Casts that give plain codes a scale, or take it away, and change no element.

In ONNX a scale belongs to an operator and not to a tensor, so codes between operators are plain.
"""

from tosa_lower.armnn_graph import Layer, Network, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, trimmed_copy
from tosa_lower.transforms.islands import picks_elements
from tosa_lower.transforms.settings import Settings, pattern


def _is_label(layer: Layer) -> bool:
    if type(layer.descriptor) is not layers.Cast:
        return False
    x, result = layer.inputs[0].info, layer.outputs[0].info
    return x.dtype.numpy == result.dtype.numpy and (x.is_quantized or result.is_quantized)


@pattern(layers.Cast)
def merge_labels(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A label of a label is one, a label of a constant is a constant, and an idle one goes."""
    if not _is_label(layer):
        return
    (x,), (result,) = layer.inputs, layer.outputs
    if x.data is not None:
        editor.forward(layer, editor.constant(x.data, result.info, before=layer))
        return
    x.name = x.name or result.name
    source = x.producer.inputs[0] if x.producer and _is_label(x.producer) else x
    if source.info == result.info:
        editor.forward(layer, source)
    elif source is not x:
        editor.rewrite(layer, layer.descriptor, source)


def label_boundary(network: Network) -> Network:
    """A copy whose integer inputs and outputs have the scale with which they are read or made."""
    network = trimmed_copy(network)
    with NetworkEditor(network) as editor:
        for x in network.inputs.values():
            if x.info.dtype.is_narrow and (info := _only(_read_as(editor, x), x)):
                plain, x.info = x.info, info
                first = editor.in_order(editor.users(x))[0]
                editor.replace(x, editor.add(layers.Cast(), x, before=first, like=plain))
    for name, result in network.outputs.items():
        if result.producer and (info := _only(_made_as(result), result)):
            label = network.append(layers.Cast(), [result], [info], result.producer.origin)
            network.outputs[name] = label.outputs[0]
    return network


def _only(meanings: list[TensorInfo], x: Tensor) -> TensorInfo | None:
    """The type of `x` with the quantization that all the meanings share, if they do."""
    if x.info.is_quantized or not meanings:
        return None
    first = meanings[0]
    if not all(info.same_quantization(first) for info in meanings):
        return None
    return first.with_shape(x.shape)


def _read_as(editor: NetworkEditor, start: Tensor) -> list[TensorInfo]:
    """The labels that the elements of `start` get, also after they have been moved."""
    found, seen, pending = [], {start}, [start]
    while pending:
        x = pending.pop()
        for user in editor.users(x):
            if _is_label(user) and (x is start or user.outputs[0].info.axis is None):
                found.append(user.outputs[0].info)
            elif x in _moved_codes(user):
                pending += set(user.outputs) - seen
                seen.update(user.outputs)
    return found


def _made_as(end: Tensor) -> list[TensorInfo]:
    """The labels that the elements of `end` had, or none if any element had none."""
    found, seen, pending = [], {end}, [end]
    while pending:
        x = pending.pop()
        layer = x.producer
        if layer and _is_label(layer) and (x is end or layer.inputs[0].info.axis is None):
            found.append(layer.inputs[0].info)
        elif layer and (moved := _moved_codes(layer)):
            pending += set(moved) - seen
            seen.update(moved)
        else:
            return []
    return found


def _moved_codes(layer: Layer) -> list[Tensor]:
    if not picks_elements(layer):
        return []
    indices = layer.descriptor.index_inputs
    return [x for i, x in enumerate(layer.inputs) if i not in indices and x.info.dtype.is_narrow]
