"""`tosa-lower convert`."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_lower.cli.console import complain
from tosa_lower.cli.conversion_options import (
    add_conversion_options,
    conversion_arguments,
    named_shape,
)
from tosa_lower.cli.destinations import GRAPH, Destinations
from tosa_lower.cli.progress import Progress
from tosa_lower.cli.trades import trade_lines
from tosa_lower.errors import InputError, TosaLowerError, abridged, naming, printable
from tosa_lower.files import atomic_write, is_stream, read_file, write_chunks

if TYPE_CHECKING:
    from tosa_lower.api.conversion import Converted
    from tosa_lower.serializer import FileFormat


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="a .tflite file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="FILE_OR_FOLDER",
        help="the .tosa file to write; for several models, the folder",
    )
    parser.add_argument(
        "--format",
        choices=("tosa", "mlir", "mlir-generic"),
        help="a flatbuffer, or MLIR in its usual or its generic syntax; by default, a name that"
        " ends in .mlir gets MLIR. To write MLIR, MODEL may also be a .tosa file",
    )
    parser.add_argument("--json", action="store_true", help="report as JSON")
    add_conversion_options(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_lower.api.conversion import convert
    from tosa_lower.serializer import format_for
    from tosa_lower.tosa_ir import Target

    paths, options = _destinations(args), conversion_arguments(args)
    options["target"] = Target.parse(args.target)
    status, reports = 0, []
    for model, path in zip(args.models, paths, strict=True):
        progress = Progress(f"{printable(model)}: layers")
        try:
            form = args.format or format_for(path)
            graph = _as_graph(model, args) if form != "tosa" else None
            converted = graph or convert(model, **options, progress=progress)
            reports.append({"model": model, **_save(converted, path, form)})
        except TosaLowerError as error:
            progress.clear()
            purpose, command = _way_round(args, model, path, error)
            lines = [str(error), *([f"{purpose}, run:\n  {command}"] if command else [])]
            if getattr(error, "needs_host", False):
                folder = Path(f"{Path(model).stem}_parts")
                split = _command(args, model, folder, [], args.outputs, "partition")
                lines.append(f"to leave what the target refuses to a host, run:\n  {split}")
            complain("\n".join(lines))
            status = max(status, error.exit_status)
            reports.append({"model": model, "error": str(error), "suggested_command": command})
            continue
        if not args.json:
            print(_summary(reports[-1]), flush=True)
    if args.json:
        import json

        print(json.dumps({"models": reports}, indent=2))
    return status


def _as_graph(model: str, args: argparse.Namespace) -> "Converted | None":
    """A .tosa file that is only to be written as MLIR, or None for a model."""
    from tosa_lower import serializer
    from tosa_lower.api.conversion import Converted
    from tosa_lower.serializer.schema import IDENTIFIER
    from tosa_lower.tosa_ir import Target, check, resolve_shapes

    data = read_file(model)
    if data[4:8] != IDENTIFIER:
        return None
    graph, plain = serializer.from_bytes(data, model), argparse.ArgumentParser()
    add_conversion_options(plain)
    with naming(model):
        for name, usual in vars(plain.parse_args([])).items():
            if name != "shape" and getattr(args, name) != usual:
                problem = f"it is converted already, so --{name.replace('_', '-')} is of no use"
                remedy = "; `check` and `partition` take a graph and a target"
                raise InputError(problem + (remedy if name == "target" else ""))
        shapes, inputs = dict(map(named_shape, args.shape)), graph.main.inputs
        if (
            unknown := shapes.keys()
            - {x.name for x in inputs}
            - ({""} if len(inputs) == 1 else set())
        ):
            raise InputError(f'it has no input "{printable(min(unknown))}"')
        given = [tuple(shapes.get(x.name) or shapes.get("") or x.shape) for x in inputs]
        graph = graph if any(-1 in shape for shape in given) else resolve_shapes(graph, given)
        report = check(graph, Target(level="none"))
        report.raise_if_invalid()
    return Converted(graph, report.profiles, report.extensions, (), {})


def _destinations(args: argparse.Namespace) -> list[Path]:
    models, output, place = args.models, args.output, Path(args.output)
    if len(models) == 1 and not place.is_dir() and not output.endswith(("/", os.sep)):
        paths = [place]
    elif place.is_file() or (place.suffix in (".tosa", ".mlir") and not place.is_dir()):
        raise InputError(f"{printable(output)}: with several models, -o must name a folder")
    else:
        suffix = ".tosa" if args.format in (None, "tosa") else ".mlir"
        paths = [place / f"{Path(model).stem}{suffix}" for model in models]
    destinations = Destinations(models, args.plugin, "a model to convert, or a plug-in")
    owners: dict[str, str] = {}
    for model, path in zip(models, paths, strict=True):
        destinations.file("-o", path, kind=GRAPH)
        if args.state == "io" and not is_stream(path):
            destinations.file("-o", _state_file(path))
        if other := owners.get(os.path.realpath(path)):
            raise InputError(printable(f"{model} cannot be written to {path}: {other} goes there"))
        owners[os.path.realpath(path)] = model
    return paths


def _state_file(graph: Path) -> Path:
    return graph.with_name(f"{graph.stem}.state.npz")


def _save(converted: "Converted", path: Path, form: "FileFormat") -> dict[str, Any]:
    """Write the graph and its initial state, and give the report."""
    from tosa_lower.serializer import file_chunks
    from tosa_lower.tosa_ir.printer import boundary_summary

    blocks, notes = converted.graph.blocks.values(), list(converted.notes)
    if converted.initial_state:
        notes.append(_save_initial_state(converted, path))
    size = write_chunks(path, file_chunks(converted.graph, form))
    return {
        "output": str(path),
        "bytes": size,
        "operators": sum(bool(op.inputs) for block in blocks for op in block.operators),
        "profiles": converted.profiles,
        "extensions": converted.extensions,
        **boundary_summary(converted.graph),
        "notes": notes,
        "trades": [trade._asdict() for trade in converted.trades],
    }


def _save_initial_state(converted: "Converted", path: Path) -> str:
    """The graph cannot hold the first values of its state inputs, so they go beside it."""
    import numpy as np

    from tosa_lower.api.arrays import safe_file_names

    state = converted.initial_state
    note = f"the last {len(state)} of its inputs and outputs are state, which starts as "
    if not any(array.any() for array in state.values()):
        return note + "zeros"
    if is_stream(path):
        return note + "other than zeros; to get its values, give -o a file"
    beside = _state_file(path)
    members: dict[str, Any] = dict(zip(safe_file_names(state, ""), state.values(), strict=True))
    with atomic_write(beside) as file:
        np.savez(file, **members)
    return note + f"in {beside}"


def _summary(report: dict[str, Any]) -> str:
    from tosa_lower.tosa_ir.printer import tensor_line

    needs = ", ".join([*report["profiles"], *report["extensions"]])
    wrote = f"wrote {report['output']}: {report['operators']} operators, {report['bytes']:,} bytes"
    lines = [f"{wrote}; needs {needs}"]
    for role in ("input", "output"):
        quantized = [entry for entry in report[f"{role}s"] if "scale" in entry]
        lines += [f"{role}: {tensor_line(entry)}" for entry in quantized]
    lines += [f"note: {abridged(note)}" for note in report["notes"]]
    lines += trade_lines(report["trades"])
    return "\n".join(map(printable, lines))


def _way_round(
    args: argparse.Namespace, model: str, path: Path, error: TosaLowerError
) -> tuple[str, str | None]:
    """A command that avoids the error, with other options or an earlier cut, and what it does."""
    shapes = getattr(error, "shapes", {})
    given = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
    if given:
        return "to convert it at that size", _command(args, model, path, given, args.outputs)
    if io := getattr(error, "io", None):
        changed = argparse.Namespace(**{**vars(args), "io": io})
        return "to convert it so", _command(changed, model, path, [], args.outputs)
    if outputs := getattr(error, "outputs", []):
        return "to convert the part before that", _command(args, model, path, [], outputs)
    return "", None


def _command(
    args: argparse.Namespace,
    model: str,
    path: Path,
    shapes: list[str],
    outputs: list[str],
    verb: str = "convert",
) -> str:
    """This call again, quoted for a shell, with more `shapes` and these `outputs`."""
    model, output = (f"./{file}" if file.startswith("-") else file for file in (model, str(path)))
    words = ["tosa-lower", verb, model, "-o", output]
    defaults = {
        "match": "micro",
        "target": "all",
        "state": "variables",
        "io": "source",
        "signature": None,
        "format": None,
    }
    flags = [
        (name, getattr(args, name))
        for name, usual in defaults.items()
        if getattr(args, name) != usual
    ]
    flags += [
        (name, value) for name in ("shape", "plugin", "inputs") for value in getattr(args, name)
    ]
    flags += [("allow-error", str(args.allow_error))] if args.allow_error else []
    flags += [("shape", shape) for shape in shapes] + [("outputs", name) for name in outputs]
    for name, value in flags:
        words += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    import shlex

    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
