"""Packing a flatbuffer, with quick ways to add what a graph holds thousands of."""

import struct
from collections.abc import Sequence

# One field of a table: its number, its `struct` code, and its value. The code "@" is a reference.
Field = tuple[int, str, int]


class _Layout:
    """Where the fields of one kind of table lie, and the vtable that says so."""

    def __init__(self, fields: Sequence[Field]) -> None:
        codes, positions = "<i", {}
        for number, code, _ in fields:
            codes += "x" * (-struct.calcsize(codes) % struct.calcsize(code.replace("@", "I")))
            positions[number] = struct.calcsize(codes)
            codes += code.replace("@", "I")
        self.format = struct.Struct(codes + "x" * (-struct.calcsize(codes) % 4))
        self.alignment = 8 if "Q" in codes else 4
        self.positions = list(positions.values())
        slots = [positions.get(number, 0) for number in range(max(positions, default=-1) + 1)]
        self.vtable = struct.pack(
            f"<{len(slots) + 2}H", 2 * len(slots) + 4, self.format.size, *slots
        )
        self.vtable_offset = 0


class Packer:
    """Packs each table or vector in one call, from the buffer's end towards its start.

    An offset counts back from the buffer's end. A negative one therefore refers to what the caller
    writes after the buffer.
    """

    def __init__(self) -> None:
        self._bytes = bytearray(1 << 16)
        self._layouts: dict[tuple[tuple[int, str], ...], _Layout] = {}
        self._strings: dict[str, int] = {}
        self._integers: dict[tuple[int, ...], int] = {}
        self.size = 0

    def _reserve(self, size: int, alignment: int = 4, prefix: int = 0) -> int:
        """Make room for `size` bytes, aligned after their first `prefix`; give their offset."""
        self.size += size + -(self.size + size - prefix) % alignment
        if self.size > len(self._bytes):
            self._bytes = bytearray(self.size) + self._bytes
        return self.size

    def _place(self, data: bytes, alignment: int = 4, prefix: int = 0) -> int:
        offset = self._reserve(len(data), alignment, prefix)
        head = len(self._bytes) - offset
        self._bytes[head : head + len(data)] = data
        return offset

    def string(self, text: str) -> int:
        if text not in self._strings:
            data = text.encode(errors="backslashreplace")
            self._strings[text] = self._place(len(data).to_bytes(4, "little") + data + b"\0")
        return self._strings[text]

    def data(self, data: bytes) -> int:
        return self._place(len(data).to_bytes(4, "little") + data, alignment=8, prefix=4)

    def integers(self, numbers: tuple[int, ...]) -> int:
        if numbers not in self._integers:
            packed = struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers)
            self._integers[numbers] = self._place(packed)
        return self._integers[numbers]

    def references(self, offsets: Sequence[int]) -> int:
        start = self._reserve(4 + 4 * len(offsets))
        distances = [start - 4 * index - offset for index, offset in enumerate(offsets, 1)]
        struct.pack_into(f"<{len(offsets) + 1}I", self._bytes, -start, len(offsets), *distances)
        return start

    def table(self, *fields: Field) -> int:
        key = tuple([field[:2] for field in fields])
        layout = self._layouts.get(key)
        if layout is None:
            layout = self._layouts[key] = _Layout(fields)
            layout.vtable_offset = self._place(layout.vtable)
        start = self._reserve(layout.format.size, layout.alignment)
        values = [
            start - position - value if code == "@" else value
            for (_, code, value), position in zip(fields, layout.positions, strict=True)
        ]
        layout.format.pack_into(self._bytes, -start, layout.vtable_offset - start, *values)
        return start

    def finish(self, root: int, identifier: bytes) -> memoryview:
        start = self._reserve(8, alignment=8)  # so that the buffer's end is aligned for any data
        struct.pack_into("<I4s", self._bytes, -start, start - root, identifier)
        return memoryview(self._bytes)[-start:]
