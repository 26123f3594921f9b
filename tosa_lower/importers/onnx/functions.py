"""Operators that are defined by other operators: a model's own functions, and some of ONNX's."""

import numpy as np
import onnx
import onnx_ir as ir

from tosa_lower.armnn_graph import Tensor
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.errors import InvalidNetworkError, printable
from tosa_lower.importers.onnx.model import opsets_of
from tosa_lower.importers.onnx.node import Node
from tosa_lower.importers.onnx.scope import Held


def local_function(op: Node) -> ir.Function | None:
    return op.scope.session.model.functions.get(op.source.op_identifier())


def call(op: Node, function: ir.Function) -> list[Held]:
    """Import a function's body in the place of the operator that calls it."""
    require(len(op.source.inputs) <= len(function.inputs), "it has more inputs than its function")
    scope = op.inner_scope(function.graph)
    scope.opsets = {**op.scope.opsets, **opsets_of(function.graph)}
    defaults = {name: x for name, x in function.attributes.items() if x.value is not None}
    scope.bindings = defaults | op.given
    op.ignore(*op.given)
    return op.run(scope, [op.held(position) for position in range(len(function.inputs))])


def by_definition(op: Node) -> list[Held]:
    """Import a standard operator as the function with which ONNX itself defines it."""
    schema, source = op.schema, op.source
    defaults = {
        name: ir.serde.deserialize_attribute(declared.default_value)
        for name, declared in schema.attributes.items()
        if declared.default_value.name
    }
    for name in op.given:
        op.attribute(name)  # checks its type
    op.given = defaults | op.given
    if not schema.has_context_dependent_function:
        version = _newest(schema.function_opset_versions, op.opset)
        body = schema.get_function_with_opset_version(version)
    else:
        inputs = [op.held(position) for position in range(len(source.inputs))]
        names = ["" if x is None else f"input{i}" for i, x in enumerate(inputs)]
        outputs = [f"output{i}" if op.wants(i) else "" for i in range(len(source.outputs))]
        node = onnx.helper.make_node(source.op_type, names, outputs)
        for name, given in op.given.items():
            node.attribute.append(ir.serde.serialize_attribute(given))
            node.attribute[-1].name = name
        body = schema.get_context_dependent_function_with_opset_version(
            _newest(schema.context_dependent_function_opset_versions, op.opset),
            node.SerializeToString(),
            [_type_proto(x).SerializeToString() for x in inputs],
        )
    proto = onnx.FunctionProto.FromString(body)
    if not proto.node:
        raise InvalidNetworkError(f"its operands or attributes do not fit {printable(op.type)}")
    produced = {name for inner in proto.node for name in inner.output}
    wanted = list(proto.output)[: len(source.outputs)]
    proto.output[:] = [name if name in produced else wanted[0] for name in wanted]
    return call(op, ir.serde.deserialize_function(proto))


def _newest(versions: list[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(x: Held | None) -> onnx.TypeProto:
    if not isinstance(x, Tensor | np.ndarray):
        return onnx.TypeProto()
    dtype = x.info.dtype.numpy if isinstance(x, Tensor) else x.dtype
    return onnx.helper.make_tensor_type_proto(ir.DataType.from_numpy(dtype), x.shape)
