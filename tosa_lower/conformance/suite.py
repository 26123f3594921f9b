"""A suite on disk. Each test is a folder in Arm's layout, plus a manifest and expected outputs."""

import json
import os
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_lower import serializer
from tosa_lower.api.arrays import load_npy, save_npy
from tosa_lower.api.boundary import unsigned_values
from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.tolerance.expectation import Expectation, arm_rule
from tosa_lower.errors import InputError, printable
from tosa_lower.files import atomic_write
from tosa_lower.tosa_ir import DType, Graph, Report, Value
from tosa_lower.tosa_ir.features import PROFILES
from tosa_lower.tosa_ir.types import Array

# Readers ignore keys that they do not know, so a new key needs no new version.
FORMAT_VERSION = 1
MANIFEST, DESCRIPTOR, GRAPH = "manifest.json", "desc.json", "test.tosa"
SUITE_FILE, RESULTS_FILE, JUNIT_FILE = "suite.json", "results.json", "results.xml"

_ARM_VERSION = "1.0"
_MODES_WITH_BOUNDS = ("DOT_PRODUCT", "ABS_ERROR", "PRECOMPUTED", "RESCALE_INEXACT")
_TYPES = {str(dtype): dtype for dtype in DType}


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")


def write_record(path: Path, kind: str, /, **content: Any) -> None:
    """A JSON file of ours: it says what it is, and in which version of the format."""
    write_json(path, {"format": f"tosa-lower {kind}", "version": FORMAT_VERSION, **content})


def read_record(path: Path, kind: str) -> dict[str, Any] | None:
    """What `write_record` wrote, or None if the file is absent or somebody else's."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(content, dict) or content.get("format") != f"tosa-lower {kind}":
        return None
    if content.get("version") != FORMAT_VERSION:
        raise InputError(
            f"{printable(str(path))}: its format version is {content.get('version')!r}, "
            f"but this release reads {FORMAT_VERSION}"
        )
    return content


def save_array(path: Path, array: Array) -> None:
    """As Arm's tools spell the types that NumPy lacks: raw elements, but uint8 for fp8e5m2."""
    array = np.asarray(array, order="C")  # Arm's tools read only row-major files
    save_npy(path, array.view(np.uint8) if array.dtype == DType.FP8E5M2.numpy else array)


def as_type(array: Array, dtype: DType) -> Array | None:
    """An array from a file or a backend in the type that it stands for; None if it cannot be."""
    wanted, kind = dtype.numpy, array.dtype.kind
    array = array.astype(array.dtype.newbyteorder("="), copy=False) if kind in "iuf" else array
    if array.dtype == wanted:
        return array
    is_raw = array.dtype.type is np.void and array.dtype.names is None
    if (is_raw or kind == "u") and array.itemsize == wanted.itemsize and dtype is not DType.BOOL:
        return array.view(wanted)
    return None


class Test(NamedTuple):
    """A test on disk. `name` is its path within the suite."""

    folder: Path
    name: str
    kind: str
    subject: str
    input_types: list[DType]
    output_types: list[DType]
    has_limits: list[bool]

    @property
    def is_valid(self) -> bool:
        return self.kind != "invalid"

    @property
    def result_files(self) -> list[Path]:
        return [self.folder / f"result-{index}.npy" for index in range(len(self.output_types))]

    def graph(self) -> Graph:
        return serializer.read(self.folder / GRAPH)

    def inputs(self) -> list[Array]:
        return [self._load(f"input-{i}.npy", dtype) for i, dtype in enumerate(self.input_types)]

    def expectations(self) -> list[Expectation]:
        found = []
        for i, (dtype, limited) in enumerate(zip(self.output_types, self.has_limits, strict=True)):
            result = self._load(f"expected-{i}.npy", dtype)
            limits = load_npy(self.folder / f"limits-{i}.npy") if limited else None
            if limits is not None and limits.shape != (2, *result.shape):
                raise InputError(f"{printable(str(self.folder))}: limits-{i}.npy is damaged")
            found.append(Expectation(dtype, result, limits))
        return found

    def _load(self, name: str, dtype: DType) -> Array:
        array = as_type(load_npy(self.folder / name), dtype)
        if array is None:
            raise InputError(f"{printable(str(self.folder / name))}: it does not hold {dtype}")
        return array


def _descriptor(case: Case, report: Report, expected: Sequence[Expectation]) -> dict[str, Any]:
    block = case.graph.main
    rules = [arm_rule(case.graph, case.inputs, expectation) for expectation in expected]
    tensors = {
        value.name: {**rule, "data_type": value.dtype.name, "shape": list(value.shape)}
        for value, rule in zip(block.outputs, rules, strict=False)
        if rule
    }
    descriptor: dict[str, Any] = {
        "version": _ARM_VERSION,
        "tosa_file": GRAPH,
        "ifm_name": [value.name for value in block.inputs],
        "ifm_file": [f"input-{index}.npy" for index in range(len(block.inputs))],
        "ofm_name": [value.name for value in block.outputs],
        "ofm_file": [f"result-{index}.npy" for index in range(len(block.outputs))],
        "expected_failure": not expected,
        "test_requirements": {
            "profiles_supported": [f"tosa-{p.lower()}" for p in report.profiles or PROFILES],
            "extensions_required": [f"tosa-{name.lower()}" for name in report.extensions],
            "bounds_file_required": any(t["mode"] in _MODES_WITH_BOUNDS for t in tensors.values()),
        },
    }
    if not expected:
        descriptor["expected_failure_desc"] = str(report.violations[0])
    elif all(rules):
        descriptor["meta"] = {"compliance": {"version": _ARM_VERSION, "tensors": tensors}}
    return descriptor


def tensor_entry(value: Value, unsigned: Container[Value]) -> dict[str, Any]:
    is_signed = value.dtype is not DType.BOOL and value not in unsigned
    return {"type": str(value.dtype), "shape": list(map(int, value.shape)), "signed": is_signed}


def write_test(
    suite: Path, recipe: Recipe, case: Case, report: Report, expected: Sequence[Expectation]
) -> None:
    """An invalid test has no `expected`."""
    folder, block = suite / recipe.name, case.graph.main
    unsigned = unsigned_values(case.graph)
    outputs = [tensor_entry(value, unsigned) for value in block.outputs]
    for index, (output, expectation) in enumerate(zip(outputs, expected, strict=False)):
        output["expected"] = f"expected-{index}.npy"
        if expectation.limits is not None:
            output["limits"] = f"limits-{index}.npy"
    # The manifest comes first, so that even an interrupted test is known to be ours.
    write_record(
        folder / MANIFEST,
        "test",
        kind=recipe.kind,
        subject=recipe.subject,
        source=next((o.location for o in reversed(block.operators) if o.location), ""),
        needs=[*report.profiles, *report.extensions],
        inputs=[tensor_entry(value, unsigned) for value in block.inputs],
        outputs=outputs,
    )
    serializer.write(case.graph, folder / GRAPH)
    for index, array in enumerate(case.inputs):
        save_array(folder / f"input-{index}.npy", array)
    for output, expectation in zip(outputs, expected, strict=False):
        save_array(folder / output["expected"], expectation.result)
        if expectation.limits is not None:
            save_array(folder / output["limits"], expectation.limits)
    write_json(folder / DESCRIPTOR, _descriptor(case, report, expected))


def find_tests(suite: Path) -> list[Test]:
    """Every test in or below a folder, by name."""
    tests = []
    for place, _, files in os.walk(suite):
        folder = Path(place)
        if MANIFEST not in files:
            continue
        manifest = read_record(folder / MANIFEST, "test")
        if manifest is None and "expected-0.npy" not in files:
            continue
        try:
            tests.append(_test(suite, folder, manifest or {}))
        except (KeyError, TypeError):
            raise InputError(f"{printable(str(folder / MANIFEST))}: it is damaged") from None
    return sorted(tests, key=lambda test: test.name)


def _test(suite: Path, folder: Path, manifest: dict[str, Any]) -> Test:
    return Test(
        folder,
        folder.relative_to(suite).as_posix() if folder != suite else folder.name,
        str(manifest["kind"]),
        str(manifest["subject"]),
        [_TYPES[entry["type"]] for entry in manifest["inputs"]],
        [_TYPES[entry["type"]] for entry in manifest["outputs"]],
        ["limits" in entry for entry in manifest["outputs"]],
    )
