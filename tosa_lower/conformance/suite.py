"""A suite on disk. Each test is a folder in Arm's layout, plus a manifest and expected outputs."""

import json
import os
import re
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_lower import serializer
from tosa_lower.api.arrays import load_npy, save_npy
from tosa_lower.api.boundary import unsigned_values
from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.runs import Run, later_runs
from tosa_lower.conformance.tolerance.expectation import Expectation, arm_rule, expectations
from tosa_lower.errors import InputError, printable
from tosa_lower.files import atomic_write
from tosa_lower.tosa_ir import Block, DType, Graph, Report, Target, Value, check
from tosa_lower.tosa_ir.features import PROFILES
from tosa_lower.tosa_ir.types import Array

# Readers ignore keys that they do not know, so a new key needs no new version.
FORMAT_VERSION = 1
MANIFEST, DESCRIPTOR, GRAPH = "manifest.json", "desc.json", "test.tosa"
SUITE_FILE, RESULTS_FILE, JUNIT_FILE = "suite.json", "results.json", "results.xml"
RUNS_FILE, FINDINGS_FILE = "runs.json", "findings.json"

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


def array_file(role: str, index: int, run: int = 1) -> str:
    """As in "input-0.npy", or "input-0.run-2.npy"."""
    return f"{role}-{index}.npy" if run == 1 else f"{role}-{index}.run-{run}.npy"


class Test(NamedTuple):
    """A test on disk. Its inputs, expectations and result files are those of the `run`-th run."""

    folder: Path
    name: str
    kind: str
    subject: str
    input_types: list[DType]
    output_types: list[DType]
    has_limits: list[bool]
    #: `has_limits` for each run after the first, in a test of state.
    later_limits: Sequence[list[bool]] = ()
    run: int = 1

    @property
    def is_valid(self) -> bool:
        return self.kind != "invalid"

    @property
    def result_files(self) -> list[Path]:
        return [self._file("result", index) for index in range(len(self.output_types))]

    def runs(self) -> "list[Test]":
        limits = enumerate([self.has_limits, *self.later_limits], 1)
        return [self._replace(has_limits=flags, later_limits=(), run=run) for run, flags in limits]

    def graph(self) -> Graph:
        return serializer.read(self.folder / GRAPH)

    def inputs(self) -> list[Array]:
        return [_load(self._file("input", i), dtype) for i, dtype in enumerate(self.input_types)]

    def expectations(self) -> list[Expectation]:
        found = []
        for i, (dtype, limited) in enumerate(zip(self.output_types, self.has_limits, strict=True)):
            result = _load(self._file("expected", i), dtype)
            limits = load_npy(self._file("limits", i)) if limited else None
            if limits is not None and limits.shape != (2, *result.shape):
                raise InputError(f"{printable(str(self._file('limits', i)))}: it is damaged")
            found.append(Expectation(dtype, result, limits))
        return found

    def files(self) -> list[Path]:
        """All that the test is made of."""
        paths = [self.folder / name for name in (MANIFEST, DESCRIPTOR, GRAPH)]
        paths += [self.folder / RUNS_FILE] if self.later_limits else []
        for run in self.runs():
            paths += [run._file("input", index) for index in range(len(self.input_types))]
            for index, limited in enumerate(run.has_limits if self.is_valid else ()):
                paths.append(run._file("expected", index))
                paths += [run._file("limits", index)] if limited else []
        return paths

    def _file(self, role: str, index: int) -> Path:
        return self.folder / array_file(role, index, self.run)


def _load(path: Path, dtype: DType) -> Array:
    array = as_type(load_npy(path), dtype)
    if array is None:
        raise InputError(f"{printable(str(path))}: it does not hold {dtype}")
    return array


def _files_of_run(block: Block, run: int) -> dict[str, list[str]]:
    return {
        "ifm_file": [array_file("input", index, run) for index in range(len(block.inputs))],
        "ofm_file": [array_file("result", index, run) for index in range(len(block.outputs))],
    }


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
        "ofm_name": [value.name for value in block.outputs],
        **_files_of_run(block, 1),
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


def _output_entries(
    graph: Graph, expected: Sequence[Expectation], run: int
) -> list[dict[str, Any]]:
    unsigned = unsigned_values(graph)
    entries = [tensor_entry(value, unsigned) for value in graph.main.outputs]
    for index, (entry, expectation) in enumerate(zip(entries, expected, strict=False)):
        entry["expected"] = array_file("expected", index, run)
        if expectation.limits is not None:
            entry["limits"] = array_file("limits", index, run)
    return entries


def _write_run(folder: Path, run: Run, number: int) -> None:
    for index, array in enumerate(run.inputs):
        save_array(folder / array_file("input", index, number), array)
    for index, expectation in enumerate(run.expected):
        save_array(folder / array_file("expected", index, number), expectation.result)
        if expectation.limits is not None:
            save_array(folder / array_file("limits", index, number), expectation.limits)


def write_test(
    suite: Path, recipe: Recipe, case: Case, report: Report, expected: Sequence[Expectation]
) -> None:
    """An invalid test has no `expected`."""
    folder, block = suite / recipe.name, case.graph.main
    unsigned = unsigned_values(case.graph)
    runs = dict(enumerate([Run(case.inputs, list(expected)), *later_runs(recipe, case)], 1))
    outputs, *later = (_output_entries(case.graph, run.expected, n) for n, run in runs.items())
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
        later_runs=[{"outputs": entries} for entries in later],
    )
    serializer.write(case.graph, folder / GRAPH)
    for number, run in runs.items():
        _write_run(folder, run, number)
    if later:
        write_record(folder / RUNS_FILE, "runs", runs=[_files_of_run(block, n) for n in runs])
    write_json(folder / DESCRIPTOR, _descriptor(case, report, expected))


def written_test(folder: Path, recipe: Recipe, case: Case, target: Target | str) -> Test:
    """Write one valid case with the results that it should give, ready to be run."""
    with np.errstate(all="ignore"):
        expected = expectations(case.graph, case.inputs)
    write_test(folder, recipe, case, check(case.graph, target), expected)
    (test,) = find_tests(folder / recipe.name)
    return test


def find_tests(suite: Path, *, strict: bool = False) -> list[Test]:
    """Every test in or below a folder, by name. `strict` refuses a test that lacks a file."""
    tests = []
    for place, subfolders, files in os.walk(suite, onerror=_refuse_unread if strict else None):
        folder = Path(place)
        manifest = read_record(folder / MANIFEST, "test") if MANIFEST in files else None
        has_expectation = array_file("expected", 0) in files
        if manifest is None and not (MANIFEST in files and has_expectation):
            if strict and (has_expectation or {DESCRIPTOR, GRAPH} <= set(files)):
                raise _incomplete(folder / MANIFEST)
            continue
        try:
            test = _test(folder, manifest or {})
        except (KeyError, TypeError):
            raise _incomplete(folder / MANIFEST) from None
        if strict and (lost := [path for path in test.files() if path.name not in files]):
            raise _incomplete(lost[0])
        subfolders.clear()  # they are a backend's
        tests.append(test)
    uses = Counter(test.name for test in tests)  # several suites may lie side by side
    for index, test in enumerate(tests):
        if uses[test.name] > 1:
            tests[index] = test._replace(name=test.folder.relative_to(suite).as_posix())
    return sorted(tests, key=lambda test: test.name)


def _refuse_unread(problem: OSError) -> None:
    if not isinstance(problem, FileNotFoundError | NotADirectoryError):
        raise InputError(printable(f"{problem.filename}: cannot read: {problem.strerror}"))


def _incomplete(path: Path) -> InputError:
    state = "damaged" if path.exists() else "missing"
    return InputError(f"{printable(str(path))}: it is {state}; generate the suite again")


def _test(folder: Path, manifest: dict[str, Any]) -> Test:
    def limited(run: dict[str, Any]) -> list[bool]:
        return ["limits" in entry for entry in run["outputs"]]

    kind, subject = str(manifest["kind"]), str(manifest["subject"])
    # Where testgen puts it. Results and exports go to folders of this name, so it must be plain.
    parts = (kind, subject.lower(), folder.resolve().name)
    return Test(
        folder,
        "/".join(re.sub(r"[/\\:\0]|^\.*$", "_", part) for part in parts),
        kind,
        subject,
        [_TYPES[entry["type"]] for entry in manifest["inputs"]],
        [_TYPES[entry["type"]] for entry in manifest["outputs"]],
        limited(manifest),
        [limited(run) for run in manifest.get("later_runs", ())],
    )
