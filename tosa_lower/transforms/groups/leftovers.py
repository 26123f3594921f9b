"""Saying which layers of a quantized network stay in float, and why."""

from collections import Counter

import numpy as np

from tosa_lower import provenance
from tosa_lower.armnn_graph import Layer, Network, Tensor, Trait, layers
from tosa_lower.armnn_graph.edit import called_networks
from tosa_lower.errors import printable
from tosa_lower.transforms.groups.constants import is_known
from tosa_lower.transforms.groups.fusion import plan_for
from tosa_lower.transforms.groups.terms import StaysFloatError
from tosa_lower.transforms.settings import Settings

_CONVERSIONS = (layers.Quantize, layers.Dequantize)
_MOST_NOTES = _MOST_TYPES = 4


def has_groups(network: Network) -> bool:
    """Whether anything is quantized or dequantized, here or in a network that this one calls."""
    return any(
        isinstance(layer.descriptor, _CONVERSIONS)
        or any(map(has_groups, called_networks(layer.descriptor).values()))
        for layer in network.layers
    )


def notes_on_floats(network: Network, settings: Settings) -> list[str]:
    """One note for each reason. A network of which only weights are quantized gets none."""
    conversions = (x for x in network.layers if isinstance(x.descriptor, _CONVERSIONS))
    if all(is_known(layer.inputs[0]) for layer in conversions):
        return []
    in_integers = {x.origin for x in network.layers if _sums_integers(x)}
    first_reasons: dict[provenance.Origin, str] = {}  # an operator may have several layers
    for layer, why in reversed(_reasons(network, settings).items()):
        if _computes_floats(layer) and layer.origin not in in_integers:
            for origin in provenance.parse(layer.origin)[-1:]:
                first_reasons.setdefault(origin, why)
    groups: dict[str, list[provenance.Origin]] = {}
    for origin, why in first_reasons.items():
        groups.setdefault(why, []).append(origin)
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))
    notes = [_note(origins, why) for why, origins in largest[:_MOST_NOTES]]
    if rest := [origin for _, origins in largest[_MOST_NOTES:] for origin in origins]:
        notes.append(_note(rest, "they have no integer form on their operands"))
    return notes


def _reasons(network: Network, settings: Settings) -> dict[Layer, str]:
    """For each layer, from the last to the first: why the Quantize after it was not fused."""
    by_tensor: dict[Tensor, str] = {}
    by_layer: dict[Layer, str] = {}
    for layer in reversed(network.layers):
        why = next((by_tensor[x] for x in layer.outputs if x in by_tensor), None)
        if isinstance(layer.descriptor, layers.Quantize):
            try:
                with np.errstate(all="ignore"):
                    plan_for(layer, settings)
            except StaysFloatError as refusal:
                why = str(refusal)
        by_layer[layer] = why or "their results are not quantized"
        if why:
            by_tensor.update(dict.fromkeys((x for x in layer.inputs if x.info.dtype.is_float), why))
    return by_layer


def _sums_integers(layer: Layer) -> bool:
    return Trait.HAS_WEIGHTS in layer.descriptor.traits and layer.inputs[0].info.is_quantized


def _computes_floats(layer: Layer) -> bool:
    descriptor = layer.descriptor
    is_no_arithmetic = isinstance(descriptor, (*_CONVERSIONS, layers.StandIn, layers.ScaledSum))
    if is_no_arithmetic or Trait.MOVES_DATA in descriptor.traits:
        return False
    return any(x.info.dtype.is_float and not is_known(x) for x in layer.inputs)


def _note(origins: list[provenance.Origin], why: str) -> str:
    counts = Counter(origin.type for origin in origins).most_common()
    words = [f"{count} {printable(kind)}" for kind, count in counts[:_MOST_TYPES]]
    if others := sum(count for _, count in counts[_MOST_TYPES:]):
        words.append(f"{others} more")
    return f"left in float: {', '.join(words)} (from {origins[0]}), as {why}"
