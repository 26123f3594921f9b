"""A .tflite file as the objects of LiteRT's schema, which can be changed and packed again.

The importer has its own reader, so a field that it misreads is not misread here too.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.errors import ModelFileError, import_extra
from tosa_lower.tosa_ir.types import Array

ABSENT = -1  # the tensor index of an optional operand that is left out


@cache
def schema() -> Any:
    """The schema's object API, which comes with either oracle."""
    if not find_spec("ai_edge_litert") and find_spec("tflite_micro"):
        return import_extra("tflite_micro.python.tflite_micro.runtime", "micro").schema_fb
    return import_extra("ai_edge_litert.schema_py_generated", "litert")


@cache
def _names(enumeration: str) -> dict[int, str]:
    members = vars(getattr(schema(), enumeration))
    return {value: name for name, value in members.items() if name.isupper()}


class FileTensor(NamedTuple):
    name: str
    data: Array | None
    table: Any  # a TensorT

    @property
    def type(self) -> str:
        return _names("TensorType").get(self.table.type, "")

    @property
    def shape(self) -> tuple[int, ...]:
        """A dimension that is unknown, and has no default, is taken as 1."""
        return tuple(abs(size) for size in integers(self.table.shape))

    @property
    def scales(self) -> tuple[float, ...]:
        quantization = self.table.quantization
        return integers(quantization.scale) if quantization else ()

    @property
    def zero_points(self) -> tuple[int, ...]:
        return integers(self.table.quantization.zeroPoint) if self.scales else ()

    def codes(self) -> Array:
        """The stored integers, unpacked if they are narrower than a byte."""
        assert self.data is not None
        count = prod(self.shape)
        if bits := {"INT4": 4, "INT2": 2}.get(self.type):
            fields = np.unpackbits(self.data, bitorder="little")[: count * bits].reshape(-1, bits)
            places = 1 << np.arange(bits)
            places[-1] *= -1  # the sign
            return np.asarray(fields @ places).reshape(self.shape)
        stored = np.frombuffer(self.data, self.type.lower(), count)
        return stored.astype(np.int64).reshape(self.shape)


class FileOperator(NamedTuple):
    type: str  # the builtin's name, or a custom operator's code
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    table: Any  # an OperatorT
    code: Any  # an OperatorCodeT

    @property
    def options(self) -> Any:
        return self.table.builtinOptions or self.table.builtinOptions2

    def subgraph_fields(self) -> dict[str, Any]:
        """The options that hold a subgraph's index, or a list of them."""
        fields = vars(self.options) if self.options else {}
        return {k: v for k, v in fields.items() if "SubgraphInd" in k and v is not None}

    def called_subgraphs(self) -> list[int]:
        return [i for field in self.subgraph_fields().values() for i in integers(field)]


class FileSubgraph(NamedTuple):
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def integers(field: Any) -> tuple[int, ...]:
    """A field that is absent, one number or a vector."""
    return () if field is None else tuple(np.atleast_1d(field).tolist())


def new_operator(name: str, operands: Sequence[int], result: int) -> FileOperator:
    """A builtin with no options."""
    number = getattr(schema().BuiltinOperator, name)
    code = schema().OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number)
    return FileOperator(name, False, tuple(operands), (result,), schema().OperatorT(), code)


@contextmanager
def _reading() -> Iterator[None]:
    """The generated code checks nothing, and fails on a bad offset in whatever way it may."""
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise ModelFileError(
            "the file is truncated or damaged: an offset leads outside it"
        ) from None


class TfliteFile:
    """`names` has the names of each subgraph's tensors, made unique as conversions have them."""

    def __init__(self, data: bytes | memoryview, names: Sequence[Sequence[str]]) -> None:
        self._data, self._names = data, names
        self._root = schema().Model.GetRootAs(data)
        self._subgraphs: dict[int, FileSubgraph] = {}

    def signature_subgraph(self, key: str) -> int:
        with _reading():
            signatures = map(self._root.SignatureDefs, range(self._root.SignatureDefsLength()))
            found = {_text(s.SignatureKey()): int(s.SubgraphIndex()) for s in signatures}
        return found[key]

    def subgraph(self, index: int) -> FileSubgraph:
        if not 0 <= index < len(self._names):
            raise ModelFileError(f"there is no subgraph {index}")
        if index not in self._subgraphs:
            with _reading():
                table = schema().SubGraphT.InitFromObj(self._root.Subgraphs(index))
                named = zip(self._names[index], table.tensors or (), strict=True)
                self._subgraphs[index] = FileSubgraph(
                    [FileTensor(name, self._buffer(t.buffer), t) for name, t in named],
                    [self._operator(operator) for operator in table.operators or ()],
                    integers(table.inputs),
                    integers(table.outputs),
                )
        return self._subgraphs[index]

    def with_called(
        self, subgraph: FileSubgraph, operators: Sequence[FileOperator]
    ) -> Iterator[tuple[FileSubgraph, FileOperator]]:
        """These operators, and those of every subgraph that they call, directly or not."""
        pending, visited = [(subgraph, op) for op in operators], set[int]()
        while pending:
            yield (found := pending.pop())
            for index in set(found[1].called_subgraphs()) - visited:
                visited.add(index)
                called = self.subgraph(index)
                pending += [(called, op) for op in called.operators]

    def _buffer(self, index: int) -> Array | None:
        if not index:
            return None
        buffer = self._root.Buffers(index)
        if buffer.DataLength():
            return np.asarray(buffer.DataAsNumpy())
        if buffer.Offset() > 1 and buffer.Size():  # it is stored behind the flatbuffer
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return None

    def _operator(self, table: Any) -> FileOperator:
        code = schema().OperatorCodeT.InitFromObj(self._root.OperatorCodes(table.opcodeIndex))
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        name = _names("BuiltinOperator").get(number, f"#{number}")
        is_custom = name == "CUSTOM"
        name = _text(code.customCode) if is_custom else name
        inputs, outputs = integers(table.inputs), integers(table.outputs)
        return FileOperator(name, is_custom, inputs, outputs, table, code)


def _text(raw: bytes | str | None) -> str:
    return raw.decode(errors="replace") if isinstance(raw, bytes) else raw or ""
