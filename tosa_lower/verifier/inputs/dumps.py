"""Tensors that a backend or a device wrote, as .npy files or as raw bytes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tosa_lower.api.arrays import MANIFEST, dump_files, load_npy, natural_order, safe_file_names
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, read_file
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.sources.base import Source

_SUFFIXES = (".npy", ".raw", ".bin")


class Dump:
    """One run's folder. Its manifest names the files; without one, the tensors' names do."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.has_manifest = folder, (folder / MANIFEST).exists()
        listed = dump_files(folder) if self.has_manifest else {}
        self._listed = {name: path for name, path in listed.items() if path.exists()}
        self._by_stem = {p.stem: p for p in _entries(folder) if p.suffix.lower() in _SUFFIXES}

    def __bool__(self) -> bool:
        return bool(self._listed or self._by_stem)

    def file(self, name: str) -> Path | None:
        if self.has_manifest:
            return self._listed.get(name)
        return self._by_stem.get(name) or self._by_stem.get(safe_file_names([name], "")[0])

    def inputs(self, source: Source) -> list[Array]:
        arrays = []
        for tensor in source.inputs:
            name, info = source.tensors[tensor].name, source.info(tensor)
            if not (path := self.file(name)):
                raise InputError(
                    printable(f'{self.folder}: it has no file for the input "{name}"; give --input')
                )
            arrays.append(read_array(path, name, info.dtype.numpy, info.shape))
        return arrays

    def value(self, value: Value) -> Array | None:
        """A temporary of the graph, if the dump has it."""
        path = self.file(value.name) if value.name else None
        return read_array(path, value.name, value.dtype.numpy, value.shape) if path else None


def find_dumps(folder: StrPath) -> list[Dump]:
    """The folder itself, or one for each of its subfolders in the order 1, 2, 10."""
    inner = [path for path in _entries(Path(folder)) if path.is_dir()]
    if dump := Dump(Path(folder)):
        if other := next((path for path in inner if (path / MANIFEST).exists()), None):
            raise InputError(
                printable(
                    f"{folder}: it holds one run's tensors, and another dump in {other}, so one of"
                    " them is stale; dump again into an empty folder"
                )
            )
        return [dump]
    if dumps := [dump for dump in map(Dump, sorted(inner, key=natural_order)) if dump]:
        return dumps
    raise InputError(f"{printable(str(folder))}: this folder has no .npy, .raw or .bin file")


def _entries(folder: Path) -> Iterator[Path]:
    try:
        yield from sorted(folder.iterdir())
    except OSError as problem:
        raise InputError(f"{printable(str(folder))}: cannot read: {problem.strerror}") from None


def read_array(path: Path, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """Raw files are little-endian and in row-major order. int64 may come as int32."""
    size = int(np.prod(shape))
    if path.suffix.lower() == ".npy":
        array = load_npy(path)
        held = f"{array.dtype}{list(array.shape)}"
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    else:
        raw = np.frombuffer(read_file(path), np.uint8)
        held = f"{raw.size:,} bytes"
        stored = np.dtype(np.int32) if dtype == np.int64 and raw.size == 4 * size else dtype
        array = raw.view(stored) if raw.size == size * stored.itemsize else raw[:0]
    is_same_bytes = (
        array.dtype.kind == "V"
        or f"u{array.dtype}" == dtype.name
        or f"u{dtype}" == array.dtype.name
    )
    if is_same_bytes and array.itemsize == dtype.itemsize:
        array = array.view(dtype)
    elif array.dtype == np.int32 and dtype == np.int64:
        array = array.astype(dtype)
    if array.dtype != dtype or array.size != size:
        raise InputError(
            printable(f'{path}: it holds {held}, but "{name}" is {dtype}{list(shape)}')
        )
    is_permuted = sorted(array.shape) == sorted(shape) and array.squeeze().shape != tuple(
        n for n in shape if n != 1
    )
    if is_permuted:
        raise InputError(printable(f"{path}: it holds {held}; transpose it to {list(shape)}"))
    return array.reshape(shape)
