"""`tosa-lower run`: evaluate a graph on arrays from files, and write one .npy for each output."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from tosa_lower import serializer
from tosa_lower.api.arrays import safe_file_names, save_npy, save_stacks, write_dump
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.runner import Runner
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.progress import tracked
from tosa_lower.errors import InputError, TosaLowerError, printable
from tosa_lower.reference_runner.engines import Engine
from tosa_lower.tosa_ir.types import Array


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH.tosa")
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a .npy or .npz file, or a folder of them; an array may be a stack of samples",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="write outputs here")
    parser.add_argument(
        "--dump", type=Path, metavar="FOLDER", help="write every inner tensor here, with a manifest"
    )
    parser.add_argument("--load-state", metavar="FILE", help="start from these variables")
    parser.add_argument("--save-state", metavar="FILE", help="write the variables at the end")
    parser.add_argument(
        "--independent",
        action="store_true",
        help="start every sample from the same variables, instead of running them as a stream",
    )
    parser.add_argument("--engine", choices=get_args(Engine), default="auto")
    parser.add_argument("--threads", type=int, metavar="N", help="use at most N cores")
    parser.add_argument("--json", action="store_true", help="report as JSON")
    add_limit_flags(parser)


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except TosaLowerError as problem:
        raise type(problem)(f"{printable(place)}: {problem}") from None


def _run_all(runner: Runner, samples: Samples, args: argparse.Namespace) -> Iterator[list[Array]]:
    start = runner.state
    for name, inputs in zip(samples.names, tracked(samples, "running"), strict=True):
        if args.independent:
            runner.state = start
        with _naming(f"{args.graph}: sample {name}" if name else args.graph):
            if args.dump is None:
                outputs = runner.run(inputs)
            else:
                tensors = runner.run_tensors(inputs)
                write_dump(args.dump / name, tensors)
                outputs = [tensors[value.name] for value in runner.outputs]
        yield outputs


def _write(
    results: Iterator[list[Array]], samples: Samples, folder: Path | None, files: list[str]
) -> list[tuple[int, ...]]:
    """Write the outputs in the layout of the inputs, and give the shapes in the files."""
    if folder is not None and samples.layout in ("stack", "batch"):
        paths = [folder / file for file in files]
        return save_stacks(paths, results, len(samples), along_batch=samples.layout == "batch")
    for name, outputs in zip(samples.names, results, strict=True):
        for file, output in zip(files, outputs, strict=True) if folder else ():
            save_npy(Path(folder or "", name, file), output)
    return [output.shape for output in outputs]


def main(args: argparse.Namespace) -> int:
    if args.output is None and args.dump is None:
        raise InputError("say where the results go, with -o FOLDER or --dump FOLDER")
    limits = limits_from(args)
    graph = serializer.read(args.graph, limits)
    with _naming(args.graph):
        runner = Runner(graph, engine=args.engine, threads=args.threads, limits=limits)
    if args.load_state:
        runner.load_state(args.load_state)
    samples = Samples(runner.inputs, args.input)
    for _ in tracked(samples, "checking the inputs"):  # before anything is written
        if samples.layout != "folder":
            break
    runner.expect_runs(len(samples))
    files = safe_file_names(value.name for value in runner.outputs)
    shapes = _write(_run_all(runner, samples, args), samples, args.output, files)
    if args.save_state:
        runner.save_state(args.save_state)

    outputs: list[dict[str, Any]] = [
        {"name": v.name, "dtype": str(v.dtype), "shape": shape, "file": args.output and file}
        for v, shape, file in zip(runner.outputs, shapes, files, strict=True)
    ]
    if args.json:
        report = {
            "samples": len(samples),
            "engine": runner.engine,
            "folder": args.output and str(args.output),
            "subfolders": samples.names if samples.layout == "folder" else None,
            "outputs": outputs,
            "dump": args.dump and str(args.dump),
        }
        print(json.dumps(report, indent=2))
        return 0
    if samples.layout != "single":
        print(f"ran {len(samples)} sample{'s' * (len(samples) != 1)}")
    for output in outputs if args.output else ():
        path = Path(args.output, "*" if samples.layout == "folder" else "", output["file"])
        print(printable(f'{path}: "{output["name"]}" {output["dtype"]}{list(output["shape"])}'))
    if args.dump:
        print(printable(f"{args.dump}: the inner tensors"))
    return 0
