"""`tosa-lower conform`: run a backend over a conformance suite."""

import argparse
import json
from pathlib import Path

from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.suite_filters import add_filters, filters_of
from tosa_lower.conformance import conform, suite
from tosa_lower.conformance.backends import command_words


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
    add("--json", action="store_true", help="report as JSON")
    add_filters(parser)


def _check_destinations(args: argparse.Namespace) -> None:
    folder, output = Path(args.folder), Path(args.results or args.folder)
    if not folder.is_dir():  # `conform` says what is wrong
        return
    tests = (path for path in folder.rglob("*") if path.suffix in (".json", ".npy", ".tosa"))
    names_a_file = args.junit or args.write_expect
    read = [path for path in tests if path != folder / suite.RESULTS_FILE] if names_a_file else []
    destinations = Destinations([*read, *command_words(args.command), args.expect, args.target])
    destinations.folder("--results", args.results)
    flag = "--results" if args.results else "FOLDER"
    destinations.record(flag, output / suite.RESULTS_FILE, "tosa-lower results")
    destinations.file("--junit", args.junit or output / suite.JUNIT_FILE)
    destinations.file("--write-expect", args.write_expect, updates=args.expect)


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
    print(json.dumps(results.to_json(), indent=2) if args.json else results)
    return 0 if results.passed else 1
