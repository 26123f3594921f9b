"""`partition`: from a model or a graph to parts for a target and for its host."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tosa_lower import passes, serializer
from tosa_lower.api.conversion import Converted, convert
from tosa_lower.api.manifest import StoredPartition
from tosa_lower.api.parts import Partition
from tosa_lower.arithmetic import MICRO
from tosa_lower.armnn_graph import Network
from tosa_lower.errors import InputError, naming
from tosa_lower.files import StrPath, read_file
from tosa_lower.importers.formats import recognized
from tosa_lower.partitioning.copying import copied_graph
from tosa_lower.partitioning.layers import SourceLayers
from tosa_lower.partitioning.refused import refused_operators
from tosa_lower.partitioning.splitting import split
from tosa_lower.reference_runner.schedule import has_dynamic_operand
from tosa_lower.serializer.schema import IDENTIFIER
from tosa_lower.tosa_ir import Graph, Limits, Operator, Target, check, resolve_shapes
from tosa_lower.tosa_ir.edit import called_blocks
from tosa_lower.tosa_mappings.alternatives.driver import fit_to_target
from tosa_lower.tosa_mappings.driver import Lowering

_TIDYING = (passes.remove_dead_operators, passes.merge_duplicate_constants)


def partition(
    source: Network | Converted | Graph | StrPath | bytes,
    target: Target | str,
    *,
    rewrite: bool = True,
    shapes: Mapping[str, Sequence[int]] | None = None,
    limits: Limits | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Partition:
    """Split a model or a TOSA graph into the fewest parts for `target`, and parts for its host.

    A model is converted for the target, with `shapes` and with any other `options` of `convert`.
    For a graph, `shapes` fills in its unknown dimensions, and `limits` apply to reading its file.
    With `rewrite`, an operator that the target refuses takes an exact form that it accepts, if
    that keeps its layer on the target. `source` is not changed.
    """
    target, notes = Target.parse(target), tuple[str, ...]()
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    given = _graph_in(source, name, limits)
    if given is None:
        assert not isinstance(source, Graph | Converted)
        converted = convert(
            source, target=target, shapes=shapes, host=True, progress=progress, **options
        )
        graph, notes = converted.graph, converted.notes
        if any(array.any() for array in converted.initial_state.values()):
            notes += (
                "the state's first values are not all zero, and the folder does not hold them; "
                "leave out --state io to keep them",
            )
    else:
        with naming(name):
            if options:
                raise InputError(
                    f"{min(options)} applies only to a model, and this is a TOSA graph"
                )
            graph = _sized_copy(given, dict(shapes or {}))
    description = graph.current_description()
    if rewrite and target.is_selective:
        _rewrite(graph, Lowering(MICRO, target, optimize=options.get("optimize", True)))
    return Partition(StoredPartition(split(graph, target), target.name, description), notes)


def _is_graph_file(name: str, data: bytes | bytearray | memoryview) -> bool:
    return data[4:8] == IDENTIFIER or (name.endswith(".tosa") and not recognized(bytes(data[:64])))


def _graph_in(source: object, name: str, limits: Limits | None) -> Graph | None:
    if isinstance(source, Graph | Converted):
        return source.graph if isinstance(source, Converted) else source
    data = read_file(name) if name else source
    if isinstance(data, bytes | bytearray | memoryview) and _is_graph_file(name, data):
        return serializer.from_bytes(data, name or "the graph", limits)
    return None


def _sized_copy(graph: Graph, shapes: dict[str, Sequence[int]]) -> Graph:
    if "main" in graph.blocks:
        inputs = graph.main.inputs
        if "" in shapes and len(inputs) == 1:
            shapes[inputs[0].name] = shapes.pop("")
        if shapes or not any(-1 in value.shape for value in inputs):
            graph = resolve_shapes(graph, shapes)
    check(graph, Target(level="none")).raise_if_invalid()
    return copied_graph(graph)


def _rewrite(graph: Graph, lowering: Lowering) -> None:
    """A trial finds the layers that go to the host all the same, and those keep their form."""
    trial = copied_graph(graph)
    originals = dict(zip(trial.main.operators, graph.main.operators, strict=True))
    if not fit_to_target(trial, lowering, _dynamic(trial)):
        return
    passes.optimize(trial, [passes.remove_dead_operators])
    refused = refused_operators(trial, lowering.target)
    staying = {originals[x]: reason for x, reason in refused.items() if x in originals}
    on_host = SourceLayers(graph.main).with_the_rest(staying)
    nested = (x for block in called_blocks(on_host, graph.blocks).values() for x in block.operators)
    if fit_to_target(graph, lowering, {*on_host, *nested, *_dynamic(graph)}):
        passes.optimize(graph, _TIDYING)


def _dynamic(graph: Graph) -> set[Operator]:
    """The exact forms need the values of zero points and shifts."""
    return {x for block in graph.blocks.values() for x in block.operators if has_dynamic_operand(x)}
