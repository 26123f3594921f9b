"""`tosa-lower partition`: split a model or a graph between a target and its host."""

import argparse
import json
from pathlib import Path
from typing import Any

from tosa_lower.api.manifest import FORMAT, MANIFEST, earlier_files
from tosa_lower.api.partitioning import partition
from tosa_lower.cli.conversion_options import add_conversion_options, conversion_arguments
from tosa_lower.cli.destinations import GRAPH, Destinations
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.progress import Progress
from tosa_lower.errors import InputError, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="MODEL_OR_GRAPH", help="a model, or a .tosa file from any producer")
    add("-o", "--output", required=True, type=Path, metavar="FOLDER", help="write the parts here")
    add(
        "--no-rewrite",
        action="store_true",
        help="leave a refused operator to the host, even if the target takes an exact form of it",
    )
    add("--json", action="store_true", help="report as JSON")
    add_conversion_options(parser)
    add_limit_flags(parser)
    parser.set_defaults(target=None)


def main(args: argparse.Namespace) -> int:
    if args.target is None:
        raise InputError("say what to partition for, with --target ethos-u55 or --target npu.toml")
    _check_destinations(args)
    options = _given_options(args)
    options["progress"] = Progress(f"{printable(args.source)}: layers")
    parts = partition(args.source, rewrite=not args.no_rewrite, limits=limits_from(args), **options)
    parts.save(args.output)
    if args.json:
        report = {"folder": str(args.output), **parts.report(), "notes": parts.notes}
        print(json.dumps(report, indent=2))
    else:
        print(f"wrote {printable(str(args.output))}: {parts}")
        for note in parts.notes:
            print(printable(f"note: {note}"))
    return 0


def _given_options(args: argparse.Namespace) -> dict[str, Any]:
    """Without those left at their defaults, since a graph takes none of a conversion's."""
    parser = argparse.ArgumentParser()
    add_conversion_options(parser)
    defaults, options = conversion_arguments(parser.parse_args([])), conversion_arguments(args)
    given = {
        key: value
        for key, value in options.items()
        if value != defaults.get(key) or type(value) is not type(defaults.get(key))
    }
    return given | {"target": args.target}


def _check_destinations(args: argparse.Namespace) -> None:
    """The names of the new parts are not known yet; `save` refuses to replace others' files."""
    destinations = Destinations([args.source], args.plugin)
    destinations.folder("-o", args.output)
    destinations.record("-o", args.output / MANIFEST, FORMAT)
    for name in earlier_files(args.output):
        destinations.file("-o", args.output / name, kind=GRAPH)
