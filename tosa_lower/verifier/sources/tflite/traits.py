"""The traits of TFLite's operators."""

from functools import cache

from tosa_lower.verifier.sources.base import OperatorTrait, traits_in_tables

_RESHAPING = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS"}
_BY_NAME = {
    OperatorTrait.ELEMENTWISE: {
        *("ADD", "ADD_N", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "MAXIMUM"),
        *("MINIMUM", "SQUARED_DIFFERENCE", "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL"),
        *("LESS", "LESS_EQUAL", "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "BITWISE_XOR"),
        *("RIGHT_SHIFT", "SELECT_V2", "ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "SQUARE"),
        *("SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS", "LOGISTIC", "TANH", "ELU", "GELU"),
        *("HARD_SWISH", "LEAKY_RELU", "PRELU", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"),
        *("QUANTIZE", "DEQUANTIZE", "CAST", "STABLEHLO_ADD", "STABLEHLO_AND", "STABLEHLO_MAXIMUM"),
        *("STABLEHLO_MINIMUM", "STABLEHLO_MULTIPLY"),
    },
    OperatorTrait.RESHAPES: _RESHAPING,
    OperatorTrait.TRANSPOSES: {"TRANSPOSE"},
    OperatorTrait.MOVES: {
        *_RESHAPING,
        *("PACK", "UNPACK", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE", "BROADCAST_TO"),
        *("PAD", "PADV2", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
    },
    OperatorTrait.CURVE: {
        *("LOGISTIC", "TANH", "ELU", "GELU", "HARD_SWISH", "SIN", "COS", "LOG", "LOG_SOFTMAX"),
        *("IF", "WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"),  # they may have any inside
    },
    OperatorTrait.COPIES: {
        *_RESHAPING,
        *("PACK", "UNPACK", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "TILE", "BROADCAST_TO", "PAD"),
        *("PADV2", "MIRROR_PAD", "STABLEHLO_PAD", "DILATE", "CONCATENATION", "SPLIT", "SPLIT_V"),
        *("REVERSE_V2", "REVERSE_SEQUENCE", "GATHER", "GATHER_ND", "RESIZE_NEAREST_NEIGHBOR"),
        *("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"),
    },
    OperatorTrait.ALONG_ROWS: {"SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"},
    OperatorTrait.INTERPOLATES: {"RESIZE_BILINEAR"},
    OperatorTrait.QUANTIZES: {"QUANTIZE"},
    OperatorTrait.DEQUANTIZES: {"DEQUANTIZE"},
    OperatorTrait.OVERWRITES_STATE: {"ASSIGN_VARIABLE"},
    OperatorTrait.READS_STATE: {"READ_VARIABLE"},
}
# Whole families have these, and share a word in their names.
_BY_WORD = {
    OperatorTrait.SUMS: (
        *("CONV", "FULLY_CONNECTED", "MATMUL", "SUM", "MEAN", "AVERAGE", "RNN", "LSTM", "SVDF"),
    ),
    OperatorTrait.NEEDS_SMALL_INTEGERS: (
        *("GATHER", "LOOKUP", "SCATTER", "SLICE", "SEGMENT", "SPARSE", "SEQUENCE", "ONE_HOT"),
        *("WHILE", "POW", "SHIFT", "PROD"),
    ),
}


@cache
def builtin_traits(name: str) -> OperatorTrait:
    return traits_in_tables(name, _BY_NAME, _BY_WORD)
