"""Reading a FlexBuffer map of settings, the form of custom options and of `quant_spec`."""

import struct

from tosa_lower.errors import ModelFileError
from tosa_lower.flatbuffer import Buffer

#: None stands for a value that is not a number or text, such as a vector.
Setting = bool | int | float | str | None

_INT, _UINT, _FLOAT, _STRING, _MAP, _BOOL = 1, 2, 3, 5, 9, 26
_INDIRECT = {6: _INT, 7: _UINT, 8: _FLOAT}
_FLOAT_CODES = {4: "<f", 8: "<d"}
_LONGEST_KEY = 256


def read_map(data: bytes, what: str) -> dict[str, Setting]:
    """The entries of the map that is the root of `data`. An error calls the map `what`."""
    try:
        return _FlexReader(data).root()
    except ModelFileError:
        raise ModelFileError(
            f"{what} must be a FlexBuffer map, but cannot be read as one"
        ) from None


class _FlexReader:
    def __init__(self, data: bytes) -> None:
        self.buffer = Buffer(memoryview(data))

    def unsigned(self, position: int, width: int) -> int:
        if width not in (1, 2, 4, 8):
            raise ModelFileError
        return int.from_bytes(self.buffer.span(position, width), "little")

    def follow(self, position: int, width: int) -> int:
        return position - self.unsigned(position, width)

    def root(self) -> dict[str, Setting]:
        end = len(self.buffer.data)
        packed_type, root_width = self.buffer.span(end - 2, 2)
        if packed_type >> 2 != _MAP:
            raise ModelFileError
        # Before a map's values lie its keys' offset, their width, and the count. Types follow.
        values, width = self.follow(end - 2 - root_width, root_width), 1 << (packed_type & 3)
        keys = self.follow(values - 3 * width, width)
        key_width, count = (self.unsigned(values - back * width, width) for back in (2, 1))
        types = self.buffer.span(values + count * width, count)
        return {
            self.key(keys + i * key_width, key_width): self.value(values + i * width, width, packed)
            for i, packed in enumerate(types)
        }

    def key(self, position: int, width: int) -> str:
        start = self.follow(position, width)
        text = self.buffer.span(start, min(_LONGEST_KEY, len(self.buffer.data) - start))
        return bytes(text).partition(b"\0")[0].decode(errors="replace")

    def value(self, position: int, width: int, packed_type: int) -> Setting:
        kind, own_width = packed_type >> 2, 1 << (packed_type & 3)
        if kind == _STRING:
            start = self.follow(position, width)
            text = self.buffer.span(start, self.unsigned(start - own_width, own_width))
            self.buffer.spend(len(text))
            return str(text, "utf-8", "replace")
        if kind in _INDIRECT:
            kind, position, width = _INDIRECT[kind], self.follow(position, width), own_width
        stored = self.buffer.span(position, width)
        if kind == _FLOAT and width in _FLOAT_CODES:
            return float(struct.unpack(_FLOAT_CODES[width], stored)[0])
        if kind in (_INT, _UINT):
            return int.from_bytes(stored, "little", signed=kind == _INT)
        return any(stored) if kind == _BOOL else None
