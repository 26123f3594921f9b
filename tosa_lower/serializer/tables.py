"""Reading flatbuffer tables from a file that may be damaged.

The Python flatbuffers runtime has no verifier: it follows any offset, and a negative one wraps.
"""

import struct
from typing import Any

from tosa_lower.errors import ModelFileError

# Tables may share their parts, so a small file could describe endless work. Real ones need under 1.
_ELEMENTS_PER_BYTE = 8
_SHARED_CHARACTERS_PER_ELEMENT = 256


class Buffer:
    """The bytes of a file, with every access checked."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._allowance = _ELEMENTS_PER_BYTE * len(data)
        self._strings: dict[int, str] = {}
        self._vtables: dict[int, tuple[int, ...]] = {}

    def span(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self.data):
            raise ModelFileError(
                f"the file is truncated or damaged: it has {len(self.data):,} bytes, "
                f"but refers to {size:,} at offset {start:,}"
            )
        return self.data[start : start + size]

    def number(self, code: str, position: int) -> Any:
        if position < 0 or position + 8 > len(self.data):
            self.span(position, struct.calcsize(code))
        return struct.unpack_from(code, self.data, position)[0]

    def follow(self, position: int) -> int:
        distance: int = self.number("<I", position)
        return position + distance

    def vector(self, position: int, element_size: int) -> memoryview:
        return self.span(position + 4, self.number("<I", position) * element_size)

    def spend(self, elements: int) -> None:
        self._allowance -= elements
        if self._allowance < 0:
            raise ModelFileError("the file is damaged: its tables overlap")

    def numbers(self, code: str, position: int) -> tuple[int, ...]:
        data = self.vector(position, 4)
        self.spend(len(data) // 4)
        return struct.unpack(f"<{len(data) // 4}{code}", data)

    def string(self, position: int) -> str:
        if position not in self._strings:
            data = self.vector(position, 1)
            self.spend(len(data))
            self._strings[position] = str(data, "utf-8", "backslashreplace")
        text = self._strings[position]
        self.spend(len(text) // _SHARED_CHARACTERS_PER_ELEMENT)  # each use may be printed
        return text

    def vtable(self, position: int) -> tuple[int, ...]:
        if position not in self._vtables:
            count = max(self.number("<H", position) - 4, 0) // 2
            self.spend(count)
            self._vtables[position] = struct.unpack(
                f"<{count}H", self.span(position + 4, 2 * count)
            )
        return self._vtables[position]


class Table:
    """One table. An absent field reads as its default, or as empty."""

    __slots__ = ("_buffer", "_fields", "_start")

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._start = buffer, position
        self._fields = buffer.vtable(position - buffer.number("<i", position))

    def _position(self, field: int) -> int:
        offset = self._fields[field] if field < len(self._fields) else 0
        return offset and self._start + offset

    def _target(self, field: int) -> int:
        position = self._position(field)
        return position and self._buffer.follow(position)

    def _targets(self, field: int) -> list[int]:
        start = self._target(field)
        distances = self._buffer.numbers("I", start) if start else ()
        return [start + 4 * index + distance for index, distance in enumerate(distances, 1)]

    def number(self, field: int, code: str, default: int = 0) -> int:
        position = self._position(field)
        return int(self._buffer.number(code, position)) if position else default

    def flag(self, field: int, default: bool = False) -> bool:
        return bool(self.number(field, "<B", default))

    def string(self, field: int) -> str:
        start = self._target(field)
        return self._buffer.string(start) if start else ""

    def data(self, field: int) -> memoryview:
        start = self._target(field)
        return self._buffer.vector(start, 1) if start else memoryview(b"")

    def integers(self, field: int) -> tuple[int, ...]:
        start = self._target(field)
        return self._buffer.numbers("i", start) if start else ()

    def table(self, field: int) -> "Table | None":
        start = self._target(field)
        return Table(self._buffer, start) if start else None

    def strings(self, field: int) -> list[str]:
        return [self._buffer.string(position) for position in self._targets(field)]

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._buffer, position) for position in self._targets(field)]
