"""A folder with one failing layer, its inputs and its right outputs, ready for a bug report."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_lower import __version__, provenance, serializer
from tosa_lower.api.arrays import save_npy, write_dump
from tosa_lower.files import StrPath, atomic_write
from tosa_lower.tosa_ir import Graph
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.compare.layer_graph import LayerGraph
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.report.text import divergence_lines
from tosa_lower.verifier.results import FORMAT_VERSION, VerifyResults


def write_reproducer(
    folder: StrPath, pairing: Pairing, fault: Fault, report: VerifyResults
) -> None:
    """A layer with state gets the inputs of every step up to the failing one, as a stack."""
    source, part, layer = pairing.source, pairing.part(fault.tap), LayerGraph(pairing, fault.tap)
    part = part._replace(inputs=sorted({*part.inputs, *(tap.tensor for tap in layer.inputs)}))
    model = f"layer{source.suffix}"
    _write(Path(folder, model), source.excerpt(part))
    serializer.write(_renumbered(layer.graph, part.operators), Path(folder, "layer.tosa"))
    command = ["tosa-lower", "verify", model, "layer.tosa", "--oracle", _oracle_of(report)]
    if not source.coded.keys().isdisjoint((*part.inputs, *part.outputs)):
        command += ["--io", "integer"]
    for position, tensor in enumerate(part.inputs):
        save_npy(Path(folder, f"input{position}.npy"), _stack([s[tensor] for s in fault.steps]))
        command += ["--input", f"input{position}.npy"]
    save_npy(Path(folder, "expected.npy"), fault.expected)
    save_npy(Path(folder, "actual.npy"), fault.actual)
    if report.against and len(fault.steps) == 1:
        write_dump(Path(folder, "dump"), {source.tensors[fault.tap.tensor].name: fault.actual})
        command += ["--against", "dump"]
    if fault.tap.info.dtype.is_float:
        command += ["--tolerance", f"{report.tolerance:g}"]
    found = {"version": FORMAT_VERSION, "first_divergence": report.to_json()["first_divergence"]}
    _write(Path(folder, "divergence.json"), json.dumps(found, indent=2).encode())
    _write(Path(folder, "README.txt"), "\n".join(_explanation(report, model, command)).encode())


def _oracle_of(report: VerifyResults) -> str:
    assert report.first_divergence is not None
    return report.oracle_of(report.first_divergence.operator)


def _write(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)


def _stack(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)


def _renumbered(graph: Graph, kept: Sequence[int]) -> Graph:
    """Locations count the operators of the layer's own model."""
    operators = []
    for op in graph.main.operators:
        origins = [
            str(origin._replace(number=kept.index(origin.number)))
            for origin in provenance.parse(op.location)
            if origin.role == "operator" and origin.number in kept
        ]
        operators.append(replace(op, location=provenance.merged(*origins)))
    return Graph({**graph.blocks, "main": replace(graph.main, operators=operators)})


def _explanation(report: VerifyResults, model: str, command: list[str]) -> Iterator[str]:
    assert report.first_divergence is not None
    yield f"One layer of {Path(report.model).name!r}, written by tosa-lower {__version__}.\n"
    yield f"{model:<14} the source operator, with its weights"
    yield "layer.tosa     its TOSA operators, as the graph has them"
    yield "input*.npy     the inputs of both, in order"
    yield f"expected.npy   the output of the oracle ({_oracle_of(report)})"
    yield "actual.npy     the output that was found\n"
    yield f"To see the difference, run in this folder:\n\n  {shlex.join(command)}\n"
    yield from divergence_lines(report.first_divergence, report)
    yield ""
