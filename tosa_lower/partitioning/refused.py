"""The operators of an entry block that a target refuses wherever they stand."""

from collections.abc import Iterable, Iterator

from tosa_lower.tosa_ir import Block, Graph, Operator, Target, Value, Violation, check
from tosa_lower.tosa_ir.checker import check_operator
from tosa_lower.tosa_ir.nesting import block_depths
from tosa_lower.tosa_ir.operator_check import check_tensor
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.target import CONSTANTS


def reason_of(violations: Iterable[Violation]) -> str:
    """Their rules and values, without their places."""
    rules = (str(Violation(x.kind, x.rule, x.values)) for x in violations)
    return "; ".join(dict.fromkeys(rules))


def refused_operators(graph: Graph, target: Target) -> dict[Operator, str]:
    """Each with the reason. The fault of a constant or of a called block is that of its users."""
    faults = _faults_of_blocks(graph, target)
    constants: dict[Value, str] = {}
    refused = {}
    for operator in graph.main.operators:
        reason = reason_of(check_operator(operator, target, graph.blocks).violations)
        if operator.op in CONSTANTS:
            constants[operator.outputs[0]] = reason and f"a constant of it: {reason}"
            continue
        inherited = (*map(constants.get, operator.inputs), *map(faults.get, operator.called_blocks))
        reason = reason or reason_of(_past_the_level(operator, target))
        if reason := reason or next(filter(None, inherited), ""):
            refused[operator] = reason
    return refused


def _past_the_level(operator: Operator, target: Target) -> Iterator[Violation]:
    """The checker reports a tensor where it is made, but after a cut it is a part's input too."""
    found = Inspection(operator, target.bounds, {})
    for value in operator.inputs:
        check_tensor(found, value)
    yield from found.violations


def _faults_of_blocks(graph: Graph, target: Target) -> dict[str, str]:
    """Why the target cannot run a block, or one that it calls."""
    if len(graph.blocks) == 1:
        return {}
    faults: dict[str, str] = {}
    for violation in check(Graph(graph.blocks | {"main": Block()}), target).violations:
        if violation.block != "main":
            place = violation.op.name if violation.op else "input"
            faults.setdefault(violation.block, f"a block's {place}: {reason_of([violation])}")
    heights: dict[str, int] = {}
    for name in reversed(block_depths(graph) or {}):
        called = [x for operator in graph.blocks[name].operators for x in operator.called_blocks]
        heights[name] = 1 + max(map(heights.__getitem__, called), default=0)
        if heights[name] > target.bounds.nesting:
            faults.setdefault(name, "the nesting of control flow is past the level's limit")
        if inner := next(filter(None, map(faults.get, called)), ""):
            faults.setdefault(name, inner)
    return faults
