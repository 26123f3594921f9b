"""Plug-ins: further layers, mappings and source operators, for conversions that ask for them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from tosa_lower.armnn_graph import Tensor
from tosa_lower.errors import InputError, MappingError, TosaLowerError, printable
from tosa_lower.importers.formats import FORMATS, Converter
from tosa_lower.tosa_mappings.registry import Mappings

if TYPE_CHECKING:
    from tosa_lower.reference_runner.evaluator import CustomFunction
    from tosa_lower.tosa_ir.types import Array

ENTRY_POINT_GROUP = "tosa_lower.plugins"


class Plugin(Mappings):
    """Named mappings (`maps`), source operators (`imports`) and functions (`evaluates`)."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.converters: dict[str, Converter] = {}
        self.functions: dict[str | tuple[str, str], CustomFunction] = {}

    def imports(self, operator: str, *, override: bool = False) -> Callable[[Converter], Converter]:
        """Register the decorated function for a TFLite or an ONNX operator, by its name.

        It takes TFLite's `Operator` or ONNX's `Node`, adds layers through it, and returns the
        output tensors. An ONNX operator's domain may come first, as in "com.example.Warp".
        """
        is_builtin = any(x.importer.is_builtin(operator) for x in FORMATS if not x.needs_extra)
        if operator in self.converters or (is_builtin and not override):
            raise InputError(
                f'plug-in "{self.name}" imports {operator}, which is imported already;'
                " to replace a builtin, say override=True"
            )

        def register(converter: Converter) -> Converter:
            self.converters[operator] = self._blamed(converter, operator)
            vars(self.converters[operator])["overrides"] = override
            return converter

        return register

    def evaluates(
        self, operator: str, *, domain: str | None = None
    ) -> Callable[["CustomFunction"], "CustomFunction"]:
        """Register the decorated function for a TOSA CUSTOM operator, in any domain by default.

        It takes the list of input arrays and the attributes' bytes, and returns the output arrays.
        """
        key = operator if domain is None else (domain, operator)
        if key in self.functions:
            raise InputError(f'plug-in "{self.name}" evaluates {operator} twice')
        blame = f'a bug in plug-in "{self.name}": its function for {operator}'

        def register(function: "CustomFunction") -> "CustomFunction":
            def guarded(inputs: "list[Array]", attributes: bytes) -> "Sequence[Array]":
                try:
                    return function(inputs, attributes)
                except (TosaLowerError, MemoryError):
                    raise
                except Exception as bug:
                    raise MappingError(f"{blame} raised {type(bug).__name__}: {bug}") from bug

            self.functions[key] = guarded
            return function

        return register

    def _blamed(self, converter: Converter, operator: str) -> Converter:
        blame = f'a bug in plug-in "{self.name}": its import of {operator}'

        @wraps(converter)
        def guarded(op: object) -> Tensor | Sequence[Tensor]:
            try:
                made: object = converter(op)
            except TosaLowerError:
                raise
            except Exception as bug:
                raise MappingError(f"{blame} raised {type(bug).__name__}: {bug}") from bug
            parts = made if isinstance(made, Sequence) else [made]
            tensors = [part for part in parts if isinstance(part, Tensor)]
            if len(tensors) != len(parts):
                raise MappingError(f"{blame} returned {type(made).__name__}, not tensors")
            return tensors

        return guarded


def converters_of(plugins: Sequence[Plugin]) -> dict[str, Converter]:
    owners: dict[str, Plugin] = {}
    for plugin in plugins:
        for operator in plugin.converters:
            if (rival := owners.setdefault(operator, plugin)) is not plugin:
                raise InputError(
                    f'plug-ins "{rival.name}" and "{plugin.name}" both import {operator}'
                )
    return {operator: owner.converters[operator] for operator, owner in owners.items()}


def functions_of(plugins: Sequence[Plugin]) -> "dict[str | tuple[str, str], CustomFunction]":
    owners: dict[str | tuple[str, str], Plugin] = {}
    for plugin in plugins:
        for key in plugin.functions:
            if (rival := owners.setdefault(key, plugin)) is not plugin:
                raise InputError(f'plug-ins "{rival.name}" and "{plugin.name}" both evaluate {key}')
    return {key: owner.functions[key] for key, owner in owners.items()}


def load_plugins(sources: "Iterable[Plugin | str | Path] | Plugin | str | Path") -> list[Plugin]:
    """Each plug-in once, in order."""
    given = [sources] if isinstance(sources, Plugin | str | Path) else dict.fromkeys(sources)
    return list(dict.fromkeys(map(load_plugin, given)))


def load_plugin(source: "Plugin | str | Path") -> Plugin:
    """The plug-in of a .py file, a module, or an installed entry point of that name.

    A file or module must hold exactly one Plugin, unless `:NAME` is added to choose one.
    """
    if isinstance(source, Plugin):
        return source
    if not isinstance(source, str | Path):
        raise InputError(f"a plug-in is a Plugin, a file or a module's name, not {source!r}")
    label, (place, _, attribute) = printable(str(source)), str(source).rpartition(":")
    if not (place and attribute.isidentifier()):
        place, attribute = str(source), ""
    try:
        holder = _load(place)
    except (Exception, SystemExit) as problem:
        raise InputError(
            f"cannot load plug-in {label}: {type(problem).__name__}: {problem}"
        ) from problem
    if isinstance(holder, Plugin):
        return holder
    members = getattr(holder, "__dict__", {}).items()
    found = {v for name, v in members if isinstance(v, Plugin) and attribute in ("", name)}
    if len(found) != 1:
        raise InputError(f"{label} must give one Plugin, but gives {len(found)}")
    return found.pop()


def _load(place: str) -> object:
    if place.endswith(".py"):
        return _run_file(Path(place))
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP, name=place):
        return entry.load()
    return import_module(place)


def _run_file(path: Path) -> ModuleType:
    spec = util.spec_from_file_location(f"tosa_lower_plugin_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[spec.name] = util.module_from_spec(spec)  # dataclasses look it up there
    spec.loader.exec_module(module)
    return module
