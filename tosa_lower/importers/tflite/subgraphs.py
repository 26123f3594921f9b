"""Calling a subgraph: in line, or as a network of its own.

Variables become plain data flow: each scope knows what every variable holds now, and IF and WHILE
pass those values through their subgraphs as further operands. A list is passed as one tensor.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tosa_lower import provenance
from tosa_lower.armnn_graph import Layer, Network, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.tflite.operator import Operator
from tosa_lower.importers.tflite.scope import SubgraphScope
from tosa_lower.importers.tflite.tensor_list import TensorList
from tosa_lower.importers.tflite.walk import import_operators

_MOST_STORED_ZEROS = 256  # more are made at run time, to keep the file small
_CALLS = {"IF", "WHILE", "STABLEHLO_COMPOSITE", "STABLEHLO_CASE"}
_MAY_USE_VARIABLES = {"READ_VARIABLE", "ASSIGN_VARIABLE", *_CALLS}

#: A tensor, a list, or the name of the variable that a RESOURCE tensor refers to.
Argument = Tensor | TensorList | str


def _argument(scope: SubgraphScope, index: int) -> Argument:
    if index in scope.handles:
        return scope.handles[index]
    return scope.lists[index] if index in scope.lists else scope.read(index)


def _assign(scope: SubgraphScope, index: int, argument: Argument) -> None:
    if isinstance(argument, str):
        scope.handles[index] = argument
    elif isinstance(argument, TensorList):
        scope.lists[index] = argument
    else:
        scope.values[index] = argument


def arguments_of(op: Operator, first: int = 0) -> list[Argument]:
    indices = op.source.inputs[first:]
    require(min(indices, default=0) >= 0, "an input is missing")
    return [_argument(op.scope, index) for index in indices]


def bound(op: Operator, results: Sequence[Argument]) -> list[Tensor]:
    """Record the operator's results that are lists or variables, and return the others."""
    outputs = op.source.outputs
    require(len(results) == len(outputs), f"it has {len(results)} outputs, not {len(outputs)}")
    for index, result in zip(outputs, results, strict=True):
        if not isinstance(result, Tensor):
            _assign(op.scope, index, result)
    return [result for result in results if isinstance(result, Tensor)]


def tensor_of(argument: Argument) -> Tensor | None:
    """The tensor that holds an argument at run time, if one does."""
    if isinstance(argument, TensorList):
        return argument.items
    return None if isinstance(argument, str) else argument


def tensors_of(arguments: Iterable[Argument]) -> list[Tensor]:
    return [tensor for tensor in map(tensor_of, arguments) if tensor]


def held_by(argument: Argument, tensor: Tensor) -> Argument:
    """The same kind of argument (a tensor or a list), with its data in another tensor."""
    return argument._replace(items=tensor) if isinstance(argument, TensorList) else tensor


def form(argument: Argument) -> object:
    """What may not differ between two branches, or between two steps of a loop."""
    if isinstance(argument, TensorList):
        return [argument.length, argument.items and argument.items.shape]
    return argument if isinstance(argument, str) else argument.shape


def filled(op: Operator, length: int, element: TensorInfo) -> Tensor:
    """The items of a list to which nothing was written."""
    info, zero = element.with_shape((length, *element.shape)), op.constant(0, element)
    if info.size <= _MOST_STORED_ZEROS:
        return op.layer(layers.BroadcastTo(info.shape), zero)
    check_size(info)
    return op.scope.network.append(
        layers.BroadcastTo(info.shape), [zero], [info], op.origin
    ).outputs[0]


def variable(op: Operator, name: str) -> Tensor:
    """What a variable holds now."""
    scope = op.scope
    if name not in scope.variables:
        info, initial = scope.session.initial.get(name) or (op.declared(), None)
        scope.variables[name] = scope.state(name, name, info, initial)
    return scope.variables[name]


def variables_for(op: Operator, *called: int) -> dict[str, Tensor]:
    """The variables to pass through the `called` subgraphs: all, if those could touch any."""
    scope = op.scope
    types = {inner.type for index in called for inner in scope.model.subgraph(index).operators}
    if not types & _MAY_USE_VARIABLES:
        return {}
    return {name: variable(op, name) for name in [*scope.session.initial, *scope.variables]}


def _call(op: Operator, scope: SubgraphScope, arguments: Sequence[Argument]) -> list[Argument]:
    inputs, inside = scope.subgraph.inputs, Operator(scope, op.source, op.origin)
    require(len(inputs) == len(arguments), f"subgraph {scope.index} takes {len(inputs)} inputs")
    for index, argument in zip(inputs, arguments, strict=True):
        if isinstance(argument, Tensor) and argument.info.dtype.is_narrow:
            declared = scope.declared(index).info  # the codes are copied, whatever their scales
            if declared.dtype is argument.info.dtype:
                argument = inside.relabelled(argument, declared)
        _assign(scope, index, argument)
    import_operators(scope)
    return [_argument(scope, index) for index in scope.subgraph.outputs]


def inline(op: Operator, index: int, arguments: Sequence[Argument]) -> list[Argument]:
    """Add a subgraph's layers to the caller's network, and return its results."""
    scope = op.scope.inner(index, op.scope.network, op.origin)
    scope.variables = op.scope.variables
    return _call(op, scope, arguments)


class Nested(NamedTuple):
    """A subgraph as a network from the arguments and variables, to its results and variables."""

    network: Network
    results: list[Argument]


def nested(
    op: Operator,
    index: int,
    arguments: Sequence[Argument],
    variables: dict[str, Tensor],
    *,
    constants: Collection[int] = (),
    dropped: Collection[int] = (),
    returns_variables: bool = True,
) -> Nested:
    """The arguments at `constants` are copied into it; the results at `dropped` are left out."""
    network = Network()
    scope = op.scope.inner(index, network, op.origin)

    def parameter(tensor: Tensor) -> Tensor:
        return network.input(f"subgraph{index}/input{len(network.inputs)}", tensor.info)

    def inner(position: int, argument: Argument) -> Argument:
        tensor = tensor_of(argument)
        if tensor is None:
            return argument
        if position in constants and tensor.data is not None:
            return held_by(argument, scope.constant(tensor.data, tensor.info, op.origin))
        return held_by(argument, parameter(tensor))

    given = [inner(position, argument) for position, argument in enumerate(arguments)]
    scope.variables = {name: parameter(value) for name, value in variables.items()}
    results = _call(op, scope, given)
    if scope.variables.keys() != variables.keys():
        raise UnsupportedError("IF and WHILE can only use variables that already have a value")
    outputs = tensors_of(without(results, dropped))
    if returns_variables:
        outputs += scope.variables.values()
    for position, tensor in enumerate(outputs):
        network.output(f"subgraph{index}/output{position}", tensor)
    return Nested(network, results)


def without(arguments: Sequence[Argument], positions: Collection[int]) -> list[Argument]:
    return [argument for position, argument in enumerate(arguments) if position not in positions]


def constants_among(arguments: Sequence[Argument]) -> set[int]:
    tensors = enumerate(map(tensor_of, arguments))
    return {position for position, tensor in tensors if tensor and tensor.data is not None}


def returned(
    op: Operator,
    like: Sequence[Argument],
    outputs: Sequence[Tensor],
    variables: Collection[str],
    dropped: Collection[int] = (),
) -> list[Argument]:
    """The outputs of an If or While layer as results `like` these. The rest go to the variables."""
    remaining = iter(outputs)
    results = [
        held_by(result, next(remaining)) if tensor_of(result) and i not in dropped else result
        for i, result in enumerate(like)
    ]
    op.scope.variables.update(zip(variables, remaining, strict=True))
    return results


def first_refusal(op: Operator, added: Iterable[Layer]) -> str:
    """The reason why a subgraph's first stand-in could not be imported, or ""."""
    for layer in added:
        if isinstance(layer.descriptor, layers.StandIn) and layer.descriptor.reason:
            return f"{provenance.relative_to(layer.origin, op.origin)}: {layer.descriptor.reason}"
    return ""
