"""Types, strings and constants in MLIR's syntax."""

import re
from collections.abc import Iterator

import numpy as np

from tosa_lower.serializer.elements import encode_in_chunks
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_ir.types import Array

_MOST_LISTED = 64  # elements; more are written as hexadecimal bytes
_BYTES_PER_CHUNK = 1 << 22
_NAMES = {
    DType.BOOL: "i1",
    DType.FP32: "f32",
    DType.FP16: "f16",
    DType.BF16: "bf16",
    DType.FP8E4M3: "f8E4M3FN",
    DType.FP8E5M2: "f8E5M2",
    DType.SHAPE: "index",
}


def element_type(dtype: DType) -> str:
    return _NAMES.get(dtype) or f"i{dtype.bits}"


def tensor_type(value: Value) -> str:
    return f"tensor<{''.join(f'{size}x' for size in value.shape)}{element_type(value.dtype)}>"


def type_of(value: Value) -> str:
    return f"!tosa.shape<{value.size}>" if value.dtype is DType.SHAPE else tensor_type(value)


def quoted(text: str | bytes) -> str:
    """All but plain ASCII is escaped byte by byte, so that a name can never be read as code."""
    raw = text.encode(errors="replace") if isinstance(text, str) else bytes(text)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%02X" % found[0][0], raw)
    return f'"{escaped.decode()}"'


def number(element: object, dtype: DType) -> str:
    """Nine digits tell any two float32 apart. Infinities and NaN are written as their bits."""
    stored = np.asarray(element, dtype.numpy)
    if not dtype.is_float:
        return str(stored.item()).lower()
    if np.isfinite(real := float(stored)):
        return f"{real:.8e}"
    return f"0x{stored.view(f'u{dtype.itemsize}').item():X}"


def dense(value: Value) -> Iterator[str]:
    """A constant's elements and type, a piece at a time."""
    data, dtype = np.asarray(value.data), value.dtype
    # MLIR has packed booleans in two ways, so they are always listed.
    if data.size <= _MOST_LISTED or dtype is DType.BOOL:
        yield f"dense<{_listed(data, dtype) if data.size else ''}"
    else:
        yield 'dense<"0x'
        for chunk in encode_in_chunks(*_as_bytes(data, dtype)):
            for start in range(0, len(chunk), _BYTES_PER_CHUNK):
                yield chunk[start : start + _BYTES_PER_CHUNK].hex().upper()
        yield '"'
    yield f"> : {tensor_type(value)}"


def _as_bytes(data: Array, dtype: DType) -> tuple[Array, DType]:
    """An int4 takes the low half of a byte of its own."""
    return (data & 15, DType.INT8) if dtype is DType.INT4 else (data, dtype)


def _listed(data: Array, dtype: DType) -> str:
    if not data.ndim:
        return number(data, dtype)
    return f"[{', '.join(_listed(np.asarray(part), dtype) for part in data)}]"
