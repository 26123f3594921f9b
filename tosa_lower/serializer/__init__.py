"""Reading and writing TOSA 1.0 flatbuffers, and writing MLIR."""

import os
from collections.abc import Iterator
from typing import Literal, get_args

from tosa_lower.errors import InputError
from tosa_lower.files import StrPath, read_file, write_chunks
from tosa_lower.serializer.writer import chunks
from tosa_lower.tosa_ir import Graph, Limits, Target, check
from tosa_lower.tosa_ir.graph import HasGraph, graph_of

__all__ = ["from_bytes", "read", "to_bytes", "to_mlir", "write"]

FileFormat = Literal["tosa", "mlir", "mlir-generic"]


def to_bytes(graph: Graph | HasGraph) -> bytes:
    """The bytes of a .tosa file. The same graph always gives the same bytes.

    Data or attributes that the file would change raise InvalidGraphError. So does any broken rule
    in what `convert` returned; a plain Graph may be invalid on purpose.
    """
    return b"".join(file_chunks(graph, "tosa"))


def to_mlir(graph: Graph | HasGraph, *, generic: bool = False) -> str:
    """A valid graph in MLIR's TOSA dialect: in its usual syntax, or in the `generic` one."""
    return b"".join(file_chunks(graph, "mlir-generic" if generic else "mlir")).decode()


def write(graph: Graph | HasGraph, path: StrPath, *, format: FileFormat | None = None) -> None:
    """Write a graph atomically, without gathering the constants in memory.

    `format` is "tosa", "mlir" or "mlir-generic". Without it, a name that ends in .mlir gets MLIR.
    """
    write_chunks(path, file_chunks(graph, format or format_for(path)))


def format_for(path: StrPath) -> FileFormat:
    return "mlir" if os.fspath(path).lower().endswith(".mlir") else "tosa"


def file_chunks(source: Graph | HasGraph, format: FileFormat) -> Iterator[bytes | memoryview]:
    if format not in get_args(FileFormat):
        raise InputError(f"format must be one of {', '.join(get_args(FileFormat))}, not {format!r}")
    graph = graph_of(source)
    if graph is not source or format != "tosa":  # it may have been edited since it was checked
        check(graph, Target(level="none")).raise_if_invalid()
    if format == "tosa":
        return chunks(graph)
    from tosa_lower.serializer.mlir import mlir_chunks

    return mlir_chunks(graph, generic=format == "mlir-generic")


def from_bytes(
    data: bytes | bytearray | memoryview, name: str = "the graph", limits: Limits | None = None
) -> Graph:
    """Read a graph, for `check` to judge. Constants are read-only views of `data`.

    Raises ModelFileError for a damaged file, InvalidGraphError for undefined names and cycles,
    UnsupportedError for what TOSA 1.0 lacks, and LimitError. Messages begin with `name`.
    """
    from tosa_lower.serializer.reader import read_graph  # `convert` never needs it

    return read_graph(memoryview(data).toreadonly().cast("B"), name, limits or Limits())


def read(path: StrPath, limits: Limits | None = None) -> Graph:
    """`from_bytes` of a file."""
    return from_bytes(read_file(path), str(path), limits)
