"""Variables as data flow, so that one part can read what another writes."""

from dataclasses import replace
from typing import NamedTuple

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.nesting import block_depths


class LiftedVariable(NamedTuple):
    """`variable` as two plain tensors: its value before a run, and after it."""

    variable: Value
    current: Value
    next: Value

    def read(self) -> Operator:
        return Operator(Op.IDENTITY, [self.variable], [self.current], {}, self._location)

    def write(self) -> Operator:
        return Operator(Op.IDENTITY, [self.next], [self.variable], {}, self._location)

    @property
    def _location(self) -> str:
        return provenance.of_tensor("state", self.variable.variable or "")


def give_plain_boundary(block: Block) -> None:
    """Make each input a plain tensor, and each output one that is neither variable nor constant."""

    def plain(value: Value) -> Value:
        return Value(value.name, value.dtype, value.shape)

    inputs = {x: plain(x) for x in block.inputs if x.variable is not None}
    outputs = {x: plain(x) for x in block.outputs if x.variable is not None or x.is_constant}
    block.operators[:0] = [Operator(Op.IDENTITY, [new], [old]) for old, new in inputs.items()]
    block.operators += [Operator(Op.IDENTITY, [old], [new]) for old, new in outputs.items()]
    block.inputs = [inputs.get(x, x) for x in block.inputs]
    block.outputs = [outputs.get(x, x) for x in block.outputs]


def lift_variables(graph: Graph) -> list[LiftedVariable]:
    """Take out of the entry block each variable that no other block touches."""
    block, nested = graph.main, set().union(*_variables_of_blocks(graph).values())
    declared: dict[str, Value] = {}
    for value in graph.variables():
        name = value.variable or ""
        if name not in nested and (value.data is not None or name not in declared):
            declared[name] = value
    if not declared:
        return []
    currents = {name: Value(f"{name}:current", x.dtype, x.shape) for name, x in declared.items()}
    latest, starting = dict(currents), set(currents.values())
    reads: dict[Value, Value] = {}
    outputs, operators, block.operators = set(block.outputs), block.operators, []
    for operator in operators:
        is_read = any(x.variable in latest for x in operator.inputs)
        operator.inputs = [
            reads.get(x, x) if x.variable is None else latest.get(x.variable, x)
            for x in operator.inputs
        ]
        if operator.op is Op.IDENTITY and operator.inputs[0].variable is None:
            (source,), (result,) = operator.inputs, operator.outputs
            if result.variable in latest and not (source.is_constant or source in starting):
                latest[result.variable or ""] = source
                continue
            if is_read and result.variable is None and result not in outputs:
                reads[result] = source
                continue
        for index, result in enumerate(operator.outputs):
            if result.variable is not None and result.variable in latest:
                version = replace(result, name=f"{result.variable}:next", data=None, variable=None)
                operator.outputs[index] = latest[result.variable] = version
        block.operators.append(operator)
    return [LiftedVariable(declared[name], currents[name], latest[name]) for name in declared]


def spans_of_variables(graph: Graph, operators: list[Operator]) -> list[list[Operator]]:
    """The runs of `operators` from the first use of a variable to the last. No two overlap."""
    of_blocks = _variables_of_blocks(graph)
    touched = [_variables_of(operator, of_blocks) for operator in operators]
    last_use = {name: index for index, names in enumerate(touched) for name in names}
    spans: list[list[Operator]] = []
    end = -1
    for index, names in enumerate(touched):
        if names and index > end:
            spans.append([])
        end = max([end, *map(last_use.__getitem__, names)])
        if index <= end:
            spans[-1].append(operators[index])
    return spans


def _variables_of_blocks(graph: Graph) -> dict[str, set[str]]:
    """What each block but the entry block touches, directly or not."""
    found: dict[str, set[str]] = {}
    for name in reversed(block_depths(graph) or {}):
        if name != "main":
            block = graph.blocks[name]
            edges = {x.variable for x in (*block.inputs, *block.outputs) if x.variable is not None}
            found[name] = edges.union(*(_variables_of(x, found) for x in block.operators))
    return found


def _variables_of(operator: Operator, of_blocks: dict[str, set[str]]) -> set[str]:
    own = {x.variable for x in (*operator.inputs, *operator.outputs) if x.variable is not None}
    return own.union(*(of_blocks[name] for name in operator.called_blocks))
