"""`tosa-lower fuzz`: run a backend on random graphs, and shrink those on which it fails."""

import argparse
import json

from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.suite_filters import split_at_commas
from tosa_lower.conformance import fuzz
from tosa_lower.conformance.backends import command_words


def add_shrink_time(parser: argparse.ArgumentParser) -> None:
    meaning = "for shrinking one failure (default 60)"
    parser.add_argument("--shrink-time", type=float, default=60.0, metavar="SECONDS", help=meaning)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--command", required=True, help="run for each graph, as by conform; it may use {desc}")
    add(
        "-o",
        "--output",
        default="findings",
        metavar="FOLDER",
        help="for the shrunk tests: new, empty, or from an earlier run (default findings)",
    )
    add("--time", type=float, metavar="SECONDS", help="begin no graph after this (default 60)")
    add("--count", type=int, metavar="N", help="run this many graphs; alone, it has no time limit")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same graphs")
    add("--target", default="all", help="only what this target runs, such as pro-int or npu.toml")
    filters = {"--op": "operators, such as mul", "--type": "types of operands, such as int8"}
    for flag, meaning in filters.items():
        add(flag, nargs="+", action="extend", default=[], help=f"draw only these {meaning}")
    add("--size", type=int, default=8, metavar="N", help="most operators in a graph (default 8)")
    add("--timeout", type=float, default=60.0, metavar="SECONDS", help="for one run (default 60)")
    add("--accept-only", action="store_true", help="for a compiler: judge only the exit status")
    add_shrink_time(parser)
    add("-j", "--jobs", type=int, default=1, metavar="N", help="graphs to run at once (default 1)")
    add("--json", action="store_true", help="report as JSON")


def main(args: argparse.Namespace) -> int:
    Destinations([*command_words(args.command), args.target]).folder("-o", args.output)
    progress = Progress("seconds" if args.count is None else "graphs")
    findings = fuzz(
        args.output,
        args.command,
        seed=args.seed,
        count=args.count,
        seconds=args.time,
        target=args.target,
        operators=split_at_commas(args.op),
        types=split_at_commas(args.type),
        size=args.size,
        timeout=args.timeout,
        accept_only=args.accept_only,
        shrink_seconds=args.shrink_time,
        jobs=args.jobs,
        progress=progress,
    )
    progress.clear()
    print(json.dumps(findings.to_json(), indent=2) if args.json else findings)
    return 0 if findings.passed else 1
