"""What is changed in a model before ONNX Runtime runs it, and why."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy

import numpy as np
from onnx import NodeProto, TensorProto, helper

from tosa_lower.verifier.sources.onnx.float_forms import FloatForm
from tosa_lower.verifier.sources.onnx.kernels import constant_node
from tosa_lower.verifier.sources.onnx.nodes import kind_of, operand, subgraphs
from tosa_lower.verifier.sources.onnx.scales import rounded_result
from tosa_lower.verifier.sources.onnx.values import ModelValues

#: The operators that the oracle computes in floats, with what is wrong with their own kernels.
RUN_IN_FLOATS = {
    "QLinearAdd": "rounds ties differently on Arm and on x86",
    "QLinearSoftmax": "multiplies by floor(1 / scale), which puts some codes a step too low",
}
#: For each product of codes, the places of its input's zero point, its weights, and theirs.
_PRODUCTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (2, 3, 5)),
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), (2, 1, 3)),
    "MatMulIntegerToFloat": (4, 1, 5),
    "DynamicQuantizeMatMul": (0, 1, 3),
    "DynamicQuantizeLSTM": (0, 1, 2, 9, 11),
}

TypeOf = Callable[[str], str]


def for_any_processor(nodes: Iterable[NodeProto], values: ModelValues) -> Iterator[NodeProto]:
    for node in nodes:
        if kind_of(node) in RUN_IN_FLOATS and (result := rounded_result(node)):
            yield from _in_floats(node, values, result.scale, result.zero_point)
        elif node.output and node.output[0] in values.counts:
            yield from _padded(node, values)
        else:
            for unsaturated in _unsaturated(node, values.type_name):
                yield from _rounding_halves(unsaturated, values.type_name)


def _rounding_halves(node: NodeProto, type_of: TypeOf) -> Iterator[NodeProto]:
    """ONNX Runtime computes float16 in float32, and rounds only where a float16 kernel follows.

    Identity is such a kernel, unless it stands alone between two others.
    """
    halves = [name for name in node.output if type_of(name) == "float16"]
    if halves:
        node = deepcopy(node)
        node.output[:] = [f"{name}#wide" if name in halves else name for name in node.output]
    yield node
    for name in halves:
        yield helper.make_node("Identity", [f"{name}#wide"], [f"{name}#half"])
        yield helper.make_node("Identity", [f"{name}#half"], [name])


def would_saturate(node: NodeProto, type_of: TypeOf) -> bool:
    """On x86 without VNNI, a pair of products of uint8 and int8 saturates at 16 bits."""
    if kind_of(node) not in _PRODUCTS:
        return False
    zero_point, weights, *_ = _PRODUCTS[kind_of(node)]
    of_input = type_of(node.input[0]) or type_of(operand(node, zero_point))
    return of_input in ("uint8", "float32") and type_of(node.input[weights]) == "int8"


def _unsaturated(node: NodeProto, type_of: TypeOf) -> Iterator[NodeProto]:
    """Such weights and their zero points become uint8, 128 higher, which changes no sum."""
    if subgraphs(node):
        yield _with_unsaturated_subgraphs(node, type_of)
        return
    if kind_of(node) == "MatMulNBits":  # `accuracy_level` lets it quantize its input
        node = deepcopy(node)
        for item in node.attribute:
            item.i = 0 if item.name == "accuracy_level" else item.i
    if would_saturate(node, type_of):
        node, stem = deepcopy(node), f"{node.output[0]}#unsigned"
        places = _PRODUCTS[kind_of(node)][1:]
        node.input.extend([""] * (places[-1] + 1 - len(node.input)))
        yield constant_node(stem, np.asarray(128, np.int32))
        for place in places:
            raised, name = stem, f"{stem}{place}"
            if node.input[place]:
                wide, raised = f"{name}#wide", f"{name}#raised"
                yield helper.make_node("Cast", [node.input[place]], [wide], to=TensorProto.INT32)
                yield helper.make_node("Add", [wide, stem], [raised])
            yield helper.make_node("Cast", [raised], [name], to=TensorProto.UINT8)
            node.input[place] = name
    yield node


def _with_unsaturated_subgraphs(node: NodeProto, outer: TypeOf) -> NodeProto:
    node = deepcopy(node)
    for graph in subgraphs(node):
        types = {
            tensor.name: helper.tensor_dtype_to_np_dtype(tensor.data_type).name
            for tensor in graph.initializer
        }
        dynamic = (inner for inner in graph.node if kind_of(inner) == "DynamicQuantizeLinear")
        types.update((inner.output[0], "uint8") for inner in dynamic)

        def type_of(name: str, types: dict[str, str] = types) -> str:
            return types.get(name) or outer(name)

        nodes = [deepcopy(new) for inner in graph.node for new in _unsaturated(inner, type_of)]
        del graph.node[:]
        graph.node.extend(nodes)
    return node


def _in_floats(
    node: NodeProto, values: ModelValues, scale: str, zero_point: str
) -> Iterator[NodeProto]:
    form, result = FloatForm(node, values), node.output[0]
    yield from form.nodes
    if not zero_point:
        yield constant_node(zero_point := f"{result}#zero", np.zeros((), values.dtype(result)))
    yield helper.make_node("QuantizeLinear", [form.result, scale, zero_point], [result])


def _padded(node: NodeProto, values: ModelValues) -> Iterator[NodeProto]:
    """NonMaxSuppression's rows, filled up with -1 and counted, as a conversion gives them."""
    node, name = deepcopy(node), node.output[0]
    shape, count = values.shape(name), values.counts[name]
    node.output[0] = rows = f"{name}#rows"
    yield node
    constants = {
        "filler": np.full(shape, -1, np.int64),
        "start": np.zeros(1, np.int64),
        "end": np.array(shape[:1], np.int64),
        "first": np.zeros(values.shape(count), np.int64),
    }
    yield from (constant_node(f"{name}#{key}", value) for key, value in constants.items())
    yield helper.make_node("Concat", [rows, f"{name}#filler"], [f"{name}#long"], axis=0)
    yield helper.make_node("Slice", [f"{name}#{key}" for key in ("long", "start", "end")], [name])
    yield helper.make_node("Shape", [rows], [f"{name}#shape"])
    yield helper.make_node("Gather", [f"{name}#shape", f"{name}#first"], [f"{name}#count"])
    dtype = helper.np_dtype_to_tensor_dtype(values.dtype(count))
    yield helper.make_node("Cast", [f"{name}#count"], [count], to=dtype)
