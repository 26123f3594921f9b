"""The order in which groups are fused."""

from functools import partial

from tosa_lower.armnn_graph import Network, layers
from tosa_lower.transforms.driver import transformed
from tosa_lower.transforms.groups.constants import fold_around_codes
from tosa_lower.transforms.groups.fusion import (
    fuse_group,
    quantize_choices,
    sum_in_integers,
    tabulate_group,
)
from tosa_lower.transforms.groups.labels import label_boundary, merge_labels
from tosa_lower.transforms.groups.leftovers import has_groups, notes_on_floats
from tosa_lower.transforms.groups.names import name_before_moves
from tosa_lower.transforms.islands import (
    dequantize_late,
    quantize_early,
    rank_codes,
    tabulate_island,
)
from tosa_lower.transforms.settings import Settings, Transform
from tosa_lower.transforms.sharing import share_repeated_work

#: These bring each Quantize and Dequantize next to the arithmetic between them.
_CLOSING_IN: tuple[Transform, ...] = (
    merge_labels,
    fold_around_codes,
    tabulate_group,
    dequantize_late,
    quantize_early,
    quantize_choices,
    rank_codes,
)


def with_groups_fused(network: Network, settings: Settings, *, optimize: bool) -> Network:
    """A copy in which each group that can be is integer, with a note on those that are not.

    How a group is computed never depends on the target, on `optimize`, or on what else reads its
    tensors. So none of those changes a result.
    """
    if not has_groups(network):
        return network
    # Each result of a Split may bring its Quantize before it, and each would repeat a group.
    sharing = [partial(share_repeated_work, kind=layers.Quantize)] if optimize else []
    network = transformed(label_boundary(network), [*_CLOSING_IN, *sharing], settings)
    network = transformed(network, [fuse_group, tabulate_island, sum_in_integers], settings)
    name_before_moves(network)
    network.notes += notes_on_floats(network, settings)
    return network
