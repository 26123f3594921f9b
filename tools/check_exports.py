"""Export a suite, and have Icarus Verilog and the C compiler read every array back.

python tools/check_exports.py SUITE [--sample N]      needs iverilog, vvp and cc
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tosa_lower.conformance import export_tests

C_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
TESTS_AT_ONCE = 50


def arrays_of(folder: Path) -> dict[str, dict]:
    return json.loads((folder / "test.json").read_text())["arrays"]


def is_negative_possible(entry: dict) -> bool:
    return entry["signed"] and entry["type"].startswith("int")


def numbers_in_raw_files(folders: list[Path]) -> list[str]:
    numbers = []
    for folder in folders:
        for name, entry in arrays_of(folder).items():
            dtype = f"<{'i' if is_negative_possible(entry) else 'u'}{entry['bytes']}"
            numbers += map(str, np.fromfile(folder / f"{name}.bin", dtype).tolist())
    return numbers


def verilog_source(folders: list[Path]) -> str:
    memories, steps = [], []
    for folder in folders:
        for name, entry in arrays_of(folder).items():
            memory, count = f"m{len(memories)}", int(np.prod(entry["shape"]))
            sign = "signed" if is_negative_possible(entry) else ""
            memories.append(f"reg {sign} [{entry['bits'] - 1}:0] {memory} [0:{count - 1}];")
            steps.append(f'$readmemh("{folder / name}.hex", {memory});')
            steps.append(f'for (i = 0; i < {count}; i = i + 1) $display("%0d", {memory}[i]);')
    return "\n".join(
        ["module dump; integer i;", *memories, "initial begin", *steps, "end endmodule"]
    )


def c_source(folders: list[Path]) -> str:
    lines = ["#include <stdio.h>"]
    for index, folder in enumerate(folders):
        lines += [f'#include "{folder}/test.h"', f"static void dump{index}(void) {{"]
        for name in arrays_of(folder):
            lines.append(f"for (int i = 0; i < TOSA_TEST({name}_count); i++)")
            lines.append(f'    printf("%lld\\n", (long long)TOSA_TEST({name})[i]);')
        lines.append("}")
    calls = (f"dump{index}();" for index in range(len(folders)))
    return "\n".join([*lines, "int main(void) {", *calls, "}", ""])


def printed(scratch: Path, build: list[str], run: list[str]) -> list[str]:
    subprocess.run(build, cwd=scratch, check=True)
    return subprocess.check_output(run, cwd=scratch, text=True).splitlines()


def main(suite: str, sample: int | None, scratch: Path) -> None:
    names = export_tests(suite, scratch / "export", sample=sample)
    total = 0
    for start in range(0, len(names), TESTS_AT_ONCE):
        folders = [scratch / "export" / name for name in names[start : start + TESTS_AT_ONCE]]
        expected = numbers_in_raw_files(folders)
        (scratch / "dump.v").write_text(verilog_source(folders))
        (scratch / "dump.c").write_text(c_source(folders))
        if printed(scratch, ["iverilog", "dump.v", "-o", "dump"], ["vvp", "dump"]) != expected:
            sys.exit(f"Verilog reads other numbers, in the tests from {names[start]} on")
        if printed(scratch, ["cc", *C_FLAGS, "dump.c", "-o", "dump"], ["./dump"]) != expected:
            sys.exit(f"C reads other numbers, in the tests from {names[start]} on")
        total += len(expected)
    print(f"{len(names)} tests, {total:,} elements: raw, hex and C agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("--sample", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.suite, options.sample, Path(temporary))
