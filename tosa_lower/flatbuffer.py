"""Reading the tables of a flatbuffer that may be damaged, by the field names of its schema.

The Python flatbuffers runtime has no verifier: it follows any offset, and a negative one wraps.
"""

import math
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from tosa_lower.errors import ModelFileError

# Tables may share their parts, so a small file could describe endless work. This limits the
# elements read for each byte of the file. Real files need fewer than 2.
_ELEMENTS_PER_BYTE = 8
_ELEMENTS_PER_TABLE = 16
_SHARED_CHARACTERS_PER_ELEMENT = 64

_SCALARS = {
    "bool": struct.Struct("<?"),
    "int8": struct.Struct("<b"),
    "uint8": struct.Struct("<B"),
    "uint16": struct.Struct("<H"),
    "int32": struct.Struct("<i"),
    "uint32": struct.Struct("<I"),
    "int64": struct.Struct("<q"),
    "uint64": struct.Struct("<Q"),
    "float32": struct.Struct("<f"),
}
_UINT16, _INT32, _UINT32 = _SCALARS["uint16"], _SCALARS["int32"], _SCALARS["uint32"]
_EMPTY_TABLE = b"\x04\x00\x04\x00\x04\x00\x00\x00"  # a vtable of no fields, and at 4 its table


class Buffer:
    """The bytes of a file, with every access checked. `errors` is for text that is not UTF-8."""

    def __init__(self, data: memoryview, errors: str = "backslashreplace") -> None:
        self.data, self._errors = data, errors
        self._allowance: float = _ELEMENTS_PER_BYTE * len(data)
        self._strings: dict[int, str] = {}
        self._vtables: dict[int, tuple[int, ...]] = {}

    def spend(self, elements: int) -> None:
        """Count elements read, and refuse a file that asks for too many for its size."""
        self._allowance -= elements
        if self._allowance < 0:
            raise ModelFileError("the file is damaged: its tables overlap")

    def stop_counting(self) -> None:
        """For a reader that has been through the file once, and comes back to parts at will."""
        self._allowance = math.inf

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self.data):
            raise self._outside(start, size)
        return self.data[start : start + size]

    def _outside(self, start: int, size: int) -> ModelFileError:
        return ModelFileError(
            f"the file is truncated or damaged: it has {len(self.data):,} bytes, "
            f"but refers to {size:,} at offset {start:,}"
        )

    def number(self, layout: struct.Struct, position: int) -> Any:
        if position < 0 or position + layout.size > len(self.data):
            raise self._outside(position, layout.size)
        return layout.unpack_from(self.data, position)[0]

    def follow(self, position: int) -> int:
        distance: int = self.number(_UINT32, position)
        return position + distance

    def vector(self, position: int, element_size: int) -> memoryview:
        return self.span(position + 4, self.number(_UINT32, position) * element_size)

    def integers(self, position: int, code: str = "i") -> tuple[int, ...]:
        data = self.vector(position, 4)
        self.spend(len(data) // 4)
        return struct.unpack(f"<{len(data) // 4}{code}", data)

    def targets(self, position: int) -> list[int]:
        """Where the elements of a vector of tables or strings lie."""
        distances = enumerate(self.integers(position, "I"), 1)
        return [position + 4 * index + distance for index, distance in distances]

    def string(self, position: int) -> str:
        if position not in self._strings:
            data = self.vector(position, 1)
            self.spend(len(data))
            self._strings[position] = str(data, "utf-8", self._errors)
        text = self._strings[position]
        self.spend(len(text) // _SHARED_CHARACTERS_PER_ELEMENT)  # each use may be printed
        return text

    def field_offsets(self, table: int) -> tuple[int, ...]:
        """The vtable of the table at this position, up to the last field that it holds."""
        position = table - self.number(_INT32, table)
        if position not in self._vtables:
            count = max(self.number(_UINT16, position) - 4, 0) // 2
            self.spend(count)
            offsets = list(struct.unpack(f"<{count}H", self.span(position + 4, 2 * count)))
            while offsets and not offsets[-1]:
                offsets.pop()
            self._vtables[position] = tuple(offsets)
        return self._vtables[position]


class Field(NamedTuple):
    """One field of a table. `type` is a scalar's name, `string`, a table, a union, or `[type]`."""

    number: int
    type: str
    enum: str  # the enumeration or union that names a scalar's values, if there is one
    default: int


class Table:
    """One table, whose fields are its attributes.

    An absent scalar reads as its default, a string or vector as empty, and a table as None. A
    vector of int32 is a tuple, and one of other numbers is a NumPy view of the file.
    """

    __slots__ = ("_buffer", "_offsets", "position")

    #: The table's name in the schema.
    kind: ClassVar[str]
    fields: ClassVar[dict[str, Field]]
    _enums: ClassVar[dict[str, dict[int, str]]]  # by field

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self.position = buffer, position
        self._offsets = buffer.field_offsets(position)

    if TYPE_CHECKING:

        def __getattr__(self, field: str) -> Any: ...

    def _locate(self, number: int) -> int:
        offset = self._offsets[number] if number < len(self._offsets) else 0
        return offset and self.position + offset

    def has(self, field: str) -> bool:
        return bool(self._locate(self.fields[field].number))

    def raw(self, field: str) -> bytes | None:
        """The bytes of a string, or None if it is absent."""
        at = self._locate(self.fields[field].number)
        return bytes(self._buffer.vector(self._buffer.follow(at), 1)) if at else None

    def unknown_field(self) -> str:
        """Names a field that is past the end of our schema's, if the table holds one."""
        known = len(self.fields)
        if len(self._offsets) <= known:
            return ""
        return f"field {len(self._offsets) - 1} of {self.kind}"

    def unknown_value(self) -> str:
        """Names a value that its enumeration or union lacks, if the table holds one."""
        for field, members in self._enums.items():
            if (code := getattr(self, field)) not in members:
                return f"the value {code} of {self.kind}.{field}"
        return ""


class Schema:
    """The tables and enumerations of a format, as tools/generate_schemas.py writes them.

    A table lists its fields in the order of their numbers, each as `name:type[:enum][=default]`.
    An enumeration lists its members, each as `NAME[=code]`. A union is the enumeration of its
    tables. Each is parsed when it is first needed, since a file uses few of them.
    """

    def __init__(self, tables: Mapping[str, str], enums: Mapping[str, str]) -> None:
        self.tables, self.enums = tables, enums
        self._classes: dict[str, type[Table]] = {}
        self._members: dict[str, dict[int, str]] = {}

    def members(self, enum: str) -> dict[int, str]:
        """The names in an enumeration or union, by code."""
        if enum not in self._members:
            members, code = {}, -1
            for entry in self.enums[enum].split():
                name, _, given = entry.partition("=")
                code = int(given) if given else code + 1
                members[code] = name
            self._members[enum] = members
        return self._members[enum]

    def fields(self, kind: str) -> Iterator[tuple[str, Field]]:
        for number, entry in enumerate(self.tables[kind].split()):
            declaration, _, default = entry.partition("=")
            name, type_, enum = f"{declaration}:".split(":")[:3]
            yield name, Field(number, type_, enum, int(default or 0))

    def numbers(self, kind: str) -> dict[str, int]:
        """The number of each field of a table, for a writer."""
        return {name: field.number for name, field in self.fields(kind)}

    def root(self, kind: str, buffer: Buffer) -> Table:
        return self._class(kind)(buffer, buffer.follow(0))

    def defaults(self, kind: str) -> Table:
        """A table that holds no field."""
        return self._class(kind)(Buffer(memoryview(_EMPTY_TABLE)), 4)

    def _class(self, kind: str) -> type[Table]:
        if kind not in self._classes:
            fields = dict(self.fields(kind))
            enums = {name: self.members(field.enum) for name, field in fields.items() if field.enum}
            body: dict[str, object] = {"kind": kind, "fields": fields, "_enums": enums}
            body["__slots__"] = ()
            for name, field in fields.items():
                if field.type != "deprecated":
                    body[name] = property(self._getter(name, field))
            self._classes[kind] = type(kind, (Table,), body)
        return self._classes[kind]

    def _getter(self, name: str, field: Field) -> Callable[[Table], Any]:
        number = field.number
        if field.type in _SCALARS:
            layout = _SCALARS[field.type]
            (default,) = layout.unpack(layout.pack(field.default))  # as a bool, int or float

            def scalar(table: Table) -> Any:
                at = table._locate(number)
                return table._buffer.number(layout, at) if at else default

            return scalar
        read, absent = self._reader(name, field.type)

        def referenced(table: Table) -> Any:
            at = table._locate(number)
            return read(table, table._buffer.follow(at)) if at else absent

        return referenced

    def _reader(self, name: str, type_: str) -> tuple[Callable[[Table, int], Any], object]:
        """How to read what a field refers to, and what stands for it when it is absent."""
        element = type_.strip("[]")

        def member(table: Table, at: int) -> Table | None:
            kind = self.members(type_).get(getattr(table, f"{name}_type"), "NONE")
            return None if kind == "NONE" else self._class(kind)(table._buffer, at)

        def tables(table: Table, at: int) -> list[Table]:
            buffer, make = table._buffer, self._class(element)
            targets = buffer.targets(at)
            buffer.spend(_ELEMENTS_PER_TABLE * len(targets))
            return [make(buffer, target) for target in targets]

        if type_ == "string":
            return lambda table, at: table._buffer.string(at), ""
        if type_ == "[string]":
            return lambda table, at: [*map(table._buffer.string, table._buffer.targets(at))], ()
        if type_ == "[int32]":
            return lambda table, at: table._buffer.integers(at), ()
        if type_ in self.enums:
            return member, None
        if type_ in self.tables:
            return lambda table, at: self._class(type_)(table._buffer, at), None
        if element in self.tables:
            return tables, ()
        dtype = np.dtype(_SCALARS[element].format)
        return (
            lambda table, at: np.frombuffer(table._buffer.vector(at, dtype.itemsize), dtype),
            np.frombuffer(b"", dtype),
        )
