"""Judging what a backend did with a test."""

import signal
from collections.abc import Generator, Iterable
from contextlib import closing

import numpy as np

from tosa_lower.api.arrays import load_npy
from tosa_lower.conformance.backends import Ending, Function, run_all
from tosa_lower.conformance.results import Outcome, Result
from tosa_lower.conformance.suite import Test, as_type
from tosa_lower.conformance.tolerance.expectation import Expectation
from tosa_lower.errors import InputError, printable
from tosa_lower.tosa_ir.types import Array

# A shell's statuses for a program that it cannot run or find.
_CANNOT_RUN = (126, 127)
# A shell reports its child's death as 128 + the signal.
_FATAL_SIGNALS = ("SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGSEGV")
_SHELL_CRASHES = {128 + s.value: s.name for s in signal.Signals if s.name in _FATAL_SIGNALS}
_WINDOWS_CRASHES = range(0xC0000000, 0xD0000000)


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


def _judge_outputs(test: Test) -> tuple[Outcome, str]:
    for run in test.runs():
        for path, expected in zip(run.result_files, run.expectations(), strict=True):
            try:
                given = load_npy(path)
            except InputError as problem:
                return "no output", str(problem).replace(printable(str(path)), path.name)
            if difference := _difference(expected, given):
                return "mismatch", f"{path.name} {difference}"
    return "pass", ""


def verdict(ending: Ending) -> tuple[Outcome, str]:
    """Neither a crash nor a failure to start is a way to refuse an invalid graph."""
    test, status = ending.test, ending.status
    if status is None:
        return "timeout", f"stopped after {ending.seconds:.1f} s"
    if status < 0:
        return "crash", f"ended by {_signal_name(-status)}"
    if status in _SHELL_CRASHES:
        return "crash", f"exit status {status}, as after {_SHELL_CRASHES[status]}"
    if status in _WINDOWS_CRASHES:
        return "crash", f"ended by exception {status:#x}"
    last_words = ending.output.rpartition("\n")[2][:200]
    message = f"exit status {status}" + (f": {last_words}" if last_words else "")
    if status in _CANNOT_RUN:
        return "error", message
    if not test.is_valid:
        return ("pass", "") if status else ("accepted", "exit status 0 on an invalid graph")
    return ("refused", message) if status else _judge_outputs(test)


def judged(
    backend: list[str] | Function,
    tests: Iterable[Test],
    *,
    jobs: int,
    timeout: float,
    accept_only: bool = False,
    stateful: bool = False,
) -> Generator[Result, None, None]:
    """Yield each test's result as it ends. No process outlives the iteration."""
    if accept_only or not stateful:
        tests = (test._replace(later_limits=()) for test in tests)
    if accept_only:
        tests = (test._replace(output_types=[], has_limits=[]) for test in tests)
    with closing(run_all(backend, tests, jobs, timeout)) as endings:
        for ending in endings:
            outcome, message = verdict(ending)
            output = "" if outcome == "pass" else ending.output
            seconds = round(ending.seconds, 3)
            yield Result(ending.test.name, ending.test.subject, outcome, message, seconds, output)
