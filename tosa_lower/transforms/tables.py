"""A chain of elementwise layers on 8-bit codes becomes one table."""

import numpy as np

from tosa_lower.armnn_graph import Descriptor, Layer, Network, Tensor, Trait, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.transforms.reshapes import is_scalar
from tosa_lower.transforms.settings import Settings, pattern

_MOST_LAYERS = 64  # that become one table in one step
_MOST_BRANCHES = 4


@pattern(Descriptor, backward=True)
def merge_into_table(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """The chain may branch and meet again, as x * sigmoid(x) does, and have scalar constants.

    Its table is what its own plain lowering gives for each code, so no bit can change.
    """
    if not (_is_pointwise(layer) and _is_byte(layer.outputs[0])):
        return
    source, members = _chain(editor, layer, settings)
    if source is None or not _is_cheaper_as_table(members):
        return
    results = settings.evaluate(_on_every_code(source, members))
    if results is not None:
        editor.rewrite(layer, layers.Lookup(results[0]), source, absorbing=members[:-1])


def _is_byte(tensor: Tensor) -> bool:
    return tensor.info.dtype.is_narrow and tensor.info.dtype.numpy.itemsize == 1


def _is_pointwise(layer: Layer) -> bool:
    """Whether it treats every element alike, and has nothing to do with floats."""
    if Trait.ELEMENTWISE not in layer.descriptor.traits and not _only_relabels(layer):
        return False
    shape, operands = layer.outputs[0].shape, (*layer.inputs, *layer.outputs)
    return (
        len(layer.outputs) == 1
        and all(is_scalar(x) or (x.data is None and x.shape == shape) for x in layer.inputs)
        and not any(x.info.dtype.is_float or x.info.axis is not None for x in operands)
    )


def _only_relabels(layer: Layer) -> bool:
    is_reshape = isinstance(layer.descriptor, layers.Reshape)
    return is_reshape and layer.inputs[0].shape == layer.outputs[0].shape


def _chain(
    editor: NetworkEditor, last: Layer, settings: Settings
) -> tuple[Tensor | None, list[Layer]]:
    """The longest chain that ends in `last` and has one 8-bit input: that input, and the layers.

    A layer whose result is also used outside the chain is left out, so no work is done twice.
    """
    members, frontier = [last], dict.fromkeys(x for x in last.inputs if x.data is None)
    source, count = None, 0

    def can_join(x: Tensor) -> bool:
        maker = x.producer
        if maker is None or not _is_pointwise(maker) or not settings.is_standard(maker.descriptor):
            return False
        return not editor.is_output(x) and all(user in members for user in editor.users(x))

    while len(frontier) <= _MOST_BRANCHES and len(members) <= _MOST_LAYERS:
        if len(frontier) == 1 and _is_byte(only := next(iter(frontier))):
            source, count = only, len(members)
        joining = next(filter(can_join, frontier), None)
        if joining is None or joining.producer is None:
            break
        del frontier[joining]
        members.append(joining.producer)
        frontier.update(dict.fromkeys(x for x in joining.producer.inputs if x.data is None))
    return source, editor.in_order(members[:count])


def _is_cheaper_as_table(members: list[Layer]) -> bool:
    """Clamps and one RESCALE are left alone: a backend folds those into the layer before."""
    working = [layer.descriptor for layer in members if not _only_relabels(layer)]
    costly = [x for x in working if not (isinstance(x, layers.Activation) and x.bounds)]
    if len(costly) == 1 and isinstance(costly[0], layers.Quantize):
        return False
    picks = (layers.BinaryOperation.MAXIMUM, layers.BinaryOperation.MINIMUM)
    # MAXIMUM takes int32 alone, whereas the table of one with a scalar is lowered as a CLAMP.
    has_pick = any(getattr(x, "operation", None) in picks for x in costly)
    return has_pick or (len(working) > 1 and bool(costly))


def _on_every_code(source: Tensor, members: list[Layer]) -> Network:
    network, (least, most) = Network(), source.info.dtype.limits
    codes = np.arange(least, most + 1)
    copies = {source: network.constant(codes, source.info.with_shape(codes.shape))}
    for layer in members:
        operands = [
            copies[x]
            if x.data is None
            else network.constant(x.data.reshape(()), x.info.with_shape(()))
            for x in layer.inputs
        ]
        descriptor = layers.Reshape(codes.shape) if _only_relabels(layer) else layer.descriptor
        info = layer.outputs[0].info.with_shape(codes.shape)
        (copies[layer.outputs[0]],) = network.append(descriptor, operands, [info], "").outputs
    network.output("table", copies[members[-1].outputs[0]])
    return network
