"""The walk over a graph's nodes: each is imported, and its results are bound."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from tosa_lower import provenance
from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import StandIn, require
from tosa_lower.errors import InputError, UnsupportedError, printable
from tosa_lower.importers.builder import add_stand_in
from tosa_lower.importers.onnx import functions
from tosa_lower.importers.onnx.known_values import can_work_out, worked_out
from tosa_lower.importers.onnx.model import (
    NEWEST_OPSET,
    OLDEST_OPSET,
    STANDARD,
    domain_of,
    operands_of,
    type_of,
)
from tosa_lower.importers.onnx.node import Node, NodeConverter, converters, schema_of
from tosa_lower.importers.onnx.refusals import why_not
from tosa_lower.importers.onnx.scope import Held, Scope, TensorSequence


def import_graph(scope: Scope) -> None:
    import_nodes(scope, scope.graph)


def import_nodes(scope: Scope, nodes: Iterable[ir.Node]) -> None:
    """Import each node. One that cannot be expressed becomes a StandIn."""
    session, model = scope.session, scope.session.model
    for place, source in enumerate(nodes):
        session.budget.count_operators(1)
        origin = provenance.of_operator(
            model.positions.get(source, place),
            type_of(source),
            next((value.name for value in source.outputs if value.name), None),
            caller=scope.caller,
            subgraph=model.numbers.get(scope.graph, 0),
        )
        op = Node(scope, source, origin)
        session.attempt(origin, _operands(op), partial(_import, op), partial(_stand_in, op))


def _operands(op: Node, *, with_subgraphs: bool = False) -> list[Tensor]:
    """Those of its inputs that layers compute, in this graph or one around it."""
    values = list(operands_of(op.source)) if with_subgraphs else op.source.inputs
    found: list[Held | None] = []
    scope: Scope | None = op.scope
    while scope:
        found += [scope.values.get(value) for value in values if value is not None]
        scope = scope.outer
    return [held for held in found if isinstance(held, Tensor)]


def _import(op: Node) -> list[Tensor]:
    plugged, own = _plug_in(op), _own_converter(op)
    if plugged is None and own is None:
        raise UnsupportedError(why_not(op.type, is_standard=not domain_of(op.source.domain)))
    if any(_is_stand_in(x) for x in _operands(op)):
        raise UnsupportedError("")  # nothing is known of its operands
    if plugged is not None:
        return _bind(op, plugged(op))
    _check_against_schema(op)
    made = own(op) if own else []
    _refuse_what_was_not_seen(op)
    return _bind(op, made)


def _own_converter(op: Node) -> NodeConverter | None:
    if function := functions.local_function(op):
        return partial(functions.call, function=function)
    return worked_out if can_work_out(op) else converters().get(op.type)


def _plug_in(op: Node) -> Any:
    plugged = op.scope.session.converters
    converter = plugged.get(op.type) or plugged.get(op.source.op_type)
    if converter and op.type in converters() and not getattr(converter, "overrides", False):
        raise InputError(
            f"a plug-in imports {printable(op.type)}, which is imported already;"
            " to replace it, say override=True"
        )
    return converter


def _check_against_schema(op: Node) -> None:
    if domain_of(op.source.domain) or functions.local_function(op):
        return
    if op.opset < OLDEST_OPSET and not _is_as_in_oldest_opset(op):
        raise UnsupportedError(
            f"opset {op.opset} is older than {OLDEST_OPSET}; onnx.version_converter updates a model"
        )
    require(op.schema, f"opset {op.opset} has no such operator")
    if op.schema.since_version > NEWEST_OPSET:
        raise UnsupportedError(
            f"its version {op.schema.since_version} is newer than tosa-lower knows;"
            f" export the model with opset {NEWEST_OPSET} or less"
        )
    count = len(op.source.inputs)
    require(op.schema.min_input <= count <= op.schema.max_input, f"it cannot have {count} inputs")
    _require_floats(op)
    for name in op.given.keys() - op.schema.attributes.keys():
        require(name.startswith("__"), f"opset {op.opset} has no attribute {printable(name)}")
        op.ignore(name)  # tools keep notes of their own under such names


def _require_floats(op: Node) -> None:
    """A formula for floats would run on integers too, and give nonsense."""
    for position, (declared, value) in enumerate(
        zip(op.schema.inputs, op.source.inputs, strict=False)
    ):
        held = None if value is None else op.scope.read(value)
        dtype = held.info.dtype.numpy if isinstance(held, Tensor) else getattr(held, "dtype", None)
        if dtype is not None and dtype.kind in "biu":
            takes_others = any("int" in name or "bool" in name for name in declared.types)
            require(takes_others, f"input {position} must be float, not {dtype}")


def _is_as_in_oldest_opset(op: Node) -> bool:
    oldest = schema_of(op.source.op_type, OLDEST_OPSET, STANDARD)
    return bool(op.schema and oldest and op.schema.since_version == oldest.since_version)


def _refuse_what_was_not_seen(op: Node) -> None:
    for name in sorted(op.given.keys() - op.seen):
        raise UnsupportedError(f"the attribute {printable(name)} is not supported")
    for position, value in enumerate(op.source.inputs):
        if value is not None and position not in op.seen and op.held(position) is not None:
            raise UnsupportedError(f"input {position} is not supported")


def _bind(op: Node, made: Held | Sequence[Held]) -> list[Tensor]:
    is_one = isinstance(made, Tensor | TensorSequence | np.ndarray | np.generic)
    results: Sequence[Any] = [made] if is_one else made  # type: ignore[assignment]
    for position, value in enumerate(op.source.outputs):
        if not op.wants(position):
            continue
        if position >= len(results):
            raise UnsupportedError(f"output {position} is not supported")
        result = results[position]
        if isinstance(result, Tensor) and not result.info.size:  # so nothing need compute it
            result = np.empty(result.shape, result.info.dtype.numpy)
        if isinstance(result, Tensor) and not op.scope.outer:
            result.name = result.name or value.name or ""
            _name_image_of(result)
        op.scope.values[value] = np.asarray(result) if isinstance(result, np.generic) else result
    return [result for result in results if isinstance(result, Tensor)]


def _name_image_of(result: Tensor) -> None:
    """A window of one axis gives an image one high, and later the reshape with the name goes."""
    if result.producer and isinstance(result.producer.descriptor, layers.Reshape):
        (image,) = result.producer.inputs
        if not image.name and image.producer and image.producer.descriptor.image_inputs:
            image.name = provenance.reshaped(result.name, image.shape)


def _stand_in(op: Node, reason: str) -> Sequence[Tensor]:
    network, unknown = op.scope.network, TensorInfo((), DataType.FLOAT32)
    operands = [x for x in _operands(op, with_subgraphs=True) if x.network is network]
    infos = [unknown] * max(len(op.source.outputs), 1)
    results = add_stand_in(network, reason, operands, infos, op.origin)
    for value, result in zip(op.source.outputs, results, strict=False):
        op.scope.values[value] = result
        result.name = "" if op.scope.outer else value.name or ""
    return results


def _is_stand_in(x: Tensor) -> bool:
    return x.producer is not None and isinstance(x.producer.descriptor, StandIn)
