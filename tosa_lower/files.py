"""Reading model files, and writing outputs atomically."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tosa_lower.errors import InputError, ModelFileError, printable

StrPath = str | os.PathLike[str]

_MOST_LINKS = 40
_LARGE_BYTES = 64 << 20
_MLIR_STARTS = (b"module attributes {", b"module {", b'"builtin.module"', b"func.func ", b"#loc")


def read_file(path: StrPath) -> memoryview:
    """The bytes of a model file, read-only. Refuses an empty file, a Git LFS pointer and MLIR.

    They are a copy: with a mapped file, another program's rewriting it would end ours in SIGBUS.
    """
    name = printable(str(path))
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or pipe"
            raise ModelFileError(f"{name}: this is {kind}, not a file")
        if status.st_size > _LARGE_BYTES:
            import numpy as np  # its arrays get huge pages, which fill several times as fast

            return np.fromfile(path, np.uint8).data.toreadonly()
        data = Path(path).read_bytes()
    except OSError as problem:
        raise ModelFileError(f"{name}: cannot read: {cause_of(problem)}") from None
    if not data:
        raise ModelFileError(f"{name}: the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ModelFileError(f"{name}: this is a Git LFS pointer; run `git lfs pull` for the file")
    if data.startswith(_MLIR_STARTS):
        remedy = "`tosa-translate --serialize` makes a .tosa file of it"
        raise ModelFileError(f"{name}: this is MLIR, which is only written, not read; {remedy}")
    return memoryview(data)


def cause_of(problem: OSError) -> str:
    """The system's words, unless the true cause is that the working folder is gone."""
    if isinstance(problem, FileNotFoundError) and not Path(str(problem.filename)).is_absolute():
        try:
            Path.cwd()
        except OSError:
            return "the working folder was deleted; change to one that exists"
    return problem.strerror or str(problem)


def descriptor_named(path: StrPath) -> int | None:
    """The open file of ours that a path such as /dev/stdout or /dev/fd/3 stands for."""
    place = Path(path)
    for _ in range(_MOST_LINKS):
        if place.name.isdecimal() and os.path.realpath(place.parent) == os.path.realpath("/dev/fd"):
            return int(place.name)
        if not os.path.islink(place):  # noqa: PTH114 (it never raises)
            break
        place = place.parent / place.readlink()
    return None


def is_folder(path: StrPath) -> bool:
    """It never raises, so that a bad path is reported by whatever goes on to read it."""
    return os.path.isdir(path)  # noqa: PTH112


def is_stream(path: StrPath) -> bool:
    """Whether `path` is written to but never replaced, as /dev/null, /dev/stdout or a pipe is."""
    place = Path(path)
    return descriptor_named(place) is not None or place.is_char_device() or place.is_fifo()


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Report any fault of the system as a failure to write `path`."""
    try:
        yield
    except OSError as problem:
        raise InputError(f"{printable(str(path))}: cannot write: {cause_of(problem)}") from None


@contextmanager
def staged(path: StrPath) -> Iterator[Path]:
    """An empty file to fill. Once it is complete it replaces `path`, or is sent to that stream."""
    with writing(path), _sent(path) if is_stream(path) else _replacing(path) as partial:
        yield partial


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    with staged(path) as partial, partial.open("r+b") as file:
        yield file


def write_chunks(path: StrPath, chunks: Iterable[bytes | memoryview]) -> int:
    """Write as `atomic_write` does, but give a stream each chunk at once. Gives the size."""
    with writing(path), _opened_stream(path) if is_stream(path) else atomic_write(path) as file:
        return sum(map(file.write, chunks))


def _opened_stream(path: StrPath) -> BinaryIO:
    """Opening /dev/stdout anew would empty the file that it is redirected to."""
    descriptor = descriptor_named(path)
    return open(path if descriptor is None else os.dup(descriptor), "wb")  # noqa: PTH123


@contextmanager
def _replacing(path: StrPath) -> Iterator[Path]:
    final = Path(os.path.realpath(path))
    partial = final.parent / f".{os.urandom(8).hex()}.partial"
    mode = stat.S_IMODE(final.stat().st_mode) if final.exists() else None
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.touch(0o666 if mode is None else 0o600, exist_ok=False)
        yield partial
        if mode is not None:
            partial.chmod(mode)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _sent(path: StrPath) -> Iterator[Path]:
    """NumPy and zipfile seek in what they write, which a stream does not allow."""
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        partial = Path(folder, "output")
        partial.touch()
        yield partial
        with partial.open("rb") as file, _opened_stream(path) as stream:
            shutil.copyfileobj(file, stream)
