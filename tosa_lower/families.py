"""Loading a package's families of operators."""

from importlib import import_module
from pathlib import Path
from types import ModuleType


def import_families(package: str) -> list[ModuleType]:
    """Import every file of a package, so that a new one needs no entry in any list."""
    folder = Path(import_module(package).__path__[0])
    names = sorted(path.stem for path in folder.glob("[!_]*.py"))
    return [import_module(f"{package}.{name}") for name in names]
