"""The error that lists the layers which cannot be lowered, and says what to do about them."""

import re
from collections import Counter
from collections.abc import Sequence

from tosa_lower import provenance
from tosa_lower.armnn_graph import Layer, Network, Tensor
from tosa_lower.armnn_graph.descriptor import StandIn
from tosa_lower.errors import UnsupportedError, abridged, printable
from tosa_lower.tosa_ir import Op, Report
from tosa_lower.tosa_ir.report import Violation
from tosa_lower.tosa_mappings.driver import Refusal

_MOST_KINDS = 10  # lines of one message
_MOST_NAMED = 4  # operators, or types of operator, in one line
_FLOATS = "needs PRO-FP"


class UnsupportedLayersError(UnsupportedError):
    """`refusals` has each layer's origin and reason. The message has a line for each kind.

    Where only a tail of the network is at fault, `outputs` names the tensors at which to cut it.
    Where converting with `io="integer"` would succeed, `io` is "integer". Where `partition` would,
    `needs_host` is true.
    """

    def __init__(self, network: Network, refusals: Sequence[Refusal]) -> None:
        explained = [refusal for refusal in dict.fromkeys(refusals) if refusal.reason]
        self.refusals = explained or _causes(network)
        self.outputs = _before_the_tail(network, sources_of(refusals))
        self.io: str | None = None
        self.needs_host = False
        super().__init__(_listing(self.refusals))

    def point_to_partition(self) -> None:
        self.needs_host = True
        self.add_note("tosa_lower.partition leaves what the target refuses to a host")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UnsupportedError, (str(self),)


def needs_floats(refusal: Refusal) -> bool:
    return refusal.reason.startswith(_FLOATS)


def sources_of(refusals: Sequence[Refusal]) -> list[str]:
    """The origins of the refusals, each once, with those that were merged taken apart."""
    names = (origin.name for refusal in refusals for origin in provenance.parse(refusal.origin))
    return list(dict.fromkeys(names))


def _listing(refusals: Sequence[Refusal]) -> str:
    """A line for each kind of refusal. Reasons that differ only in numbers are of one kind."""
    kinds: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        kinds.setdefault(re.sub(r"\b\d+\b", "", refusal.reason), []).append(refusal)
    groups = list(kinds.values())
    lines = [f"{_subject(group)}: {group[0].reason}" for group in groups[:_MOST_KINDS]]
    if hidden := [refusal for group in groups[_MOST_KINDS:] for refusal in group]:
        lines.append(f"for other reasons, {_subject(hidden)}")
    if len(lines) > 1:
        lines.insert(0, f"{len(sources_of(refusals))} operators cannot be converted:")
    return "\n  ".join(lines)


def _subject(refusals: Sequence[Refusal]) -> str:
    """The first of the refused operators in full, and the others by number or by type."""
    first, *rest = sources_of(refusals) or [""]
    if not rest:
        return first
    others = [provenance.parse(name)[0] for name in rest]
    if len(others) <= _MOST_NAMED:
        parts = [f"{x.role} {x.number} {x.type}" if x.type else x.name for x in others]
    else:
        types = Counter(origin.type or origin.role for origin in others)
        parts = [f"{count} {name}" for name, count in types.most_common(_MOST_NAMED)]
        parts += ["..."] if len(types) > _MOST_NAMED else []
    return f"{abridged(first)} and {len(others)} more ({', '.join(parts)})"


def refusals_of(report: Report) -> list[Refusal]:
    """What the target or its level lacks, for each layer that needs it."""
    found = [violation for violation in report.violations if violation.kind != "invalid"]
    # A constant's fault is that of the operators which use it, unless the target takes those.
    rules = {violation.rule for violation in found if violation.op is not Op.CONST}
    by_origin: dict[str, list[Violation]] = {}
    for violation in found:
        if violation.op is not Op.CONST or violation.rule not in rules:
            origin = provenance.without_bounds(violation.location) or "the graph"
            by_origin.setdefault(origin, []).append(violation)
    return [Refusal(origin, _reason(violations)) for origin, violations in by_origin.items()]


def _reason(violations: Sequence[Violation]) -> str:
    """Each rule once, with the TOSA operators that break it. Floats are the only reason needed."""
    by_rule: dict[str, list[Violation]] = {}
    for violation in violations:
        if violation.rule.startswith(_FLOATS):
            return printable(violation.rule)
        by_rule.setdefault(violation.rule, []).append(violation)
    reasons = []
    for rule, (first, *others) in by_rule.items():
        names = ", ".join(dict.fromkeys(v.op.name for v in (first, *others) if v.op))
        text = str(first._replace(op=None, operator=None, location="", block="main"))
        if "EXT-VARIABLE" in rule:
            names, text = "", "the target has no variables; convert with --state io"
        reasons.append(f"{names}: {text}" if names else text)
    return "; ".join(reasons)


def _causes(network: Network) -> list[Refusal]:
    """The operators that could not be imported, even those whose values no output needs.

    Such a one can still fail a later operator, which took only its shape.
    """
    return [
        Refusal(layer.origin, layer.descriptor.reason)
        for layer in network.layers
        if isinstance(layer.descriptor, StandIn) and layer.descriptor.reason
    ]


def _before_the_tail(network: Network, sources: Sequence[str]) -> list[str]:
    """The outputs of the part that depends on none of `sources`, if they can all be named."""
    needed, refused = network.needed(), set(sources)
    computing = {
        layer: {origin.name for origin in provenance.parse(layer.origin)}
        for layer in network.layers
        if layer.inputs and not needed.isdisjoint(layer.outputs)
    }
    if not refused or not refused <= set().union(*computing.values()):
        return []
    tail: set[Layer] = set()
    cut: list[Tensor] = []
    for layer, origins in computing.items():
        if origins & refused or any(tensor.producer in tail for tensor in layer.inputs):
            tail.add(layer)
            cut += layer.inputs
    cut += network.outputs.values()
    kept = [t for t in cut if t.producer and t.data is None and t.producer not in tail]
    feeds_state = any(state.next.producer in tail for state in network.states.values())
    if feeds_state or not all(tensor.name for tensor in kept):
        return []
    return list(dict.fromkeys(tensor.name for tensor in kept))
