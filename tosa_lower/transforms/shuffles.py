"""Reshapes around a transpose that only reorder one axis, as exporters write a channel shuffle."""

import numpy as np

from tosa_lower.armnn_graph import Descriptor, Layer, Tensor, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.transforms.settings import Settings, made_by, pattern

_MOST_ELEMENTS = 1 << 22  # each is numbered, to see where it goes
_LONGEST_CHAIN = 5


@pattern(layers.Reshape, layers.Gather)
def recognize_shuffle(editor: NetworkEditor, layer: Layer, settings: Settings) -> None:
    """A chain that shuffles one axis, or takes every n-th slice of it, becomes that one layer.

    Unlike a reshape, it can then work in any layout.
    """
    (result,), chain = layer.outputs, _chain_to(layer, settings)
    for start in reversed(range(len(chain))):
        x, steps = chain[start].inputs[0], chain[start:]
        is_plain = x.info.same_quantization(result.info) and x.info.axis is None
        has_transpose = any(isinstance(step.descriptor, layers.Transpose) for step in steps)
        fits = x.info.rank == result.info.rank and 0 < result.info.size <= x.info.size
        picks_a_slice = len(steps) > 1 and isinstance(layer.descriptor, layers.Gather)
        is_small = x.info.size <= _MOST_ELEMENTS
        if not (is_plain and (has_transpose or picks_a_slice) and fits and is_small):
            continue
        single = _single_layer(x, _sources(steps))
        if single and (has_transpose or _has_channels_first(editor)):
            editor.rewrite(layer, single, x, absorbing=steps[:-1])
            return


def _has_channels_first(editor: NetworkEditor) -> bool:
    """Only then does a chain without a transpose stand in the way of a better layout."""
    layouts = (getattr(layer.descriptor, "data_layout", None) for layer in editor.network.layers)
    return any(layout and layout.channels_first for layout in layouts)


def _chain_to(last: Layer, settings: Settings) -> list[Layer]:
    """The reshapes and transposes before a reshape, or before the choice of one slice."""
    if any(x.data is None or x.info.rank for x in last.inputs[1:]):
        return []
    chain = [last]
    while len(chain) < _LONGEST_CHAIN:
        x = chain[0].inputs[0]
        earlier = made_by(x, layers.Reshape, settings) or made_by(x, layers.Transpose, settings)
        if earlier is None:
            break
        chain.insert(0, earlier)
    return chain


def _sources(steps: list[Layer]) -> Array:
    """For each element of the result, its place in the flattened input."""
    first = steps[0].inputs[0]
    places = np.arange(first.info.size, dtype=np.int32).reshape(first.shape)
    for step in steps:
        indices = (np.asarray(x.data) for x in step.inputs[1:])
        places = np.asarray(step.descriptor.evaluate(places, *indices))
    return places


def _single_layer(x: Tensor, sources: Array) -> Descriptor | None:
    rank, whole = x.info.rank, np.arange(x.info.size, dtype=np.int32).reshape(x.shape)
    for axis, length in enumerate(x.shape):
        line = sources[tuple(slice(None) if other == axis else 0 for other in range(rank))]
        indices = np.unravel_index(line, x.shape)[axis]
        others_fit = sources.shape == (*x.shape[:axis], len(line), *x.shape[axis + 1 :])
        if len(line) < 2 or not others_fit or indices[1] - indices[0] < 2:
            continue
        start, step = int(indices[0]), int(indices[1] - indices[0])
        if np.array_equal(sources, whole[(slice(None),) * axis + (slice(start, None, step),)]):
            begin, stride = [0] * rank, [1] * rank
            begin[axis], stride[axis] = start, step
            return layers.StridedSlice(tuple(begin), x.shape, tuple(stride))
        if length % step == 0:
            shuffled = np.arange(length).reshape(-1, step).T.ravel()
            if np.array_equal(sources, whole.take(shuffled, axis)):
                return layers.ChannelShuffle(length // step, axis)
    return None
