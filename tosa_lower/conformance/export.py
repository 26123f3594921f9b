"""Writing a suite's tests for those who read neither .npy nor .tosa: RTL and firmware."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tosa_lower.api.boundary import unsigned_values
from tosa_lower.conformance import suite, workspace
from tosa_lower.conformance.generator import ProgressCallback
from tosa_lower.conformance.memory_images import MemoryImage, c_header
from tosa_lower.conformance.selection import known_words, open_suite, select
from tosa_lower.conformance.suite import Test
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, read_file, write_chunks, writing
from tosa_lower.tosa_ir import DType, Graph, Op, Target, Value
from tosa_lower.tosa_ir.printer import operator_entries
from tosa_lower.tosa_ir.types import Array

FORMATS = ("raw", "hex", "c")
_INDEX, _PARAMETERS, _HEADER = "export.json", "test.json", "test.h"


class _ExportedTest:
    """A test's arrays under names that suit files and C, and the JSON that refers to them."""

    def __init__(self, test: Test) -> None:
        self.images: dict[str, MemoryImage] = {}
        self._graph = graph = test.graph()
        self._unsigned = unsigned_values(graph) | _unsigned_zero_points(graph)
        self._constants: dict[Value, str] = {}
        blocks = {
            name: {
                "inputs": [value.name for value in block.inputs],
                "outputs": [value.name for value in block.outputs],
            }
            for name, block in graph.blocks.items()
        }
        self.parameters = {
            "name": test.name,
            "kind": test.kind,
            "subject": test.subject,
            "valid": test.is_valid,
            "runs": [self._run(run) for run in test.runs()],
            "blocks": blocks,
            "operators": self._operators(),
            "arrays": {name: image.to_json() for name, image in self.images.items()},
        }

    def _add(self, name: str, value: Value, elements: Array, dtype: DType | None = None) -> str:
        signed = suite.tensor_entry(value, self._unsigned)["signed"]
        self.images[name] = MemoryImage(dtype or value.dtype, signed, elements)
        return name

    def _run(self, run: Test) -> dict[str, Any]:
        block, suffix = self._graph.main, f"_run_{run.run}" if run.run > 1 else ""
        inputs = [
            self._add(f"input_{index}{suffix}", value, array)
            for index, (value, array) in enumerate(zip(block.inputs, run.inputs(), strict=True))
        ]
        outputs = []
        for index, expected in enumerate(run.expectations() if run.is_valid else ()):
            value, tail = block.outputs[index], f"_{index}{suffix}"
            entry = {"expected": self._add(f"expected{tail}", value, expected.result)}
            if expected.limits is not None:
                dtype = DType.FP32 if value.dtype.is_float else value.dtype
                for role, limit in zip(("least", "greatest"), expected.limits, strict=True):
                    entry[role] = self._add(role + tail, value, limit.astype(dtype.numpy), dtype)
            outputs.append(entry)
        return {"inputs": inputs, "outputs": outputs}

    def _operators(self) -> list[dict[str, Any]]:
        """Constants are described where they are used, so their CONST operators are left out."""
        operators = (o for block in self._graph.blocks.values() for o in block.operators)
        entries = []
        for operator, entry in zip(operators, operator_entries(self._graph), strict=True):
            is_output = not set(operator.outputs).isdisjoint(self._outputs_of(entry["block"]))
            if operator.op in (Op.CONST, Op.CONST_SHAPE) and not is_output:
                continue
            values, operands = (
                operator.inputs + operator.outputs,
                entry["inputs"] + entry["outputs"],
            )
            for value, operand in zip(values, operands, strict=True):
                self._describe(value, operand)
            entries.append(entry)
        return entries

    def _outputs_of(self, block: str) -> list[Value]:
        return self._graph.blocks[block].outputs

    def _describe(self, value: Value, operand: dict[str, Any]) -> None:
        if value.variable is not None:
            operand["variable"] = value.variable
        if value.data is None:
            return
        if value.dtype is DType.SHAPE:
            operand["values"] = value.data.tolist()
            return
        name = self._constants.setdefault(value, f"constant_{len(self._constants)}")
        operand["array"] = self._add(name, value, value.data)
        if value in self._unsigned and "values" in operand:
            operand["values"] = self.images[name].integers().tolist()


def _unsigned_zero_points(graph: Graph) -> set[Value]:
    return {
        operator.operand(f"{side}_zp")
        for operator in graph.main.operators
        for side in ("input", "output")
        if operator.op is Op.RESCALE and operator.attributes[f"{side}_unsigned"]
    }


def _write(test: Test, folder: Path, formats: set[str]) -> None:
    exported = _ExportedTest(test)
    files = {suite.GRAPH: bytes(read_file(test.folder / suite.GRAPH))}
    if "raw" in formats:
        files |= {f"{name}.bin": image.raw() for name, image in exported.images.items()}
    if "hex" in formats:
        files |= {f"{name}.hex": image.hex() for name, image in exported.images.items()}
    if "c" in formats:
        files[_HEADER] = c_header(test.name, exported.images)
    if taken := [name for name in (_PARAMETERS, *files) if (folder / name).exists()]:
        name = printable(str(folder / taken[0]))
        raise InputError(f"{name}: cannot write: testexport did not make it; move it away")
    # This comes first, so that even an interrupted test's files are known to be ours.
    suite.write_record(folder / _PARAMETERS, "parameters", **exported.parameters, files=list(files))
    for name, content in files.items():
        write_chunks(folder / name, [content])


def _clear(output: Path) -> None:
    """Remove an earlier export's files, and no others."""
    if suite.read_record(output / _INDEX, "export") is None:
        if output.exists() and (not output.is_dir() or any(output.iterdir())):
            name = printable(str(output))
            raise InputError(f"{name}: it exists, and is not an export; choose a new folder")
        return
    for path in list(output.rglob(_PARAMETERS)):
        record = suite.read_record(path, "parameters")
        if record and path.parent == output / str(record.get("name")):  # else a user put it there
            for file in list(path.parent.iterdir()):
                if file.name in record.get("files", ()):
                    file.unlink()
            path.unlink()
            for parent in path.relative_to(output).parents[:-1]:
                with suppress(OSError):  # it holds more
                    (output / parent).rmdir()


def export_tests(
    folder: StrPath,
    output: StrPath,
    *,
    formats: Iterable[str] = FORMATS,
    names: Iterable[str] = (),
    kinds: Iterable[str] = (),
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    target: Target | str | None = None,
    sample: int | None = None,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> list[str]:
    """Write the tests in or below `folder` for a testbench or firmware, and return their names.

    `formats` are "raw" binaries, "hex" for `$readmemh`, and a "c" header. Each test also gets its
    operators' parameters, as test.json. `output` must be new, empty, or an earlier export.
    `names` to `seed` choose tests, as in `list_tests`.
    """
    place, destination = Path(folder).absolute(), Path(output).absolute()
    chosen = known_words("format", formats, FORMATS)
    tests = select(
        open_suite(place),
        names=names,
        kinds=kinds,
        operators=operators,
        types=types,
        target=target,
        sample=sample,
        seed=seed,
    )
    with writing(destination):
        workspace.require_apart(destination, place, tests)
        _clear(destination)
    exported = [test.name for test in tests]
    suite.write_record(destination / _INDEX, "export", complete=False)
    for done, test in enumerate(tests, 1):
        _write(test, destination / test.name, chosen)
        if progress:
            progress(done, len(tests))
    suite.write_record(destination / _INDEX, "export", complete=True, tests=exported)
    return exported
