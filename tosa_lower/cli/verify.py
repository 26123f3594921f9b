"""`tosa-lower verify`: compare a model with its TOSA graph, layer by layer."""

import argparse
import json
import math
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tosa_lower.cli.conversion_options import add_conversion_options, conversion_arguments
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.verify_inputs import given_inputs
from tosa_lower.errors import InputError, printable
from tosa_lower.verifier.compare.tolerance import TOLERANCE
from tosa_lower.verifier.inputs.streams import DEFAULT_COUNT
from tosa_lower.verifier.report.text import to_text
from tosa_lower.verifier.sources.formats import FORMATS, ORACLES, open_source
from tosa_lower.verifier.verification import verify

_SUFFIXES = [source.suffix for source in FORMATS]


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
        help="what runs the model; by default the one that --match names, or else LiteRT",
    )
    checks("--against", metavar="FOLDER", help="judge the tensors that a backend dumped here")
    checks(
        "--exhaustive",
        action="store_true",
        help="prove each elementwise integer layer on every input",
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
    add = parser.add_argument_group("inputs").add_argument
    add(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a .npy, .npz, PNG or JPEG file, or a folder of them; by default inputs are sampled",
    )
    add(
        "--image-range",
        type=_bound,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the real values of pixels 0 and 255 (default: all the integer codes, or 0 1)",
    )
    add("--samples", type=int, metavar="N", help=f"independent inputs (default {DEFAULT_COUNT})")
    add("--steps", type=int, metavar="N", help="make each sample a stream of N, keeping the state")
    add("--seed", type=int, default=0, metavar="N", help="of the sampled inputs (default 0)")


def _bound(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number")


def _check_destinations(args: argparse.Namespace) -> None:
    """Refuse a bad output path now, so that no long verification is wasted."""
    read = {os.path.realpath(path) for path in (args.model, args.graph) if path}
    written = [args.html] if args.html else []
    if args.reproducer:
        if Path(args.reproducer).is_file():
            raise InputError(f"{printable(args.reproducer)}: --reproducer must name a folder")
        written += [str(Path(args.reproducer, f"layer{end}")) for end in (*_SUFFIXES, ".tosa")]
    for path in written:
        if os.path.realpath(path) in read or Path(path).is_dir():
            raise InputError(f"{printable(path)}: cannot write: it is a folder, or being verified")


def main(args: argparse.Namespace) -> int:
    _check_destinations(args)
    options = conversion_arguments(args)
    match = options.pop("match")
    source, stage = open_source(args.model, options), cache(Progress)
    with TemporaryDirectory() as scratch:
        data, notes = given_inputs(source, args.input, args.image_range, Path(scratch))
        report = verify(
            source,
            args.graph,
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
            progress=lambda label, done, total: stage(label)(done, total),
        )
    report.notes += notes
    if args.html:
        report.save_html(args.html)
    if args.json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        print(to_text(report, every_layer=args.layers))
    return 0 if report.ok else 1
