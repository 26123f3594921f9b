"""Choosing transforms, and running them until none applies."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from tosa_lower.armnn_graph import Network
from tosa_lower.armnn_graph.edit import NetworkEditor, called_networks, trimmed_copy
from tosa_lower.editing import require_progress
from tosa_lower.transforms.bounds import narrow_bounds
from tosa_lower.transforms.dilation import dilate_convolution
from tosa_lower.transforms.folding import fold_constants
from tosa_lower.transforms.islands import (
    dequantize_late,
    quantize_early,
    rank_codes,
    tabulate_island,
)
from tosa_lower.transforms.masks import tabulate_mask
from tosa_lower.transforms.padding import fold_padding
from tosa_lower.transforms.reshaped_transposes import (
    merge_across_reshape,
    transpose_sequences,
    transpose_weights_instead,
)
from tosa_lower.transforms.reshapes import merge_reshapes, sink_reshape, sink_reshapes_of_both
from tosa_lower.transforms.settings import Settings, Transform
from tosa_lower.transforms.sharing import share_repeated_work
from tosa_lower.transforms.shuffles import recognize_shuffle
from tosa_lower.transforms.tables import merge_into_table
from tosa_lower.transforms.transposes import expose_transposes, merge_transposes, move_transpose

#: These make a graph cheaper. They come in the order in which one opens the way for the next.
CHEAPER: tuple[Transform, ...] = (
    fold_constants,
    share_repeated_work,
    dequantize_late,
    dilate_convolution,
    recognize_shuffle,
    expose_transposes,
    transpose_sequences,
    merge_transposes,
    move_transpose,
    merge_reshapes,
    merge_across_reshape,
    transpose_weights_instead,
    fold_padding,
    sink_reshape,
    sink_reshapes_of_both,
    merge_into_table,
)
#: These take floats out of a quantized network.
INTEGER: tuple[Transform, ...] = (
    tabulate_island,
    tabulate_mask,
    dequantize_late,
    rank_codes,
    quantize_early,
)


def transforms_for(settings: Settings, *, optimize: bool) -> list[Transform]:
    """Even the plain lowering has those that make a result exact, or possible at all."""
    chosen: list[Transform] = [narrow_bounds]
    if not settings.target.has("pro-fp"):
        chosen += INTEGER
    elif settings.arithmetic.tabulates_islands:
        chosen.append(tabulate_island)
    return list(dict.fromkeys((*chosen, *CHEAPER))) if optimize else chosen


def transformed(network: Network, transforms: Sequence[Transform], settings: Settings) -> Network:
    """A copy of `network`, and of those that it calls, to which no transform applies any more."""
    network = trimmed_copy(network)
    for layer in network.layers:
        if layer.inputs and (called := called_networks(layer.descriptor)):
            inner = {name: transformed(x, transforms, settings) for name, x in called.items()}
            layer.descriptor = replace(layer.descriptor, **inner)
    size, busy = len(network.layers), None
    with np.errstate(all="ignore"):  # tables are filled as C would fill them
        for rounds in count():
            require_progress(busy, rounds, size)
            with NetworkEditor(network) as editor:
                for transform in transforms:
                    was_changed = editor.changed
                    transform(editor, settings)
                    busy = transform if editor.changed and not was_changed else busy
            if not editor.changed:
                break
    return network
