"""What a partition achieves: the work on the target, the bytes that cross, and what stayed."""

import re
from collections.abc import Iterator
from typing import Any

from tosa_lower import provenance
from tosa_lower.errors import abridged, printable
from tosa_lower.partitioning.layers import FOLLOWS
from tosa_lower.partitioning.parts import GraphPart, Wiring
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_ir.printer import summarize
from tosa_lower.tosa_ir.target import CONSTANTS

_MOST_LINES = 20  # of parts, and of layers
_MOST_REASONS = 3  # of one layer


def tensor_entry(value: Value) -> dict[str, Any]:
    return {"name": value.name, "dtype": str(value.dtype), "shape": list(value.shape)}


def reason_entries(part: GraphPart) -> list[dict[str, Any]]:
    """`operator` is the index in the part, as `inspect` shows it."""
    return [
        {"operator": index, "op": x.op.name, "location": x.location, "reason": part.reasons[x]}
        for index, x in enumerate(part.graph.main.operators)
        if x in part.reasons
    ]


def report_of(wiring: Wiring, target: str) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [
        {
            "name": part.name,
            "on_target": part.on_target,
            "operators": sum(x.op not in CONSTANTS for x in part.graph.main.operators),
            "multiply_accumulates": summarize(part.graph)["multiply_accumulates"] or 0,
            "inputs": list(map(tensor_entry, part.inputs)),
            "outputs": list(map(tensor_entry, part.outputs)),
        }
        for part in wiring.parts
    ]
    total = sum(part["multiply_accumulates"] for part in parts)
    on_target = sum(part["multiply_accumulates"] for part in parts if part["on_target"])
    crossing = _crossing(wiring)
    return {
        "target": target,
        "parts": parts,
        "multiply_accumulates": total,
        "multiply_accumulates_on_target": on_target,
        "share_on_target": on_target / total if total else None,
        "crossing_bytes": sum(value.nbytes for value in crossing),
        "crossing": [tensor_entry(value) | {"bytes": value.nbytes} for value in crossing],
        "carried_state": [state.variable for state in wiring.state],
        "on_host": [{"part": x.name, **entry} for x in wiring.parts for entry in reason_entries(x)],
    }


def _crossing(wiring: Wiring) -> list[Value]:
    """The tensors that one side makes and the other reads, in this run or as state in the next."""
    sides = {value.name: part.on_target for part in wiring.parts for value in part.outputs}
    sides |= {
        state.current.name: sides[state.next] for state in wiring.state if state.next in sides
    }
    crossing = {
        value.name: value
        for part in wiring.parts
        for value in part.inputs
        if sides.get(value.name, part.on_target) != part.on_target
    }
    return list(crossing.values())


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    """For people. Long lists are cut short."""
    parts, crossing = report["parts"], report["crossing"]
    taken = sum(part["on_target"] for part in parts)
    lines = [f"{_counted(taken, 'part')} for {report['target']}, {len(parts) - taken} for the host"]
    lines += _first(
        [
            f"{part['name']}: {_counted(part['operators'], 'operator')}, "
            f"{_counted(part['multiply_accumulates'], 'multiply-accumulate')}"
            for part in parts
        ]
    )
    if total := report["multiply_accumulates"]:
        tenths = 1000 * report["multiply_accumulates_on_target"] // total  # 100% only if it is all
        lines.append(f"multiply-accumulates on the target: {tenths / 10:g}%")
    lines.append(
        f"bytes that cross: {report['crossing_bytes']:,}, in {_counted(len(crossing), 'tensor')}"
    )
    if state := report["carried_state"]:
        lines.append(f"state to carry between runs: {_counted(len(state), 'variable')}")
    if report["on_host"]:
        lines += ["on the host:", *_first(list(_layer_lines(report["on_host"])))]
    return map(printable, lines)


def _layer_lines(entries: list[dict[str, Any]]) -> Iterator[str]:
    """A line for each layer, with the operators that are there for a reason of their own."""
    layers: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        is_ours = any(origin.role for origin in provenance.parse(entry["location"]))
        place = entry["location"] if is_ours else f"{entry['part']} operator {entry['operator']}"
        layers.setdefault(place, []).append(entry)
    for place, members in layers.items():
        causes = [x for x in members if not x["reason"].startswith(FOLLOWS)] or members
        kinds: dict[str, dict[str, None]] = {}
        for entry in causes:
            reason = re.sub(r" \(type=\w+\)", "", entry["reason"])  # which would split one cause
            kinds.setdefault(reason, {})[entry["op"]] = None
        shown = [f"{_listed(list(ops))}: {reason}" for reason, ops in kinds.items()]
        more = ["..."] if len(shown) > _MOST_REASONS else []
        yield f"{_title(place)}: {'; '.join(shown[:_MOST_REASONS] + more)}"


def _title(location: str) -> str:
    """Fused operators go by their numbers and types, since their names would fill lines."""
    origins = provenance.parse(location)
    if len(origins) == 1:
        return abridged(location)
    return _listed([f"{x.role} {x.number} {x.type}" if x.type else x.name for x in origins])


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= _MOST_REASONS else [*names[:_MOST_REASONS], "..."])


def _first(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_LINES
    more = [f"and {hidden:,} more, which --json lists"] if hidden > 0 else []
    return [f"  {line}" for line in (*lines[:_MOST_LINES], *more)]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
