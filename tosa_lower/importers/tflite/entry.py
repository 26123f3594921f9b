"""Importing a whole model: choosing its graph, its inputs' shapes, and where to cut it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import Network, TensorInfo
from tosa_lower.errors import InputError, TosaLowerError, UnsupportedError, naming
from tosa_lower.importers import cuts
from tosa_lower.importers.cuts import listed
from tosa_lower.importers.tflite.dynamic import dynamic_inputs as dynamic_inputs
from tosa_lower.importers.tflite.model import Model, SourceSignature, Subgraph
from tosa_lower.importers.tflite.operator import Converter, builtin, own_converter
from tosa_lower.importers.tflite.scope import ModelSession, SubgraphScope
from tosa_lower.importers.tflite.tensors import declare, is_packed
from tosa_lower.importers.tflite.walk import import_operators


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
    """The network in the bytes of a .tflite file, which messages call `name`.

    `shapes` replaces the shapes of inputs by name; the name "" means the only input. `inputs` and
    `outputs` cut the network at named tensors. `converters` imports further operators.
    """
    with naming(name), np.errstate(all="ignore"):
        model = Model(data)
        model.require_plain_weights()
        session = ModelSession(model, converters or {}, is_cut=bool(inputs or outputs))
        network, chosen = session.root, _signature(model, signature)
        network.notes += model.warnings
        scope = SubgraphScope(session, chosen.subgraph, network)
        if signature is None and len(model.signatures) > 1:
            scope.note(
                f"the model has the signatures {listed(model.signatures)};"
                " this is its first graph, and --signature chooses another"
            )
        as_input = _names(scope.subgraph, chosen.outputs | chosen.inputs)
        starts = cuts.find_tensors(inputs, as_input)
        scope.given.update(starts)
        _add_inputs(scope, [*starts, *scope.subgraph.inputs], shapes or {}, as_input)
        import_operators(scope)
        _add_updates(scope)
        ends = cuts.find_tensors(outputs, _names(scope.subgraph, chosen.inputs | chosen.outputs))
        _add_outputs(scope, ends or scope.subgraph.outputs, chosen.outputs)
        _name_inputs(scope, chosen.inputs)
        if session.is_cut:
            cuts.drop_unused_inputs(network, [scope.values[index] for index in starts])
        return network


def is_builtin(operator: str) -> bool:
    return builtin(operator) is not None


def _signature(model: Model, key: str | None) -> SourceSignature:
    if key is None:
        first = (signature for signature in model.signatures.values() if signature.subgraph == 0)
        return next(first, SourceSignature(0, {}, {}))
    if key not in model.signatures:
        raise InputError(
            f"there is no signature {listed([key])}; the model has {listed(model.signatures)}"
        )
    return model.signatures[key]


def _names(subgraph: Subgraph, aliases: Mapping[str, int]) -> dict[str, int]:
    """The tensor that each name refers to. A tensor's own name wins over a signature's."""
    valid = {name: index for name, index in aliases.items() if index < len(subgraph.tensors)}
    return valid | {tensor.name: index for index, tensor in enumerate(subgraph.tensors)}


def _add_inputs(
    scope: SubgraphScope,
    indices: list[int],
    shapes: Mapping[str, Sequence[int]],
    known: Mapping[str, int],
) -> None:
    names = {index: scope.subgraph.tensors[index].name for index in indices}
    wanted = cuts.given_shapes(shapes, names, known, scope.given)
    for index, name in names.items():
        info = _boundary(scope, index)
        scope.values[index] = cuts.add_input(scope.network, name, info, wanted.get(index))


def _boundary(scope: SubgraphScope, index: int) -> TensorInfo:
    tensor = scope.subgraph.tensors[index]
    if tensor.type == "COMPLEX64":
        raise UnsupportedError(f"{listed([tensor.name])} is complex, and no TOSA tensor is")
    if is_packed(tensor) and tensor.buffer is None:
        raise UnsupportedError(
            f"{listed([tensor.name])} is {tensor.type}, which can only be an inner tensor;"
            " cut the model at another with --inputs or --outputs"
        )
    return scope.declared(index).info


def _add_updates(scope: SubgraphScope) -> None:
    """Variable tensors and resource variables keep what they hold at the end."""
    for state, value in scope.final_states():
        if value not in scope.session.doubtful or value.shape == state.shape:
            scope.network.update(state, value)


def _add_outputs(
    scope: SubgraphScope, indices: Sequence[int], signature: Mapping[str, int]
) -> None:
    aliases: dict[int, list[str]] = {}  # a tensor can be several outputs
    for alias, index in signature.items():
        aliases.setdefault(index, []).append(alias)
    for index in indices:
        name, tensor = scope.subgraph.tensors[index].name, scope.read(index)
        if tensor not in scope.session.doubtful:
            _boundary(scope, index)
        name = cuts.add_output(scope.network, name, tensor)
        if aliases.get(index):
            scope.network.signature_names[name] = aliases[index].pop(0)


def _name_inputs(scope: SubgraphScope, signature: Mapping[str, int]) -> None:
    network, tensors = scope.network, scope.subgraph.tensors
    for alias, index in signature.items():
        if index < len(tensors) and tensors[index].name in network.inputs:
            network.signature_names.setdefault(tensors[index].name, alias)


def describe(data: bytes | memoryview, name: str = "") -> dict[str, Any]:
    """What a .tflite file holds, ready for JSON. It works for models that do not convert, too."""
    with naming(name):
        model = Model(data)
        main = model.subgraphs[0]
        everything = [op for subgraph in model.subgraphs for op in subgraph.operators]
        buffers = {
            id(tensor.buffer): tensor.buffer.size
            for subgraph in model.subgraphs
            for tensor in subgraph.tensors
            if tensor.buffer is not None
        }
        unmapped = {op.type for op in everything if not own_converter(op)}
        signature = _signature(model, None)
        return {
            "inputs": _described_boundary(main, main.inputs, signature.inputs),
            "outputs": _described_boundary(main, main.outputs, signature.outputs),
            "signatures": list(model.signatures),
            "subgraphs": len(model.subgraphs),
            "operator_counts": dict(Counter(op.type for op in everything).most_common()),
            "unmapped_operators": sorted(unmapped),
            "weight_bytes": sum(buffers.values()),
            "operators": [
                {
                    "type": op.type,
                    "inputs": [main.tensors[i].name for i in op.inputs if i >= 0],
                    "outputs": [_described(main, i) for i in op.outputs],
                }
                for op in main.operators
            ],
        }


def _described_boundary(
    subgraph: Subgraph, indices: Sequence[int], signature: Mapping[str, int]
) -> list[dict[str, Any]]:
    aliases = {index: {"signature_name": alias} for alias, index in signature.items()}
    return [_described(subgraph, index) | aliases.get(index, {}) for index in indices]


def _described(subgraph: Subgraph, index: int) -> dict[str, Any]:
    tensor = subgraph.tensors[index]
    entry: dict[str, Any] = {
        "name": tensor.name,
        "dtype": tensor.type.lower(),
        "shape": list(tensor.shape),
    }
    try:
        info = declare(subgraph, index).info
    except TosaLowerError:
        return entry
    return entry | ({"scale": info.scale, "zero_point": info.offset} if info.is_quantized else {})
