"""Source operators that are compared as one, because the graph has no tensor between them."""

from collections.abc import Sequence

from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.results import LayerResult, Status
from tosa_lower.verifier.sources.base import OperatorTrait, Source

_WORST_LAST: tuple[Status, ...] = (
    "not compared",
    "exact",
    "close",
    "inherits",
    "bounded",
    "excused",
    "differs",
)


def add_units(pairing: Pairing, layers: Sequence[LayerResult]) -> None:
    """List each unit on its members, and give its result to those that the graph has fused.

    So do those that only copy elements, as transposes that cancel. Any other member stays "not
    compared": nothing says that the graph does its work here.
    """
    source = pairing.source
    by_index = {layer.operator: layer for layer in layers}
    untapped = {
        layer.operator
        for layer in layers
        if layer.evidence is None
        and any(map(source.is_plain, source.operators[layer.operator].outputs))
    }
    tapped = {tap.tensor for tap in (*pairing.inputs, *pairing.taps)}
    for tap in pairing.taps:
        last = by_index.get(source.producers.get(tap.tensor, -1))
        if last is None:
            continue
        part = source.part([tap.tensor], tapped)
        members = [by_index[index] for index in source.computing(part) if index in untapped]
        if not members:
            continue
        last.unit = sorted({*last.unit, last.operator, *(member.operator for member in members)})
        fused = pairing.fused_with(tap)
        if pairing.locations.exist and not pairing.locations.foreign and not pairing.is_reduced:
            fused.update(m.operator for m in members if _only_passes_on(source, m.operator))
        for member in members:
            member.unit = member.unit or last.unit
            if member.operator in fused and _rank(last) > _rank(member):
                member.status, member.evidence = last.status, last.evidence
                member.remark = last.remark
                member.in_network, member.alone = last.in_network, last.alone
                member.unit = last.unit


def _only_passes_on(source: Source, operator: int) -> bool:
    op = source.operators[operator]
    is_at_coded_boundary = not source.coded.keys().isdisjoint((*op.inputs, *op.outputs))
    return OperatorTrait.COPIES in op.traits or is_at_coded_boundary


def _rank(layer: LayerResult) -> tuple[int, bool]:
    """A layer that is fused into several units has the result of the worst."""
    return _WORST_LAST.index(layer.status), layer.evidence == "sampled"
