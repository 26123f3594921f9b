"""Which models TFLite Micro judges. LiteRT's reference kernels judge the others.

Micro judges every type of a row that is not named here. A refusal that is not declared here
fails the test, so an oracle that stops working cannot go unnoticed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_CAST_TYPES = ("float32", "int8", "int16", "int32", "bool")

# The types that it has, and the operators that have just those.
_OPERATORS_BY_TYPES = {
    "": """
        ATAN2 BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN BITCAST BITWISE_XOR BUCKETIZE
        COMPLEX_ABS CONV_3D CONV_3D_TRANSPOSE DENSIFY DILATE FAKE_QUANT GELU HASHTABLE_LOOKUP IMAG
        LOCAL_RESPONSE_NORMALIZATION LSTM MATRIX_DIAG MATRIX_SET_DIAG NON_MAX_SUPPRESSION_V4
        NON_MAX_SUPPRESSION_V5 ONE_HOT POW RANGE RANK REAL REDUCE_ANY REDUCE_PROD REDUCE_WINDOW
        RELU_0_TO_1 RELU_N1_TO_1 REVERSE_SEQUENCE RFFT2D RIGHT_SHIFT RNN SCATTER_ND SEGMENT_SUM
        SELECT SIGN SPARSE_TO_DENSE STABLEHLO_ADD STABLEHLO_AND STABLEHLO_CASE STABLEHLO_COMPOSITE
        STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_PAD
        STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER STABLEHLO_SHIFT_LEFT TILE TOPK_V2
        UNIDIRECTIONAL_SEQUENCE_RNN UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD
        UNSORTED_SEGMENT_SUM FLOAT_ISLAND
    """,
    "int32": "BROADCAST_ARGS",
    "float32": """
        ADD_N COS EXP FLOOR FLOOR_DIV FLOOR_MOD LOG NEG ROUND SIN SQRT TFLite_Detection_PostProcess
    """,
    "float32 int8": """
        ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE GATHER GATHER_ND HARD_SWISH
        L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR
        SPACE_TO_BATCH_ND SPACE_TO_DEPTH
    """,
    "float32 int8 int16": """
        ABS AVERAGE_POOL_2D BATCH_MATMUL CHAIN EXPAND_DIMS LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN
        PRELU RELU RELU6 RESIZE_NEAREST_NEIGHBOR SELECT_V2 SUM TANH TRANSPOSE TRANSPOSE_CONV
        REWRITTEN_CHAIN UNIDIRECTIONAL_SEQUENCE_LSTM
    """,
    "float32 int8 int16 int8/int4": "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED",
    "float32 int8 int16 int8>int16": "SOFTMAX",
    "float32 int8 int16 int32": "ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT SPLIT_V SUB UNPACK",
    "float32 int8 int16 int32 bool": "SLICE STRIDED_SLICE",
    "float32 int8 int16 int32 int64": "GREATER MAXIMUM MINIMUM PACK",
    "float32 int8 int16 int32 int64 bool": "CONCATENATION",
    "float32 int8 uint8 int16 int32 int64 bool": "REVERSE_V2",
    "float32 int8 int32": "DIV FILL",
    "float32 int8 int32 int64 bool": "EQUAL GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL",
    "float32 int8 float32/int8": "EMBEDDING_LOOKUP",
    "float32 int8/int16 int8/int8": "SVDF",
    "int8 uint8 int16": "DEQUANTIZE",
    "float32>int8 float32>int16 int8>int8 int8>uint8 int8>int16 int8>int32 uint8>int8 int16>int8 "
    "int16>int16 int16>int32 int32>int8 int32>int16": "QUANTIZE",
    " ".join(f"{source}>{target}" for source in _CAST_TYPES for target in _CAST_TYPES): "CAST",
}
_TYPES = {
    operator: types.split()
    for types, operators in _OPERATORS_BY_TYPES.items()
    for operator in operators.split()
}


@dataclass(frozen=True)
class Gap:
    """Something that Micro refuses. `when` takes an operator's inputs, outputs and options."""

    operators: str
    lacked: str
    when: Callable


def _has_int64_operand(inputs, outputs, options):
    return inputs[1].dtype == "int64"


def _has_other_masks(inputs, outputs, options):
    is_short = inputs[1].shape[0] != len(inputs[0].shape)
    return is_short or "ellipsis_mask" in options or "new_axis_mask" in options


GAPS = (
    Gap("QUANTIZE", "Per-axis scales", lambda _, y, __: np.size(y.scale) > 1),
    Gap("ADD", "int16 with no scale", lambda _, y, __: y.dtype == "int16" and y.scale is None),
    Gap(
        "FULLY_CONNECTED",
        "int4 weights with per-axis scales",
        lambda x, *_: x[1].dtype == "int4" and np.size(x[1].scale) > 1,
    ),
    Gap("ARG_MAX ARG_MIN SHAPE", "An int64 result", lambda _, y, __: y.dtype == "int64"),
    Gap(
        "ARG_MAX ARG_MIN EXPAND_DIMS GATHER GATHER_ND PAD PADV2",
        "int64 axes, indices or paddings",
        _has_int64_operand,
    ),
    Gap(
        "TRANSPOSE",
        "Rank 6, or negative axes",
        lambda x, *_: len(x[0].shape) > 5 or (x[1].values < 0).any(),
    ),
    Gap(
        "MAX_POOL_2D AVERAGE_POOL_2D",
        "An output quantization that is not the input's",
        lambda x, y, _: x[0].quantization != y.quantization,
    ),
    Gap("CONCATENATION", "More than 10 inputs", lambda x, *_: len(x) > 10),
    Gap("STRIDED_SLICE", "Rank 5", lambda x, *_: len(x[0].shape) > 4),
    Gap("STRIDED_SLICE", "An ellipsis, new axes, or fewer entries than axes", _has_other_masks),
    Gap("UNIDIRECTIONAL_SEQUENCE_LSTM", "The old form with 20 inputs", lambda x, *_: len(x) == 20),
    Gap("UNIDIRECTIONAL_SEQUENCE_LSTM", "No input gate", lambda x, *_: x[1] is None),
    Gap("SVDF", "No bias", lambda x, *_: x[3] is None),
)


def micro_types(case):
    """The types of a row that Micro has."""
    return [name for name in case.types if name in _TYPES.get(case.operator, case.types)]


def has_gap(model):
    """Whether any operator of the model has an option that Micro lacks."""
    return any(
        operator in gap.operators.split() and gap.when(*details)
        for operator, *details in model.lines
        for gap in GAPS
    )
