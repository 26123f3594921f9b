"""Loading a package's families of operators only as far as a model needs them."""

from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


def search_families(
    package: str, families: Sequence[str], look: Callable[[ModuleType], T | None]
) -> T | None:
    """Import one family after another until `look` finds something. List the common ones first."""
    for family in families:
        found = look(import_module(f"{package}.{family}"))
        if found is not None:
            return found
    return None


def import_families(package: str) -> list[ModuleType]:
    """Import every file of a package, so that a new one needs no entry in any list."""
    folder = Path(import_module(package).__path__[0])
    names = sorted(path.stem for path in folder.glob("[!_]*.py"))
    return [import_module(f"{package}.{name}") for name in names]
