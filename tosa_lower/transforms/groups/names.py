"""Keeping the name of each rounded tensor, by which `verify` finds it and follows its ties."""

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import Network, layers
from tosa_lower.transforms.transposes import order_of


def name_before_moves(network: Network) -> None:
    """Nameless codes that are only reshaped or transposed get their name from the result.

    Codes are rounded before they are moved, and a move that is merged later takes its name along.
    """
    for layer in reversed(network.layers):
        if not isinstance(layer.descriptor, layers.Reshape | layers.Transpose):
            continue
        (x,), (result,) = layer.inputs, layer.outputs
        if x.name or x.data is not None or not x.info.dtype.is_narrow:
            continue
        if isinstance(layer.descriptor, layers.Reshape):
            x.name = provenance.reshaped(result.name, x.shape)
        else:
            x.name = provenance.transposed(result.name, np.argsort(order_of(layer)).tolist())
