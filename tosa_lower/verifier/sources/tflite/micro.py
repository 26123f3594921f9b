"""Where TFLite Micro must not judge an operator, and how it can judge one whose types it lacks."""

from copy import copy

import numpy as np

from tosa_lower.verifier.sources.tflite import detection
from tosa_lower.verifier.sources.tflite.file import (
    ABSENT,
    FileOperator,
    FileSubgraph,
    FileTensor,
    new_operator,
    schema,
)
from tosa_lower.verifier.sources.tflite.weights import dynamic_range_weights

_TANH = 4  # of ActivationFunctionType
# An LSTM's peepholes, projection and layer normalization.
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


def fault_in(subgraph: FileSubgraph, op: FileOperator) -> str:
    """Why TFLite Micro would give a wrong result. Both conversions follow LiteRT there."""
    if dynamic_range_weights(subgraph, op):
        return "it has no kernels for dynamic-range weights"
    if detection.overruns_in_micro(op):
        return "with several classes for each detection, it writes past its outputs"
    x = {place: subgraph.tensors[t] for place, t in enumerate(op.inputs) if t != ABSENT}
    if not x or not op.outputs:
        return ""
    y, activation = (
        subgraph.tensors[op.outputs[0]],
        getattr(op.options, "fusedActivationFunction", 0),
    )
    match op.type:
        case "DEQUANTIZE" | "EMBEDDING_LOOKUP" if any(len(t.scales) > 1 for t in x.values()):
            return "it uses only the first of per-axis scales"
        case "ADD" if y.type == "INT32" and activation:
            return "it ignores the fused activation on int32"
        case "GREATER" if x[0].type == "INT16":
            return "its int16 GREATER uses multipliers that it never sets"
        case "MUL" if y.type == "INT16" and not len(y.scales):
            return "it gives zeros for int16 that has no scale"
        case "RELU6" if (x[0].scales, x[0].zero_points) != (y.scales, y.zero_points):
            return "it ignores an output quantization that is not the input's"
        case "TRANSPOSE_CONV" if y.type == "INT16" and 3 in x and x[3].type == "INT32":
            return "it reads an int32 bias as int64"
        case "SPACE_TO_BATCH_ND" if any(y.zero_points):
            return "it does not pad with the zero point"
        case "STRIDED_SLICE" if any(t.data is None for place, t in x.items() if place):
            return "it reads a slice's bounds before they are computed"
        case "SLICE" if 2 in x and x[2].data is None:
            return "it cannot resize a slice whose size is computed"
        case "ADD" | "SUB" | "MUL" | "DIV" if len(y.shape) > 6:
            return "it broadcasts wrongly above rank 6"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM" if activation != _TANH or x.keys() & {*_LSTM_EXTRAS}:
            return "it ignores peepholes, projection, layer normalization and other activations"
    return ""


def with_int8_dense_layers(subgraph: FileSubgraph) -> FileSubgraph:
    """The same subgraph with FULLY_CONNECTED in the types that TFLite Micro has.

    The default conversion rounds that operator as TFLite Micro does even for uint8 and packed
    weights, so LiteRT, which rounds it differently, cannot stand in.
    """
    tensors, operators = list(subgraph.tensors), []
    for op in subgraph.operators:
        is_dense = op.type == "FULLY_CONNECTED" and tensors[op.inputs[1]].data is not None
        operators += _as_int8(op, tensors) if is_dense else [op]
    return subgraph._replace(tensors=tensors, operators=operators)


def _as_int8(op: FileOperator, tensors: list[FileTensor]) -> list[FileOperator]:
    """The operators that take the place of `op`. Their tensors are added to `tensors`."""

    def signed(index: int) -> int:
        tensor = tensors[index]
        table, shift = copy(tensor.table), 128 if tensor.type == "UINT8" else 0
        table.type, table.quantization = schema().TensorType.INT8, copy(table.quantization)
        table.quantization.zeroPoint = np.array(tensor.zero_points or (0,), np.int64) - shift
        data = None if tensor.data is None else (tensor.codes() - shift).astype(np.int8)
        tensors.append(FileTensor(f"{tensor.name}:int8", data, table))
        return len(tensors) - 1

    x, weights, *bias = op.inputs
    types = [tensors[index].type for index in (x, weights, *op.outputs)]
    if tensors[weights].table.sparsity or not tensors[weights].scales:
        return [op]
    if types == ["UINT8"] * 3:
        before, after = signed(x), signed(op.outputs[0])
        return [
            new_operator("QUANTIZE", [x], before),
            op._replace(inputs=(before, signed(weights), *bias), outputs=(after,)),
            new_operator("QUANTIZE", [after], op.outputs[0]),
        ]
    lacks_kernel = types[1] == "INT2" or (types[1] == "INT4" and len(tensors[weights].scales) > 1)
    if (types[0] in ("INT8", "INT16") and lacks_kernel) or types[:2] == ["INT16", "INT4"]:
        return [op._replace(inputs=(x, signed(weights), *bias))]
    return [op]
