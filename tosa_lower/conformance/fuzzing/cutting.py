"""Smaller tests made of some of a test's operators."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.fuzzing.predictability import computing_operators
from tosa_lower.conformance.stepping import all_elements
from tosa_lower.tosa_ir import Block, DType, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.edit import called_blocks
from tosa_lower.tosa_ir.types import Array


def assembled(
    operators: Sequence[Operator],
    outputs: Sequence[Value],
    fed: Mapping[Value, Array],
    blocks: Mapping[str, Block] | None = None,
) -> Case:
    """A test of copies of those of the `operators` that the outputs or a variable need.

    Operands that none of them computes are constants if they have data, and else inputs from `fed`.
    """
    needed, kept = set(outputs), list[Operator]()
    for operator in reversed(operators):
        if any(value in needed or value.variable for value in operator.outputs):
            kept.insert(0, operator)
            needed.update(operator.inputs)
    block, arrays, copies = Block(), list[Array](), dict[Value, Value]()

    def copy(value: Value, *, is_result: bool = False) -> Value:
        if value not in copies:
            new = copies[value] = replace(value, name=value.name if value.variable else "")
            if value.is_constant:
                op = Op.CONST_SHAPE if value.dtype is DType.SHAPE else Op.CONST
                block.operators.append(Operator(op, [], [new]))
            elif not (is_result or value.variable):
                new.name = f"input-{len(arrays)}"
                block.inputs.append(new)
                arrays.append(fed[value])
        return copies[value]

    for operator in kept:
        operands = [copy(value) for value in operator.inputs]
        results = [copy(value, is_result=True) for value in operator.outputs]
        block.operators.append(replace(operator, inputs=operands, outputs=results))
    block.outputs = [copy(value) for value in outputs]
    for index, value in enumerate(block.outputs):
        value.name = value.name or f"result-{index}"
    return Case(Graph({"main": block, **called_blocks(kept, blocks or {})}), arrays)


def fed_arrays(case: Case) -> dict[Value, Array]:
    return dict(zip(case.graph.main.inputs, case.inputs, strict=True))


def _substituted(operators: Sequence[Operator], new: Mapping[Value, Value]) -> list[Operator]:
    return [replace(o, inputs=[new.get(value, value) for value in o.inputs]) for o in operators]


def _normal(array: Array, dtype: DType) -> Array:
    """Without subnormal numbers, as in every test's inputs."""
    return samples.representable(array, dtype).astype(dtype.numpy) if dtype.is_float else array


def _only(case: Case, kept: Sequence[Operator], known: Mapping[Value, Array]) -> Case:
    """What the others computed is given: as a constant, if a compiler could have folded it."""
    foldable: set[Value] = set()
    for operator in case.graph.main.operators:
        if all(value in foldable for value in operator.inputs):
            foldable.update(value for value in operator.outputs if value.variable is None)
    results = [v for operator in kept for v in operator.outputs if v.variable is None]
    used = {value for operator in kept for value in operator.inputs}
    cut = [v for v in used.difference(results) if v.data is None and v.variable is None]
    fed = {value: _normal(known[value], value.dtype) for value in cut}
    constants = {value: replace(value, data=fed[value]) for value in cut if value in foldable}
    outputs = [v for v in results if v not in used or v in case.graph.main.outputs]
    return assembled(_substituted(kept, constants), outputs, fed, case.graph.blocks)


def _parts(count: int) -> Iterator[range]:
    """Halves, then quarters, and so on down to single places, the last ones first."""
    length = count
    while length > 1:
        length = (length + 1) // 2
        yield from (range(max(0, end - length), end) for end in range(count, 0, -length))


def with_fewer_operators(case: Case, suspect: int | None = None) -> Iterator[Case]:
    """Candidates, the boldest first. `suspect` is the index of an output that is wrong."""
    graph, fed, known = case.graph, fed_arrays(case), all_elements(*case)
    operators, outputs = computing_operators(graph), graph.main.outputs
    if len(outputs) > 1:
        chosen = [] if suspect is None else [range(suspect, suspect + 1)]
        for part in (*chosen, *_parts(len(outputs))):
            yield assembled(operators, [outputs[index] for index in part], fed, graph.blocks)
    parts = list(_parts(len(operators)))
    for part in parts:
        yield _only(case, [operators[index] for index in part], known)
    for part in parts:
        yield _only(case, [o for index, o in enumerate(operators) if index not in part], known)
    yield from _with_one_bypassed(case)


def _with_one_bypassed(case: Case) -> Iterator[Case]:
    """Candidates in which an operand stands in for an operator's result."""
    operators, outputs = computing_operators(case.graph), case.graph.main.outputs
    inner = {v for o in operators for v in o.outputs if v not in outputs and v.variable is None}
    for operator in operators:
        if len(operator.outputs) != 1 or (result := operator.outputs[0]).variable:
            continue
        for operand in operator.inputs[:2]:
            if operand.type == result.type and (result not in outputs or operand in inner):
                others = _substituted(
                    [o for o in operators if o is not operator], {result: operand}
                )
                kept = [operand if value is result else value for value in outputs]
                yield assembled(others, kept, fed_arrays(case), case.graph.blocks)


def with_zeros(case: Case) -> Iterator[Case]:
    """Candidates in which one input or constant, such as a bias or a zero point, is all zeros."""
    if any(operator.called_blocks for operator in case.graph.main.operators):
        return  # a loop might never end
    graph, fed = case.graph, fed_arrays(case)
    operators, outputs = computing_operators(graph), graph.main.outputs
    for value in dict.fromkeys(value for operator in operators for value in operator.inputs):
        array = value.data if value.is_constant else fed.get(value)
        if array is None or value.dtype is DType.SHAPE or not array.any():
            continue
        zeros = np.zeros_like(array)
        new = {value: replace(value, data=zeros)} if value.is_constant else {}
        yield assembled(_substituted(operators, new), outputs, fed | {value: zeros}, graph.blocks)


def with_an_input(case: Case) -> Iterator[Case]:
    """For a test of constants alone: a candidate that shows whether folding is to blame."""
    operators = computing_operators(case.graph)
    first = next((o.inputs[0] for o in operators if o.inputs), None)
    if case.inputs or first is None or first.data is None or first.variable:
        return
    if first.dtype not in (DType.INT4, DType.INT48):
        given = replace(first, data=None)
        changed = _substituted(operators, {first: given})
        yield assembled(changed, case.graph.main.outputs, {given: first.data}, case.graph.blocks)
