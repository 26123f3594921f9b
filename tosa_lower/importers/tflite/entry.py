"""Importing a whole model: choosing its graph, its inputs' shapes, and where to cut it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosa_lower.armnn_graph import Network, TensorInfo
from tosa_lower.errors import InputError, TosaLowerError, UnsupportedError, naming, printable
from tosa_lower.importers.tflite.model import Model, Signature, Subgraph
from tosa_lower.importers.tflite.operator import Converter, builtin
from tosa_lower.importers.tflite.scope import Scope, Session
from tosa_lower.importers.tflite.tensors import check_size, declare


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
        session = Session(model, converters or {}, lenient=bool(inputs or outputs))
        network, chosen = session.root, _signature(model, signature)
        scope = Scope(session, chosen.subgraph, network)
        subgraph = scope.subgraph
        if signature is None and len(model.signatures) > 1:
            scope.note(
                f"the model has the signatures {_listed(list(model.signatures))};"
                " this is its first graph, and --signature chooses another"
            )
        known = {k: i for k, i in chosen.aliases.items() if i < len(subgraph.tensors)}
        known |= {tensor.name: i for i, tensor in enumerate(subgraph.tensors)}
        starts = _find(inputs, known)
        scope.given.update(starts)
        _add_inputs(scope, list(dict.fromkeys([*starts, *subgraph.inputs])), shapes or {}, known)
        scope.run()
        _add_updates(scope)
        _add_outputs(scope, _find(outputs, known) or subgraph.outputs)
        if session.lenient:
            needed = network.needed() | {scope.values[index] for index in starts}
            network.inputs = {k: tensor for k, tensor in network.inputs.items() if tensor in needed}
        return network


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{printable(name)}"' for name in names) or "none"


def _signature(model: Model, key: str | None) -> Signature:
    if key is None:
        return next((s for s in model.signatures.values() if s.subgraph == 0), Signature(0, {}))
    if key not in model.signatures:
        raise InputError(
            f"there is no signature {_listed([key])}; the model has {_listed([*model.signatures])}"
        )
    return model.signatures[key]


def _find(names: Sequence[str], known: Mapping[str, int]) -> list[int]:
    """The tensors of these names. An entry that is no name may be a list with commas."""
    found = []
    for entry in [names] if isinstance(names, str) else names:
        for name in [entry] if entry in known else entry.split(","):
            if name not in known:
                from difflib import get_close_matches

                near = get_close_matches(name, known)
                advice = f"; did you mean {_listed(near)}?" if near else ""
                raise InputError(f"there is no tensor {_listed([name])}{advice}")
            found.append(known[name])
    return found


def _add_inputs(
    scope: Scope, indices: list[int], shapes: Mapping[str, Sequence[int]], known: Mapping[str, int]
) -> None:
    tensors = scope.subgraph.tensors
    wanted = {}
    for name, shape in shapes.items():
        sole = not name and (len(indices) == 1 or len(scope.given) == 1)
        index = indices[0] if sole else known.get(name)
        if index not in indices:
            names = _listed([tensors[i].name for i in indices])
            raise InputError(f"a shape is given for {_listed([name])}, but the inputs are {names}")
        wanted[index] = tuple(shape)
    for index in indices:
        name, info = tensors[index].name, _boundary(scope, index)
        shape = wanted.get(index, info.shape)
        if index in wanted and (min(shape, default=1) < 1 or 0 < info.rank != len(shape)):
            raise InputError(
                f"input {_listed([name])} needs {info.rank} positive dimensions, not {list(shape)}"
            )
        info = info.with_shape(shape)
        check_size(info)
        scope.values[index] = scope.network.input(name, info)


def _boundary(scope: Scope, index: int) -> TensorInfo:
    tensor = scope.subgraph.tensors[index]
    if tensor.type == "COMPLEX64":
        raise UnsupportedError(f"{_listed([tensor.name])} is complex, and no TOSA tensor is")
    return scope.declared(index).info


def _add_updates(scope: Scope) -> None:
    """Variable tensors and resource variables keep what they hold at the end."""
    for state, value in scope.final_states():
        if value not in scope.session.doubtful or value.shape == state.shape:
            scope.network.update(state, value)


def _add_outputs(scope: Scope, indices: Sequence[int]) -> None:
    network = scope.network
    for index in indices:
        name, tensor = scope.subgraph.tensors[index].name, scope.read(index)
        if tensor not in scope.session.doubtful:
            _boundary(scope, index)
        while name in network.inputs or name in network.outputs or name in network.states:
            name += ":output"
        network.output(name, tensor)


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
        unmapped = {op.type for op in everything if op.is_custom or not builtin(op.type)}
        return {
            "inputs": [_described(main, index) for index in main.inputs],
            "outputs": [_described(main, index) for index in main.outputs],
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
