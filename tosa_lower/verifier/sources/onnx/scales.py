"""Where ONNX's operators have their scales, and the meaning that these give to codes.

In ONNX a scale belongs to an operator. The verifier wants it on the tensor.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.importers.onnx.tensors import data_type
from tosa_lower.verifier.sources.base import OperatorTrait
from tosa_lower.verifier.sources.onnx.nodes import attributes_of, kind_of, operand
from tosa_lower.verifier.sources.onnx.traits import traits_of
from tosa_lower.verifier.sources.onnx.values import ModelValues

#: For each operator that rounds to codes, the place of its result's scale among its inputs.
_RESULT_SCALES = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    "QGemm": 7,
    "QLinearWhere": 7,
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), 3),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
}


class ScaledCodes(NamedTuple):
    """The names of some codes, their scale and their zero point. The last may be ""."""

    codes: str
    scale: str
    zero_point: str
    axis: int = 1
    block: int = 0


def rounded_result(node: NodeProto) -> ScaledCodes | None:
    """The codes that a node makes by rounding, if it does."""
    if kind_of(node) == "DynamicQuantizeLinear":
        return ScaledCodes(*node.output)
    place = _RESULT_SCALES.get(kind_of(node))
    if place is None or not operand(node, place):
        return None
    return _scaling(node, node.output[0], place)


def dequantized_operand(node: NodeProto) -> ScaledCodes | None:
    return _scaling(node, node.input[0], 1) if kind_of(node) == "DequantizeLinear" else None


def _scaling(node: NodeProto, codes: str, place: int) -> ScaledCodes:
    given = attributes_of(node) if kind_of(node).endswith("Linear") else {}
    parameters = node.input[place], operand(node, place + 1)
    return ScaledCodes(codes, *parameters, given.get("axis", 1), given.get("block_size", 0))


def labelled(values: ModelValues, scaling: ScaledCodes) -> TensorInfo | None:
    """The codes' type with their scale, if that is constant and a TensorInfo can have it."""
    scale = values.known(scaling.scale)
    zero = values.known(scaling.zero_point) if scaling.zero_point else np.zeros((), int)
    if scale is None or zero is None or scaling.block or scaling.codes not in values.held:
        return None
    shape, dtype = values.shape(scaling.codes), values.dtype(scaling.codes)
    if dtype.kind not in "iu":
        return None
    axis = scaling.axis if scale.size > 1 else None
    try:
        return TensorInfo(shape, data_type(dtype), scale, zero.astype(int), axis)
    except InvalidNetworkError:
        return None


def labels_of(nodes: Iterable[NodeProto], values: ModelValues) -> dict[str, TensorInfo]:
    """Computed codes have the scale with which they are made, or else that of a reader."""
    labels: dict[str, TensorInfo] = {}
    for node in nodes:
        scaling = rounded_result(node) or dequantized_operand(node)
        if scaling and (info := labelled(values, scaling)):
            labels.setdefault(scaling.codes, info)
        moved = labels.get(operand(node, 0))
        is_moved = traits_of(node) & (OperatorTrait.COPIES | OperatorTrait.PICKS)
        if moved and is_moved and moved.axis is None and kind_of(node) != "Concat":
            for name in node.output:
                if name in values.held and values.dtype(name) == moved.dtype.numpy:
                    labels[name] = moved.with_shape(values.shape(name))
    return labels
