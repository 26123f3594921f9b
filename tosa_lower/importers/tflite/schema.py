"""The classes of the `tflite` schema package, loaded one at a time.

`import tflite` loads all 200 of its modules, which takes longer than converting most models.
"""

import builtins
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import flatbuffers

from tosa_lower.importers.tflite import table

# What the generated modules get when they import the runtime.
_RUNTIME = SimpleNamespace(**vars(flatbuffers) | {"table": table})


def _import(name: str, *arguments: Any) -> object:
    if name in ("flatbuffers", "flatbuffers.table"):
        return _RUNTIME if name == "flatbuffers" else table
    package, _, module = name.partition(".")
    return _module(module) if package == "tflite" else builtins.__import__(name, *arguments)


@cache
def _folder() -> Path:
    package = find_spec("tflite")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'tflite'", name="tflite")
    return Path(package.origin).parent


@cache
def _module(name: str) -> ModuleType:
    module = ModuleType(f"tflite.{name}")
    # The generated accessors import their neighbours, which must not load the package either.
    module.__dict__["__builtins__"] = {**vars(builtins), "__import__": _import}
    SourceFileLoader(module.__name__, str(_folder() / f"{name}.py")).exec_module(module)
    return module


def schema_class(name: str) -> Any:
    """The accessor class of a table, or the class that holds an enumeration's constants."""
    return getattr(_module(name), name)


@cache
def enum_names(name: str) -> dict[int, str]:
    members = vars(schema_class(name)).items()
    return {code: member for member, code in members if not member.startswith("_")}
