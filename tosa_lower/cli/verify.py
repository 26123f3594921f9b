"""`tosa-lower verify`: compare a model with its TOSA graph, layer by layer."""

import argparse
import json
from functools import cache
from pathlib import Path

from tosa_lower.api.arrays import DUMP_FORMAT, MANIFEST
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.plugin import functions_of
from tosa_lower.cli.conversion_options import add_conversion_options, conversion_arguments
from tosa_lower.cli.destinations import GRAPH, MODEL, Destinations
from tosa_lower.cli.input_options import add_input_options
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.verify_inputs import given_inputs
from tosa_lower.verifier.compare.tolerance import TOLERANCE
from tosa_lower.verifier.graph_file import GraphFile, open_model
from tosa_lower.verifier.inputs.streams import DEFAULT_COUNT
from tosa_lower.verifier.report.text import to_text
from tosa_lower.verifier.sources.formats import FORMATS, ORACLES
from tosa_lower.verifier.verification import verify

_SUFFIXES = [source.suffix for source in FORMATS]
_REPRODUCER_MARK = "divergence.json"
_REPRODUCER_FILES = ("README.txt", "expected.npy", "actual.npy", _REPRODUCER_MARK)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=f"a {' or '.join(_SUFFIXES)} file")
    parser.add_argument(
        "graph", nargs="?", metavar="GRAPH.tosa", help="by default, the model is converted first"
    )
    _add_input_flags(parser)
    checks = parser.add_argument_group("checks").add_argument
    checks(
        "--oracle",
        choices=list(ORACLES),
        help="what runs the model; by default the one that the graph was made to match",
    )
    checks("--against", metavar="FOLDER", help="judge the tensors that a backend dumped here")
    checks(
        "--exhaustive",
        action="store_true",
        help="prove each integer layer, and so the network, on every input",
    )
    checks("--arm", action="store_true", help="run the graph on Arm's reference model as well")
    checks(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        metavar="SHARE",
        help=f"for floats, of a tensor's largest magnitude (default {TOLERANCE:g})",
    )
    reports = parser.add_argument_group("reports").add_argument
    reports("--layers", action="store_true", help="print a line for every layer")
    reports("--json", action="store_true", help="report as JSON")
    reports("--html", metavar="FILE", help="write a page with charts")
    reports("--reproducer", metavar="FOLDER", help="write the failing layer alone, with its data")
    add_conversion_options(parser)
    parser.set_defaults(match=None)  # so that it can follow --oracle
    add_limit_flags(parser)


def _add_input_flags(parser: argparse.ArgumentParser) -> None:
    add = add_input_options(parser, "arrays hold real values, not integer codes").add_argument
    add("--samples", type=int, metavar="N", help=f"independent inputs (default {DEFAULT_COUNT})")
    add("--steps", type=int, metavar="N", help="make each sample a stream of N, keeping the state")
    add("--seed", type=int, default=0, metavar="N", help="of the sampled inputs (default 0)")


def _check_destinations(args: argparse.Namespace, data: Samples | None) -> None:
    dumps = [Path(args.against), *Path(args.against).glob("*/")] if args.against else []
    dumped = [file for folder in dumps for file in folder.glob("*") if file.suffix != ".html"]
    read = [args.model, args.graph, *dumps, *dumped, *(data.paths() if data else ())]
    destinations = Destinations(read, args.plugin, "being verified, or is an input")
    destinations.file("--html", args.html)
    if args.reproducer:
        flag, folder = "--reproducer", Path(args.reproducer)
        destinations.folder(flag, folder)
        for suffix, kind in (*((suffix, MODEL) for suffix in _SUFFIXES), (".tosa", GRAPH)):
            destinations.companion(flag, folder / f"layer{suffix}", folder / _REPRODUCER_MARK, kind)
        for path in (
            *(folder / name for name in _REPRODUCER_FILES),
            *folder.glob("input[0-9]*.npy"),
        ):
            destinations.companion(flag, path, folder / _REPRODUCER_MARK)
        if args.against:
            destinations.folder(flag, folder / "dump")
            destinations.record(flag, folder / "dump" / MANIFEST, DUMP_FORMAT)


def main(args: argparse.Namespace) -> int:
    options = conversion_arguments(args)
    match = options.pop("match")
    file = None if args.graph is None else GraphFile.of(args.graph)
    source, stage = open_model(args.model, file, options), cache(Progress)
    data = given_inputs(source, args)
    _check_destinations(args, data)
    report = verify(
        source,
        file,
        match=match,
        oracle=args.oracle,
        data=data,
        samples=args.samples,
        steps=args.steps,
        seed=args.seed,
        tolerance=args.tolerance,
        against=args.against,
        exhaustive=args.exhaustive,
        arm=args.arm,
        reproducer=args.reproducer,
        limits=limits_from(args),
        custom=functions_of(options["plugins"]),
        progress=lambda label, done, total: stage(label)(done, total),
    )
    report.notes += data.image_notes if data else []
    if args.html:
        report.save_html(args.html)
    if args.json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        print(to_text(report, every_layer=args.layers))
    return 0 if report.ok else 1
