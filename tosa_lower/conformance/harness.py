"""Running a backend over a suite, and judging what it gives."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from tosa_lower.api.arrays import load_npy
from tosa_lower.conformance import suite
from tosa_lower.conformance.backends import Backend, Ending, command_words, run_all
from tosa_lower.conformance.diagnosis import diagnose
from tosa_lower.conformance.generator import ProgressCallback
from tosa_lower.conformance.results import Outcome, Result, Results
from tosa_lower.conformance.suite import Test, as_type
from tosa_lower.conformance.tolerance.expectation import Expectation
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, atomic_write
from tosa_lower.tosa_ir.types import Array


def _difference(expected: Expectation, given: Array) -> str | None:
    actual = as_type(given, expected.dtype)
    if actual is None or actual.shape != expected.result.shape:
        wanted = f"{expected.dtype}{list(expected.result.shape)}"
        return f"is {given.dtype}{list(given.shape)}, not {wanted}"
    wrong = expected.mismatches(actual)
    if not wrong.any():
        return None
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    allowed = str(expected.result[at])
    if expected.limits is not None and expected.limits[0][at] < expected.limits[1][at]:
        allowed = f"{expected.limits[0][at]!s} to {expected.limits[1][at]!s}"
    where = f"{wrong.sum()} of {wrong.size} elements; element {list(map(int, at))}"
    return f"differs in {where} is {actual[at]!s}, not {allowed}"


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"


def _verdict(ending: Ending) -> tuple[Outcome, str]:
    test, status = ending.test, ending.status
    if status is None:
        return "timeout", f"stopped after {ending.seconds:.1f} s"
    if status < 0:  # a crash is no way to refuse an invalid graph either
        return "crash", f"ended by {_signal_name(-status)}"
    if not test.is_valid:
        return ("pass", "") if status else ("accepted", "exit status 0 on an invalid graph")
    if status:
        last_words = ending.output.rpartition("\n")[2][:200]
        return "refused", f"exit status {status}" + (f": {last_words}" if last_words else "")
    for path, expected in zip(test.result_files, test.expectations(), strict=True):
        try:
            given = load_npy(path)
        except InputError as problem:
            return "no output", str(problem).replace(printable(str(path)), path.name)
        if difference := _difference(expected, given):
            return "mismatch", f"{path.name} {difference}"
    return "pass", ""


def _judged(endings: Iterable[Ending]) -> Iterator[Result]:
    for ending in endings:
        outcome, message = _verdict(ending)
        output = "" if outcome == "pass" else ending.output
        seconds = round(ending.seconds, 3)
        yield Result(ending.test.name, ending.test.subject, outcome, message, seconds, output)


def _tests_in(folder: Path) -> list[Test]:
    name = printable(str(folder))
    record = suite.read_record(folder / suite.SUITE_FILE, "suite")
    if record is not None and not record.get("complete"):
        raise InputError(f"{name}: testgen did not finish this suite; generate it again")
    tests = suite.find_tests(folder)
    if not tests:
        raise InputError(f"{name}: it holds no tests; make a suite with `tosa-lower testgen`")
    return tests


def _failed_earlier(folder: Path) -> set[str]:
    record = suite.read_record(folder / suite.RESULTS_FILE, "results") or {}
    try:
        return {failure["name"] for failure in record["failures"]}
    except (KeyError, TypeError):
        name = printable(str(folder))
        raise InputError(
            f"{name}: it has no results of an earlier run to take failures from"
        ) from None


def conform(
    folder: StrPath,
    backend: Backend,
    *,
    timeout: float = 60.0,
    jobs: int = 1,
    rerun_failed: bool = False,
    junit: StrPath | None = None,
    progress: ProgressCallback | None = None,
) -> Results:
    """Run a backend on every test in or below `folder`, each in its own process.

    `backend` is a command in which `{desc}` stands for a test's desc.json, or a function from a
    graph's path and its inputs to its outputs, which raises on an invalid graph. `timeout` is the
    seconds that one test may take. The results also go to results.json in `folder`, and as JUnit
    XML to `junit`, by default results.xml beside it. `progress` counts the tests run, and then
    the failures examined for a cause.
    """
    if not timeout > 0 or jobs < 1:
        raise InputError("the time limit must be above 0, and jobs 1 or more")
    place = Path(folder).absolute()
    runnable = backend if callable(backend) else command_words(backend)
    tests = _tests_in(place)
    if rerun_failed:
        failed = _failed_earlier(place)
        tests = [test for test in tests if test.name in failed]
    judged = []
    with closing(run_all(runnable, tests, jobs, timeout)) as endings:
        for result in _judged(endings):
            judged.append(result)
            if progress:
                progress(len(judged), len(tests))
    results = Results(sorted(judged, key=lambda result: result.name))
    diagnose(results, {test.name: test for test in tests}, progress)
    suite.write_record(place / suite.RESULTS_FILE, "results", **results.to_json())
    with atomic_write(junit or place / suite.JUNIT_FILE) as file:
        file.write(results.to_junit())
    return results
