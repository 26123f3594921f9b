"""`tosa-lower conform`: run a backend over a conformance suite."""

import argparse
import json
from pathlib import Path

from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.conformance import conform, suite
from tosa_lower.conformance.backends import command_words


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a suite from testgen, or any folder within one")
    add(
        "--command",
        required=True,
        help="run for each test, without a shell, with {desc} replaced by the path of its "
        "desc.json; it must write each ofm_file there and exit 0, or fail on an invalid graph",
    )
    add("--timeout", type=float, default=60.0, metavar="SECONDS", help="for one test (default 60)")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="tests to run at once (default 1)")
    add("--rerun-failed", action="store_true", help="run only what failed in the last run")
    add("--junit", metavar="FILE", help="where JUnit XML goes (default FOLDER/results.xml)")
    add("--json", action="store_true", help="report as JSON")


def _check_destinations(args: argparse.Namespace) -> None:
    folder = Path(args.folder)
    if folder.is_dir():  # else `conform` says what is wrong
        tests = (path for path in folder.rglob("*") if path.suffix in (".json", ".npy", ".tosa"))
        read = [path for path in tests if path != folder / suite.RESULTS_FILE] if args.junit else []
        destinations = Destinations([*read, *command_words(args.command)])
        destinations.record("FOLDER", folder / suite.RESULTS_FILE, "tosa-lower results")
        destinations.file("--junit", args.junit or folder / suite.JUNIT_FILE)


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
    )
    print(json.dumps(results.to_json(), indent=2) if args.json else results)
    return 0 if results.passed else 1
