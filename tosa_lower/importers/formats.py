"""The table of source formats. Each importer is loaded only when a model needs it."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

from tosa_lower.arithmetic import Match
from tosa_lower.armnn_graph import Network, Tensor
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import TosaLowerError
from tosa_lower.files import StrPath, read_file

_HEAD_BYTES = 64

#: Takes an operator as its format presents it, adds layers for it, and returns its outputs.
Converter = Callable[[Any], Tensor | Sequence[Tensor]]


class DynamicInput(NamedTuple):
    name: str
    default: Shape
    axes: Shape  # those whose size the file leaves open


class Importer(Protocol):
    """What a format's entry module has. Messages call the file `name`."""

    def import_model(
        self,
        data: bytes | memoryview,
        name: str,
        *,
        signature: str | None,
        shapes: Mapping[str, Sequence[int]] | None,
        inputs: Sequence[str],
        outputs: Sequence[str],
        converters: Mapping[str, Converter],
    ) -> Network:
        """The network in a file. The options are `convert`'s; `converters` are the plug-ins'."""

    def describe(self, data: bytes | memoryview, name: str) -> dict[str, Any]:
        """What `inspect` shows of a file."""

    def dynamic_inputs(
        self,
        data: bytes | memoryview,
        signature: str | None,
        cut_at: Sequence[str],
        shaped: Collection[str],
    ) -> list[DynamicInput]:
        """The inputs for which an error may suggest a shape: not those `shaped` already."""

    def is_builtin(self, operator: str) -> bool:
        """Whether a plug-in that imports this operator would replace our own import."""


class Format(NamedTuple):
    title: str
    suffix: str
    recognizes: Callable[[bytes | memoryview], bool]
    entry: str  # the name of the module that is its Importer
    #: It is loaded only for its own models, so its walk checks plug-ins, and not `is_builtin`.
    needs_extra: bool = False
    #: The presets of `--match` that follow its runtimes. The first is its default.
    matches: tuple[Match, ...] = ("micro", "litert")
    #: Its models may keep weights in other files, which its entry's `weight_files` lists.
    has_weight_files: bool = False

    @property
    def importer(self) -> Importer:
        return cast(Importer, import_module(self.entry))


def _starts_as_onnx(data: bytes | memoryview) -> bool:
    """ONNX has no magic number, but writers put the field of its small version first."""
    return len(data) > 2 and data[0] == 0x08 and 0 < data[1] < 64 and bytes(data[4:8]) != b"TOSA"


FORMATS = [
    Format(
        "TFLite",
        ".tflite",
        lambda data: bytes(data[4:8]) == b"TFL3",
        "tosa_lower.importers.tflite.entry",
    ),
    Format(
        "ONNX",
        ".onnx",
        _starts_as_onnx,
        "tosa_lower.importers.onnx.entry",
        needs_extra=True,
        matches=("onnx", "onnxruntime"),
        has_weight_files=True,
    ),
]


def recognized(data: bytes | memoryview) -> Format | None:
    return next((entry for entry in FORMATS if entry.recognizes(data)), None)


def format_of(data: bytes | memoryview, name: str) -> Format:
    """A file's format. If its bytes fit none, the likeliest, whose importer will say why not."""
    by_suffix = (entry for entry in FORMATS if name.endswith(entry.suffix))
    return recognized(data) or next(by_suffix, FORMATS[0])


def weight_files_of(path: StrPath) -> set[Path]:
    """The files beside a model that are part of it. One that cannot be read has none."""
    with suppress(OSError, TosaLowerError):
        with Path(path).open("rb") as file:
            kind = format_of(file.read(_HEAD_BYTES), os.fspath(path))
        if kind.has_weight_files:
            return set(import_module(kind.entry).weight_files(read_file(path), os.fspath(path)))
    return set()
