"""The graph under test as the bytes of a file, and the options of `convert` that it records."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tosa_lower import serializer
from tosa_lower.api.conversion import convert
from tosa_lower.api.runner import Serializable
from tosa_lower.files import StrPath, read_file
from tosa_lower.serializer.preamble import UnusableDescriptionError, read_description
from tosa_lower.tosa_ir import Description
from tosa_lower.tosa_ir.spelling import split_off_file
from tosa_lower.verifier.source_layout import restore_source_layout
from tosa_lower.verifier.sources.base import Source
from tosa_lower.verifier.sources.formats import open_source
from tosa_lower.verifier.sources.integer_io import coded_tensors

GivenGraph = StrPath | bytes | Serializable

# The options that a graph may record, each with its type and its default.
_RECORDED: dict[str, tuple[type, object]] = {
    "signature": (str, None),
    "shapes": (dict, {}),
    "inputs": (list, []),
    "outputs": (list, []),
    "io": (str, "source"),
    "target": (str, "all"),
}


class GraphFile(NamedTuple):
    name: str
    data: bytes | memoryview

    @classmethod
    def of(cls, graph: GivenGraph) -> "GraphFile":
        """A graph of `--layout nhwc` gets its model's layout back."""
        if isinstance(graph, GraphFile):
            return graph
        if isinstance(graph, str | os.PathLike):
            file = cls(str(graph), read_file(graph))
        elif isinstance(graph, bytes | bytearray | memoryview):
            file = cls("", graph)
        else:
            file = cls("", graph.to_bytes())
        return file._in_source_layout()

    def _in_source_layout(self) -> "GraphFile":
        names = self.description.conversion.get("channels_last") if self.description else None
        if not (names and isinstance(names, list)):
            return self
        graph = serializer.from_bytes(self.data, self.name or "the graph")
        if description := graph.current_description():
            restore_source_layout(graph, description, names)
        return self._replace(data=serializer.to_bytes(graph))

    def to_bytes(self) -> bytes:
        return bytes(self.data)

    @property
    def description(self) -> Description | None:
        with suppress(UnusableDescriptionError):
            return read_description(memoryview(self.data))
        return None

    @property
    def options(self) -> dict[str, Any]:
        """Those that are not defaults. They come from a file, so ill-typed ones are left out."""
        recorded = description.conversion if (description := self.description) else {}
        return {
            key: value
            for key, (kind, default) in _RECORDED.items()
            if isinstance(value := recorded.get(key), kind)
            and value != default
            and _has_sound_items(value)
            and not (key == "target" and split_off_file(str(value))[0])  # a graph names no file
        }

    @property
    def match(self) -> str | None:
        recorded = description.conversion.get("match") if (description := self.description) else ""
        return recorded if recorded and isinstance(recorded, str) else None


def _has_sound_items(value: object) -> bool:
    if isinstance(value, dict):
        shapes = value.values()
        return all(isinstance(s, list) and all(type(n) is int for n in s) for s in shapes)
    return not isinstance(value, list) or all(isinstance(name, str) for name in value)


def open_model(
    model: StrPath | bytes, graph: GraphFile | None, options: Mapping[str, Any]
) -> Source:
    """A model as its graph was converted. `options` overrule those that the graph records."""
    recorded = graph.options if graph else {}
    taken = {
        key: value
        for key, value in recorded.items()
        if not options.get(key) or options[key] == _RECORDED[key][1]
    }
    source = open_source(model, {**options, **taken})
    if source.options.get("io") == "integer":
        description = graph and graph.description
        description = description or convert(source.given, **source.options).description
        source.coded = coded_tensors(source, description) if description else {}
    return source
