"""Reading and writing TOSA 1.0 flatbuffers."""

from tosa_lower.files import StrPath, read_file, write_chunks
from tosa_lower.serializer.writer import chunks
from tosa_lower.tosa_ir import Graph, Limits

__all__ = ["from_bytes", "read", "to_bytes", "write"]


def to_bytes(graph: Graph) -> bytes:
    """The bytes of a .tosa file. The same graph always gives the same bytes."""
    return b"".join(chunks(graph))


def write(graph: Graph, path: StrPath) -> None:
    """Write `to_bytes(graph)` atomically, without gathering the constants in memory."""
    write_chunks(path, chunks(graph))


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
