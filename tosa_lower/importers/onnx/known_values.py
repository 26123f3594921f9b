"""Arithmetic on constants that layers cannot fold, which exporters write to compute shapes.

Layers have no float64 or uint64, and some have no `evaluate`. ONNX's own NumPy kernels do that
work, for the operators listed here: their meaning is plain, and their results' size is bounded.
"""

from math import prod

import numpy as np
import onnx
import onnx_ir as ir

from tosa_lower.armnn_graph import Tensor
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import InvalidNetworkError, printable
from tosa_lower.importers.onnx.node import Node
from tosa_lower.importers.onnx.tensors import has_data_type

_MOST_ELEMENTS = 1 << 20
_MOST_INDEXED = 1 << 12  # these kernels loop in Python

_BROADCASTING = """
    Abs Add Ceil Clip Cos Div Equal Exp Floor Greater GreaterOrEqual Less LessOrEqual Log Max Min
    Mod Mul Neg Pow Reciprocal Round Sign Sin Sqrt Sub Sum Where
"""
_SELECTING = """
    Concat Flatten Gather ReduceMax ReduceMin ReduceProd ReduceSum Reshape Slice Split Squeeze
    Transpose Unsqueeze
"""
_ON_INTEGERS = "ArgMax ArgMin CumSum GatherND ScatterElements ScatterND"
_ALWAYS = "NonZero Unique"


def can_work_out(op: Node) -> bool:
    """Whether the operator has only constants, and is better worked out here than by layers."""
    if op.type not in f"{_BROADCASTING} {_SELECTING} {_ON_INTEGERS} {_ALWAYS}".split():
        return False
    arrays = _constants(op)
    if not arrays or _most_elements(op, arrays) > _MOST_ELEMENTS:
        return False
    if op.type in _ON_INTEGERS.split():
        return all(x.dtype.kind == "i" and x.size <= _MOST_INDEXED for x in arrays.values())
    is_wide = any(x.dtype.kind in "fu" and not has_data_type(x.dtype) for x in arrays.values())
    return is_wide or op.type in _ALWAYS.split()


def worked_out(op: Node) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # it is slow to import, and seldom needed

    arrays = {f"input{position}": x for position, x in _constants(op).items()}
    inputs = [f"input{i}" if f"input{i}" in arrays else "" for i in range(len(op.source.inputs))]
    op.ignore(*range(len(inputs)))
    outputs = [f"output{position}" for position in range(len(op.source.outputs))]
    node = onnx.helper.make_node(op.type, inputs, outputs)
    for name in op.given.keys() & op.schema.attributes.keys():
        op.attribute(name)  # checks its type
        node.attribute.append(ir.serde.serialize_attribute(op.given[name]))
        node.attribute[-1].name = name
    given, wanted = (
        [onnx.ValueInfoProto(name=name) for name in side] for side in (arrays, outputs)
    )
    graph = onnx.helper.make_graph([node], "constants", given, wanted)
    try:
        results = ReferenceEvaluator(graph, opsets={"": op.opset}).run(None, arrays)
    except Exception as problem:  # NumPy and the kernels raise errors of every kind
        cause = printable(str(problem.__cause__ or problem)[:200])
        raise InvalidNetworkError(f"its constant operands do not fit it: {cause}") from None
    op.session.budget.reserve(sum(np.asarray(x).nbytes for x in results))
    return [np.asarray(x) for x in results]


def _constants(op: Node) -> dict[int, Array]:
    """Each input that is given, by its position; or none, if one is computed."""
    arrays = {}
    for position, value in enumerate(op.source.inputs):
        held = None if value is None else op.scope.read(value)
        data = held.data if isinstance(held, Tensor) else held
        if isinstance(data, np.ndarray):
            arrays[position] = data
        elif held is not None:
            return {}
    return arrays


def _most_elements(op: Node, arrays: dict[int, Array]) -> int:
    sizes = [x.size for x in arrays.values()]
    if op.type not in _BROADCASTING.split():
        return prod(sizes) if op.type.startswith("Gather") else sum(sizes)
    try:
        return prod(np.broadcast_shapes(*(x.shape for x in arrays.values())))
    except ValueError:
        return 0  # the kernel says what is wrong
