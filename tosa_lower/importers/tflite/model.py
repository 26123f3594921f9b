"""A .tflite file as checked, plain records. Weights stay views of the file's bytes."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import MAX_RANK, Array, Shape
from tosa_lower.errors import ModelFileError, printable
from tosa_lower.importers.tflite.schema import enum_names, schema_class

ABSENT = -1  # the tensor index of an optional operand that is left out

# What the schema package is too old to name.
_NEWER_TYPES = {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"}
_NEWER_OPERATORS = {209: "STABLEHLO_CASE"}
_BUILTIN_CODE_FIELD, _EXTERNAL_BUFFER_FIELD = 10, 24

_EMPTY_TABLE = b"\x04\x00\x04\x00\x04\x00\x00\x00"


class SourceTensor(NamedTuple):
    name: str
    shape: Shape
    type: str
    buffer: Array | None
    is_variable: bool
    is_external: bool
    table: Any  # for quantization and sparsity, which are read when needed


class SourceOperator(NamedTuple):
    type: str  # the builtin's name, or a custom operator's code
    is_custom: bool
    inputs: Shape
    outputs: Shape
    table: Any


class Subgraph(NamedTuple):
    tensors: list[SourceTensor]
    inputs: Shape
    outputs: Shape
    operators: list[SourceOperator]


class Signature(NamedTuple):
    subgraph: int
    aliases: dict[str, int]


@contextmanager
def readable() -> Iterator[None]:
    """Turn the flatbuffer runtime's failures on a bad offset into our error."""
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise ModelFileError(
            "the file is truncated or damaged: an offset leads outside it"
        ) from None


def vector(table: Any, field: str) -> Array:
    """A vector of scalars as a view; an empty one if the field is absent."""
    found = getattr(table, f"{field}AsNumpy")()
    return np.empty(0, np.int32) if isinstance(found, int) else np.asarray(found)


def union(table: Any, name: str) -> Any:
    """The member of a union as the table `name`; with no member, a table of defaults."""
    accessor = schema_class(name)()
    accessor.Init(*((table.Bytes, table.Pos) if table else (_EMPTY_TABLE, 4)))
    return accessor


class Model:
    """The subgraphs and signatures of a file. Tensor names are unique within a subgraph."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        identifier = bytes(self.data[4:8])
        if identifier != b"TFL3":
            kind = "a TOSA graph, not" if identifier == b"TOSA" else "not"
            raise ModelFileError(f"this is {kind} a TFLite model (it lacks the identifier TFL3)")
        # Tables may share parts, so a small file could describe an enormous model.
        self._allowance = 4 * len(self.data) + (1 << 16)
        with readable():
            root = schema_class("Model").GetRootAs(self.data)
            if root.Version() != 3:
                raise ModelFileError(f"TFLite schema version {root.Version()} is not version 3")
            self._buffers = [self._buffer(t) for t in self._tables(root, "Buffers")]
            self._codes = [self._code(t) for t in self._tables(root, "OperatorCodes")]
            self.subgraphs = [self._subgraph(t) for t in self._tables(root, "Subgraphs")]
            self.signatures = dict(map(self._signature, self._tables(root, "SignatureDefs")))
        if not self.subgraphs:
            raise ModelFileError("the model has no subgraph")

    def subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self.subgraphs):
            raise ModelFileError(f"there is no subgraph {index}")
        return self.subgraphs[index]

    def outside(self, offset: int, size: int) -> Array:
        """Bytes that are stored behind the flatbuffer."""
        if offset + size > len(self.data):
            raise ModelFileError(f"the file is truncated: a buffer ends at byte {offset + size}")
        return np.frombuffer(self.data, np.uint8, size, offset)

    def _spend(self, amount: int) -> None:
        self._allowance -= amount
        if self._allowance < 0:
            raise ModelFileError("the file is truncated or damaged: it lists more than it holds")

    def _tables(self, table: Any, field: str) -> list[Any]:
        count = getattr(table, f"{field}Length")()
        self._spend(16 * count)
        return list(map(getattr(table, field), range(count)))

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _indices(self, table: Any, field: str, count: int, owner: str, least: int = 0) -> Shape:
        found = vector(table, field)
        self._spend(found.nbytes)
        indices: Shape = tuple(found.tolist())
        for index in indices:
            if not least <= index < count:
                raise ModelFileError(f"{owner} names tensor {index}, but there are {count}")
        return indices

    def _buffer(self, table: Any) -> Array | None:
        data = vector(table, "Data")
        if not data.size and (offset := table.Offset()) > 1:
            data = self.outside(offset, table.Size())
        return data if data.size else None

    def _code(self, table: Any) -> tuple[str, bool]:
        # The package's BuiltinCode() answers with the old field, which a writer may leave at 0.
        at = table._tab.Offset(_BUILTIN_CODE_FIELD)
        (new,) = struct.unpack_from("<i", self.data, table._tab.Pos + at) if at else (0,)
        code = max(new, table.DeprecatedBuiltinCode())
        name = enum_names("BuiltinOperator").get(code) or _NEWER_OPERATORS.get(code, f"#{code}")
        return (self._text(table.CustomCode()), True) if name == "CUSTOM" else (name, False)

    def _tensor(self, table: Any) -> SourceTensor:
        name, shape, buffer = self._text(table.Name()), vector(table, "Shape"), table.Buffer()
        if shape.size > MAX_RANK:
            raise ModelFileError(f'tensor "{printable(name)}" has rank {shape.size}')
        if buffer and buffer >= len(self._buffers):
            raise ModelFileError(f'tensor "{printable(name)}" names the missing buffer {buffer}')
        code = table.Type()
        external = table._tab.Offset(_EXTERNAL_BUFFER_FIELD)
        return SourceTensor(
            name,
            tuple(shape.tolist()),
            enum_names("TensorType").get(code) or _NEWER_TYPES.get(code, f"#{code}"),
            self._buffers[buffer] if buffer else None,
            table.IsVariable(),
            bool(external) and any(self.data[table._tab.Pos + external :][:4]),
            table,
        )

    def _subgraph(self, table: Any) -> Subgraph:
        tensors = [self._tensor(t) for t in self._tables(table, "Tensors")]
        count = len(tensors)
        inputs = self._indices(table, "Inputs", count, "the list of inputs")
        outputs = self._indices(table, "Outputs", count, "the list of outputs")
        operators = []
        for index, entry in enumerate(self._tables(table, "Operators")):
            owner, code = f"operator {index}", entry.OpcodeIndex()
            if code >= len(self._codes):
                raise ModelFileError(f"{owner} names the missing operator code {code}")
            reads = self._indices(entry, "Inputs", count, owner, ABSENT)
            writes = self._indices(entry, "Outputs", count, owner)
            name, is_custom = self._codes[code]
            operators.append(SourceOperator(name, is_custom, reads, writes, entry))
        return Subgraph(_uniquely_named(tensors, inputs + outputs), inputs, outputs, operators)

    def _signature(self, table: Any) -> tuple[str, Signature]:
        entries = self._tables(table, "Inputs") + self._tables(table, "Outputs")
        aliases = {self._text(entry.Name()): entry.TensorIndex() for entry in entries}
        return self._text(table.SignatureKey()), Signature(table.SubgraphIndex(), aliases)


def _uniquely_named(tensors: list[SourceTensor], first: Shape) -> list[SourceTensor]:
    """Tensors with no name, or with one that is taken, get their index as a suffix."""
    owners: dict[str, int] = {"": ABSENT}
    for index in (*first, *range(len(tensors))):
        owners.setdefault(tensors[index].name, index)
    for index, tensor in enumerate(tensors):
        name = tensor.name
        while owners.setdefault(name, index) != index:
            name = f"{name or 'tensor'}_{index}"
        if name != tensor.name:
            tensors[index] = tensor._replace(name=name)
    return tensors
