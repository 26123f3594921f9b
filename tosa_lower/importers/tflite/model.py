"""A .tflite file as checked, plain records. Weights stay views of the file's bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph.tensor_info import MAX_RANK, Array, Shape
from tosa_lower.errors import ModelFileError, UnsupportedError, printable
from tosa_lower.flatbuffer import Buffer, Table
from tosa_lower.importers.tflite.schema import IDENTIFIER, NEWEST_VERSIONS, SCHEMA

ABSENT = -1  # the tensor index of an optional operand that is left out
NEWER = "is newer than the TFLite schema that tosa-lower knows"

_COMPRESSION = "COMPRESSION_METADATA"  # TFLite Micro's: buffers then hold indices into tables

#: The names in an enumeration or union of the schema, by code.
enum_names = SCHEMA.members


class SourceTensor(NamedTuple):
    name: str
    shape: Shape
    type: str
    buffer: Array | None
    is_variable: bool
    table: Table  # for quantization, sparsity and the like, which are read when needed


class SourceOperator(NamedTuple):
    type: str  # the builtin's name, or a custom operator's code
    is_custom: bool
    inputs: Shape
    outputs: Shape
    table: Table

    def options(self) -> Table | None:
        options: Table | None = self.table.builtin_options or self.table.builtin_options2
        return options

    def unknown_option(self) -> str:
        """Names an option that a later schema has added, if the operator has one."""
        options = self.options()
        unknown = options and (options.unknown_field() or options.unknown_value())
        return unknown or self.table.unknown_value()


class Subgraph(NamedTuple):
    tensors: list[SourceTensor]
    inputs: Shape
    outputs: Shape
    operators: list[SourceOperator]


class SourceSignature(NamedTuple):
    """A subgraph, and further names for its tensors. An input and an output may share one."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Model:
    """The subgraphs and signatures of a file. Tensor names are unique within a subgraph."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        identifier = bytes(self.data[4:8])
        if identifier != IDENTIFIER:
            kind = "a TOSA graph, not" if identifier == b"TOSA" else "not"
            raise ModelFileError(f"this is {kind} a TFLite model (it lacks the identifier TFL3)")
        #: Fields from a newer schema that were ignored, since they need not change a result.
        self.warnings: dict[str, None] = {}
        self._file = Buffer(self.data, errors="replace")
        (root,) = self._noting([SCHEMA.root("Model", self._file)])
        if root.version != 3:
            raise ModelFileError(f"TFLite schema version {root.version} is not version 3")
        self._buffers = [self._buffer(table) for table in self._noting(root.buffers)]
        self._codes = [self._code(table) for table in self._noting(root.operator_codes)]
        self.subgraphs = [self._subgraph(table) for table in self._noting(root.subgraphs)]
        self.signatures = dict(map(self._signature, self._noting(root.signature_defs)))
        self._metadata = {table.name for table in self._noting(root.metadata)}
        if not self.subgraphs:
            raise ModelFileError("the model has no subgraph")
        self._file.stop_counting()

    def subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self.subgraphs):
            raise ModelFileError(f"there is no subgraph {index}")
        return self.subgraphs[index]

    def outside(self, offset: int, size: int) -> Array:
        """Bytes that are stored behind the flatbuffer."""
        if offset + size > len(self.data):
            raise ModelFileError(f"the file is truncated: a buffer ends at byte {offset + size}")
        return np.frombuffer(self.data, np.uint8, size, offset)

    def require_plain_weights(self) -> None:
        if _COMPRESSION in self._metadata:
            raise UnsupportedError(
                f"its weights are compressed for TFLite Micro ({_COMPRESSION});"
                " convert the .tflite that the compression tool was given"
            )

    def _noting(self, tables: Sequence[Table]) -> Sequence[Table]:
        for table in tables:
            if field := table.unknown_field():
                self.warnings[f"{field} {NEWER}, and is ignored; run `tosa-lower verify`"] = None
        return tables

    def _buffer(self, table: Table) -> Array | None:
        data: Array = table.data
        if not data.size and (offset := table.offset) > 1:
            data = self.outside(offset, table.size)
        return data if data.size else None

    def _code(self, table: Table) -> tuple[str, bool]:
        # Old writers set only the second field, and some new ones only the first.
        code = max(table.builtin_code, table.deprecated_builtin_code)
        name = enum_names("BuiltinOperator").get(code)
        if name is None:
            return f"#{code}", False
        if name == "CUSTOM":
            return table.custom_code, True
        if table.version > (newest := NEWEST_VERSIONS.get(name, 1)):
            warning = (
                f"version {table.version} of {name} is newer than tosa-lower knows, and is"
                f" converted as version {newest}; run `tosa-lower verify`"
            )
            self.warnings[warning] = None
        return name, False

    def _tensor(self, table: Table) -> SourceTensor:
        name, shape, buffer, code = table.name, table.shape, table.buffer, table.type
        if len(shape) > MAX_RANK:
            raise ModelFileError(f'tensor "{printable(name)}" has rank {len(shape)}')
        if buffer and buffer >= len(self._buffers):
            raise ModelFileError(f'tensor "{printable(name)}" names the missing buffer {buffer}')
        self._file.spend(len(name))  # a name that many share is copied to make each unique
        type_name = enum_names("TensorType").get(code) or f"#{code}"
        data = self._buffers[buffer] if buffer else None
        return SourceTensor(name, shape, type_name, data, table.is_variable, table)

    def _subgraph(self, table: Table) -> Subgraph:
        tensors = [self._tensor(entry) for entry in self._noting(table.tensors)]
        count = len(tensors)
        inputs = _checked(table.inputs, count, "the list of inputs")
        outputs = _checked(table.outputs, count, "the list of outputs")
        operators = []
        for index, entry in enumerate(self._noting(table.operators)):
            owner, code = f"operator {index}", entry.opcode_index
            if code >= len(self._codes):
                raise ModelFileError(f"{owner} names the missing operator code {code}")
            reads = _checked(entry.inputs, count, owner, ABSENT)
            writes = _checked(entry.outputs, count, owner)
            name, is_custom = self._codes[code]
            operators.append(SourceOperator(name, is_custom, reads, writes, entry))
        return Subgraph(_uniquely_named(tensors, inputs + outputs), inputs, outputs, operators)

    def _signature(self, table: Table) -> tuple[str, SourceSignature]:
        inputs, outputs = (
            {entry.name: entry.tensor_index for entry in self._noting(entries)}
            for entries in (table.inputs, table.outputs)
        )
        return table.signature_key, SourceSignature(table.subgraph_index, inputs, outputs)


def _checked(indices: Shape, count: int, owner: str, least: int = 0) -> Shape:
    for index in indices:
        if not least <= index < count:
            raise ModelFileError(f"{owner} names tensor {index}, but there are {count}")
    return indices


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
