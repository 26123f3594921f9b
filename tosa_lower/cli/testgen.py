"""`tosa-lower testgen`: write a conformance suite."""

import argparse
import json
import os
import re
from collections import Counter
from pathlib import Path

from tosa_lower.arithmetic import DEFAULT_MATCH, PRESETS
from tosa_lower.cli.conversion_options import named_shape
from tosa_lower.cli.destinations import Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.suite_filters import split_at_commas
from tosa_lower.conformance import generate, suite
from tosa_lower.errors import printable


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, as in 1/4")
    return int(match[1]), int(match[2])


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FOLDER", help="new, empty, or an earlier suite")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same bytes")
    add(
        "--from", dest="model", metavar="MODEL", help="test each layer of a .tflite, .onnx or .tosa"
    )
    add("--match", choices=tuple(PRESETS), default=DEFAULT_MATCH, help="how --from converts")
    add(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,3,224,224",
        help="for --from, an input's shape or a named axis's size, as for convert",
    )
    add(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="for --from, run a plug-in's code, and use its operators, mappings and functions",
    )
    filters = {
        "--kind": "operator, invalid, layer, size or compiler",
        "--op": "operators or layers, such as rescale; also the layers that use those operators",
        "--type": "types of a test's inputs or outputs, such as int8",
    }
    for flag, meaning in filters.items():
        add(flag, nargs="+", action="extend", default=[], help=f"only these: {meaning}")
    add("--target", default="all", help="only what this target runs, such as pro-int or npu.toml")
    add("-j", "--jobs", type=int, metavar="N", help="processes to use (default: up to 8)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only part I of N, from 1/N")
    add("--json", action="store_true", help="report as JSON")


def _check_destinations(args: argparse.Namespace) -> None:
    destinations, folder = Destinations([args.model], args.plugin), Path(args.output)
    if not folder.is_file():  # which `generate` refuses, as it does others' folders
        destinations.folder("-o", folder)
    if args.model and (folder / suite.SUITE_FILE).exists():
        for test in suite.find_tests(folder):
            destinations.removal("-o", test.folder)


def main(args: argparse.Namespace) -> int:
    _check_destinations(args)
    names = generate(
        args.output,
        seed=args.seed,
        kinds=split_at_commas(args.kind),
        operators=split_at_commas(args.op),
        types=split_at_commas(args.type),
        target=args.target,
        model=args.model,
        match=args.match,
        plugins=args.plugin,
        shapes=dict(map(named_shape, args.shape)),
        jobs=min(8, os.cpu_count() or 1) if args.jobs is None else args.jobs,
        shard=args.shard,
        progress=Progress("tests"),
    )
    kinds = Counter(name.partition("/")[0] for name in names)
    if args.json:
        print(json.dumps({"folder": args.output, "tests": len(names), "kinds": kinds}, indent=2))
    else:
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(f"{printable(args.output)}: {len(names)} tests" + (counts and f" ({counts})"))
    return 0
