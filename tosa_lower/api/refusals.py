"""The error that lists every layer which cannot be lowered, and says where to cut the network."""

from collections.abc import Sequence

from tosa_lower import provenance
from tosa_lower.armnn_graph import Layer, Network, Tensor
from tosa_lower.armnn_graph.descriptor import StandIn
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Report
from tosa_lower.tosa_mappings.driver import Refusal


class UnsupportedLayersError(UnsupportedError):
    """`refusals` has each layer's origin and reason.

    Where only a tail of the network is at fault, `outputs` names the tensors at which to cut it.
    """

    def __init__(self, network: Network, refusals: Sequence[Refusal]) -> None:
        explained = [refusal for refusal in dict.fromkeys(refusals) if refusal.reason]
        self.refusals = explained or _causes(network)
        self.outputs = _before_the_tail(network, {refusal.origin for refusal in refusals})
        lines = [f"{origin}: {reason}" for origin, reason in self.refusals]
        heading = [f"{len(lines)} operators cannot be converted:"] if len(lines) > 1 else []
        super().__init__("\n  ".join(heading + lines))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UnsupportedError, (str(self),)


def refusals_of(report: Report) -> list[Refusal]:
    """What the target or its level lacks, for each layer that needs it."""
    reasons: dict[str, dict[str, None]] = {}
    for violation in report.violations:
        if violation.kind != "invalid":
            reason = str(violation._replace(operator=None, location="", block="main"))
            if "EXT-VARIABLE" in reason:
                reason = "the target has no variables; convert with --state io"
            origin = provenance.without_bounds(violation.location) or "the graph"
            reasons.setdefault(origin, {})[reason] = None
    return [Refusal(origin, "; ".join(found)) for origin, found in reasons.items()]


def _causes(network: Network) -> list[Refusal]:
    """The operators that could not be imported, even those whose values no output needs.

    Such a one can still fail a later operator, which took only its shape.
    """
    return [
        Refusal(layer.origin, layer.descriptor.reason)
        for layer in network.layers
        if isinstance(layer.descriptor, StandIn) and layer.descriptor.reason
    ]


def _before_the_tail(network: Network, refused: set[str]) -> list[str]:
    """The outputs of the part that depends on no refused layer, if they can all be named."""
    needed = network.needed()
    computing = [x for x in network.layers if x.inputs and not needed.isdisjoint(x.outputs)]
    if not refused <= {layer.origin for layer in computing}:
        return []
    tail: set[Layer] = set()
    cut: list[Tensor] = []
    for layer in computing:
        if layer.origin in refused or any(tensor.producer in tail for tensor in layer.inputs):
            tail.add(layer)
            cut += layer.inputs
    cut += network.outputs.values()
    kept = [t for t in cut if t.producer and t.data is None and t.producer not in tail]
    feeds_state = any(state.next.producer in tail for state in network.states.values())
    if feeds_state or not all(tensor.name for tensor in kept):
        return []
    return list(dict.fromkeys(tensor.name for tensor in kept))
