"""Branches, calls and resource variables."""

from collections.abc import Sequence
from functools import partial, reduce

from tosa_lower.armnn_graph import DataType, Network, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, UnsupportedError, printable
from tosa_lower.importers.tflite import subgraphs
from tosa_lower.importers.tflite.model import ABSENT
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.walk import import_operators

_MOST_BRANCHES = 256


def _handle(op: Operator) -> str:
    name = op.scope.handles.get(op.source.inputs[0] if op.source.inputs else ABSENT)
    if name is None:
        raise InvalidNetworkError("its first input is not the result of VAR_HANDLE")
    return name


@reads("VAR_HANDLE")
def var_handle(op: Operator) -> Sequence[Tensor]:
    options = op.options("VarHandleOptions")
    parts = [
        part.decode(errors="replace") for part in (options.container, options.shared_name) if part
    ]
    op.scope.handles.update(dict.fromkeys(op.source.outputs, "/".join(parts)))
    return []


@reads("READ_VARIABLE")
def read_variable(op: Operator) -> Tensor:
    value = subgraphs.variable(op, _handle(op))
    return op.layer(layers.Reshape(value.shape), value)


@reads("ASSIGN_VARIABLE")
def assign_variable(op: Operator) -> Sequence[Tensor]:
    op.scope.variables[_handle(op)] = op.input(1)
    return []


@reads("CALL_ONCE")
def call_once(op: Operator) -> Sequence[Tensor]:
    index = op.options("CallOnceOptions").init_subgraph_index
    scope = op.scope.inner(index, Network(), op.origin)
    import_operators(scope)
    if refusal := subgraphs.first_refusal(op, scope.network.layers):
        raise UnsupportedError(refusal)
    for name, value in scope.variables.items():
        if value.data is None:
            raise UnsupportedError(f'the first value of "{printable(name)}" is not constant')
        scope.session.initial[name] = value.info, value.data
    return []


@reads("STABLEHLO_COMPOSITE")
def composite(op: Operator) -> Sequence[Tensor]:
    index = op.options("StableHLOCompositeOptions").decomposition_subgraph_index
    return subgraphs.bound(op, subgraphs.inline(op, index, subgraphs.arguments_of(op)))


class _Branches:
    """The subgraphs of which an operator runs one, as networks that take the same `operands`."""

    def __init__(self, op: Operator, indices: Sequence[int]) -> None:
        arguments = subgraphs.arguments_of(op, first=1)
        constants = subgraphs.constants_among(arguments)
        self._op, self._variables = op, subgraphs.variables_for(op, *indices)
        self.operands = subgraphs.tensors_of(subgraphs.without(arguments, constants))
        self.operands += self._variables.values()
        branches = [
            subgraphs.nested(op, index, arguments, self._variables, constants=constants)
            for index in indices
        ]
        self.networks = [branch.network for branch in branches]
        self._like = branches[0].results
        forms = [list(map(subgraphs.form, branch.results)) for branch in branches]
        if any(other != forms[0] for other in forms):
            added = (layer for network in self.networks for layer in network.layers)
            raise UnsupportedError(
                subgraphs.first_refusal(op, added)
                or "the branches' results differ in shape, and TOSA's shapes are static"
            )

    def results(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        op = self._op
        return subgraphs.bound(op, subgraphs.returned(op, self._like, outputs, self._variables))


def _taken(op: Operator, index: int) -> Sequence[Tensor]:
    return subgraphs.bound(op, subgraphs.inline(op, index, subgraphs.arguments_of(op, first=1)))


@reads("IF")
def if_(op: Operator) -> Sequence[Tensor]:
    options, condition = op.options("IfOptions"), op.input(0)
    indices = options.then_subgraph_index, options.else_subgraph_index
    if condition.data is not None:
        return _taken(op, indices[not condition.data.any()])
    branches = _Branches(op, indices)
    return branches.results(op.layers(layers.If(*branches.networks), condition, *branches.operands))


@reads("STABLEHLO_CASE")
def case(op: Operator) -> Sequence[Tensor]:
    """A chain of IFs, each of which runs its branch or passes on what the last one gave."""
    indices, chosen = _branches(op), op.input(0)
    if chosen.data is not None:
        position = op.integer(0, "index")
        return _taken(op, indices[position if 0 <= position < len(indices) else -1])
    branches = _Branches(op, indices)
    operands, (*others, default) = branches.operands, branches.networks
    outputs = [tensor.info for tensor in default.outputs.values()]
    results: Sequence[Tensor] = [
        op.layer(layers.BroadcastTo(t.shape), op.constant(0, t)) for t in outputs
    ]
    comparison = layers.Comparison(layers.ComparisonOperation.EQUAL)
    tests = [op.layer(comparison, chosen, op.constant(i)) for i in range(len(others))]
    either = partial(op.layer, layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_OR))
    is_listed = reduce(either, tests, op.constant(False, DataType.BOOLEAN))
    tests.append(op.layer(layers.ElementwiseUnary(layers.UnaryOperation.LOGICAL_NOT), is_listed))
    for test, branch in zip(tests, [*others, default], strict=True):
        skip = Network()
        given = [skip.input(f"input{i}", t.info) for i, t in enumerate([*operands, *results])]
        for i, tensor in enumerate(given[len(operands) :]):
            skip.output(f"output{i}", tensor)
            branch.input(f"unused{i}", tensor.info)
        results = op.layers(layers.If(branch, skip), test, *operands, *results)
    return branches.results(results)


def _branches(op: Operator) -> list[int]:
    branches = list(op.options("StablehloCaseOptions").branch_subgraph_indices)
    require(0 < len(branches) <= _MOST_BRANCHES, f"it needs from 1 to {_MOST_BRANCHES} branches")
    return branches
