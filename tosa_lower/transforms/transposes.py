"""Transposes are merged, and moved across the layers that are indifferent to layout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import Descriptor, Layer, Tensor, Trait, layers
from tosa_lower.armnn_graph.descriptor import moved_axis, reordered
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.transforms.settings import Settings, made_by, pattern

_MOST_LAYERS = 128  # of a region
_OVERHEAD = 4096  # what one more operator costs, so that one transpose beats two of half its size


@pattern(Descriptor)
def expose_transposes(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A layer that TOSA has only with the channels last gets Transposes that can then cancel."""
    descriptor: Any = layer.descriptor
    if not descriptor.image_inputs or not descriptor.data_layout.channels_first:
        return
    (result,), rank = layer.outputs, layer.inputs[0].info.rank
    if rank not in (4, 5) or result.info.axis is not None:
        return
    to_last, layout = to_channels_last(rank), layers.DataLayout("NHWC" if rank == 4 else "NDHWC")
    operands = [
        _transposed(editor, x, to_last, layer, settings) if i in descriptor.image_inputs else x
        for i, x in enumerate(layer.inputs)
    ]
    inner = replace(descriptor, data_layout=layout)
    image = editor.add(inner, *operands, before=layer, like=result.info)
    image.name = provenance.transposed(result.name, to_last)
    editor.rewrite(layer, layers.Transpose(to_channels_first(rank)), image)


@pattern(layers.Transpose)
def merge_transposes(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A transpose of a transpose is one, and one that moves no element is a reshape."""
    (x,), (result,), order = layer.inputs, layer.outputs, order_of(layer)
    if first := made_by(x, layers.Transpose, settings):
        (x,), order = first.inputs, reordered(order_of(first), order)
        editor.rewrite(layer, layers.Transpose(order), x, absorbing=[first])
    if not _cost(x.shape, order):
        editor.rewrite(layer, layers.Reshape(result.shape), x)


@pattern(layers.Transpose)
def move_transpose(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """The layers on one side of a transpose take the other side's layout, if fewer bytes move."""
    order = order_of(layer)
    for seed, to_other_side in ((layer.outputs[0], _inverse(order)), (layer.inputs[0], order)):
        region = _Region(editor, seed, to_other_side, settings)
        if region.members and region.saving() > 0:
            region.flip()
            return


class _Region:
    """Connected layers that could all work on `numpy.transpose(tensor, order)`."""

    def __init__(self, editor: NetworkEditor, seed: Tensor, order: Shape, settings: Settings):
        self._editor, self._order, self._settings = editor, order, settings
        #: Each layer, and what it becomes.
        self.members: dict[Layer, Descriptor] = {}
        #: The tensors that would be held transposed, apart from constants.
        self._tensors = {seed: None}
        pending = [seed]
        while pending and len(self.members) < _MOST_LAYERS:
            tensor = pending.pop()
            for layer in (tensor.producer, *editor.users(tensor)):
                if layer and layer not in self.members and self._admit(layer, tensor):
                    found = [x for x in self._held(layer) if x not in self._tensors]
                    self._tensors.update(dict.fromkeys(found))
                    pending += found

    def _admit(self, layer: Layer, tensor: Tensor) -> bool:
        operands = (*layer.inputs, *layer.outputs)
        if any(x.info.axis is not None or not x.info.size for x in operands):
            return False
        descriptor = layer.descriptor
        if not (Trait.ELEMENTWISE in descriptor.traits or self._settings.is_standard(descriptor)):
            return False
        flipped = permuted(layer, self._order)
        if flipped is None or tensor not in self._held(layer):
            return False
        self.members[layer] = flipped
        return True

    def _held(self, layer: Layer) -> list[Tensor]:
        """A result of lower rank, such as a reduction's, comes out the same in either layout."""
        results = [x for x in layer.outputs if x.info.rank == len(self._order)]
        return [x for x in layer.inputs if x.data is None] + results

    def saving(self) -> int:
        """How many fewer bytes would be transposed."""
        total = 0
        for x in self._tensors:
            is_inner = x.producer in self.members and x.info.rank == len(self._order)
            elements = self._saving_after(x) if is_inner else self._saving_before(x)
            total += elements * x.info.dtype.numpy.itemsize
        return total

    def _saving_before(self, x: Tensor) -> int:
        """For a tensor that enters the region."""
        first = made_by(x, layers.Transpose, self._settings)
        if first is None or x.info.rank != len(self._order):
            return -_cost(self._broadcast(x), self._order)
        source, order = first.inputs[0].shape, order_of(first)
        stays = self._editor.is_output(x) or bool(self._outside_users(x))
        return (0 if stays else _cost(source, order)) - _cost(source, reordered(order, self._order))

    def _saving_after(self, x: Tensor) -> int:
        """For a tensor that the region computes."""
        back, held = _inverse(self._order), reordered(x.shape, self._order)
        users = self._outside_users(x)
        orders = [order_of(user) for user in users if self._is_transpose(user)]
        saving = sum(
            _cost(x.shape, order) - _cost(held, reordered(back, order)) for order in orders
        )
        is_restored = self._editor.is_output(x) or len(orders) < len(users)
        return saving - (_cost(held, back) if is_restored else 0)

    def flip(self) -> None:
        editor, order, back = self._editor, self._order, _inverse(self._order)
        held: dict[Tensor, Tensor] = {}
        old_layers = editor.in_order(self.members)
        for layer in old_layers:
            data, indices = _data_and_indices(layer)
            for x in data:
                if x not in held:
                    whole = editor.reshaped(x, self._broadcast(x), before=layer)
                    held[x] = _transposed(editor, whole, order, layer, self._settings)
            operands = [*(held[x] for x in data), *indices]
            likes = [x.info for x in layer.outputs]
            results = editor.add_layer(self.members[layer], operands, likes, before=layer)
            for old, new in zip(layer.outputs, results, strict=True):
                if old.info.rank != len(order):
                    held[old], new.name = new, old.name
                    editor.replace(old, new)
                    continue
                held[old], new.name = new, provenance.transposed(old.name, order)
                self._restore(old, new, back, layer)
        editor.erase_unused(*old_layers)

    def _restore(self, old: Tensor, new: Tensor, back: Shape, layer: Layer) -> None:
        """Give the users of `old` that are outside the region what they had."""
        editor = self._editor
        for user in filter(self._is_transpose, self._outside_users(old)):
            user.descriptor = layers.Transpose(reordered(back, order_of(user)))
            editor.set_inputs(user, [new])
        if editor.is_output(old) or self._outside_users(old):
            restored = editor.add(layers.Transpose(back), new, before=layer)
            restored.name = old.name
            editor.replace(old, restored, keeping=self.members)

    def _outside_users(self, x: Tensor) -> list[Layer]:
        return [user for user in self._editor.users(x) if user not in self.members]

    def _is_transpose(self, layer: Layer) -> bool:
        return made_by(layer.outputs[0], layers.Transpose, self._settings) is layer

    def _broadcast(self, x: Tensor) -> Shape:
        return (1,) * (len(self._order) - x.info.rank) + x.shape


def permuted(layer: Layer, order: Shape) -> Descriptor | None:
    """What does the work of `layer` on tensors that are transposed by `order`, if anything."""
    (data, indices), descriptor = _data_and_indices(layer), layer.descriptor
    widest = layer.outputs if isinstance(descriptor, layers.BroadcastTo) else data
    if not data or max(x.info.rank for x in widest) != len(order):
        return None
    if isinstance(descriptor, layers.Gather):
        is_list = indices[0].data is not None and indices[0].info.rank == 1
        is_plain = is_list and not descriptor.batch_dims
        return layers.Gather(moved_axis(descriptor.axis, order)) if is_plain else None
    return descriptor.permuted(order, (1,) * (len(order) - data[0].info.rank) + data[0].shape)


def _data_and_indices(layer: Layer) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    count = 1 if isinstance(layer.descriptor, layers.Gather) else len(layer.inputs)
    return layer.inputs[:count], layer.inputs[count:]


def to_channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)


def to_channels_first(rank: int) -> Shape:
    return _inverse(to_channels_last(rank))


def _transposed(
    editor: NetworkEditor, x: Tensor, order: Shape, before: Layer, settings: Settings
) -> Tensor:
    """`numpy.transpose(x, order)` in as few steps as can be."""
    if x.data is not None:
        info = layers.Transpose(order).infer(x.info)
        return editor.constant(x.data.transpose(order), info, before=before)
    if first := made_by(x, layers.Transpose, settings):
        (source,), combined = first.inputs, reordered(order_of(first), order)
        if source.info.same_quantization(x.info):
            x, order = source, combined
    if order == tuple(sorted(order)):
        return x
    result = editor.add(layers.Transpose(order), x, before=before)
    result.name = provenance.transposed(x.name, order)
    return result


def order_of(transpose: Layer) -> Shape:
    descriptor: Any = transpose.descriptor
    order: Shape = descriptor.sources
    return order


def _inverse(order: Shape) -> Shape:
    return tuple(np.argsort(order).tolist())


def _cost(shape: Shape, order: Shape) -> int:
    """In elements moved. A transpose is free if only axes of size 1 change places."""
    moved = [axis for axis in order if shape[axis] > 1]
    return 0 if moved == sorted(moved) else int(np.prod(shape)) + _OVERHEAD
