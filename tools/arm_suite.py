"""Generate Arm's TOSA 1.0 conformance suite, run the evaluator on it, and print the totals.

It works an operator at a time and deletes each one's tests, unless --keep names a folder for them;
tests found there are used again. Needs the `arm` extra. Exits 0 only if every test passes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from tosa_lower.tosa_ir import Op

SUT = "tosa_lower.conformance.arm_sut"
UNTESTED = {Op.CUSTOM, Op.CONST_SHAPE, Op.VARIABLE, Op.VARIABLE_READ, Op.VARIABLE_WRITE}
OPERATORS = sorted(op.name.lower() for op in Op if op not in UNTESTED)


@dataclass
class Outcome:
    tests: int = 0
    invalid: int = 0
    passed: int = 0
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.passed:,} of {self.tests:,} passed ({self.invalid:,} are invalid graphs)"


def call(program: str, *arguments: object, folder: Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    done = subprocess.run(
        [program, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PATH": path, "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{program} failed:\n{done.stdout[-2000:]}")


def generate(operator: str, tests: Path, scratch: Path) -> None:
    """`tests` appears only when it is complete, so that an interrupted run can be resumed."""
    unfinished = tests.with_suffix(".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    call(
        "tosa_verif_conformance_generator",
        *("--tosa-version", "1.0", "--output-type", "binary", "--extension", "all"),
        *("--output-directory", unfinished, "--build-directory", "build", "--op", operator),
        folder=scratch,
    )
    unfinished.rename(tests)


def run_operator(operator: str, keep: Path | None, engine: str) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tests = (keep.resolve() if keep else scratch) / operator
        if not tests.exists():
            generate(operator, tests, scratch)
        call(
            "tosa_verif_run_tests",
            *("-r", "-t", tests, "--xunit-file", "report.xml", "--sut-module", SUT),
            *("--sut-module-args", f"{SUT}:{engine}"),
            folder=scratch,
        )
        descriptions = [path.read_text() for path in tests.rglob("desc.json")]
        outcome = Outcome(len(descriptions))
        outcome.invalid = sum(json.loads(text)["expected_failure"] for text in descriptions)
        # The runner exits 0 whatever happens, so the report is the verdict.
        for case in ElementTree.parse(scratch / "report.xml").iter("testcase"):
            if trouble := [e for e in case if e.tag in ("failure", "error", "skipped")]:
                reason = " ".join("".join(trouble[0].itertext()).split()) or trouble[0].tag
                outcome.problems.append(f"{Path(case.attrib['name']).name}: {reason}")
            elif case.attrib["classname"] == SUT:
                outcome.passed += 1
        return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", nargs="+", choices=OPERATORS, default=OPERATORS, metavar="OPERATOR")
    parser.add_argument("--engine", choices=("numpy", "compiled"), default="numpy")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the tests here")
    parser.add_argument("--jobs", type=int, default=1, help="operators to work on at once")
    args = parser.parse_args()
    total = Outcome()
    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = pool.map(partial(run_operator, keep=args.keep, engine=args.engine), args.op)
        for operator, outcome in zip(args.op, outcomes, strict=True):
            print(f"{operator}: {outcome}", *outcome.problems, sep="\n  ", flush=True)
            total.tests += outcome.tests
            total.invalid += outcome.invalid
            total.passed += outcome.passed
            total.problems += outcome.problems
    print(f"total: {total}")
    return 0 if total.passed == total.tests > 0 and not total.problems else 1


if __name__ == "__main__":
    sys.exit(main())
