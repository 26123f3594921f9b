"""Operators that call subgraphs, and resource variables.

Variables become plain data flow: each scope knows what every variable holds now, and IF and WHILE
pass those values through their subgraphs as further operands.
"""

from collections.abc import Sequence
from functools import partial, reduce

from tosa_lower import provenance
from tosa_lower.armnn_graph import DataType, Network, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, UnsupportedError, printable
from tosa_lower.importers.tflite.model import ABSENT, readable, union, vector
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.scope import Scope

_MOST_BRANCHES = 256
_CALLS = {"IF", "WHILE", "STABLEHLO_COMPOSITE", "STABLEHLO_CASE"}
_MAY_USE_VARIABLES = {"READ_VARIABLE", "ASSIGN_VARIABLE", *_CALLS}

#: A tensor, or the name of the variable that a RESOURCE tensor refers to.
Argument = Tensor | str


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


def _held(op: Operator, name: str) -> Tensor:
    scope = op.scope
    if name not in scope.variables:
        info, initial = scope.session.initial.get(name) or (op.declared(), None)
        scope.variables[name] = scope.state(name, name, info, initial)
    return scope.variables[name]


@reads("READ_VARIABLE")
def read_variable(op: Operator) -> Tensor:
    value = _held(op, _handle(op))
    return op.layer(layers.Reshape(value.shape), value)


@reads("ASSIGN_VARIABLE")
def assign_variable(op: Operator) -> Sequence[Tensor]:
    op.scope.variables[_handle(op)] = op.input(1)
    return []


@reads("CALL_ONCE")
def call_once(op: Operator) -> Sequence[Tensor]:
    index = op.options("CallOnceOptions").init_subgraph_index
    scope = Scope(op.scope.session, index, Network(), op)
    scope.run()
    for layer in scope.network.layers:
        if isinstance(layer.descriptor, layers.StandIn) and layer.descriptor.reason:
            raise UnsupportedError(
                f"{provenance.relative_to(layer.origin, op.origin)}: {layer.descriptor.reason}"
            )
    for name, value in scope.variables.items():
        if value.data is None:
            raise UnsupportedError(f'the first value of "{printable(name)}" is not constant')
        scope.session.initial[name] = value.info, value.data
    return []


def _arguments(op: Operator, first: int = 0) -> list[Argument]:
    handles, indices = op.scope.handles, op.source.inputs
    return [
        handles[i] if i in handles else op.input(n) for n, i in enumerate(indices) if n >= first
    ]


def _tensors(arguments: Sequence[Argument]) -> list[Tensor]:
    return [argument for argument in arguments if isinstance(argument, Tensor)]


def _call(scope: Scope, arguments: Sequence[Argument]) -> list[Argument]:
    inputs = scope.subgraph.inputs
    require(len(inputs) == len(arguments), f"subgraph {scope.index} takes {len(inputs)} inputs")
    for index, argument in zip(inputs, arguments, strict=True):
        if isinstance(argument, str):
            scope.handles[index] = argument
        else:
            scope.values[index] = argument
    scope.run()
    return [
        scope.handles[i] if i in scope.handles else scope.read(i) for i in scope.subgraph.outputs
    ]


def _inline(op: Operator, index: int, arguments: Sequence[Argument]) -> list[Tensor]:
    scope = Scope(op.scope.session, index, op.scope.network, op)
    scope.variables = op.scope.variables
    return _tensors(_call(scope, arguments))


def _variables(op: Operator, *called: int) -> dict[str, Tensor]:
    """The variables to pass through the `called` subgraphs: all, if those could touch any."""
    scope = op.scope
    types = {inner.type for index in called for inner in scope.model.subgraph(index).operators}
    if not types & _MAY_USE_VARIABLES:
        return {}
    return {name: _held(op, name) for name in [*scope.session.initial, *scope.variables]}


def _nested(
    op: Operator,
    index: int,
    arguments: Sequence[Argument],
    variables: dict[str, Tensor],
    *,
    returns_variables: bool = True,
) -> Network:
    """A subgraph as a network from the arguments and variables, to its results and variables."""
    network = Network()
    scope = Scope(op.scope.session, index, network, op)

    def parameter(tensor: Tensor) -> Tensor:
        return network.input(f"subgraph{index}/input{len(network.inputs)}", tensor.info)

    inner = [a if isinstance(a, str) else parameter(a) for a in arguments]
    scope.variables = {name: parameter(value) for name, value in variables.items()}
    results = _tensors(_call(scope, inner))
    if scope.variables.keys() != variables.keys():
        raise UnsupportedError("IF and WHILE can only use variables that already have a value")
    for position, result in enumerate(results + list(scope.variables.values()) * returns_variables):
        network.output(f"subgraph{index}/output{position}", result)
    return network


def _stored(
    op: Operator, results: Sequence[Tensor], variables: dict[str, Tensor]
) -> Sequence[Tensor]:
    """The operator's own results; the rest are what the variables hold now."""
    count = len(results) - len(variables)
    op.scope.variables.update(zip(variables, results[count:], strict=True))
    return results[:count]


@reads("STABLEHLO_COMPOSITE")
def composite(op: Operator) -> Sequence[Tensor]:
    index = op.options("StableHLOCompositeOptions").decomposition_subgraph_index
    return _inline(op, index, _arguments(op))


@reads("IF")
def if_(op: Operator) -> Sequence[Tensor]:
    options, condition, arguments = op.options("IfOptions"), op.input(0), _arguments(op, first=1)
    branches = options.then_subgraph_index, options.else_subgraph_index
    if condition.data is not None:
        return _inline(op, branches[not condition.data.any()], arguments)
    variables = _variables(op, *branches)
    descriptor = layers.If(*(_nested(op, index, arguments, variables) for index in branches))
    results = op.layers(descriptor, condition, *_tensors(arguments), *variables.values())
    return _stored(op, results, variables)


@reads("STABLEHLO_CASE")
def case(op: Operator) -> Sequence[Tensor]:
    """A chain of IFs, each of which runs its branch or passes on what the last one gave."""
    arguments, branches = _arguments(op, first=1), _branches(op)
    variables, chosen = _variables(op, *branches), op.input(0)
    operands = [*_tensors(arguments), *variables.values()]
    *others, default = (_nested(op, index, arguments, variables) for index in branches)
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
    return _stored(op, results, variables)


def _branches(op: Operator) -> list[int]:
    """The schema package is too old for CASE's options, which are laid out as RESHAPE's."""
    with readable():
        table = union(op.source.table.BuiltinOptions2(), "ReshapeOptions")
        branches: list[int] = vector(table, "NewShape")[: _MOST_BRANCHES + 1].tolist()
    require(0 < len(branches) <= _MOST_BRANCHES, f"it needs from 1 to {_MOST_BRANCHES} branches")
    return branches


@reads("WHILE")
def while_(op: Operator) -> Sequence[Tensor]:
    options, arguments = op.options("WhileOptions"), _arguments(op)
    variables = _variables(op, options.cond_subgraph_index, options.body_subgraph_index)
    test = _nested(op, options.cond_subgraph_index, arguments, variables, returns_variables=False)
    body = _nested(op, options.body_subgraph_index, arguments, variables)
    carried = [*_tensors(arguments), *variables.values()]
    if [t.shape for t in carried] != [t.shape for t in body.outputs.values()]:
        raise UnsupportedError("the loop's tensors change shape, and TOSA's shapes are static")
    for index, argument in zip(op.source.outputs, arguments, strict=False):
        if isinstance(argument, str):
            op.scope.handles[index] = argument
    return _stored(op, op.layers(layers.While(test, body), *carried), variables)
