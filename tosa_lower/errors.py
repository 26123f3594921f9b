"""The errors that the library raises on purpose. Each message stands alone, for a person."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

__all__ = [
    "InputError",
    "InvalidGraphError",
    "InvalidNetworkError",
    "LimitError",
    "MappingError",
    "MissingExtraError",
    "ModelFileError",
    "TosaLowerError",
    "UnpredictableError",
    "UnsupportedError",
]

_LONGEST_NAME, _KEPT_HEAD = 80, 24
_NAMES = r"""did you mean .*|'--[^']*'|--\w+[= ]"[^"]*"|"(?P<quoted>[^"]*)"|%(?P<value>[^\s,()]+)"""


class TosaLowerError(Exception):
    """The base of every error below."""

    exit_status = 1


class InputError(TosaLowerError, ValueError):
    """A wrong call: a bad option, or an array of the wrong shape or type."""

    exit_status = 2


class ModelFileError(TosaLowerError):
    """A file that cannot be read as what it should be."""

    exit_status = 2


class LimitError(TosaLowerError):
    """Input past one of the stated limits on size, memory, nesting or iterations."""

    exit_status = 2


class MissingExtraError(TosaLowerError):
    """An optional package is not installed."""

    exit_status = 2


class InvalidNetworkError(TosaLowerError, ValueError):
    """A layer or TensorInfo that has no meaning."""


class UnsupportedError(TosaLowerError):
    """Something meaningful that cannot be lowered or evaluated."""


class MappingError(TosaLowerError):
    """A bug in a mapping or plug-in, as opposed to a fault of the model."""


class InvalidGraphError(TosaLowerError):
    """A TOSA graph that breaks a rule of the specification."""


class UnpredictableError(TosaLowerError):
    """A REQUIRE of the specification failed while running, so the result is undefined."""


def printable(text: str) -> str:
    """Escape control characters, so that a name from a model cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(name: str) -> str:
    """A name for a person to read. Exporters write names of hundreds of characters."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_KEPT_HEAD]}...{name[_KEPT_HEAD + 3 - _LONGEST_NAME :]}"


def abridged(line: str) -> str:
    """A line with each "name" and %name in it shortened. What is to be typed stays whole."""
    if len(line) <= _LONGEST_NAME:
        return line
    return re.sub(_NAMES, _abridged_match, line)


def _abridged_match(found: "re.Match[str]") -> str:
    if found["quoted"] is not None:
        return f'"{shortened(found["quoted"])}"'
    return f"%{shortened(found['value'])}" if found["value"] else found[0]


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Put the name of a file, if there is one, before the message of any error of ours."""
    try:
        yield
    except TosaLowerError as error:
        if file:
            error.args = (f"{printable(file)}: {error}",)
        raise


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of our extras provides, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as problem:
        raise MissingExtraError(
            f"{module.partition('.')[0]} is not available ({problem}); "
            f'in the tosa-lower checkout, run: pip install ".[{extra}]"'
        ) from None
