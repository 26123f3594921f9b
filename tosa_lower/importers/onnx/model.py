"""Reading an .onnx file into onnx-ir's graphs, and refusing one that is damaged."""

import logging
from collections.abc import Iterator, MutableSequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from tosa_lower.errors import ModelFileError, UnsupportedError, printable
from tosa_lower.importers.cuts import listed

OLDEST_OPSET, NEWEST_OPSET = 7, 26
STANDARD = ""  # the domain of ONNX's own operators

# onnx-ir logs what it finds wrong with a file. Each such fault gets a message of ours.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


class OnnxModel:
    """A model whose nodes are in execution order. `path` is "" if it was given as bytes."""

    def __init__(self, data: bytes | memoryview, path: str) -> None:
        model = _deserialized(data)
        self.graph, self.functions = model.graph, model.functions
        self.opsets = opsets_of(model.graph)
        #: Weights that are not in the file itself may be in its folder.
        self.path = Path(path) if path else None
        self.size = len(data)
        #: Each node's place in its graph as the file has it, which origins give.
        self.positions: dict[ir.Node, int] = {}
        #: A number for each graph, with 0 for the main one.
        self.numbers: dict[ir.Graph, int] = {}
        for top in (model.graph, *(function.graph for function in model.functions.values())):
            for graph in _with_subgraphs(top):
                self.numbers[graph] = len(self.numbers)
                self.positions.update((node, position) for position, node in enumerate(graph))
            _sort(top)


def opsets_of(graph: ir.Graph) -> dict[str, int]:
    return {domain_of(name): version for name, version in graph.opset_imports.items()}


def domain_of(name: str) -> str:
    return STANDARD if name == "ai.onnx" else name


def type_of(node: ir.Node) -> str:
    """An operator's name, after its domain unless that is ONNX's own."""
    domain = domain_of(node.domain)
    return f"{domain}.{node.op_type}" if domain else node.op_type


def subgraphs_of(node: ir.Node) -> Iterator[ir.Graph]:
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH and not attribute.is_ref():
            yield attribute.value


def operands_of(node: ir.Node) -> Iterator[ir.Value]:
    """Its inputs, and all that its subgraphs read, which may come from outside them."""
    yield from (value for value in node.inputs if value is not None)
    for graph in subgraphs_of(node):
        yield from graph.outputs
        for inner in graph:
            yield from operands_of(inner)


def _with_subgraphs(graph: ir.Graph) -> Iterator[ir.Graph]:
    yield graph
    for node in graph:
        for subgraph in subgraphs_of(node):
            yield from _with_subgraphs(subgraph)


def _deserialized(data: bytes | memoryview) -> ir.Model:
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError:
        raise ModelFileError("this is no ONNX model, or it is cut short or damaged") from None
    if not proto.graph.output:
        raise ModelFileError("this is no ONNX model, or it is cut short: it has no output")
    if not proto.opset_import:
        raise ModelFileError("it names no opset, so it is cut short or older than ONNX 1.0")
    if any(isinstance(text, bytes) for text in _names_in(proto)):
        raise ModelFileError("it is damaged: a name in it is not UTF-8 text")
    if sparse := [tensor.values.name for tensor in proto.graph.sparse_initializer]:
        raise UnsupportedError(f"{listed(sparse[:3])}: sparse weights must be exported dense")
    try:
        return ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, TypeError) as problem:
        cause: BaseException = problem
        while cause.__cause__:
            cause = cause.__cause__
        raise ModelFileError(f"it is damaged: {printable(str(cause)[:200])}") from None


def _names_in(message: Any) -> Iterator[str | bytes]:
    """Protobuf gives a string that is no UTF-8 as bytes."""
    if isinstance(message, onnx.TensorProto):  # listing its fields would copy its data
        yield from (message.name, *(entry.value for entry in message.external_data))
        return
    for field, value in message.ListFields():
        items = value if isinstance(value, MutableSequence) else [value]
        if field.type == field.TYPE_MESSAGE and field.name != "metadata_props":
            for item in items:
                yield from _names_in(item)
        elif field.type == field.TYPE_STRING and field.name != "doc_string":
            yield from items


def _sort(graph: ir.Graph) -> None:
    try:
        graph.sort()
    except ValueError:
        raise ModelFileError("its operators form a cycle, so none can be computed first") from None
