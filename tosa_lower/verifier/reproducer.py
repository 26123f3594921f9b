"""A folder with one failing layer, its inputs and its right outputs, ready for a bug report."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_lower import __version__, serializer
from tosa_lower.api.arrays import save_npy, write_dump
from tosa_lower.files import StrPath, atomic_write
from tosa_lower.tosa_ir import Graph
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.excerpt import excerpt
from tosa_lower.verifier.pairing import LOCATION, Pairing
from tosa_lower.verifier.piece import Piece
from tosa_lower.verifier.report import FORMAT_VERSION, Report
from tosa_lower.verifier.survey import Fault
from tosa_lower.verifier.text import divergence_lines


def write_reproducer(folder: StrPath, pairing: Pairing, fault: Fault, report: Report) -> None:
    """A layer with state gets the inputs of every step up to the failing one, as a stack."""
    source, part, piece = pairing.source, pairing.part(fault.tap), Piece(pairing, fault.tap)
    part = part._replace(inputs=sorted({*part.inputs, *(tap.tensor for tap in piece.inputs)}))
    _write(Path(folder, "layer.tflite"), excerpt(source, part))
    serializer.write(_renumbered(piece.graph, part.operators), Path(folder, "layer.tosa"))
    command = ["tosa-lower", "verify", "layer.tflite", "layer.tosa", "--oracle", report.oracle]
    for position, tensor in enumerate(part.inputs):
        save_npy(Path(folder, f"input{position}.npy"), _stack([s[tensor] for s in fault.steps]))
        command += ["--input", f"input{position}.npy"]
    save_npy(Path(folder, "expected.npy"), fault.expected)
    save_npy(Path(folder, "actual.npy"), fault.actual)
    if report.against and len(fault.steps) == 1:
        write_dump(Path(folder, "dump"), {source.tensors[fault.tap.tensor].name: fault.actual})
        command += ["--against", "dump"]
    command += ["--tolerance", f"{report.tolerance:g}"] * fault.tap.info.dtype.is_float
    found = {"version": FORMAT_VERSION, "first_divergence": report.to_json()["first_divergence"]}
    _write(Path(folder, "divergence.json"), json.dumps(found, indent=2).encode())
    _write(Path(folder, "README.txt"), "\n".join(_explanation(report, command)).encode())


def _write(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)


def _stack(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)


def _renumbered(graph: Graph, kept: Sequence[int]) -> Graph:
    """Locations count the operators of the layer's own .tflite."""
    operators = []
    for op in graph.main.operators:
        found, location = LOCATION.match(op.location), ""
        if found and int(found[1]) in kept:
            location = f"operator {kept.index(int(found[1]))} {op.location[found.end() :]}"
        operators.append(replace(op, location=location))
    return Graph({**graph.blocks, "main": replace(graph.main, operators=operators)})


def _explanation(report: Report, command: list[str]) -> Iterator[str]:
    assert report.first_divergence is not None
    yield f"One layer of {Path(report.model).name!r}, written by tosa-lower {__version__}.\n"
    yield "layer.tflite   the source operator, with its weights"
    yield "layer.tosa     its TOSA operators, as the graph has them"
    yield "input*.npy     the inputs of both, in order"
    yield f"expected.npy   the output of the oracle ({report.oracle})"
    yield "actual.npy     the output that was found\n"
    yield f"To see the difference, run in this folder:\n\n  {shlex.join(command)}\n"
    yield from divergence_lines(report.first_divergence, report)
    yield ""
