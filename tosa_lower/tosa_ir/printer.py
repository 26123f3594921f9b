"""A graph as text for people, and a summary of it."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum
from itertools import count, repeat
from math import prod
from typing import Any

import numpy as np

from tosa_lower.errors import printable
from tosa_lower.tosa_ir.graph import Block, Graph, Operator, Value
from tosa_lower.tosa_ir.naming import assign_names
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import DType, Op

_ELEMENTS_SHOWN = 8
# The axes of the second operand over which each output element sums.
_MULTIPLYING = {
    Op.CONV2D: slice(1, None),
    Op.CONV3D: slice(1, None),
    Op.TRANSPOSE_CONV2D: slice(3),  # here, the outputs that each input element feeds
    Op.DEPTHWISE_CONV2D: slice(2),
    Op.MATMUL: slice(1, 2),
}


def _attribute(value: Any) -> str:
    if isinstance(value, Enum):
        return str(value) if isinstance(value, DType) else value.name
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return str(list(value)) if isinstance(value, tuple) else repr(value)


def _elements(value: Value) -> str:
    if value.data is None:
        return "?"
    shown = [str(element) for element in value.data.flat[:_ELEMENTS_SHOWN]]
    if value.data.size > _ELEMENTS_SHOWN:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def _inlined(block: Block) -> set[Value]:
    """Small constants that serve only as parameters: they read best where they are used."""
    parameters, others = set(), set(block.outputs)
    for operator in block.operators:
        declared = OPERATORS[operator.op].operands(len(operator.inputs))
        for index, value in enumerate(operator.inputs):
            if declared and declared[index].constant and value.is_constant:
                parameters.add(value)
            else:
                others.add(value)
    return {value for value in parameters - others if value.size <= _ELEMENTS_SHOWN}


def _arguments(operator: Operator, names: dict[Value, str], inlined: set[Value]) -> Iterator[str]:
    declared = OPERATORS[operator.op].operands(len(operator.inputs))
    for index, value in enumerate(operator.inputs):
        text = _elements(value) if value in inlined else f"%{names[value]}"
        yield f"{declared[index].name}={text}" if declared and declared[index].constant else text
    if operator.op in (Op.CONST, Op.CONST_SHAPE):
        yield from map(_elements, operator.outputs)
    yield from (f"{name}={_attribute(value)}" for name, value in operator.attributes.items())


def _block_lines(name: str, block: Block, numbers: Iterator[int]) -> Iterator[str]:
    names, inlined = assign_names(block, numbers), _inlined(block)

    def declare(values: list[Value]) -> str:
        return ", ".join(f"%{names[value]}: {value.type}" for value in values)

    yield f"block {name}({declare(block.inputs)}):"
    for value in names:
        if value.variable is not None:
            yield f"  variable {declare([value])} = {_elements(value)}"
    location, width = "", len(str(len(block.operators)))
    for index, operator in enumerate(block.operators):
        if operator.outputs and inlined.issuperset(operator.outputs):
            continue
        if operator.location not in ("", location):
            location = operator.location
            yield f"  # {location}"
        arguments = ", ".join(_arguments(operator, names, inlined))
        yield f"  {index:>{width}}  {declare(operator.outputs)} = {operator.op.name}({arguments})"
    yield f"  return {', '.join(f'%{names[value]}' for value in block.outputs)}"


def text_lines(graph: Graph) -> Iterator[str]:
    """One line for each operator, led by the index that messages use."""
    numbers = count()
    for name, block in graph.blocks.items():
        yield from map(printable, _block_lines(name, block, numbers))


def to_text(graph: Graph) -> str:
    return "\n".join(text_lines(graph))


def operator_entries(graph: Graph) -> Iterator[dict[str, Any]]:
    """Each operator of each block as JSON, with the names and indices that the text has."""
    numbers = count()
    for block_name, block in graph.blocks.items():
        names = assign_names(block, numbers)
        for index, operator in enumerate(block.operators):
            declared = OPERATORS[operator.op].operands(len(operator.inputs))
            inputs = [_operand_entry(value, names[value]) for value in operator.inputs]
            for entry, operand in zip(inputs, declared or (), strict=False):
                entry["operand"] = operand.name
            yield {
                "block": block_name,
                "index": index,
                "type": operator.op.name,
                "location": operator.location,
                "inputs": inputs,
                "outputs": [_operand_entry(value, names[value]) for value in operator.outputs],
                "attributes": {key: _as_json(value) for key, value in operator.attributes.items()},
            }


def _operand_entry(value: Value, name: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "dtype": str(value.dtype), "shape": list(value.shape)}
    if value.is_constant and value.data is not None and value.size <= _ELEMENTS_SHOWN:
        entry["values"] = list(map(_as_json, value.data.ravel().tolist()))
    return entry


def _as_json(value: Any) -> Any:
    """Bytes become hexadecimal, and infinities and NaN, which JSON lacks, their names."""
    if isinstance(value, Enum):
        return _attribute(value)
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _multiply_accumulates(operator: Operator) -> int | None:
    """None when a dimension is unknown."""
    if operator.op not in _MULTIPLYING or len(operator.inputs) < 2 or not operator.outputs:
        return 0
    x, weight, output = *operator.inputs[:2], operator.outputs[0]
    if min(x.shape + weight.shape + output.shape, default=1) < 1:
        return None
    elements = x.size if operator.op is Op.TRANSPOSE_CONV2D else output.size
    return elements * prod(weight.shape[_MULTIPLYING[operator.op]])


def boundary_summary(graph: Graph) -> dict[str, Any]:
    """The inputs and outputs as JSON, with all that the graph's description adds."""
    description, main = graph.current_description(), graph.main
    summary = description.to_json() if description else {}
    for role, values in (("inputs", main.inputs), ("outputs", main.outputs)):
        summary[role] = [
            {"name": value.name, "dtype": str(value.dtype), "shape": list(value.shape), **meaning}
            for value, meaning in zip(values, summary.get(role, repeat({})), strict=False)
        ]
    if graph.description_fault:
        summary["description_fault"] = graph.description_fault
    return summary


def _scale_text(scale: float) -> str:
    """With enough digits to give the same float32."""
    short = f"{scale:.8g}"
    return short if np.float32(short) == np.float32(scale) else f"{scale:.9g}"


def tensor_line(entry: dict[str, Any]) -> str:
    """An entry of a summary for people, such as `"x" int8[1, 4] (scale 0.5, zero point 3)`."""
    alias = entry.get("signature_name", entry["name"])
    remarks = [] if alias == entry["name"] else [f'signature name "{alias}"']
    if entry.get("source_type") in ("uint8", "uint16", "int64"):  # the types that TOSA lacks
        remarks.append(f"holds {entry['source_type']}")
    if isinstance(entry.get("scale"), list | tuple):
        remarks.append(f"{len(entry['scale'])} scales")
    elif "scale" in entry:
        remarks.append(f"scale {_scale_text(entry['scale'])}, zero point {entry['zero_point']}")
    text = f'"{entry["name"]}" {entry["dtype"]}{list(entry["shape"])}'
    return f"{text} ({', '.join(remarks)})" if remarks else text


def summarize(graph: Graph) -> dict[str, Any]:
    """Inputs, outputs, variables, operator counts, weight bytes and multiply-accumulates, as JSON.

    A block counts once, however often it runs.
    """
    operators = [operator for block in graph.blocks.values() for operator in block.operators]
    products = [_multiply_accumulates(operator) for operator in operators]
    constants = (v for operator in operators if operator.op is Op.CONST for v in operator.outputs)

    def describe(name: str | None, value: Value) -> dict[str, Any]:
        return {"name": name, "dtype": str(value.dtype), "shape": list(value.shape)}

    return {
        "version": graph.version,
        **boundary_summary(graph),
        "variables": list(
            {v.variable: describe(v.variable, v) for v in graph.variables()}.values()
        ),
        "operator_counts": dict(Counter(operator.op.name for operator in operators).most_common()),
        "weight_bytes": sum((value.size * value.dtype.bits + 7) // 8 for value in constants),
        "multiply_accumulates": None if None in products else sum(filter(None, products)),
    }
