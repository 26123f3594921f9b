"""`tosa-lower run`: evaluate a graph on data from files; write its outputs, or judge them."""

import argparse
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from tosa_lower import serializer
from tosa_lower.api.arrays import safe_file_names, write_dump
from tosa_lower.api.boundary import Port, ports_of
from tosa_lower.api.inputs.samples import Samples
from tosa_lower.api.runner import Runner, inner_tensors
from tosa_lower.cli.console import warn
from tosa_lower.cli.input_options import add_input_options, samples_from
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.progress import tracked
from tosa_lower.cli.run_outputs import check_destinations, remove_earlier_dumps, write_outputs
from tosa_lower.cli.side_by_side import Outcome, runners_worth_having, side_by_side
from tosa_lower.errors import InputError, naming, printable
from tosa_lower.files import StrPath, is_folder
from tosa_lower.reference_runner.engines import Engine
from tosa_lower.reference_runner.threads import available_cores
from tosa_lower.tosa_ir import Graph, Limits
from tosa_lower.tosa_ir.printer import tensor_line
from tosa_lower.tosa_ir.types import Array, Shape

if TYPE_CHECKING:
    from tosa_lower.cli.run_labels import Grading


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH.tosa", help="a graph, or the folder of a partition")
    add_input_options(parser, "arrays hold real values, and so do the outputs, not integer codes")
    add = parser.add_argument_group("results").add_argument
    add("-o", "--output", type=Path, metavar="FOLDER", help="write outputs here")
    add("--signature-names", action="store_true", help="name their files as the signature does")
    add("--dump", type=Path, metavar="FOLDER", help="write every inner tensor here")
    add(
        "--labels",
        nargs="?",
        const="",
        metavar="FILE_OR_FOLDER",
        help="report top-1 and top-5 accuracy against the labels in a text or .npy file;"
        " without one, against the names of the input folder's subfolders",
    )
    add("--classes", metavar="FILE", help="the classes' names, one on each line, in order")
    add("--scores", metavar="NAME", help="the output that --labels judges, if there are several")
    add("--profile", action="store_true", help="report the time of each source layer")
    add("--json", action="store_true", help="report as JSON")
    add = parser.add_argument_group("running").add_argument
    add("--load-state", metavar="FILE", help="start from these variables")
    add("--save-state", metavar="FILE", help="write the variables at the end")
    add(
        "--independent",
        action="store_true",
        help="start every sample from the same variables, instead of running them as a stream",
    )
    add(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="run a plug-in's code, and use its functions for CUSTOM operators",
    )
    add("--engine", choices=get_args(Engine), default="auto")
    add("--threads", type=int, metavar="N", help="use at most N cores")
    add_limit_flags(parser)


def main(args: argparse.Namespace) -> int:
    _check_flags(args)
    limits = limits_from(args)
    graph, graph_files = _read(args.graph, limits)
    inputs, outputs = ports_of(graph)
    with naming(args.graph):
        runner = Runner(
            graph, engine=args.engine, threads=args.threads, limits=limits, plugins=args.plugin
        )
        for port in (*inputs, *outputs) if args.real else ():
            port.require_meaning()
    if graph.description_fault:
        warn(f"{args.graph}: its description is not used: {graph.description_fault}")
    if args.load_state:
        runner.load_state(args.load_state)
    samples = samples_from(args, inputs, [Path(p) for p in (args.labels, args.classes) if p])
    files = safe_file_names(
        (args.signature_names and port.signature_name) or port.value.name for port in outputs
    )
    dumped = inner_tensors(graph) if args.dump else ()
    check_destinations(args, graph_files, samples, files, dumped)
    grading = None
    if args.labels is not None:
        from tosa_lower.cli.run_labels import Grading

        grading = Grading(args, outputs, samples)
    if args.output or args.dump:
        _check_inputs(samples)
    if args.dump:
        remove_earlier_dumps(args.dump)
    runner.expect_runs(len(samples))
    first_state = runner.state
    outcomes = _outcomes(runner, graph, samples, outputs, first_state, limits, args)
    results = _run_all(outcomes, samples, outputs, grading, args)
    shapes = write_outputs(results, samples, args.output, files)
    if args.save_state:
        runner.save_state(args.save_state)
    times = None
    if args.profile:
        from tosa_lower.cli.run_profile import profile, profile_lines

        times = profile(graph, next(iter(samples)), first_state, runner.engine, limits, args)

    report = {
        "samples": len(samples),
        "engine": runner.engine,
        "folder": args.output and str(args.output),
        "subfolders": samples.names if samples.layout == "folder" else None,
        "outputs": [_entry(*row, args) for row in zip(outputs, shapes, files, strict=True)],
        "dump": args.dump and str(args.dump),
        "accuracy": grading and grading.accuracy.to_json(),
        "profile": None if times is None else [row._asdict() for row in times],
        "notes": [*samples.image_notes, *([grading.note] if grading and grading.note else [])],
    }
    if args.json:
        print(json.dumps(report, indent=2))
        return 0
    for line in _lines(report, samples):
        print(printable(line))
    if grading:
        print(grading.accuracy)
    for line in () if times is None else profile_lines(times):
        print(printable(line))
    return 0


def _read(path: str, limits: Limits) -> tuple[Graph, list[StrPath]]:
    """The graph in a file or in a partition's folder, and all that it was read from."""
    if not is_folder(path):
        return serializer.read(path, limits), [path]
    from tosa_lower.api.manifest import earlier_files
    from tosa_lower.api.parts import Partition

    files = (Path(path, name) for name in earlier_files(Path(path)))
    return Partition.load(path, limits).graph, [*files]


def _check_flags(args: argparse.Namespace) -> None:
    if args.output is None and args.dump is None and args.labels is None and not args.profile:
        raise InputError(
            "say where the results go, with -o FOLDER or --dump FOLDER, or give --labels"
        )
    if args.labels is None and (args.classes or args.scores):
        raise InputError("--classes and --scores need --labels")
    if args.labels and not args.input and Path(args.labels).is_dir():
        args.input = [args.labels]


def _check_inputs(samples: Samples) -> None:
    """Before anything is written. The samples of a stack are all like its first."""
    for _ in tracked(samples, "checking the inputs"):
        if samples.layout != "folder":
            break


def _outcomes(
    runner: Runner,
    graph: Graph,
    samples: Samples,
    ports: Sequence[Port],
    first_state: dict[str, Array],
    limits: Limits,
    args: argparse.Namespace,
) -> Iterator[Outcome]:
    """The first run chooses the engine. With the compiled one, the rest may go side by side."""
    remaining = iter(samples)
    cores = min(args.threads or available_cores(), available_cores())
    count = 1 if args.dump else runners_worth_having(graph, len(samples), cores, limits)
    for name, inputs in zip(samples.names, remaining, strict=True):
        if args.independent:
            runner.state = first_state
        with naming(_place(args, name)):
            if args.dump is None:
                outputs = runner.run(inputs)
            else:
                tensors = runner.run_tensors(inputs)
                write_dump(args.dump / name, tensors)
                outputs = [tensors[port.value.name] for port in ports]
        yield outputs
        if count > 1 and runner.engine == "compiled":
            new = partial(Runner, graph, engine="compiled", threads=cores // count, limits=limits)
            yield from side_by_side(new, count, remaining)
            return


def _place(args: argparse.Namespace, sample: str) -> str:
    return f"{args.graph}: sample {sample}" if sample else str(args.graph)


def _run_all(
    outcomes: Iterator[Outcome],
    samples: Samples,
    ports: Sequence[Port],
    grading: "Grading | None",
    args: argparse.Namespace,
) -> Iterator[list[Array]]:
    for index, outputs in enumerate(tracked(outcomes, "running", len(samples))):
        with naming(_place(args, samples.names[index])):
            if isinstance(outputs, Exception):
                raise outputs
            if grading:
                grading.add(index, outputs)
        yield list(map(Port.to_real, ports, outputs)) if args.real else outputs


def _entry(port: Port, shape: Shape, file: str, args: argparse.Namespace) -> dict[str, Any]:
    """What an output's file holds."""
    dtype = str(port.value.dtype)
    if args.real and port.value.dtype.is_integer:
        dtype = "fp32" if port.is_quantized else port.source_type.name
    entry = {"name": port.value.name, "dtype": dtype, "shape": shape, "file": args.output and file}
    return entry | ({"signature_name": port.signature_name} if port.signature_name else {})


def _lines(report: dict[str, Any], samples: Samples) -> Iterator[str]:
    yield from (f"note: {note}" for note in report["notes"])
    if samples.layout != "single":
        yield f"ran {len(samples)} sample{'' if len(samples) == 1 else 's'}"
    for output in report["outputs"] if report["folder"] else ():
        path = Path(report["folder"], "*" if samples.layout == "folder" else "", output["file"])
        yield f"{path}: {tensor_line(output)}"
    if report["dump"]:
        yield f"{report['dump']}: the inner tensors"
