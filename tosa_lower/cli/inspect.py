"""`tosa-lower inspect`: a TOSA graph or a model, operator by operator and in summary."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from tosa_lower import serializer
from tosa_lower.api.trades import trades_of
from tosa_lower.cli.limits import add_limit_flags, limits_from
from tosa_lower.cli.trades import trade_lines
from tosa_lower.errors import InputError, printable
from tosa_lower.files import is_folder, read_file
from tosa_lower.importers.formats import format_of, recognized
from tosa_lower.serializer.schema import IDENTIFIER
from tosa_lower.tosa_ir import Graph, check, resolve_shapes
from tosa_lower.tosa_ir.drawing import dot_lines
from tosa_lower.tosa_ir.printer import operator_entries, summarize, tensor_line, text_lines

_UNSET: tuple[object, ...] = (None, [], {})


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="MODEL_OR_GRAPH", help="a model, a .tosa file, or a partition's folder"
    )
    parser.add_argument("--summary", action="store_true", help="leave out the list of operators")
    parser.add_argument("--json", action="store_true", help="report the summary as JSON")
    parser.add_argument(
        "--operators",
        action="store_true",
        help="with --json, list a graph's operators with their operands and attributes",
    )
    parser.add_argument(
        "--dot", action="store_true", help="print a graph in Graphviz's DOT language instead"
    )
    parser.add_argument(
        "--target", help="with --dot, colour the parts for this target and its host"
    )
    add_limit_flags(parser)


def _summary_lines(summary: dict[str, Any]) -> Iterator[str]:
    yield f"{summary['file']}: {summary['format']} {summary.get('version', 'model')}"
    for role in ("input", "output", "variable"):
        yield from (f"{role}: {tensor_line(entry)}" for entry in summary.get(f"{role}s", ()))
    if options := summary.get("conversion"):
        given = (
            f"{key}={json.dumps(value)}" for key, value in options.items() if value not in _UNSET
        )
        yield f"converted with: {' '.join(given)}"
    if fault := summary.get("description_fault"):
        yield f"its description is not used: {fault}"
    counts = summary["operator_counts"]
    yield f"operators: {sum(counts.values()):,}"
    yield from (f"{count:>8,}  {name}" for name, count in counts.items())
    for field in ("signatures", "unmapped_operators", "profiles", "extensions"):
        if summary.get(field):
            yield f"{field.replace('_', ' ')}: {', '.join(summary[field])}"
    yield f"weight bytes: {summary['weight_bytes']:,}"
    if "multiply_accumulates" in summary:
        products = summary["multiply_accumulates"]
        yield f"multiply-accumulates: {'unknown' if products is None else format(products, ',')}"
    yield from trade_lines(summary.get("trades", ()))
    if summary.get("violations"):
        yield f"violations: {summary['violations']}, which `tosa-lower check` lists"


def _model(data: memoryview, args: argparse.Namespace) -> tuple[dict[str, Any], Iterator[str]]:
    source = format_of(data, args.file)
    summary = {"format": source.title, **source.importer.describe(data, args.file)}
    return summary, (
        f"{index:>4}  {', '.join(map(tensor_line, operator['outputs']))} = "
        f"{operator['type']}({', '.join(json.dumps(name) for name in operator['inputs'])})"
        for index, operator in enumerate(summary["operators"])
    )


def _graph(data: memoryview, args: argparse.Namespace) -> Graph:
    graph = serializer.from_bytes(data, args.file, limits_from(args))
    return graph if any(-1 in x.shape for x in graph.main.inputs) else resolve_shapes(graph)


def _tosa(data: memoryview, args: argparse.Namespace) -> tuple[dict[str, Any], Iterator[str]]:
    graph = _graph(data, args)
    report = check(graph)
    summary = {
        "format": "TOSA",
        **summarize(graph),
        "profiles": report.profiles,
        "extensions": report.extensions,
        "violations": len(report.violations),
        "trades": [trade._asdict() for trade in trades_of(graph)],
    }
    if args.operators:
        summary["operators"] = list(operator_entries(graph))
    return summary, text_lines(graph)


def _show_partition(args: argparse.Namespace) -> None:
    from tosa_lower.api.partitioning import partition
    from tosa_lower.api.parts import Partition

    if args.target and (not args.dot or is_folder(args.file)):
        raise InputError("--target goes with --dot and a file")
    if args.target:
        parts = partition(args.file, args.target, limits=limits_from(args))
    else:
        parts = Partition.load(args.file, limits_from(args))
    if args.dot:
        operators = (x for block in parts.graph.blocks.values() for x in block.operators)
        names = {x: part.name for x in operators if (part := parts.part_of(x))}
        print("\n".join(dot_lines(parts.graph, names)))
    elif args.json:
        print(json.dumps({"file": args.file, "format": "partition", **parts.report()}, indent=2))
    else:
        print(f"{printable(args.file)}: {parts}")


def main(args: argparse.Namespace) -> int:
    if args.dot and args.json:
        raise InputError("--dot does not go with --json")
    if args.target or is_folder(args.file):
        _show_partition(args)
        return 0
    data = read_file(args.file)
    is_tosa = data[4:8] == IDENTIFIER or (args.file.endswith(".tosa") and not recognized(data))
    if args.dot:
        if not is_tosa:
            raise InputError("--dot draws a .tosa file; convert the model first, or give --target")
        print("\n".join(dot_lines(_graph(data, args))))
        return 0
    summary, operators = (_tosa if is_tosa else _model)(data, args)
    summary = {"file": args.file, **summary}
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        for line in (*(() if args.summary else (*operators, "")), *_summary_lines(summary)):
            print(printable(line))
    return 0
