"""Channels-last inputs and outputs for a network whose images have the channels first."""

from collections.abc import Iterator
from typing import Any

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, Tensor, layers
from tosa_lower.armnn_graph.edit import NetworkEditor, trimmed_copy
from tosa_lower.transforms.transposes import order_of, permuted, to_channels_first, to_channels_last


def with_channels_last_boundary(network: Network) -> tuple[Network, list[str]]:
    """A copy whose image inputs and outputs have the channels last, and the names of those.

    Each gets a Transpose, which then cancels against that of a convolution or pool.
    """
    network = trimmed_copy(network)
    with NetworkEditor(network) as editor:
        images = _channels_first_images(editor)
        boundary = (*network.inputs.items(), *network.outputs.items())
        names = [name for name, x in boundary if x in images]
        for name in filter(network.inputs.__contains__, names):
            _transpose_input(editor, name)
    for name in filter(network.outputs.__contains__, names):
        x, origin = network.outputs[name], provenance.of_tensor("output", name)
        x.name = ""  # that name now means the transposed tensor
        layer = layers.Transpose(to_channels_last(x.info.rank))
        network.outputs[name] = network.append(layer, [x], [layer.infer(x.info)], origin).outputs[0]
    if not names:
        network.notes.append("--layout nhwc changes nothing: no input or output is an NCHW image")
    return network, names


def _transpose_input(editor: NetworkEditor, name: str) -> None:
    network = editor.network
    old, first, origin = (
        network.inputs[name],
        editor.nodes()[0],
        provenance.of_tensor("input", name),
    )
    info = layers.Transpose(to_channels_last(old.info.rank)).infer(old.info)
    network.inputs[name] = new = Tensor(network, info, name)
    back = layers.Transpose(to_channels_first(info.rank))
    editor.replace(old, editor.add(back, new, before=first, origin=origin))


def _channels_first_images(editor: NetworkEditor) -> set[Tensor]:
    """What convolutions and pools take and give channels first, or what is transposed for them."""
    first, last = set[Tensor](), set[Tensor]()
    for layer in editor.nodes():
        descriptor: Any = layer.descriptor
        if descriptor.image_inputs:
            images = first if descriptor.data_layout.channels_first else last
            images.update((layer.inputs[0], *layer.outputs))
    last = _in_one_layout(editor, last)
    for layer in editor.nodes():
        if isinstance(layer.descriptor, layers.Transpose):
            (x,), (result,), order = layer.inputs, layer.outputs, order_of(layer)
            if result in last and order == to_channels_last(len(order)):
                first.add(x)
            elif x in last and order == to_channels_first(len(order)):
                first.add(result)
    return _in_one_layout(editor, first)


def _in_one_layout(editor: NetworkEditor, seeds: set[Tensor]) -> set[Tensor]:
    """The seeds, and all that layers which keep the meaning of the axes connect to them."""
    found, pending = set(seeds), list(seeds)
    while pending:
        x = pending.pop()
        for other in _neighbours(editor, x):
            if other.info.rank == x.info.rank and other.data is None and other not in found:
                found.add(other)
                pending.append(other)
    return found


def _neighbours(editor: NetworkEditor, x: Tensor) -> Iterator[Tensor]:
    for layer in filter(None, (x.producer, *editor.users(x))):
        if permuted(layer, to_channels_last(x.info.rank)):
            yield from (*layer.inputs, *layer.outputs)
    for reshape in editor.users(x):
        middle = editor.only_user(reshape.outputs[0])
        last = middle and editor.only_user(middle.outputs[0])
        if last and _shuffled_from(last.outputs[0]) is x:
            yield last.outputs[0]
    yield from filter(None, [_shuffled_from(x)])


def _shuffled_from(result: Tensor) -> Tensor | None:
    """The input of a shuffle of channels or pixels, which splits axes, reorders and joins them."""
    x, ranks = result, []
    for kind in (layers.Reshape, layers.Transpose, layers.Reshape):
        if x.producer is None or not isinstance(x.producer.descriptor, kind):
            return None
        x = x.producer.inputs[0]
        ranks.append(x.info.rank)
    return x if ranks[0] > ranks[2] == result.info.rank else None
