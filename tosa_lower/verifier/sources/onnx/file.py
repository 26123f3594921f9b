"""An .onnx file as it is stored, and models that are made of some of its nodes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from tosa_lower.errors import LimitError
from tosa_lower.importers.onnx.tensors import elements
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.sources.onnx.nodes import (
    MICROSOFT,
    names_read,
    subgraphs,
    with_inner_nodes,
)

_IR_WITH_PLAIN_WEIGHTS = 4  # before it, weights had to be inputs too


class OnnxFile:
    """One that the importer has accepted. `path` is "" if it was given as bytes."""

    def __init__(self, data: bytes | memoryview, path: str) -> None:
        self._model = ModelProto.FromString(data)
        self._path = Path(path) if path else None
        graph = self._model.graph
        self.nodes: Sequence[NodeProto] = list(graph.node)
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.functions = {(function.domain, function.name) for function in self._model.functions}
        results = (name for node in self.nodes for name in node.output if name)
        #: Every tensor of the main graph.
        self.names = list(dict.fromkeys([*(x.name for x in graph.input), *self.stored, *results]))

    def elements(self, tensor: TensorProto) -> Array:
        if tensor.data_location == TensorProto.EXTERNAL:  # the importer checks where its path leads
            return elements(ir.serde.deserialize_tensor(tensor), self._path)
        return np.asarray(numpy_helper.to_array(tensor))

    def model_of(
        self,
        nodes: Sequence[NodeProto],
        inputs: Sequence[ValueInfoProto],
        outputs: Sequence[ValueInfoProto],
    ) -> bytes:
        """A model that holds all the weights of these nodes itself."""
        whole, given = self._model, {value.name for value in inputs}
        model = ModelProto(
            ir_version=max(whole.ir_version, _IR_WITH_PLAIN_WEIGHTS),
            opset_import=whole.opset_import,
            functions=whole.functions,
        )
        if all(opset.domain != MICROSOFT for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
        read = dict.fromkeys(name for node in nodes for name in names_read(node))
        graph = model.graph
        graph.name = "part"
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(outputs)
        graph.initializer.extend(
            self.stored[name] for name in read if name in self.stored and name not in given
        )
        called = [node for function in model.functions for node in function.node]
        for tensor in (*graph.initializer, *_tensors_in([*graph.node, *called])):
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor.CopyFrom(numpy_helper.from_array(self.elements(tensor), tensor.name))
        if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            raise LimitError("the weights of the layers to compare are past the limit of 2 GiB")
        return bytes(model.SerializeToString())


def _tensors_in(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in with_inner_nodes(nodes):
        yield from (item.t for item in node.attribute if item.HasField("t"))
        yield from (tensor for graph in subgraphs(node) for tensor in graph.initializer)
