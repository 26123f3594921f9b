"""Exports for RTL and firmware. The oracles are the C compiler, and NumPy reading the suite.

tools/check_exports.py has Icarus Verilog read the hex files too.
"""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tosa_lower import serializer
from tosa_lower.cli import main
from tosa_lower.conformance.export import export_tests
from tosa_lower.conformance.memory_images import c_header
from tosa_lower.conformance.recipes import default_recipes
from tosa_lower.conformance.selection import matches
from tosa_lower.conformance.suite import write_test
from tosa_lower.conformance.tolerance.expectation import expectations
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import DType, Target, check

PATTERNS = (
    "cast_bool_to_int8*",
    "cast_bf16_to_fp8e4m3*",
    "cast_fp8e5m2_to_fp16*",
    "cast_int32_to_fp32_rank0",
    "identity_int4_*",
    "identity_int48_*",
    "rescale_int8*unsigned_input*",
    "variable_int8_history_runs",
    "invalid/rescale",
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The suite's folder of each test, by its exported one."""
    suite, output = tmp_path_factory.mktemp("suite"), tmp_path_factory.mktemp("export")
    recipes, chosen = default_recipes(Target.parse("all")), []
    for pattern in PATTERNS:
        recipe = next(recipe for recipe in recipes if matches(recipe.name, pattern))
        with np.errstate(all="ignore"):
            case = recipe.make(np.random.default_rng(0))
            expected = [] if recipe.kind == "invalid" else expectations(case.graph, case.inputs)
        write_test(suite, recipe, case, check(case.graph, "all"), expected)
        chosen.append(recipe.name)
    assert export_tests(suite, output) == sorted(chosen)
    return {output / name: suite / name for name in chosen}


def parameters(folder):
    return json.loads((folder / "test.json").read_text())


def test_raw_files_hold_the_suites_arrays(exported):
    types = set()
    for folder, source in exported.items():
        test = parameters(folder)
        for path in source.glob("*.npy"):
            array, stem = np.load(path), path.stem.replace("-", "_").replace(".", "_")
            pairs = [(stem, array)]
            if stem.startswith("limits"):
                pairs = [("least" + stem[6:], array[0]), ("greatest" + stem[6:], array[1])]
            for name, part in pairs:
                assert (folder / f"{name}.bin").read_bytes() == part.tobytes()
                assert test["arrays"][name]["shape"] == list(part.shape)
                types.add(test["arrays"][name]["type"])
    assert types >= set(map(str, DType)) - {"shape", "int16"}


def test_hex_files_hold_one_word_of_the_types_width_on_each_line(exported):
    for folder in exported:
        for name, entry in parameters(folder)["arrays"].items():
            words = np.fromfile(folder / f"{name}.bin", f"<u{entry['bytes']}").tolist()
            lines = (folder / f"{name}.hex").read_text().splitlines()
            assert {len(line) * 4 for line in lines} == {entry["bits"]}
            assert [int(line, 16) for line in lines] == [w % 2 ** entry["bits"] for w in words]


def test_one_c_program_takes_every_header(exported, tmp_path):
    source, calls, expected = ["#include <stdio.h>"], [], b""
    for index, folder in enumerate(exported):
        source += [f'#include "{folder}/test.h"'] * 2 + [f"static void dump{index}(void) {{"]
        for name in parameters(folder)["arrays"]:
            array, count = f"TOSA_TEST({name})", f"TOSA_TEST({name}_count)"
            source.append(f"fwrite({array}, sizeof *{array}, {count}, stdout);")
            expected += (folder / f"{name}.bin").read_bytes()
        source.append("}")
        calls.append(f"dump{index}();")
    (tmp_path / "dump.c").write_text("\n".join([*source, "int main(void) {", *calls, "}", ""]))
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
    subprocess.run(["cc", *flags, "dump.c", "-o", "dump"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "dump"], capture_output=True, check=True).stdout == expected


def test_a_rescale_can_be_computed_from_the_export_alone(exported):
    (folder,) = (f for f in exported if "unsigned_input" in f.name)
    test = parameters(folder)

    def load(name):
        entry = test["arrays"][name]
        dtype = f"<{'i' if entry['signed'] else 'u'}{entry['bytes']}"
        return np.fromfile(folder / f"{name}.bin", dtype).astype(np.int64).reshape(entry["shape"])

    (rescale,), (run,) = test["operators"], test["runs"]
    given = {o["operand"]: load(o["array"]) for o in rescale["inputs"][1:]}
    assert rescale["inputs"][3]["values"] == given["input_zp"].tolist()
    x, shift = load(run["inputs"][0]) - given["input_zp"], given["shift"]
    half = 1 << (shift - 1)
    if rescale["attributes"]["rounding_mode"] == "DOUBLE_ROUND":
        half = half + np.where(shift > 31, np.where(x < 0, -(2**30), 2**30), 0)
    result = ((x * given["multiplier"] + half) >> shift) + given["output_zp"]
    assert np.array_equal(result.clip(-128, 127), load(run["outputs"][0]["expected"]))


def test_a_variable_has_its_initial_value_and_every_run(exported):
    (folder,) = (f for f in exported if f.name.endswith("_runs"))
    test = parameters(folder)
    assert [run["inputs"] for run in test["runs"][:2]] == [["input_0"], ["input_0_run_2"]]
    operand = next(o for entry in test["operators"] for o in entry["inputs"] if "variable" in o)
    operators = serializer.read(folder / "test.tosa").main.operators
    initial = next(v.data for o in operators for v in o.inputs if v.variable == operand["variable"])
    assert (folder / f"{operand['array']}.bin").read_bytes() == initial.tobytes()


def test_a_second_export_replaces_only_the_firsts_files(exported, tmp_path, capsys):
    first, second = list(exported.values())[:2]
    (name,) = export_tests(first, tmp_path)
    (tmp_path / name / "waves.vcd").write_text("mine")
    assert main(["testexport", str(second), "-o", str(tmp_path), "--format", "hex"]) == 0
    assert capsys.readouterr().out == f"{tmp_path}: 1 tests\n"
    assert [path.name for path in (tmp_path / name).iterdir()] == ["waves.vcd"]
    suffixes = {path.suffix for path in tmp_path.rglob("*.*")}
    assert suffixes == {".vcd", ".hex", ".json", ".tosa"}
    for output, message in ((tmp_path / name, "not an export"), (first / "x", "overlaps a suite")):
        with pytest.raises(InputError, match=message):
            export_tests(first, output)


def test_a_new_export_spares_what_a_user_added(exported, tmp_path):
    source = next(iter(exported.values()))
    (name,) = export_tests(source, tmp_path, formats=["hex"])
    shutil.copytree(tmp_path / name, tmp_path / "kept")
    kept = sorted((tmp_path / "kept").iterdir())
    (tmp_path / name / "test.h").write_text("mine")
    with pytest.raises(InputError, match=r"test\.h: cannot write: testexport did not make it"):
        export_tests(source, tmp_path)
    assert (tmp_path / name / "test.h").read_text() == "mine"
    assert sorted((tmp_path / "kept").iterdir()) == kept


def test_different_tests_have_different_names_in_c():
    names = ["a_b/x", "a-b/x", "A_B/x", "卷积/x", "池化/x"]
    guards = {re.search(rb"#ifndef (\w+)\n", c_header(name, {}))[1] for name in names}
    assert len(guards) == len(names)
