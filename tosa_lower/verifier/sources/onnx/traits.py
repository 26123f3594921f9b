"""The traits of ONNX's operators."""

from functools import cache

from onnx import NodeProto

from tosa_lower.verifier.sources.base import OperatorTrait, traits_in_tables
from tosa_lower.verifier.sources.onnx.nodes import kind_of

_RESHAPING = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_MOVING = {*_RESHAPING, "Transpose", "Slice", "Tile", "Expand", "Pad"}
_CURVES = {
    *("Sigmoid", "Tanh", "Elu", "Selu", "Celu", "Gelu", "Erf", "HardSwish", "HardSigmoid", "Mish"),
    *("Swish", "Softplus", "Sin", "Cos", "Tan", "Log", "Sinh", "Asin", "Acos", "Asinh", "Acosh"),
    *("Atanh", "QuickGelu", "BiasGelu", "FastGelu"),
}
_BY_NAME = {
    OperatorTrait.ELEMENTWISE: {
        *_CURVES,
        *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Sum", "Mean", "Equal", "Less"),
        *("Greater", "GreaterOrEqual", "LessOrEqual", "And", "Or", "Xor", "Not", "BitShift"),
        *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "Where", "Abs", "Neg", "Sign"),
        *("Ceil", "Floor", "Round", "Sqrt", "Reciprocal", "Exp", "Cosh", "Atan", "Softsign"),
        *("Relu", "LeakyRelu", "PRelu", "ThresholdedRelu", "Shrink", "Clip", "Cast", "IsNaN"),
        *("IsInf", "QLinearAdd", "QLinearMul", "QLinearSigmoid", "QLinearLeakyRelu"),
    },
    OperatorTrait.RESHAPES: _RESHAPING,
    OperatorTrait.TRANSPOSES: {"Transpose"},
    OperatorTrait.MOVES: {*_MOVING, "Resize", "Upsample"},
    OperatorTrait.COPIES: {
        *_MOVING,
        *("Concat", "Split", "Gather", "GatherElements", "GatherND", "ReverseSequence", "Trilu"),
        *("SpaceToDepth", "DepthToSpace", "CenterCropPad", "Compress"),
    },
    OperatorTrait.PICKS: {"MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"},
    OperatorTrait.CURVE: {
        *_CURVES,
        *("LogSoftmax", "ReduceLogSum", "ReduceLogSumExp", "LSTM", "GRU", "RNN"),
        *("DynamicQuantizeLSTM", "FusedConv", "FusedGemm"),
        *("BlackmanWindow", "HammingWindow", "HannWindow"),
        *("If", "Loop", "Scan"),  # they may have any inside
    },
    OperatorTrait.INTERPOLATES: {"GridSample", "RoiAlign"},
    OperatorTrait.SPECTRAL: {"DFT", "STFT"},
}
# Whole families have these, and share a word in their names.
_BY_WORD = {
    OperatorTrait.SUMS: (
        *("Conv", "Gemm", "MatMul", "Sum", "Einsum", "Mean", "Average", "Attention", "DFT"),
        *("STFT", "Normalization", "Det", "Col2Im", "AffineGrid", "Loss"),
    ),
    OperatorTrait.NEEDS_SMALL_INTEGERS: (
        *("Gather", "Scatter", "Slice", "Sequence", "OneHot", "Loop", "Pow", "Shift", "Prod"),
        *("Loss", "Unpool", "Roi", "Rotary", "Attention", "LSTM", "GRU", "RNN"),
    ),
}


def traits_of(node: NodeProto) -> OperatorTrait:
    """Those that follow from the node alone."""
    traits = _traits_by_name(kind := kind_of(node))
    if kind not in ("Resize", "Upsample"):
        return traits
    is_nearest = all(item.s == b"nearest" for item in node.attribute if item.name == "mode")
    return traits | (OperatorTrait.COPIES if is_nearest else OperatorTrait.INTERPOLATES)


@cache
def _traits_by_name(name: str) -> OperatorTrait:
    return traits_in_tables(name, _BY_NAME, _BY_WORD)
