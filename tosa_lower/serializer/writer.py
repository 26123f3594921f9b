"""Writing a graph as a flatbuffer.

Large constants follow the tables, so that they can go to a file straight from their arrays. Up to
the 2 GB that a flatbuffer can span they are its own vectors; past that they are outside buffers.
"""

import struct
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from tosa_lower.errors import InvalidGraphError
from tosa_lower.serializer.elements import encode, encode_in_chunks, stored_size
from tosa_lower.serializer.fidelity import require_storable
from tosa_lower.serializer.packer import Field, Packer
from tosa_lower.serializer.preamble import with_description
from tosa_lower.serializer.schema import IDENTIFIER, SCHEMA
from tosa_lower.tosa_ir import Block, DType, Graph, Operator, Value
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

FLATBUFFER_LIMIT = 2**31 - 1
_LARGE_BYTES = 1024
_WRITTEN_VERSION = (1, 0, 0)  # later patches changed no part of the format

_GRAPH, _VERSION = SCHEMA.numbers("TosaGraph"), SCHEMA.numbers("Version")
_REGION, _BLOCK = SCHEMA.numbers("TosaRegion"), SCHEMA.numbers("TosaBasicBlock")
_TENSOR, _SHAPE = SCHEMA.numbers("TosaTensor"), SCHEMA.numbers("TosaShape")
_OPERATOR, _LOCATION = SCHEMA.numbers("TosaOperator"), SCHEMA.numbers("OpLocation")


class _Writer:
    def __init__(self, outside_start: int | None) -> None:
        """`outside_start` is the file position of the first outside buffer, or None for none."""
        self.packer = Packer()
        self.outside_start = outside_start
        self.large: list[tuple[Array, DType]] = []
        self.large_bytes = 0
        self._numbers = count()
        self._shared_tables: dict[Any, int] = {}

    def graph(self, graph: Graph) -> memoryview:
        packer = self.packer
        # Arm's tools look for the entry block first, and for each other in a region of its name.
        names = sorted(graph.blocks, key=lambda name: name != "main")
        regions = [
            packer.table(
                (_REGION["name"], "@", packer.string(name)),
                (
                    _REGION["blocks"],
                    "@",
                    packer.references([self._block(name, graph.blocks[name])]),
                ),
            )
            for name in names
        ]
        major, minor, patch = _WRITTEN_VERSION
        version = packer.table(
            (_VERSION["major"], "i", major),
            (_VERSION["minor"], "i", minor),
            (_VERSION["patch"], "i", patch),
            (_VERSION["draft"], "?", False),
        )
        root = packer.table(
            (_GRAPH["version"], "@", version),
            (_GRAPH["regions"], "@", packer.references(regions)),
        )
        flatbuffer, description = packer.finish(root, IDENTIFIER), graph.current_description()
        return with_description(flatbuffer, description) if description else flatbuffer

    def _block(self, name: str, block: Block) -> int:
        packer = self.packer
        names = {v: packer.string(text) for v, text in assign_names(block, self._numbers).items()}
        tensors = [self._tensor(v, at) for v, at in names.items() if v.dtype is not DType.SHAPE]
        shapes = [self._shape(v, at) for v, at in names.items() if v.dtype is DType.SHAPE]
        operators = [self._operator(operator, names) for operator in block.operators]
        return packer.table(
            (_BLOCK["name"], "@", packer.string(name)),
            (_BLOCK["operators"], "@", packer.references(operators)),
            (_BLOCK["tensors"], "@", packer.references(tensors)),
            (_BLOCK["inputs"], "@", packer.references([names[v] for v in block.inputs])),
            (_BLOCK["outputs"], "@", packer.references([names[v] for v in block.outputs])),
            (_BLOCK["shapes"], "@", packer.references(shapes)),
        )

    def _tensor(self, value: Value, name: int) -> int:
        packer = self.packer
        fields = [
            (_TENSOR["name"], "@", name),
            (_TENSOR["shape"], "@", packer.integers(tuple(value.shape))),
            (_TENSOR["type"], "I", value.dtype),
        ]
        if value.data is not None:
            fields += self._data(value.data, value.dtype)
        if value.variable is not None:
            fields.append((_TENSOR["variable_name"], "@", packer.string(value.variable)))
            fields.append((_TENSOR["variable"], "?", True))
        return packer.table(*fields)

    def _data(self, array: Array, dtype: DType) -> list[Field]:
        size = stored_size(dtype, array.size)
        if size < _LARGE_BYTES:
            return [(_TENSOR["data"], "@", self.packer.data(encode(array, dtype)))]
        start = self.large_bytes + 8  # after four bytes of padding and four of length
        self.large.append((array, dtype))
        self.large_bytes = start + size + -size % 8
        if self.outside_start is None:
            return [(_TENSOR["data"], "@", 4 - start)]
        return [
            (_TENSOR["offset"], "Q", self.outside_start + start),
            (_TENSOR["size"], "Q", size),
        ]

    def _shape(self, value: Value, name: int) -> int:
        data = b"" if value.data is None else encode(value.data, DType.SHAPE)
        return self.packer.table(
            (_SHAPE["name"], "@", name),
            (_SHAPE["rank"], "I", value.size),
            (_SHAPE["data"], "@", self.packer.data(data)),
        )

    def _operator(self, operator: Operator, names: dict[Value, int]) -> int:
        packer = self.packer
        fields = [
            (_OPERATOR["op"], "I", operator.op),
            (_OPERATOR["attribute"], "@", self._attributes(operator)),
            (_OPERATOR["inputs"], "@", packer.references([names[v] for v in operator.inputs])),
            (_OPERATOR["outputs"], "@", packer.references([names[v] for v in operator.outputs])),
        ]
        if operator.location:
            fields.append((_OPERATOR["location"], "@", self._location(operator.location)))
        return packer.table(*fields, (_OPERATOR["attribute_type"], "B", operator.op))

    def _location(self, location: str) -> int:
        if location not in self._shared_tables:
            text = self.packer.string(location)
            self._shared_tables[location] = self.packer.table((_LOCATION["text"], "@", text))
        return self._shared_tables[location]

    def _attributes(self, operator: Operator) -> int:
        fields = tuple(
            [
                (number, *self._attribute(operator, kind, operator.attributes[name]))
                for number, (name, kind) in enumerate(OPERATORS[operator.op].attributes.items())
                if operator.attributes.get(name) is not None
            ]
        )
        if fields not in self._shared_tables:
            self._shared_tables[fields] = self.packer.table(*fields)
        return self._shared_tables[fields]

    def _attribute(self, operator: Operator, kind: type, value: Any) -> tuple[str, int]:
        if kind is tuple:
            return "@", self.packer.integers(tuple(value))
        if kind is str:
            return "@", self.packer.string(value)
        if kind is bytes:
            return "@", self.packer.data(value)
        if kind is float:
            dtype = (operator.inputs or operator.outputs)[0].dtype
            return "@", self.packer.data(encode(np.array(value, dtype.numpy), dtype))
        return "?" if kind is bool else "i", value


def _tables(graph: Graph) -> tuple[memoryview, _Writer]:
    sizes = (
        stored_size(value.dtype, value.data.size)
        for block in graph.blocks.values()
        for operator in block.operators
        for value in operator.outputs
        if value.data is not None
    )
    if sum(sizes) <= FLATBUFFER_LIMIT:
        writer = _Writer(None)
        tables = writer.graph(graph)
        if len(tables) + writer.large_bytes <= FLATBUFFER_LIMIT:
            return tables, writer
    # Outside buffers are placed from the file's start, so measure the tables first.
    writer = _Writer(len(_Writer(0).graph(graph)))
    return writer.graph(graph), writer


def chunks(graph: Graph) -> Iterator[bytes | memoryview]:
    """The file's bytes, in order."""
    require_storable(graph)
    try:
        tables, writer = _tables(graph)
    except (struct.error, OverflowError) as problem:
        raise InvalidGraphError(
            f"a dimension or attribute does not fit a file: {problem}"
        ) from None
    yield tables
    for array, dtype in writer.large:
        size = stored_size(dtype, array.size)
        yield struct.pack("<4xI", size if writer.outside_start is None else 0)
        yield from encode_in_chunks(array, dtype)
        yield bytes(-size % 8)
