"""A graph's description, stored between a flatbuffer's header and its tables.

A flatbuffer starts with the offset of its root table, so other readers jump over whatever lies
between. A tool that rewrites the graph leaves the description behind, where it cannot go stale,
and a checksum catches one that patches the tables in place.

    0   the root's offset, and "TOSA"
    8   "tosa-lower graph"
    24  the length of the text, the length of the tables, and the CRC-32 of both, as uint32
    36  the text: JSON, padded with spaces so that the tables keep their alignment
"""

import json
import struct
import zlib
from math import inf
from typing import Any

import numpy as np

from tosa_lower.tosa_ir.description import HELD_AS, BoundaryTensor, Description

#: Readers pass over fields that they do not know. This goes up only when that would mislead them.
VERSION = 1

_MARK = b"tosa-lower graph"
_HEADER = struct.Struct("<I4s")
_PREAMBLE = struct.Struct(f"<{len(_MARK)}sIII")
_ALIGNMENT = 16


class UnusableDescriptionError(Exception):
    """The file has a description that must not be believed. The message says why."""


def description_to_json(description: Description) -> dict[str, Any]:
    return {"version": VERSION, **description.to_json()}


def description_from_json(fields: Any) -> Description:
    try:
        return _description(fields)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise UnusableDescriptionError("it is malformed") from None


def with_description(flatbuffer: memoryview, description: Description) -> memoryview:
    text = json.dumps(description_to_json(description), separators=(",", ":")).encode()
    text += b" " * (-(_PREAMBLE.size + len(text)) % _ALIGNMENT)
    (root, identifier), tables = _HEADER.unpack_from(flatbuffer), flatbuffer[_HEADER.size :]
    header = _HEADER.pack(root + _PREAMBLE.size + len(text), identifier)
    preamble = _PREAMBLE.pack(_MARK, len(text), len(tables), zlib.crc32(tables, zlib.crc32(text)))
    return memoryview(b"".join((header, preamble, text, tables)))


def read_description(data: memoryview) -> Description | None:
    """The description in a file, or None if it has none."""
    start = _HEADER.size + _PREAMBLE.size
    if len(data) < start:
        return None
    mark, text_bytes, table_bytes, checksum = _PREAMBLE.unpack_from(data, _HEADER.size)
    if mark != _MARK:
        return None
    end = start + text_bytes + table_bytes
    root, _ = _HEADER.unpack_from(data)
    is_whole = start + text_bytes <= root < end <= len(data)
    if not is_whole or zlib.crc32(data[start:end]) != checksum:
        raise UnusableDescriptionError("the file was changed or damaged after it was written")
    try:
        return description_from_json(json.loads(bytes(data[start : start + text_bytes])))
    except (ValueError, RecursionError):
        raise UnusableDescriptionError("it is malformed") from None


def _description(fields: Any) -> Description:
    if fields["version"] != VERSION:
        raise UnusableDescriptionError(
            f"its version is {fields['version']!r}, and this release reads {VERSION}"
        )
    inputs, outputs = (tuple(map(_tensor, fields[role])) for role in ("inputs", "outputs"))
    return Description(inputs, outputs, {**fields["conversion"]})


def _tensor(fields: Any) -> BoundaryTensor:
    known = {key: fields[key] for key in BoundaryTensor._fields if key in fields}
    known |= {key: tuple(value) for key, value in known.items() if isinstance(value, list)}
    tensor = BoundaryTensor(**known)
    if not isinstance(tensor.signature_name, str | None) or not _has_sound_quantization(tensor):
        raise ValueError(tensor.name)
    return tensor


def _has_sound_quantization(tensor: BoundaryTensor) -> bool:
    is_integer = HELD_AS[tensor.source_type].is_integer
    if tensor.scale is None:
        return tensor.zero_point == 0 and tensor.axis is None
    if not is_integer or tensor.axis not in (None, *range(len(tensor.shape))):
        return False
    counts = (1,) if tensor.axis is None else (1, tensor.shape[tensor.axis])
    scales, zero_points = (
        numbers if isinstance(numbers, tuple) else (numbers,)
        for numbers in (tensor.scale, tensor.zero_point)
    )
    limits = np.iinfo(tensor.source_type)
    return (
        len(scales) in counts
        and len(zero_points) in counts
        and all(type(scale) in (int, float) and 0 < scale < inf for scale in scales)
        and all(type(code) is int and limits.min <= code <= limits.max for code in zero_points)
    )
