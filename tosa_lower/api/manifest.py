"""A partition in a folder: a .tosa file for each part, and a manifest of their order and wiring."""

import json
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tosa_lower import serializer
from tosa_lower.api.state_file import read_state, write_state
from tosa_lower.errors import InputError, ModelFileError, TosaLowerError, naming, printable
from tosa_lower.files import read_file, staged, writing
from tosa_lower.partitioning.joining import joined
from tosa_lower.partitioning.parts import CarriedState, GraphPart, Wiring
from tosa_lower.partitioning.report import reason_entries, tensor_entry
from tosa_lower.reference_runner.boundary import accepted
from tosa_lower.serializer.preamble import (
    UnusableDescriptionError,
    description_from_json,
    description_to_json,
)
from tosa_lower.tosa_ir import Description, Limits, Target, Value, check
from tosa_lower.tosa_ir.spelling import type_named

T = TypeVar("T")

FORMAT = "tosa-lower partition"
#: Readers pass over fields that they do not know. This goes up only when that would mislead them.
VERSION = 1
MANIFEST, STATE_FILE = "manifest.json", "initial-state.npz"

_MOST_BYTES = 256 << 20
_PART_NAME = re.compile(r"[0-9]{1,9}-(host|target)")


class StoredPartition(NamedTuple):
    wiring: Wiring
    target: str
    description: Description | None


def file_of(part_name: str) -> str:
    return f"{part_name}.tosa"


# Writing


def write_folder(folder: Path, stored: StoredPartition) -> None:
    """An earlier partition there is replaced, but only once all the new files are complete."""
    wiring = stored.wiring
    _require_sound(wiring)
    initial = {x.variable: x.initial for x in wiring.state if x.initial is not None}
    files = [file_of(part.name) for part in wiring.parts] + ([STATE_FILE] if initial else [])
    earlier = earlier_files(folder)
    with writing(folder):
        for name in (MANIFEST, *files):
            if (folder / name).exists() and name not in earlier:
                problem = "it is not a partition's, and would be lost; choose another folder"
                raise InputError(printable(f"{folder / name}: cannot write: {problem}"))
    with ExitStack() as stack:  # the files appear in reverse order, so the manifest comes last
        manifest, *partial = (stack.enter_context(staged(folder / x)) for x in (MANIFEST, *files))
        manifest.write_text(json.dumps(_manifest(stored), indent=1) + "\n")
        for part, path in zip(wiring.parts, partial, strict=False):
            serializer.write(part.graph, path)
        if initial:
            write_state(partial[-1], initial)
        (folder / MANIFEST).resolve().unlink(missing_ok=True)  # it must never list a mix of both
        for name in set(earlier) - {MANIFEST, *files}:
            (folder / name).unlink(missing_ok=True)


def _require_sound(wiring: Wiring) -> None:
    """The parts may have been edited since they were cut."""
    for part in wiring.parts:
        with naming(f"part {part.name}"):
            check(part.graph, Target(level="none")).raise_if_invalid()
    joined(wiring)


def earlier_files(folder: Path) -> list[str]:
    """The files of the partition that a folder holds, if it holds one. The manifest is first."""
    with suppress(TosaLowerError, KeyError, TypeError):
        fields = _fields(folder)
        names = [entry["name"] for entry in fields["parts"]]
        has_state = any(entry["initial"] for entry in fields["state"])
        parts = [file_of(name) for name in names if _PART_NAME.fullmatch(name)]
        return [MANIFEST, *parts, *([STATE_FILE] if has_state else [])]
    return []


def _manifest(stored: StoredPartition) -> dict[str, Any]:
    wiring = stored.wiring
    return {
        "format": FORMAT,
        "version": VERSION,
        "target": stored.target,
        "inputs": list(map(tensor_entry, wiring.inputs)),
        "outputs": list(map(tensor_entry, wiring.outputs)),
        "state": [
            {
                "variable": state.variable,
                "current": tensor_entry(state.current),
                "next": state.next,
                "initial": state.initial is not None,
            }
            for state in wiring.state
        ],
        "parts": [
            {
                "name": part.name,
                "file": file_of(part.name),
                "on_target": part.on_target,
                "inputs": list(map(tensor_entry, part.inputs)),
                "outputs": list(map(tensor_entry, part.outputs)),
                "reasons": reason_entries(part),
            }
            for part in wiring.parts
        ],
        "description": stored.description and description_to_json(stored.description),
    }


# Reading. Nothing in the folder is trusted.


def read_folder(folder: Path, limits: Limits | None) -> StoredPartition:
    """Each part is valid, and is as the manifest says. Joining them checks the wiring."""
    if not (folder / MANIFEST).exists():
        problem = f"it has no {MANIFEST}, so it is not a folder that `tosa-lower partition` wrote"
        raise ModelFileError(printable(f"{folder}: {problem}"))
    fields = _fields(folder)
    with naming(str(folder / MANIFEST)):
        if (version := _field(fields, "version", int)) != VERSION:
            raise ModelFileError(
                f"its version is {version}, and this release reads {VERSION}; upgrade tosa-lower"
            )
        entries = _field(fields, "parts", list)
        _require_plain_names(entries)
        inputs, outputs = _tensors(fields, "inputs"), _tensors(fields, "outputs")
        state = _state(folder, _field(fields, "state", list))
        target, description = _field(fields, "target", str), _description(fields)
    parts = [_part(folder, entry, limits) for entry in entries]
    return StoredPartition(Wiring(parts, inputs, outputs, state), target, description)


def _fields(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    with suppress(OSError):  # which `read_file` reports
        if path.stat().st_size > _MOST_BYTES:
            raise ModelFileError(printable(f"{path}: it has over {_MOST_BYTES:,} bytes"))
    try:
        fields = json.loads(bytes(read_file(path)))
    except (ValueError, RecursionError) as problem:
        raise ModelFileError(printable(f"{path}: it is not valid JSON: {problem}")) from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ModelFileError(printable(f'{path}: it is not of the format "{FORMAT}"'))
    return fields


def _damaged(problem: str) -> ModelFileError:
    return ModelFileError(f"{printable(problem)}; partition the model again")


def _field(entry: object, key: str, kind: type[T]) -> T:
    value = entry.get(key) if isinstance(entry, dict) else None
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        raise _damaged(f'a field "{key}" is missing, or is no {kind.__name__}')
    return value


def _require_plain_names(entries: list[Any]) -> None:
    """So that a manifest can name no file outside its folder, and none many times."""
    names = [_field(entry, "name", str) for entry in entries]
    for name, entry in zip(names, entries, strict=True):
        if not _PART_NAME.fullmatch(name) or entry.get("file") != file_of(name):
            raise _damaged(
                'a part\'s name must be like "01-host", and its file like "01-host.tosa"'
            )
    if len(set(names)) < len(names):
        raise _damaged("it lists a part twice")


def _tensor(entry: object) -> Value:
    shape = _field(entry, "shape", list)
    if not all(type(size) is int and 0 < size < 2**63 for size in shape):
        raise _damaged("a shape is not a list of sizes")
    try:
        dtype = type_named(_field(entry, "dtype", str))
    except InputError as error:
        raise ModelFileError(str(error)) from None
    return Value(_field(entry, "name", str), dtype, tuple(shape))


def _tensors(entry: object, key: str) -> list[Value]:
    return list(map(_tensor, _field(entry, key, list)))


def _description(fields: dict[str, Any]) -> Description | None:
    try:
        stored = fields.get("description")
        return None if stored is None else description_from_json(stored)
    except UnusableDescriptionError as problem:
        raise _damaged(f"its description cannot be used: {problem}") from None


def _state(folder: Path, entries: list[Any]) -> list[CarriedState]:
    has_initial = [_field(entry, "initial", bool) for entry in entries]
    arrays = read_state(folder / STATE_FILE) if any(has_initial) else {}
    found: dict[str, CarriedState] = {}
    for entry in entries:
        name, current = _field(entry, "variable", str), _tensor(_field(entry, "current", dict))
        if name in found or (entry["initial"] and name not in arrays):
            raise _damaged(f'the variable "{name}" is listed twice, or is not in {STATE_FILE}')
        initial = np.array(accepted(current, arrays[name], "state")) if entry["initial"] else None
        found[name] = CarriedState(name, current, _field(entry, "next", str), initial)
    return list(found.values())


def _part(folder: Path, entry: dict[str, Any], limits: Limits | None) -> GraphPart:
    path = folder / entry["file"]
    graph = serializer.read(path, limits)
    with naming(str(path)):
        check(graph, Target(level="none")).raise_if_invalid()
    with naming(f"{folder / MANIFEST}: part {entry['name']}"):
        for role, values in (("inputs", graph.main.inputs), ("outputs", graph.main.outputs)):
            if list(map(tensor_entry, _tensors(entry, role))) != list(map(tensor_entry, values)):
                raise _damaged(f"its file has other {role} than those listed")
        operators = dict(enumerate(graph.main.operators))
        reasons = {}
        for reason in _field(entry, "reasons", list):
            operator = operators.get(_field(reason, "operator", int))
            if operator and operator.op.name == reason.get("op"):  # the file may have been edited
                reasons[operator] = _field(reason, "reason", str)
        return GraphPart(entry["name"], _field(entry, "on_target", bool), graph, reasons)
