"""Checking a graph against the specification and a target."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.features import EXTENSIONS, PROFILES
from tosa_lower.tosa_ir.graph import Block, Graph, HasGraph, Operator, Value, graph_of
from tosa_lower.tosa_ir.nesting import block_depths
from tosa_lower.tosa_ir.operator_check import check_constraints, check_tensor, inspect
from tosa_lower.tosa_ir.report import Report, Violation
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.target import Target
from tosa_lower.tosa_ir.types import DType, Op

_EVERYTHING = Target()


def _report(violations: list[Violation], needs: set[str], target: Target) -> Report:
    implied = needs | {EXTENSIONS.get(feature) for feature in needs}
    profiles = tuple(profile for profile in PROFILES if profile in implied)
    either = tuple(profile for profile in PROFILES if profile in target.profiles)[:1]
    return Report(violations, profiles or either, tuple(e for e in EXTENSIONS if e in needs))


def check_operator(
    operator: Operator, target: Target | None = None, blocks: Mapping[str, Block] | None = None
) -> Report:
    """Check one operator. Operands count as constants where their `data` is filled in."""
    target = target or _EVERYTHING
    found = inspect(operator, target, blocks or {})
    return _report(found.violations or check_constraints(operator, target), found.needs, target)


def _check_inputs(block: Block, target: Target) -> Iterator[Violation]:
    for value in block.inputs:
        if -1 in value.shape:
            rule = "an input has an unknown dimension: give its shape, as with --shape NAME=1,8,8,3"
            yield Violation("invalid", rule, {"name": value.name, "shape": list(value.shape)})
            continue
        found = Inspection(Operator(Op.IDENTITY, [], [value]), target.bounds, {})
        check_tensor(found, value)
        for violation in found.violations:
            yield violation._replace(op=None, rule=f'input "{value.name}": {violation.rule}')


def _check_block(
    graph: Graph, block: Block, target: Target, needs: set[str]
) -> Iterator[Violation]:
    yield from _check_inputs(block, target)
    for value in (*block.inputs, *block.outputs):
        if value.dtype is DType.SHAPE:
            rule = "the inputs and outputs of a graph must be tensors, not shapes"
            yield Violation("invalid", rule, {"name": value.name})
    defined, unusable = set(block.inputs), set[Value]()
    if len(defined) != len(block.inputs):
        yield Violation("invalid", "an input is listed twice", {})
    # Unknown input dimensions spread to every result, and are reported once, above.
    unsized = any(-1 in value.shape for value in block.inputs)
    for index, operator in enumerate(block.operators):
        if unusable and not unusable.isdisjoint(operator.inputs):
            defined.update(operator.outputs)
            continue
        found = inspect(operator, target, graph.blocks)
        needs |= found.needs
        if found.violations and not operator.inputs:  # rules may read a constant's data
            unusable.update(
                x for x in operator.outputs if not isinstance(x.data, np.ndarray | None)
            )
        if unsized and any(-1 in value.shape for value in operator.outputs):
            found.violations = [v for v in found.violations if v.kind == "target"]
        for value in operator.inputs:
            if value not in defined and value.variable is None:
                found.error("an operand is used before it is defined", name=value.name)
        for value in operator.outputs:
            if value in defined and value.variable is None:
                found.error("a tensor is defined twice", name=value.name)
            defined.add(value)
        for violation in found.violations:
            yield violation._replace(operator=index)
    for value in block.outputs:
        if value not in defined and value.variable is None:
            yield Violation("invalid", "an output is never defined", {"name": value.name})


def _with_constraints(block: Block, target: Target, faults: Iterable[Violation]) -> list[Violation]:
    """`faults`, and what breaks the target's constraints. Only a valid block can be measured."""
    found = list(faults)
    is_invalid = any(violation.kind == "invalid" for violation in found)
    if is_invalid or not (target.constraints or target.predicate):
        return found
    editor, refused = BlockEditor(block), {violation.operator for violation in found}
    found += [
        violation._replace(operator=index)
        for index, operator in enumerate(block.operators)
        if index not in refused
        for violation in check_constraints(operator, target, editor)
    ]
    return sorted(found, key=lambda violation: violation.operator or 0)


def _check_variables(graph: Graph) -> Iterator[Violation]:
    first: dict[str, Value] = {}
    for value in graph.variables():
        known = first.setdefault(value.variable or "", value)
        if (known.dtype, known.shape) != (value.dtype, value.shape):
            rule = "a variable must have one type and shape"
            yield Violation("invalid", rule, {"variable": value.variable})


def _check_nesting(graph: Graph, target: Target) -> Iterator[Violation]:
    depths, limit = block_depths(graph), target.bounds.nesting
    if depths is None:
        yield Violation("invalid", "blocks call each other in a cycle", {})
    elif (depth := max(depths.values())) > limit:
        rule = "the nesting of control flow is past the level's limit"
        yield Violation("level", rule, {"value": depth, "limit": limit})


def check(graph: Graph | HasGraph, target: Target | str | None = None) -> Report:
    """Find every broken rule, and what the graph needs. The default target is all of level 8K."""
    target = _EVERYTHING if target is None else Target.parse(target)
    graph, needs = graph_of(graph), set[str]()
    if "main" not in graph.blocks:
        return _report([Violation("invalid", 'no block is named "main"', {})], needs, target)
    violations = [
        violation._replace(block=name)
        for name, block in graph.blocks.items()
        for violation in _with_constraints(block, target, _check_block(graph, block, target, needs))
    ]
    violations += [*_check_variables(graph), *_check_nesting(graph, target)]
    return _report(violations, needs, target)
