"""Deciding what runs on the host, and splitting a graph accordingly."""

from collections.abc import Mapping
from itertools import count

from tosa_lower.partitioning.cutting import cut, name_tensors
from tosa_lower.partitioning.layers import SourceLayers
from tosa_lower.partitioning.parts import GraphPart, Wiring
from tosa_lower.partitioning.refused import reason_of, refused_operators
from tosa_lower.partitioning.stages import Stages
from tosa_lower.partitioning.variables import (
    give_plain_boundary,
    lift_variables,
    spans_of_variables,
)
from tosa_lower.tosa_ir import Graph, Op, Operator, Target, check
from tosa_lower.tosa_ir.edit import BlockEditor

# A cut can break a constraint on neighbours, and moving that operator makes a new cut. After so
# many rounds all operators of its kind go at once, which keeps the time linear.
_CAREFUL_ROUNDS = 8
_RELABELLING = (Op.RESHAPE, Op.IDENTITY)


def split(graph: Graph, target: Target) -> Wiring:
    """The parts of a valid graph, which is used up."""
    give_plain_boundary(graph.main)
    name_tensors(graph.main)
    with BlockEditor(graph.main) as editor:
        editor.erase_unused(*editor.nodes())
    if lifted := lift_variables(graph):
        name_tensors(graph.main, lifted)
    layers = SourceLayers(graph.main)
    spans = spans_of_variables(graph, layers.operators)
    ordering, refused = Stages(graph, layers, spans), refused_operators(graph, target)
    not_worth_a_part: dict[Operator, str] = {}
    for attempt in count():
        reasons = _with_spans(not_worth_a_part | layers.with_the_rest(refused), spans)
        stages = ordering.of(reasons)
        if attempt < _CAREFUL_ROUNDS and (idle := _idle(stages, reasons)):
            not_worth_a_part |= idle
            continue
        wiring, originals = cut(graph, stages, reasons, lifted, target)
        faults = {originals[x]: why for part in wiring.parts for x, why in _faults(part, target)}
        if not faults:
            break
        if attempt >= _CAREFUL_ROUNDS:
            kinds = {operator.op for operator in faults}
            why = "the target refuses too many of its kind next to a cut"
            faults = {x: why for x in layers.operators if x.op in kinds} | faults
        refused = faults | refused
    return wiring


def _with_spans(reasons: dict[Operator, str], spans: list[list[Operator]]) -> dict[Operator, str]:
    for span in spans:
        if any(operator in reasons for operator in span):
            for operator in span:
                reasons.setdefault(operator, "it is among uses of a variable that the host holds")
    return reasons


def _idle(stages: list[list[Operator]], reasons: Mapping[Operator, str]) -> dict[Operator, str]:
    """The operators of the target's stages that compute nothing, and are not worth a part."""
    return {
        operator: "it only reshapes or copies, and would be a part of its own"
        for stage in stages
        if reasons and stage[0] not in reasons and all(x.op in _RELABELLING for x in stage)
        for operator in stage
    }


def _faults(part: GraphPart, target: Target) -> list[tuple[Operator, str]]:
    """What breaks a constraint on neighbours, now that they are known."""
    if not (part.on_target and target.constraints):
        return []
    operators = part.graph.main.operators
    return [
        (operators[violation.operator], reason_of([violation]))
        for violation in check(part.graph, target).violations
        if violation.block == "main" and violation.operator is not None
    ]
