"""Running transforms until none applies."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from tosa_lower.armnn_graph import Layer, Network
from tosa_lower.armnn_graph.edit import NetworkEditor, trimmed_copy
from tosa_lower.transforms.bounds import narrow_bounds
from tosa_lower.transforms.islands import tabulate_island
from tosa_lower.transforms.settings import Settings, Transform

#: These make results exact or possible, so even the plain lowering has them.
REQUIRED: tuple[Transform, ...] = (
    narrow_bounds,
    tabulate_island,
)


def transformed(network: Network, transforms: Sequence[Transform], settings: Settings) -> Network:
    """A copy of `network`, and of those that it calls, to which no transform applies any more."""
    network = trimmed_copy(network)
    for layer in network.layers:
        if layer.inputs:
            _transform_called_networks(layer, transforms, settings)
    with np.errstate(all="ignore"):  # tables are filled as C would fill them
        while _sweep(network, transforms, settings):
            pass
    return network


def _sweep(network: Network, transforms: Sequence[Transform], settings: Settings) -> bool:
    with NetworkEditor(network) as editor:
        for layer in editor.nodes():
            if not layer.inputs or not settings.is_standard(layer.descriptor):
                continue
            for transform in transforms:
                if layer in editor:
                    transform(editor, layer, settings)
    return editor.changed


def _transform_called_networks(
    layer: Layer, transforms: Sequence[Transform], settings: Settings
) -> None:
    values = {
        field.name: getattr(layer.descriptor, field.name) for field in fields(layer.descriptor)
    }
    called = {
        name: transformed(value, transforms, settings)
        for name, value in values.items()
        if isinstance(value, Network)
    }
    if called:
        layer.descriptor = replace(layer.descriptor, **called)
