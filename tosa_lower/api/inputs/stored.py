"""Arrays that stay in their files until a sample of them is needed, and files of raw bytes."""

from math import prod
from pathlib import Path

import numpy as np

from tosa_lower.api.arrays import load_npy, npy_header, reading
from tosa_lower.api.boundary import Port
from tosa_lower.errors import InputError, printable
from tosa_lower.tosa_ir.types import Array

RAW_SUFFIXES = (".bin", ".raw")
_READ_WHOLE_BYTES = 16 << 20


class StoredArray:
    """A .npy file. A large one is read in parts, and not mapped, since it may change meanwhile."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path, "a .npy file"), path.open("rb") as file:
            self._stamp = self._current_stamp()
            self.shape, is_column_major, self._dtype = npy_header(file, path.stat().st_size)
            self._start = file.tell()
        is_small = prod(self.shape) * self._dtype.itemsize <= _READ_WHOLE_BYTES
        self._array = load_npy(path) if is_small or is_column_major or not self.shape else None

    def whole(self) -> Array:
        if self._array is None:
            self._array = self._rows(0, self.shape[0])
        return self._array

    def __getitem__(self, rows: slice) -> Array:
        if self._array is not None:
            return self._array[rows]
        return self._rows(rows.start, rows.stop)

    def _rows(self, start: int, stop: int) -> Array:
        row_bytes = prod(self.shape[1:]) * self._dtype.itemsize
        with reading(self._path, "a .npy file"), self._path.open("rb") as file:
            file.seek(self._start + start * row_bytes)
            data = file.read((stop - start) * row_bytes)
            if self._current_stamp() != self._stamp:
                raise ValueError("it was changed during the run")
            return np.frombuffer(data, self._dtype).reshape(stop - start, *self.shape[1:])

    def _current_stamp(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def load_raw(path: Path, port: Port, *, real: bool) -> Array:
    """One sample, little-endian and in row-major order. Real values are float32.

    A longer file is no stack: that could not be told from one sample of a wider type.
    """
    value, name = port.value, printable(str(path))
    if -1 in value.shape[1:]:
        raise InputError(f"{name}: raw bytes have no shape, which {port} needs; use a .npy file")
    shape = tuple(1 if size == -1 else size for size in value.shape)
    is_real = real and (port.is_quantized or value.dtype.is_float)
    types = [np.dtype(np.float32)] if is_real else [port.source_type, value.dtype.numpy]
    with reading(path, "raw bytes"):
        size = path.stat().st_size
        for dtype in types:
            if size == prod(shape) * dtype.itemsize:
                return np.frombuffer(path.read_bytes(), dtype).reshape(shape)
    needed = f"{prod(shape) * types[0].itemsize:,} as {types[0]}"
    may_be_real = port.is_quantized and not real and size == 4 * prod(shape)
    remedy = "; if it holds real values as float32, use --real" if may_be_real else ""
    raise InputError(f"{name}: it has {size:,} bytes, but {port} takes {needed}{remedy}")
