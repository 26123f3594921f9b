"""Running a backend over a suite."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from tosa_lower.conformance import suite, workspace
from tosa_lower.conformance.backends import Backend, command_words
from tosa_lower.conformance.control import discount_blind_refusals
from tosa_lower.conformance.diagnosis import diagnose
from tosa_lower.conformance.generator import ProgressCallback
from tosa_lower.conformance.known_failures import (
    KnownFailure,
    expected_reason,
    read_known_failures,
    write_known_failures,
)
from tosa_lower.conformance.results import Result, Results
from tosa_lower.conformance.selection import open_suite, select
from tosa_lower.conformance.suite import Test
from tosa_lower.conformance.tracing import trace_of_test
from tosa_lower.conformance.verdict import judged
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath, atomic_write
from tosa_lower.tosa_ir import DType, Op, Target

#: The key in results.json for earlier failures that a rerun did not reach.
_OWED = "still_to_rerun"


def _failed_earlier(output: Path) -> set[str]:
    record = suite.read_record(output / suite.RESULTS_FILE, "results") or {}
    try:
        return {failure["name"] for failure in record["failures"]} | set(record.get(_OWED, ()))
    except (KeyError, TypeError):
        name = printable(str(output))
        raise InputError(
            f"{name}: it has no results of an earlier run to take failures from"
        ) from None


def _spellings(test: Test, folder: Path) -> set[str]:
    """Release 0.1.0 named a test by its path from the folder given."""
    path = test.folder.relative_to(folder).as_posix()
    return {test.name, folder.name if path == "." else path}


def _run_each(
    tests: list[Test],
    run: Callable[[Iterable[Test]], Generator[Result, None, None]],
    copies: Path | None,
    known: list[KnownFailure],
    fail_fast: bool,
    progress: ProgressCallback | None,
) -> tuple[list[Result], dict[str, Test]]:
    """The results, and by name the tests as they were run: in place, or in the folder `copies`."""
    ended: list[Result] = []
    started: dict[str, Test] = {}

    def prepared() -> Iterator[Test]:
        for test in tests:
            started[test.name] = test._replace(folder=copies / test.name) if copies else test
            if copies:
                workspace.copy_files(test, started[test.name])
            yield started[test.name]

    try:
        with closing(run(prepared())) as endings:
            for result in endings:
                result.expected = expected_reason(known, result)
                ended.append(result)
                if copies and result.outcome == "pass":
                    workspace.remove_copy(started[result.name])
                stops = fail_fast and result.outcome != "pass" and result.expected is None
                if progress:
                    progress(len(ended), len(ended) if stops else len(tests))
                if stops:
                    break
    finally:
        if copies:  # the copy of a test that was cut short would look like a failure's
            for name in started.keys() - {result.name for result in ended}:
                workspace.remove_copy(started[name])
    return ended, started


def conform(
    folder: StrPath,
    backend: Backend,
    *,
    timeout: float = 60.0,
    jobs: int = 1,
    rerun_failed: bool = False,
    junit: StrPath | None = None,
    progress: ProgressCallback | None = None,
    names: Iterable[str] = (),
    kinds: Iterable[str] = (),
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    target: Target | str | None = None,
    sample: int | None = None,
    seed: int = 0,
    fail_fast: bool = False,
    expect: StrPath | None = None,
    write_expect: StrPath | None = None,
    strict: bool = False,
    results: StrPath | None = None,
    accept_only: bool = False,
    stateful: bool = False,
) -> Results:
    """Run a backend on the tests in or below `folder`, each in its own process.

    `backend` is a command in which `{desc}` stands for a test's desc.json, or a function from a
    graph's path and its inputs to its outputs, which raises on an invalid graph. With `accept_only`
    it need give no outputs. A `stateful` one keeps a graph's variables through a test's runs.
    `timeout` is the seconds that one test may take. `names` to `seed` choose tests, as in
    `list_tests`, and `fail_fast` stops at the first unexpected failure.

    `expect` is a file of known failures, and `write_expect` one to make or bring up to date.
    With `strict`, an unexpected pass fails the run.

    Outputs and results.json go to the folder `results`, by default `folder` itself, and JUnit XML
    to `junit`, by default results.xml there. `progress` counts the tests run, and then the failures
    examined for a cause.
    """
    if not timeout > 0 or jobs < 1:
        raise InputError("the time limit must be above 0, and jobs 1 or more")
    place, output = Path(folder).absolute(), Path(results or folder).absolute()
    run = partial(
        judged,
        backend if callable(backend) else command_words(backend),
        jobs=jobs,
        timeout=timeout,
        accept_only=accept_only,
        stateful=stateful,
    )
    known = [] if expect is None else read_known_failures(expect)
    kept = (
        read_known_failures(write_expect) if write_expect and Path(write_expect).is_file() else []
    )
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
    owed = _failed_earlier(output) if rerun_failed else set()
    if rerun_failed:
        tests = [test for test in tests if _spellings(test, place) & owed]
    copies = output if output.resolve() != place.resolve() else None
    workspace.spare_other_reports(output, with_junit=not junit)
    if copies:
        workspace.require_apart(copies, place, tests)
        workspace.claim(copies, tests)
    ended, started = _run_each(tests, run, copies, known, fail_fast, progress)
    discount_blind_refusals(ended, started, run, will_be_expected=bool(write_expect))
    judged_names = {result.name for result in ended}
    owed = owed.difference(*(_spellings(t, place) for t in tests if t.name in judged_names))
    report = Results(sorted(ended, key=lambda r: r.name), len(tests) - len(ended), strict)
    for failure in report.failures:
        if failure.outcome == "mismatch":
            failure.trace = trace_of_test(started[failure.name])
    diagnose(report, started, progress)
    summary = report.to_json() | ({_OWED: sorted(owed)} if owed else {})
    suite.write_record(output / suite.RESULTS_FILE, "results", **summary)
    with atomic_write(junit or output / suite.JUNIT_FILE) as file:
        file.write(report.to_junit())
    if write_expect:
        write_known_failures(write_expect, kept or known, report)
    return report
