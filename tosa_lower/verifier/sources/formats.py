"""The table of formats, and opening a model as one of them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tosa_lower.api.plugin import load_plugin
from tosa_lower.errors import InputError
from tosa_lower.files import StrPath, read_file
from tosa_lower.verifier.sources.base import ModelFile, Source
from tosa_lower.verifier.sources.onnx.format import OnnxFormat
from tosa_lower.verifier.sources.tflite.source import TfliteSource

#: A file that no format recognizes goes to the first, which says what is wrong with it.
FORMATS: tuple[type[Source], ...] = (TfliteSource, OnnxFormat)
#: Every oracle of every format, by its name.
ORACLES = {name: info for source in FORMATS for name, info in source.oracles.items()}

_OPTIONS = {
    "signature",
    "shapes",
    "inputs",
    "outputs",
    "plugins",
    "target",
    "state",
    "io",
    "layout",
    "optimize",
    "allow_error",
}


def open_source(model: StrPath | bytes, options: Mapping[str, Any]) -> Source:
    """A model as `convert` sees it under `options`, which are that function's keywords."""
    name, data = (
        (str(model), read_file(model)) if isinstance(model, str | os.PathLike) else ("", model)
    )
    if unknown := options.keys() - _OPTIONS:
        raise InputError(f"there is no option {min(unknown)!r}")
    given = options.get("plugins", ())
    given = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    plugins = list(dict.fromkeys(map(load_plugin, given)))
    file = ModelFile(model, name, data, {**options, "plugins": plugins})
    return next((kind for kind in FORMATS if kind.recognizes(file)), FORMATS[0]).open(file)
