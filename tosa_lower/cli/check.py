"""`tosa-lower check`: every rule that a graph breaks, and what it needs of a backend."""

import argparse
import json

from tosa_lower import serializer
from tosa_lower.cli.conversion_options import named_shape
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.errors import InvalidGraphError, UnsupportedError, naming, printable
from tosa_lower.tosa_ir import Report, Target, Violation, check, resolve_shapes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH.tosa")
    parser.add_argument(
        "--target",
        default="all",
        help="all (the default), pro-int, pro-fp, ethos-u55, ethos-u85, a .toml file, or a form "
        "such as pro-int+int16-gather or all+level=none",
    )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,8,8,3",
        help="the shape of an input with a dimension of -1; NAME= may be left out for one input",
    )
    parser.add_argument("--json", action="store_true", help="report as JSON")
    add_limit_flags(parser)


def _check_file(args: argparse.Namespace, target: Target) -> Report:
    limits, shapes = limits_from(args), dict(map(named_shape, args.shape))
    try:
        graph = serializer.read(args.graph, limits)
    except (InvalidGraphError, UnsupportedError) as error:
        cause = str(error).removeprefix(printable(f"{args.graph}: "))
        return Report([Violation("invalid", cause, {})], (), ())
    if "" in shapes and len(graph.main.inputs) == 1:
        shapes[graph.main.inputs[0].name] = shapes.pop("")
    if shapes or not any(-1 in value.shape for value in graph.main.inputs):
        graph = resolve_shapes(graph, shapes)
    report = check(graph, target)
    if not report.violations:
        with naming(args.graph):
            limits.enforce(graph)
    return report


def main(args: argparse.Namespace) -> int:
    target = Target.parse(args.target)
    report = _check_file(args, target)
    count = len(report.violations)
    if args.json:
        result = {
            "file": args.graph,
            "target": target.name,
            "valid": not count,
            "profiles": report.profiles,
            "extensions": report.extensions,
            "violations": [violation.to_json() for violation in report.violations],
        }
        print(json.dumps(result, indent=2))
    else:
        verdict = f"{count} violation{'s' if count > 1 else ''}" if count else "valid"
        needs = ", ".join(report.profiles + report.extensions)
        summary = f"{args.graph}: {verdict} for target {target} (level {target.level})"
        print(*report.violations, printable(summary + (needs and f"; needs {needs}")), sep="\n")
    return 1 if count else 0
