"""`tosa-lower conform`: run a backend over a conformance suite."""

import argparse
import json
import os
from pathlib import Path

from tosa_lower.cli.console import warn
from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.fuzz import add_shrink_time
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.suite_filters import add_filters, filters_of
from tosa_lower.conformance import Findings, Results, conform, shrink, suite
from tosa_lower.conformance.backends import command_words
from tosa_lower.conformance.commands import names_the_test
from tosa_lower.conformance.fuzzing.triage import require_usable
from tosa_lower.errors import InputError, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a suite from testgen, or any folder within one")
    add(
        "--command",
        required=True,
        help="run for each test, without a shell, with {desc} replaced by the path of its "
        "desc.json; it must write each ofm_file there and exit 0, or fail on an invalid graph. "
        "{test.tosa} is the graph, and {test.folder} its folder",
    )
    add("--accept-only", action="store_true", help="for a compiler: judge only the exit status")
    add("--stateful", action="store_true", help="the command also does each run in a runs.json")
    add("--timeout", type=float, default=60.0, metavar="SECONDS", help="for one test (default 60)")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="tests to run at once (default 1)")
    add("--rerun-failed", action="store_true", help="run only what failed in the last run")
    add("-x", "--fail-fast", action="store_true", help="stop at the first unexpected failure")
    add("--expect", metavar="FILE", help="known failures, in lines of PATTERN [OUTCOME] [# reason]")
    add("--write-expect", metavar="FILE", help="make such a file, or bring it up to date")
    add("--strict", action="store_true", help="exit 1 if a known failure passes")
    add("--results", metavar="FOLDER", help="write outputs and results here, not in the suite")
    add("--junit", metavar="FILE", help="where JUnit XML goes (default: results.xml in the folder)")
    add("--shrink", metavar="FOLDER", help="save a small test here for each kind of failure")
    add_shrink_time(parser)
    add("--json", action="store_true", help="report as JSON")
    add_filters(parser)


def _check_destinations(args: argparse.Namespace) -> None:
    folder, output = Path(args.folder), Path(args.results or args.folder)
    if not folder.is_dir():  # `conform` says what is wrong
        return
    if not args.results and not os.access(folder, os.W_OK):
        name = printable(args.folder)
        raise InputError(f"{name}: there is no permission to write in it; give --results FOLDER")
    tests = (path for path in folder.rglob("*") if path.suffix in (".json", ".npy", ".tosa"))
    names_a_file = args.junit or args.write_expect
    read = [path for path in tests if path != folder / suite.RESULTS_FILE] if names_a_file else []
    destinations = Destinations([*read, *command_words(args.command), args.expect, args.target])
    destinations.folder("--results", args.results)
    flag = "--results" if args.results else "FOLDER"
    destinations.record(flag, output / suite.RESULTS_FILE, "tosa-lower results")
    destinations.file("--junit", args.junit or output / suite.JUNIT_FILE)
    destinations.file("--write-expect", args.write_expect, updates=args.expect)
    if args.shrink:
        destinations.folder("--shrink", args.shrink)
        require_usable(Path(args.shrink), args.shrink_time)
        place = Path(args.shrink).resolve()
        if place.is_relative_to(folder.resolve()) or output.resolve().is_relative_to(place):
            name = printable(args.shrink)
            raise InputError(f"{name}: give --shrink a folder apart from the suite and its results")


def _shrunk(args: argparse.Namespace, results: Results) -> Findings:
    return shrink(
        args.folder,
        args.command,
        args.shrink,
        names={failure.name for failure in results.failures if failure.outcome != "error"},
        timeout=args.timeout,
        accept_only=args.accept_only,
        shrink_seconds=args.shrink_time,
        progress=Progress("failures shrunk"),
    )


def _print_findings(findings: Findings, failures: int, folder: str) -> None:
    for finding in findings.groups:
        print(f"\n{finding}")
    print(f"\n{findings.failed} of {failures} failures shrunk into {printable(folder)}")
    if findings.failed < failures:
        print("Invalid graphs, CUSTOM, errors, and tests whose first run now passes are left out.")


def main(args: argparse.Namespace) -> int:
    _check_destinations(args)
    results = conform(
        args.folder,
        args.command,
        timeout=args.timeout,
        jobs=args.jobs,
        rerun_failed=args.rerun_failed,
        junit=args.junit,
        progress=Progress("tests"),
        fail_fast=args.fail_fast,
        expect=args.expect,
        write_expect=args.write_expect,
        strict=args.strict,
        results=args.results,
        accept_only=args.accept_only,
        stateful=args.stateful,
        **filters_of(args),
    )
    if results.failures and not names_the_test(command_words(args.command)):
        warn("the command is not told which test to run; put {desc} or {test.tosa} in it")
    if args.json:
        shrunk = {"shrunk": _shrunk(args, results).to_json()} if args.shrink else {}
        print(json.dumps(results.to_json() | shrunk, indent=2))
    else:
        print(results, flush=True)
        if args.shrink and results.failures:
            _print_findings(_shrunk(args, results), len(results.failures), args.shrink)
    return 0 if results.passed else 1
