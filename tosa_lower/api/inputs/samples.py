"""What `run --input` names: one sample, a stack of them in an array, or a folder of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tosa_lower.api.arrays import load_npy, load_npz, natural_order, safe_file_names
from tosa_lower.errors import InputError
from tosa_lower.reference_runner.boundary import accepted, describe, fits
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.types import Array

_SUFFIXES = (".npy", ".npz")


@dataclass
class _Source:
    """One --input: the graph inputs that it feeds, from a folder's files or from arrays."""

    path: Path
    values: list[Value]
    files: list[Path]
    arrays: list[Array]


class Samples:
    """The inputs of each run. Whatever is given once is used for every sample.

    `layout` is "single", "folder", "stack" for arrays with an extra first axis, or "batch" for
    arrays whose first axis is longer than the graph's batch of 1.
    """

    def __init__(self, declared: Sequence[Value], arguments: Sequence[str]) -> None:
        self._declared = declared
        self._sources = _assign(declared, arguments)
        self.layout, self.names = "single", [""]
        counts = {}
        for source in self._sources:
            if source.files:
                counts[str(source.path)] = len(source.files)
                if self.layout != "folder":
                    self.names = safe_file_names((file.stem for file in source.files), "")
                    self.layout = "folder"
            for value, array in zip(source.values, source.arrays, strict=False):
                if (layout := _layout(value, array)) != "single":
                    counts[f"{source.path} for {describe(value)}"] = len(array)
                    if self.layout == "single":
                        self.layout, self.names = layout, [str(i) for i in range(len(array))]
        if len(set(counts.values())) > 1 or 0 in counts.values():
            found = ", ".join(f"{count} in {where}" for where, count in counts.items())
            raise InputError(f"every input needs the same number of samples, 1 or more: {found}")

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[list[Array]]:
        for index in range(len(self)):
            sample = {v: array for source in self._sources for v, array in _sample(source, index)}
            yield [sample[value] for value in self._declared]


def _layout(value: Value, array: Array) -> str:
    if fits(value, array.shape) or array.ndim == 0:
        return "single"
    if fits(value, array.shape[1:]):
        return "stack"
    return "batch" if fits(value, (1, *array.shape[1:])) else "single"


def _sample(source: _Source, index: int) -> Iterator[tuple[Value, Array]]:
    path = source.files[index] if source.files else source.path
    arrays = _matched(path, _load(path), source.values) if source.files else source.arrays
    for value, array in zip(source.values, arrays, strict=True):
        if not source.files and (layout := _layout(value, array)) != "single":
            array = array[index, ...] if layout == "stack" else array[index : index + 1]
        try:
            yield value, accepted(value, array)
        except InputError as problem:
            raise InputError(f"{path}: {problem}") from None


def _load(path: Path) -> dict[str, Array]:
    return load_npz(path) if path.suffix.lower() == ".npz" else {"": load_npy(path, mapped=True)}


def _matched(path: Path, arrays: dict[str, Array], values: Sequence[Value]) -> list[Array]:
    """A file's arrays for `values`: by name, or in order if it uses none of their names."""
    named = [arrays[value.name] for value in values if value.name in arrays]
    if len(named) == len(values):
        return named
    if named or len(arrays) != len(values):
        held = f"the arrays {list(arrays)}" if "" not in arrays else "one array"
        raise InputError(f"{path}: it holds {held}, for {', '.join(map(describe, values))}")
    return list(arrays.values())


def _files_in(folder: Path) -> list[Path]:
    try:
        files = [f for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] != "."]
    except OSError as problem:
        raise InputError(f"{folder}: cannot read: {problem.strerror}") from None
    if not files:
        raise InputError(f"{folder}: this folder has no .npy or .npz file")
    return sorted(files, key=natural_order)


def split_argument(argument: str, declared: Sequence[Value]) -> tuple[Value | None, Path]:
    """Names and paths may both contain "=", so the graph's own names decide."""
    for value in sorted(declared, key=lambda value: -len(value.name)):
        if argument.startswith(f"{value.name}="):
            return value, Path(argument.removeprefix(f"{value.name}=")).expanduser()
    if "=" in argument and not Path(argument).exists():
        takes = ", ".join(map(describe, declared)) or "no inputs"
        name = argument.partition("=")[0]
        raise InputError(f'there is no input "{name}"; the graph takes {takes}')
    return None, Path(argument)


def _assign(declared: Sequence[Value], arguments: Sequence[str]) -> list[_Source]:
    """Inputs given by name come first; the other arguments fill the rest in order."""
    waiting, sources = list(declared), []
    split = [split_argument(argument, declared) for argument in arguments]
    for named, path in sorted(split, key=lambda pair: pair[0] is None):
        files = _files_in(path) if path.is_dir() else []
        arrays = _load(files[0] if files else path)
        if named and named not in waiting:
            raise InputError(f"input {describe(named)} is given twice")
        values = [named] if named else [value for value in waiting if value.name in arrays]
        values = values or waiting[: len(arrays)]
        if not values:
            takes = ", ".join(map(describe, declared)) or "no inputs"
            raise InputError(f"{path}: no input is left for it; the graph takes {takes}")
        sources.append(
            _Source(path, values, files, [] if files else _matched(path, arrays, values))
        )
        waiting = [value for value in waiting if value not in values]
    if waiting:
        raise InputError(f"no --input is given for {', '.join(map(describe, waiting))}")
    return sources
