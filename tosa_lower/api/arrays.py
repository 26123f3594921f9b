"""Arrays in files: reading .npy and .npz without pickle, safe file names, and dump folders."""

import io
import json
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from tosa_lower.errors import InputError, LimitError, printable
from tosa_lower.files import StrPath, atomic_write, cause_of, staged, writing
from tosa_lower.tosa_ir.types import Array, DType, Shape

MANIFEST, DUMP_FORMAT = "manifest.json", "tosa-lower dump"
MAX_ARCHIVE_BYTES = 16 << 30

_npy: Any = np.lib.format  # NumPy does not annotate it
_DUMP_VERSION = 1
_BUFFERED_BYTES = 16 << 20
_STEM_CHARACTERS, _STEM_BYTES = 100, 230
_UNSAFE = re.compile(r"[^A-Za-z0-9_.\x80-\U0010ffff-]+")
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in Persian and Indic scripts
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
# What NumPy, zipfile and zlib raise for damaged contents.
_DAMAGE = (
    ValueError,
    EOFError,
    SyntaxError,
    TypeError,
    OverflowError,
    RuntimeError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(path: StrPath, kind: str, *, is_folder: bool = False) -> Iterator[None]:
    """Report a fault of the system, or damaged contents, as a failure to read `path` as `kind`."""
    name = printable(str(path))
    try:
        if not is_folder and not Path(path).is_file() and Path(path).exists():
            raise ValueError("it is not a file")
        yield
    except InputError:
        raise
    except OSError as problem:
        raise InputError(f"{name}: cannot read: {cause_of(problem)}") from None
    except _DAMAGE as problem:
        raise InputError(f"{name}: cannot read as {kind}: {printable(str(problem))}") from None


def npy_header(file: IO[bytes], length: int) -> tuple[Shape, bool, np.dtype[Any]]:
    """The shape, whether it is column-major, and the type.

    Refuses Python objects, and a shape that the file cannot fill, before any allocation.
    """
    if not file.read(6).startswith(_npy.MAGIC_PREFIX):
        raise ValueError("it is not in NumPy's format" if length else "the file is empty")
    is_first_version = file.read(2) == b"\1\0"
    read = _npy.read_array_header_1_0 if is_first_version else _npy.read_array_header_2_0
    shape, is_column_major, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects")
    if prod(shape) * dtype.itemsize > length - file.tell():
        raise ValueError(f"it is too short for {dtype}{list(shape)}")
    return shape, is_column_major, dtype


def load_npy(path: StrPath) -> Array:
    """The array in a .npy file."""
    with reading(path, "a .npy file"), Path(path).open("rb") as file:
        npy_header(file, Path(path).stat().st_size)
        file.seek(0)
        return np.asarray(np.load(file))


def load_npz(path: StrPath) -> dict[str, Array]:
    """The arrays in a .npz file by name, in the order in which they were saved."""
    arrays = {}
    with reading(path, "a .npz file"), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
            limit = f"{MAX_ARCHIVE_BYTES >> 30} GiB"
            raise LimitError(f"{printable(str(path))}: unpacks to more than {limit}")
        for member in archive.infolist():
            with archive.open(member) as file:
                npy_header(file, member.file_size)
                file.seek(0)
                arrays[member.filename.removesuffix(".npy")] = _npy.read_array(file)
    return arrays


def _storable(array: Array) -> Array:
    """For fp8e5m2, NumPy would write a header that it cannot read."""
    return array.view("V1") if array.dtype.kind == "f" and array.itemsize == 1 else array


def save_npy(path: StrPath, array: Array) -> None:
    """NumPy's format has no bfloat16 or fp8, so those come back as raw elements."""
    with atomic_write(path) as file:
        np.save(file, _storable(array), allow_pickle=False)


def save_stacks(
    paths: Sequence[StrPath], samples: Iterable[Sequence[Array]], count: int, *, along_batch: bool
) -> list[Shape]:
    """Stack the nth array of all `count` samples in the nth file, holding one sample at a time.

    The stack is a new first axis, or with `along_batch` takes the place of a first axis of 1.
    Gives the stacks' shapes.
    """
    shapes = []
    with ExitStack() as stack:
        # There can be more outputs than a process may have open files, so each has a buffer.
        partials = [stack.enter_context(staged(path)) for path in paths]
        buffers = [io.BytesIO() for _ in paths]
        for index, arrays in enumerate(samples):
            for buffer, array in zip(buffers, map(_storable, arrays), strict=True):
                if index == 0:
                    skipped = along_batch and array.shape[:1] == (1,)
                    shapes.append((count, *array.shape[skipped:]))
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shapes[-1]}
                    _npy.write_array_header_1_0(buffer, header)
                buffer.write(array.tobytes())
            if index == count - 1 or sum(buffer.tell() for buffer in buffers) > _BUFFERED_BYTES:
                for path, partial, buffer in zip(paths, partials, buffers, strict=True):
                    with writing(path), partial.open("ab") as file:
                        file.write(buffer.getbuffer())
                buffers = [io.BytesIO() for _ in paths]
    return shapes


def safe_file_names(names: Iterable[str], suffix: str = ".npy") -> list[str]:
    """A file name for each name: plain, inside its folder, and distinct even ignoring case."""
    uses: dict[str, int] = {}
    chosen = []
    for name in names:
        unique = stem = _safe_stem(name)
        while _folded(unique) in uses:
            uses[_folded(stem)] += 1
            unique = f"{stem}_{uses[_folded(stem)]}"
        uses[_folded(unique)] = 1
        chosen.append(unique + suffix)
    return chosen


def _safe_stem(name: str) -> str:
    """Whatever can be printed in any script stays. Of ASCII, only what every system takes does."""
    shown = "".join(c if c.isprintable() or c in _JOINERS else " " for c in name)
    stem = _UNSAFE.sub("_", shown).lstrip(".-")[:_STEM_CHARACTERS]
    stem = stem.encode()[:_STEM_BYTES].decode(errors="ignore").rstrip(".")
    return f"_{stem}" if not stem or _WINDOWS_DEVICE.match(stem) else stem


def _folded(name: str) -> str:
    """What a file system that ignores case and composition sees."""
    return unicodedata.normalize("NFD", name).casefold()


def natural_order(path: Path) -> tuple[str, str]:
    """A key that sorts the steps of a stream as 1, 2, 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(32), path.name), path.name


def write_dump(folder: StrPath, tensors: Mapping[str, Array]) -> None:
    """Write each tensor as a .npy file, then a manifest that maps their names to the files."""
    entries = {}
    for (name, array), file_name in zip(tensors.items(), safe_file_names(tensors), strict=True):
        save_npy(Path(folder, file_name), array)
        entries[name] = {"file": file_name, "dtype": array.dtype.name, "shape": list(array.shape)}
    manifest = {"format": DUMP_FORMAT, "version": _DUMP_VERSION, "tensors": entries}
    with atomic_write(Path(folder, MANIFEST)) as file:
        file.write(json.dumps(manifest, indent=1).encode() + b"\n")


def dump_files(folder: StrPath) -> dict[str, Path]:
    """The file of each tensor that a dump's manifest lists."""
    return {name: Path(folder, entry["file"]) for name, entry in _manifest(folder).items()}


def earlier_dumps(folder: Path) -> list[Path]:
    """The files of the dumps in a folder and in its subfolders. Each manifest follows its own."""
    files = []
    for manifest in (folder / MANIFEST, *folder.glob(f"*/{MANIFEST}")):
        if manifest.parent == folder or not manifest.parent.is_symlink():
            with suppress(InputError):  # there is none, or it is not ours
                listed = dump_files(manifest.parent).values()
                files += [*(path for path in listed if path.suffix == ".npy"), manifest]
    return files


def read_dump(folder: StrPath) -> dict[str, Array]:
    """The tensors that `write_dump` wrote."""
    raw_types = {dtype.numpy.name: dtype.numpy for dtype in DType if dtype.is_float}
    tensors = {}
    for name, entry in _manifest(folder).items():
        array = load_npy(Path(folder, entry["file"]))
        meant = raw_types.get(str(entry.get("dtype")))
        is_raw = array.dtype.kind == "V" and meant is not None and meant.itemsize == array.itemsize
        tensors[name] = array.view(meant) if is_raw else array
    return tensors


def _manifest(folder: StrPath) -> dict[str, dict[str, Any]]:
    path = Path(folder, MANIFEST)
    with reading(path, "a dump's manifest"):
        match json.loads(path.read_bytes()):
            case {"format": kind, "version": version, "tensors": dict(entries)} if (
                kind == DUMP_FORMAT
            ):
                if version != _DUMP_VERSION:
                    raise ValueError(
                        f"its version is {version}; this release reads {_DUMP_VERSION}"
                    )
            case _:
                raise ValueError(f'it needs "format": "{DUMP_FORMAT}", "version" and "tensors"')
        for name, entry in entries.items():
            file = entry.get("file") if isinstance(entry, dict) else None
            if not isinstance(file, str) or file in ("", "..") or Path(file).name != file:
                raise ValueError(f'tensor "{name}" must name a "file" in the same folder')
        return entries
