"""`tosa-lower testexport`: write a suite's tests for a testbench or firmware."""

import argparse
import json

from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.suite_filters import add_filters, filters_of
from tosa_lower.conformance.export import FORMATS, export_tests
from tosa_lower.errors import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a suite from testgen, or any folder within one")
    add("-o", "--output", required=True, metavar="FOLDER", help="new, empty, or an earlier export")
    add(
        "--format",
        nargs="+",
        action="extend",
        choices=FORMATS,
        help="raw binaries, hex for $readmemh, or a C header (default: all)",
    )
    add("--json", action="store_true", help="report as JSON")
    add_filters(parser)


def main(args: argparse.Namespace) -> int:
    Destinations([args.folder]).folder("-o", args.output)
    names = export_tests(
        args.folder,
        args.output,
        formats=args.format or FORMATS,
        progress=Progress("tests"),
        **filters_of(args),
    )
    summary = {"folder": args.output, "tests": len(names)}
    text = f"{printable(args.output)}: {len(names)} tests"
    print(json.dumps(summary, indent=2) if args.json else text)
    return 0
