"""Refusing, before any work, an output that would destroy a user's file or cannot be written.

Every command tells `Destinations` what it reads, and then each thing that it will write.
"""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, is_stream, writing

GRAPH, MODEL = "a TOSA graph", "a model"
_HEAD_BYTES = 64


class Destinations:
    """The outputs of a command that reads these files and folders, and loads these plug-ins.

    `use` is what a message calls an input.
    """

    def __init__(
        self,
        inputs: Iterable[StrPath | None],
        plugins: Iterable[str] = (),
        use: str = "an input of this command",
    ) -> None:
        self._use = use
        code = [name if name.endswith(".py") else name.rpartition(":")[0] for name in plugins]
        paths: list[StrPath] = [path for path in (*inputs, *code) if path]
        self._inputs = {_identity(path): path for path in paths}
        self._inputs.pop(None, None)
        self._flags: dict[str, str] = {}

    def file(
        self, flag: str, path: StrPath | None, *, kind: str = "", updates: StrPath | None = None
    ) -> None:
        """`kind` is GRAPH or MODEL if it will be one. `updates` is an input that it may replace."""
        if path is None:
            return
        with writing(path):
            if is_stream(path):
                return
            place = Path(os.path.realpath(path))
            if place.is_dir():
                raise _refusal(path, f"it is a folder, and {flag} must name a file")
            if updates is None or _identity(updates) != _identity(place):
                self._spare_inputs(flag, path)
            if (held := _kind_held(place)) not in ("", kind):
                raise _refusal(path, f"it is {held}, which would be lost; give {flag} another name")
            if (other := self._flags.setdefault(str(place), flag)) != flag:
                raise _refusal(path, f"both {other} and {flag} would write it")
            _require_writable(path, place)

    def folder(self, flag: str, path: StrPath | None, files: Iterable[str] = ()) -> None:
        """A folder, in which `files` will be written."""
        if path is None:
            return
        with writing(path):
            place = Path(os.path.realpath(path))
            if Path(path).exists() and not place.is_dir():
                raise _refusal(path, f"{flag} must name a folder")
            self._spare_inputs(flag, path)
            _require_writable(path, place / "_")
        for name in files:
            self.file(flag, Path(path, name))

    def record(self, flag: str, path: Path, kind: str) -> None:
        """A JSON file of our format `kind`, whose name other programs use too."""
        self.file(flag, path)
        try:
            is_ours = not path.is_file() or json.loads(path.read_bytes())["format"] == kind
        except (OSError, ValueError, TypeError, KeyError, RecursionError):
            is_ours = False
        if not is_ours:
            raise _refusal(path, f'it is not of the format "{kind}"; give {flag} another folder')

    def companion(self, flag: str, path: Path, mark: Path, kind: str = "") -> None:
        """A file with a common name, which is ours only if our file `mark` lies beside it."""
        self.file(flag, path, kind=kind)
        if path.exists() and not mark.exists():
            raise _refusal(path, f"it is not ours, and would be lost; give {flag} another folder")

    def removal(self, flag: str, folder: Path) -> None:
        """A folder that may be removed with all that it holds."""
        for path in self._inputs.values():
            if Path(path).resolve().is_relative_to(folder.resolve()):
                raise _refusal(folder, f"it holds the input {path}; give {flag} another folder")

    def _spare_inputs(self, flag: str, path: StrPath) -> None:
        if (identity := _identity(path)) is None:
            return
        if (source := self._inputs.get(identity)) is not None:
            which = "it" if Path(source) == Path(path) else f"it is {source}, which"
            raise _refusal(path, f"{which} is {self._use}; give {flag} another place")
        if Path(path).is_file() and (model := self._weights.get(identity)) is not None:
            raise _refusal(path, f"it holds the weights of {model}; give {flag} another place")

    @cached_property
    def _weights(self) -> dict[tuple[int, int] | None, StrPath]:
        """The model of each file of weights. Models are read only if a file would be replaced."""
        models = [path for path in self._inputs.values() if _is_model(Path(path))]
        if not models:
            return {}
        from tosa_lower.importers.formats import weight_files_of

        return {_identity(file): model for model in models for file in weight_files_of(model)}


def _refusal(path: StrPath, reason: str) -> InputError:
    return InputError(printable(f"{path}: cannot write: {reason}"))


def _identity(path: StrPath) -> tuple[int, int] | None:
    """What all the names of one file share, whatever their links or their case."""
    try:
        status = Path(os.path.realpath(path)).stat()
    except (OSError, ValueError):  # a name from a model may hold a null character
        return None
    return status.st_dev, status.st_ino


def _is_model(path: Path) -> bool:
    return os.access(path, os.R_OK) and _kind_held(path) == MODEL


def _kind_held(path: Path) -> str:
    """GRAPH, MODEL, or "" for any other file and for none."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"\x93NUMPY"):  # what `run` usually replaces; it need not load the importers
        return ""
    from tosa_lower.serializer.schema import IDENTIFIER

    if head[4:8] == IDENTIFIER:
        return GRAPH
    from tosa_lower.importers.formats import FORMATS, recognized

    has_suffix = any(path.suffix.lower() == entry.suffix for entry in FORMATS)
    return MODEL if head and (has_suffix or recognized(head)) else ""


def _require_writable(path: StrPath, file: Path) -> None:
    """`file` is made in its folder, or else that is made in the nearest one that exists."""
    existing = next(folder for folder in file.parents if folder.exists())
    if not existing.is_dir():
        raise _refusal(path, f"{existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise _refusal(path, f"there is no permission to write in {existing}")
    for name in file.relative_to(existing).parts:
        (existing / name).exists()  # raises if the name is too long
