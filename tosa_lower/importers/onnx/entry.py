"""An .onnx file as a Network."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from tosa_lower.armnn_graph import Network, Tensor, TensorInfo
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InputError, TosaLowerError, UnsupportedError, naming
from tosa_lower.importers import cuts
from tosa_lower.importers.cuts import listed
from tosa_lower.importers.formats import Converter, DynamicInput
from tosa_lower.importers.onnx.inputs import axes_of, input_shapes
from tosa_lower.importers.onnx.model import NEWEST_OPSET, STANDARD, OnnxModel, operands_of, type_of
from tosa_lower.importers.onnx.node import converters as own_converters
from tosa_lower.importers.onnx.scope import OnnxSession, Scope, TensorSequence
from tosa_lower.importers.onnx.tensors import data_type, numpy_type
from tosa_lower.importers.onnx.walk import import_graph, import_nodes

_LOCATION_KEY = b"\x08location"  # as protobuf writes it, after its length


def import_model(
    data: bytes | memoryview,
    name: str = "",
    *,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    converters: Mapping[str, Converter] | None = None,
) -> Network:
    """The network in the bytes of the .onnx file `name`, beside which other files hold weights.

    `shapes` has the shapes of inputs, or the sizes of named axes. `inputs` and `outputs` cut the
    network at named tensors. `converters` imports further operators.
    """
    scope = imported_scope(
        data,
        name,
        signature=signature,
        shapes=shapes,
        inputs=inputs,
        outputs=outputs,
        converters=converters,
    )
    return scope.network


def imported_scope(
    data: bytes | memoryview,
    name: str,
    *,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    converters: Mapping[str, Converter] | None = None,
) -> Scope:
    """What `import_model` gives, with what each of the main graph's values has become."""
    with naming(name), np.errstate(all="ignore"):
        if signature is not None:
            raise InputError("an ONNX model has one graph, and no signatures")
        model, shapes = OnnxModel(data, name), shapes or {}
        session = OnnxSession(model, converters or {}, import_graph)
        scope, network = Scope(session, model.graph, session.root), session.root
        if (opset := model.opsets.get(STANDARD, 0)) > NEWEST_OPSET:
            session.note(f"opset {opset} is read as {NEWEST_OPSET}; check the result with verify")
        known = _values(model.graph)
        starts = list(dict.fromkeys(cuts.find_tensors(inputs, known)))
        ends = cuts.find_tensors(outputs, known) or list(model.graph.outputs)
        declared = [x for x in starts if _needs_no_inference(x, shapes, starts)]
        nodes, used = _needed(model.graph, ends, declared)
        given = list(dict.fromkeys([*declared, *_inputs(model.graph)]))
        inferred = {x.name for x in starts if x not in declared}
        own = {key: shape for key, shape in shapes.items() if key not in inferred}
        for value, shape in input_shapes(session, given, declared, own, used).items():
            if value in used or value in starts or not (inputs or outputs):
                scope.values[value] = _add_input(network, value, shape)
        _import(scope, nodes, starts, shapes)
        for value in ends:
            _add_output(scope, value)
        _add_counts(session)
        cut_at = [network.inputs[x.name] for x in starts if x.name in network.inputs]
        order = dict.fromkeys(x.name or "" for x in (*starts, *given))
        network.inputs = {key: network.inputs[key] for key in order if key in network.inputs}
        if inputs or outputs:
            cuts.drop_unused_inputs(network, cut_at)
        return scope


def _values(graph: ir.Graph) -> dict[str, ir.Value]:
    results = (value for node in graph for value in node.outputs)
    everything = (*graph.initializers.values(), *graph.inputs, *results)
    return {value.name: value for value in everything if value.name}


def _inputs(graph: ir.Graph) -> list[ir.Value]:
    """Older files list their weights as inputs too."""
    return [value for value in graph.inputs if value.const_value is None]


def _needs_no_inference(
    value: ir.Value, shapes: Mapping[str, Sequence[int]], starts: Sequence[ir.Value]
) -> bool:
    """Whether a cut's type and shape are known without importing what comes before it."""
    axes = axes_of(value)
    is_fixed = axes is not None and all(isinstance(axis, int) for axis in axes) and not shapes
    is_given = value.name in shapes or ("" in shapes and len(starts) == 1)
    return value.producer() is None or (value.dtype is not None and (is_fixed or is_given))


def _needed(
    graph: ir.Graph, ends: Sequence[ir.Value], starts: Collection[ir.Value]
) -> tuple[list[ir.Node], set[ir.Value]]:
    """The nodes that compute `ends` from `starts`, and every value that those read."""
    nodes, used = [], set(ends)
    for node in reversed(graph):
        if any(value in used and value not in starts for value in node.outputs):
            nodes.append(node)
            used.update(operands_of(node))
    return nodes[::-1], used


def _add_input(network: Network, value: ir.Value, shape: Sequence[int]) -> Tensor:
    with naming(f"input {listed([value.name or ''])}"):
        if not isinstance(value.type, ir.TensorType):
            raise UnsupportedError("it is no plain tensor, and TOSA takes nothing else")
        info = TensorInfo(shape, data_type(numpy_type(value.type.dtype)))
    return cuts.add_input(network, value.name or "", info, None)


def _import(
    scope: Scope,
    nodes: Sequence[ir.Node],
    starts: Sequence[ir.Value],
    shapes: Mapping[str, Sequence[int]],
) -> None:
    """Import the nodes. A cut that is not yet an input becomes one once its type is inferred."""
    cut_at = {value: scope.values[value] for value in starts if value in scope.values}
    for node in nodes:
        import_nodes(scope, [node])
        for value in filter(starts.__contains__, node.outputs):
            if value not in cut_at:
                name, computed = value.name or "", _tensor(scope, value)
                if computed in scope.session.doubtful:
                    raise InputError(
                        f"the file does not give the type and shape of {listed([name])}, and what"
                        " computes it is not supported; declare them in the model's value_info"
                    )
                plain = TensorInfo(computed.shape, computed.info.dtype)
                cut_at[value] = cuts.add_input(scope.network, name, plain, shapes.get(name))
            scope.values[value] = cut_at[value]


def _tensor(scope: Scope, value: ir.Value) -> Tensor:
    held = scope.read(value)
    with naming(f"tensor {listed([value.name or ''])}"):
        if held is None or isinstance(held, TensorSequence):
            raise UnsupportedError("it is no plain tensor, and TOSA gives nothing else")
        return scope.tensor(held)


def _add_output(scope: Scope, value: ir.Value) -> None:
    tensor, name = _tensor(scope, value), value.name or ""
    if value.dtype and tensor not in scope.session.doubtful:
        declared, found = numpy_type(value.dtype), tensor.info.dtype.numpy
        require(declared == found, f"output {listed([name])} is declared {declared}, not {found}")
    cuts.add_output(scope.network, name, tensor)


def _add_counts(session: OnnxSession) -> None:
    """After the model's own outputs, one for each padded result says how many rows are real."""
    needed = session.root.needed() if session.padded else set()
    for rows, (name, count) in session.padded.items():
        if rows in needed:
            cuts.add_output(session.root, f"{name}:count", count)
            session.note(
                f"{listed([name])} is padded to {rows.shape[0]} rows with rows of -1, which later"
                f" operators see too; the added output {listed([f'{name}:count'])} counts the rest"
            )


def describe(data: bytes | memoryview, name: str = "") -> dict[str, Any]:
    """What an .onnx file holds, ready for JSON. It works for models that do not convert, too."""
    with naming(name):
        model = OnnxModel(data, name)
        nodes = [node for graph in model.numbers for node in graph]
        foreign = [node for node in nodes if node.op_identifier() not in model.functions]
        weights = [x.const_value for graph in model.numbers for x in graph.initializers.values()]
        return {
            "version": f"opset {model.opsets.get(STANDARD, 0)}",
            "inputs": list(map(_described, _inputs(model.graph))),
            "outputs": list(map(_described, model.graph.outputs)),
            "signatures": [],
            "subgraphs": len(model.numbers),
            "operator_counts": dict(Counter(map(type_of, nodes)).most_common()),
            "unmapped_operators": sorted(set(map(type_of, foreign)) - own_converters().keys()),
            "weight_bytes": sum(_stored_bytes(tensor) for tensor in weights if tensor is not None),
            "operators": [
                {
                    "type": type_of(node),
                    "inputs": [value.name for value in node.inputs if value is not None],
                    "outputs": [_described(value) for value in node.outputs if value.name],
                }
                for node in sorted(model.graph, key=model.positions.__getitem__)
            ],
        }


def _stored_bytes(tensor: ir.TensorProtocol) -> int:
    try:
        return int(tensor.nbytes)
    except (TypeError, ValueError, OverflowError):  # its type or shape is damaged
        return 0


def _described(value: ir.Value) -> dict[str, Any]:
    try:
        dtype = numpy_type(value.dtype).name if value.dtype else "?"
    except TosaLowerError:
        dtype = "?"
    shape = [size if size != "" else "?" for size in axes_of(value) or ()]
    return {"name": value.name or "", "dtype": dtype, "shape": shape}


def weight_files(data: bytes | memoryview, name: str) -> set[Path]:
    """The other files that the model `name` says hold its weights."""
    if not re.search(_LOCATION_KEY, data):  # a large model is then not parsed twice
        return set()
    graphs = OnnxModel(data, name).numbers
    tensors = [x.const_value for graph in graphs for x in graph.initializers.values()]
    tensors += [x.value for graph in graphs for node in graph for x in node.attributes.values()]
    return {Path(name).parent / x.location for x in tensors if isinstance(x, ir.ExternalTensor)}


def dynamic_inputs(
    data: bytes | memoryview, signature: str | None, cut_at: Sequence[str], shaped: Collection[str]
) -> list[DynamicInput]:
    """None takes a default that may be at fault: `import_model` asks for all but the batch."""
    return []
