"""A Runner's variables in a file: a .npz with a JSON header that names them."""

import json
from collections.abc import Mapping

import numpy as np

from tosa_lower.api.arrays import load_npz
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, atomic_write
from tosa_lower.tosa_ir.types import Array

_FORMAT = "tosa-lower state"
_VERSION = 1


def write_state(path: StrPath, variables: Mapping[str, Array]) -> None:
    # Members are numbered, since a variable's name need not be a safe member name.
    header = {"format": _FORMAT, "version": _VERSION, "variables": list(variables)}
    with atomic_write(path) as file:
        np.savez(file, *variables.values(), header=np.array(json.dumps(header)))


def read_state(path: StrPath) -> dict[str, Array]:
    arrays, name = load_npz(path), printable(str(path))
    try:
        header = json.loads(arrays["header"].item())
        if header["format"] == _FORMAT and header["version"] == _VERSION:
            return {str(key): arrays[f"arr_{i}"] for i, key in enumerate(header["variables"])}
        problem = f"its format is {header['format']!r}, version {header['version']!r}"
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{name}: this is not a state file that tosa-lower saved") from None
    raise InputError(f"{name}: {problem}; this release reads {_FORMAT!r}, version {_VERSION}")
