"""Reading ONNX's nodes as the file has them."""

from collections.abc import Iterable, Iterator
from typing import Any

from onnx import GraphProto, NodeProto, helper

from tosa_lower.importers.onnx.model import domain_of

MICROSOFT = "com.microsoft"


def full_type(node: NodeProto) -> str:
    """As origins have it: after its domain, unless that is ONNX's own."""
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


def kind_of(node: NodeProto) -> str:
    """The name of an operator of ONNX or ONNX Runtime, or "" for any other."""
    return node.op_type if domain_of(node.domain) in ("", MICROSOFT) else ""


def operand(node: NodeProto, position: int) -> str:
    """The name of an input, or "" if it is left out."""
    return node.input[position] if position < len(node.input) else ""


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [item.g for item in node.attribute if item.HasField("g")]


def with_inner_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from with_inner_nodes(graph.node)


def names_read(node: NodeProto) -> list[str]:
    """Its inputs, and the tensors that its subgraphs take from outside them."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        names += [name for name in (*read, *(x.name for x in graph.output)) if name not in own]
    return [name for name in names if name]


def needed_nodes(nodes: Iterable[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """Those on which `outputs` depend, in their order."""
    nodes = list(nodes)
    producers = {name: place for place, node in enumerate(nodes) for name in node.output}
    pending, needed = list(outputs), set[int]()
    while pending:
        if (place := producers.get(pending.pop())) is not None and place not in needed:
            needed.add(place)
            pending += names_read(nodes[place])
    return [nodes[place] for place in sorted(needed)]
