"""Reading model files without a copy, and writing outputs atomically."""

import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tosa_lower.errors import InputError, ModelFileError, printable

StrPath = str | os.PathLike[str]

# Smaller files are read whole, so that they may be replaced while we hold them.
_MAP_ABOVE_BYTES = 64 << 20


def read_file(path: StrPath) -> memoryview:
    """The bytes of a model file, read-only. Refuses an empty file and a Git LFS pointer."""
    name = printable(str(path))
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or pipe"
            raise ModelFileError(f"{name}: this is {kind}, not a file")
        with Path(path).open("rb") as file:
            if status.st_size > _MAP_ABOVE_BYTES:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            data = file.read()
    except OSError as problem:
        raise ModelFileError(f"{name}: cannot read: {problem.strerror}") from None
    if not data:
        raise ModelFileError(f"{name}: the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ModelFileError(f"{name}: this is a Git LFS pointer; run `git lfs pull` for the file")
    return memoryview(data)


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    final = Path(os.path.realpath(path))
    partial = final.parent / f".{os.urandom(8).hex()}.partial"
    try:
        if final.is_char_device() or final.is_fifo():  # such as /dev/null: never replace it
            with final.open("wb") as file:
                yield file
            return
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as problem:
        raise InputError(f"{printable(str(path))}: cannot write: {problem.strerror}") from None
