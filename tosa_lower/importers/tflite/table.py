"""A quicker stand-in for the flatbuffers runtime's Table, which the generated accessors call.

The runtime's takes six Python calls to read a number, and that was a third of a conversion.
"""

import struct
from typing import Any

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array

_UINT16, _INT32, _UINT32 = (struct.Struct(code).unpack_from for code in ("<H", "<i", "<I"))


class Table:
    """Its names are the runtime's. An offset outside the buffer raises, as it does there."""

    __slots__ = ("Bytes", "Pos", "_vtable", "_vtable_size")

    def __init__(self, buffer: bytes | memoryview, position: int) -> None:
        self.Bytes, self.Pos = buffer, position
        self._vtable = self._vtable_size = 0

    def Offset(self, slot: int) -> int:
        if not self._vtable_size:
            self._vtable = self.Pos - _INT32(self.Bytes, self.Pos)[0]
            if self._vtable < 0:
                raise IndexError(self._vtable)
            (self._vtable_size,) = _UINT16(self.Bytes, self._vtable)
        return _UINT16(self.Bytes, self._vtable + slot)[0] if slot < self._vtable_size else 0

    def Get(self, flags: Any, position: int) -> Any:
        return flags.packer_type.unpack_from(self.Bytes, position)[0]

    def Indirect(self, position: int) -> int:
        target: int = position + _UINT32(self.Bytes, position)[0]
        return target

    def Vector(self, offset: int) -> int:
        return self.Indirect(self.Pos + offset) + 4

    def VectorLen(self, offset: int) -> int:
        length: int = _UINT32(self.Bytes, self.Indirect(self.Pos + offset))[0]
        return length

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> Array:
        start = self.Indirect(self.Pos + offset)
        (length,) = _UINT32(self.Bytes, start)
        return np.frombuffer(self.Bytes, flags.packer_type.format, length, start + 4)

    def String(self, position: int) -> bytes:
        start = self.Indirect(position)
        end = start + 4 + _UINT32(self.Bytes, start)[0]
        if end > len(self.Bytes):
            raise IndexError(end)
        return bytes(self.Bytes[start + 4 : end])

    def Union(self, member: "Table", offset: int) -> None:
        member.Bytes, member.Pos = self.Bytes, self.Indirect(self.Pos + offset)
