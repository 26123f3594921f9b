"""Generate Arm's TOSA 1.0 conformance suite, run the evaluator on it, and print the totals.

It works an operator at a time and deletes each one's tests, unless --keep names a folder for them;
tests and expected results found there are used again.
Needs the `arm` extra. Exits 0 only if every test passes.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from tosa_tools.runner import tosa_refmodel_compliance_sut_run as arm_model
from tosa_tools.runner import tosa_verif_run_tests
from tosa_tools.runner.tosa_test_runner import getRunnerResultFilePath, isComplianceBoundsModeNeeded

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


def generate(operator: str, tests: Path, scratch: Path) -> None:
    """`tests` appears only when it is complete, so that an interrupted run can be resumed."""
    unfinished = tests.with_suffix(".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    command = [
        "tosa_verif_conformance_generator",
        *("--tosa-version", "1.0", "--output-type", "binary", "--extension", "all"),
        *("--output-directory", str(unfinished), "--build-directory", "build", "--op", operator),
    ]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    done = subprocess.run(
        command, cwd=scratch, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"generating {operator} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    unfinished.rename(tests)


def has_expected_results(test) -> tuple[bool, str]:
    """Whether an earlier run left what Arm's model computes for a test."""
    prefixes = ("", "bounds_") if isComplianceBoundsModeNeeded(test.testDesc) else ("",)
    files = (test.testDirPath / (p + name) for name in test.testDesc["ofm_file"] for p in prefixes)
    return all(getRunnerResultFilePath(f, arm_model.__name__).exists() for f in files), "solved"


def run_tests(tests: Path, report: Path, engine: str) -> None:
    """Arm's runner. Nearly all of its time goes on expected results, so kept ones are reused."""
    arm_model.TosaSUTRunner.skipTest = has_expected_results
    arguments = ["-r", "-t", str(tests), "--xunit-file", str(report), "--sut-module", SUT]
    with redirect_stdout(io.StringIO()):
        tosa_verif_run_tests.main([*arguments, "--sut-module-args", f"{SUT}:{engine}"])


def run_operator(operator: str, keep: Path | None, engine: str) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tests = (keep.resolve() if keep else scratch) / operator
        if not tests.exists():
            generate(operator, tests, scratch)
        run_tests(tests, scratch / "report.xml", engine)
        descriptions = [path.read_text() for path in tests.rglob("desc.json")]
        outcome = Outcome(len(descriptions))
        outcome.invalid = sum(json.loads(text)["expected_failure"] for text in descriptions)
        # The runner exits 0 whatever happens, so the report is the verdict.
        for case in ElementTree.parse(scratch / "report.xml").iter("testcase"):
            if trouble := [e for e in case if e.tag in ("failure", "error")]:
                reason = " ".join("".join(trouble[0].itertext()).split())
                outcome.problems.append(f"{Path(case.attrib['name']).name}: {reason}")
            elif case.attrib["classname"] == SUT and case.find("skipped") is None:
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
    with ProcessPoolExecutor(args.jobs) as pool:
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
