"""The schema of .tosa files, as the pinned tosa-tools has it. That is a draft of TOSA 1.1.

Written by tools/generate_schemas.py. `Schema` explains the notation.
"""

from tosa_lower.flatbuffer import Schema

_TABLES = {
    "ArgMaxAttribute": "axis:int32 nan_mode:uint32:NanPropagationMode",
    "AvgPool2dAttribute": "kernel:[int32] stride:[int32] pad:[int32] acc_type:uint32:DType",
    "AvgPool2dAdaptiveAttribute": "acc_type:uint32:DType",
    "Conv2dAttribute": (
        "pad:[int32] stride:[int32] dilation:[int32] local_bound:bool acc_type:uint32:DType"
    ),
    "Conv3dAttribute": (
        "pad:[int32] stride:[int32] dilation:[int32] local_bound:bool acc_type:uint32:DType"
    ),
    "DepthwiseConv2dAttribute": (
        "pad:[int32] stride:[int32] dilation:[int32] local_bound:bool acc_type:uint32:DType"
    ),
    "FFT2dAttribute": "inverse:bool local_bound:bool",
    "MatMulAttribute": "",
    "MaxPool2dAttribute": (
        "kernel:[int32] stride:[int32] pad:[int32] nan_mode:uint32:NanPropagationMode"
    ),
    "MaxPool2dAdaptiveAttribute": "nan_mode:uint32:NanPropagationMode",
    "RFFT2dAttribute": "local_bound:bool",
    "TransposeConv2dAttribute": (
        "out_pad:[int32] stride:[int32] local_bound:bool acc_type:uint32:DType"
    ),
    "ClampAttribute": "min_val:[uint8] max_val:[uint8] nan_mode:uint32:NanPropagationMode",
    "ErfAttribute": "",
    "SigmoidAttribute": "",
    "TanhAttribute": "",
    "AddAttribute": "",
    "ArithmeticRightShiftAttribute": "round:bool",
    "BitwiseAndAttribute": "",
    "BitwiseOrAttribute": "",
    "BitwiseXorAttribute": "",
    "IntDivAttribute": "",
    "LogicalAndAttribute": "",
    "LogicalLeftShiftAttribute": "",
    "LogicalRightShiftAttribute": "",
    "LogicalOrAttribute": "",
    "LogicalXorAttribute": "",
    "MaximumAttribute": "nan_mode:uint32:NanPropagationMode",
    "MinimumAttribute": "nan_mode:uint32:NanPropagationMode",
    "MulAttribute": "",
    "PowAttribute": "",
    "SubAttribute": "",
    "TableAttribute": "",
    "AbsAttribute": "",
    "BitwiseNotAttribute": "",
    "CeilAttribute": "",
    "ClzAttribute": "",
    "CosAttribute": "",
    "ExpAttribute": "",
    "FloorAttribute": "",
    "LogAttribute": "",
    "LogicalNotAttribute": "",
    "NegateAttribute": "",
    "ReciprocalAttribute": "",
    "RsqrtAttribute": "",
    "SinAttribute": "",
    "SelectAttribute": "",
    "EqualAttribute": "",
    "GreaterAttribute": "",
    "GreaterEqualAttribute": "",
    "ReduceAllAttribute": "axis:int32",
    "ReduceAnyAttribute": "axis:int32",
    "ReduceMaxAttribute": "axis:int32 nan_mode:uint32:NanPropagationMode",
    "ReduceMinAttribute": "axis:int32 nan_mode:uint32:NanPropagationMode",
    "ReduceProductAttribute": "axis:int32",
    "ReduceSumAttribute": "axis:int32",
    "ConcatAttribute": "axis:int32",
    "PadAttribute": "",
    "ReshapeAttribute": "",
    "ReshapeBlockScaledAttribute": "block_size:uint32:BlockSize",
    "ReverseAttribute": "axis:int32",
    "SliceAttribute": "",
    "TileAttribute": "",
    "TransposeAttribute": "perms:[int32]",
    "GatherAttribute": "",
    "ScatterAttribute": "",
    "RowGatherAttribute": "",
    "RowGatherBlockScaledAttribute": "block_size:uint32:BlockSize",
    "ResizeAttribute": "mode:uint32:ResizeMode",
    "CastAttribute": "input_unsigned:bool",
    "RescaleAttribute": (
        "scale32:bool rounding_mode:uint32:RoundingMode per_channel:bool input_unsigned:bool "
        "output_unsigned:bool"
    ),
    "ConstAttribute": "",
    "IdentityAttribute": "",
    "CustomAttribute": "operator_name:string domain_name:string implementation_attrs:[uint8]",
    "CondIfAttribute": "then_graph:string else_graph:string",
    "WhileLoopAttribute": "cond_graph:string body_graph:string",
    "VariableAttribute": "",
    "VariableWriteAttribute": "",
    "VariableReadAttribute": "",
    "ConstShapeAttribute": "",
    "MatMulTBlockScaledAttribute": "block_size:uint32:BlockSize",
    "CastFromBlockScaledAttribute": "block_size:uint32:BlockSize",
    "CastToBlockScaledAttribute": "block_size:uint32:BlockSize",
    "Conv2dBlockScaledAttribute": "block_size:uint32:BlockSize",
    "MatMulTAttribute": "",
    "ArgMinAttribute": "axis:int32 nan_mode:uint32:NanPropagationMode",
    "SoftwareVersion": "major:int32=-1 minor:int32=-1 micro:int32=-1 modifier:string",
    "SerializationCompatibility": "min_reader_version:SoftwareVersion features:uint64",
    "DimAttribute": "axis:int32",
    "ConcatShapeAttribute": "",
    "AddShapeAttribute": "",
    "SubShapeAttribute": "",
    "MulShapeAttribute": "",
    "SliceShapeAttribute": "",
    "Exp2ShapeAttribute": "",
    "Log2CeilShapeAttribute": "",
    "Log2FloorShapeAttribute": "",
    "MaxShapeAttribute": "",
    "MinShapeAttribute": "",
    "ModShapeAttribute": "",
    "DivCeilShapeAttribute": "",
    "DivFloorShapeAttribute": "",
    "AssertEqualShapeAttribute": "allow_broadcast:bool",
    "Version": "major:int32=-1 minor:int32=-1 patch:int32=-1 draft:bool=1",
    "TosaTensor": (
        "name:string shape:[int32] type:uint32:DType data:[uint8] variable:bool is_unranked:bool "
        "variable_name:string offset:uint64 size:uint64 scale_type:uint32:DType "
        "scale_data:[uint8] block_shape:uint32:BlockShape scale_offset:uint64 scale_size:uint64"
    ),
    "TosaShape": "name:string rank:uint32 data:[uint8]",
    "OpLocation": "text:string",
    "TosaOperator": (
        "op:uint32:Op attribute_type:uint8:Attribute attribute:Attribute inputs:[string] "
        "outputs:[string] location:OpLocation"
    ),
    "TosaBasicBlock": (
        "name:string operators:[TosaOperator] tensors:[TosaTensor] inputs:[string] "
        "outputs:[string] shapes:[TosaShape]"
    ),
    "TosaRegion": "name:string blocks:[TosaBasicBlock]",
    "TosaGraph": (
        "version:Version regions:[TosaRegion] software_version:SoftwareVersion "
        "compatibility:SerializationCompatibility"
    ),
}

_ENUMS = {
    "DType": (
        "UNKNOWN BOOL INT4 INT8 INT16 INT32 INT48 FP32 FP16 BF16 SHAPE FP8E4M3 FP8E5M2 FP6E2M3 "
        "FP6E3M2 FP4E2M1 FP8UE8M0 INT64 MXINT8"
    ),
    "ResizeMode": "UNKNOWN NEAREST BILINEAR",
    "NanPropagationMode": "UNKNOWN PROPAGATE IGNORE",
    "RoundingMode": "UNKNOWN SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND",
    "BlockSize": "UNKNOWN BLOCK_SIZE_1=1 BLOCK_SIZE_32=32",
    "BlockShape": "UNKNOWN BLOCK_SHAPE_32=32",
    "CompatibilityFeature": "NONE MXFP=1 CAST_INPUT_UNSIGNED=2",
    "Op": (
        "UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D "
        "TRANSPOSE_CONV2D CLAMP ERF SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND "
        "BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT "
        "LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS "
        "EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL "
        "REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE "
        "REVERSE SLICE TILE TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM "
        "COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE VARIABLE_READ CONST_SHAPE "
        "MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM CONCAT_SHAPE "
        "ADD_SHAPE SUB_SHAPE MUL_SHAPE SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE "
        "MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE "
        "CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE AVG_POOL2D_ADAPTIVE RESHAPE_BLOCK_SCALED "
        "ROW_GATHER_BLOCK_SCALED ROW_GATHER MATMUL_T ARGMIN"
    ),
    "Attribute": (
        "NONE ArgMaxAttribute AvgPool2dAttribute Conv2dAttribute Conv3dAttribute "
        "DepthwiseConv2dAttribute FFT2dAttribute MatMulAttribute MaxPool2dAttribute "
        "RFFT2dAttribute TransposeConv2dAttribute ClampAttribute ErfAttribute SigmoidAttribute "
        "TanhAttribute AddAttribute ArithmeticRightShiftAttribute BitwiseAndAttribute "
        "BitwiseOrAttribute BitwiseXorAttribute IntDivAttribute LogicalAndAttribute "
        "LogicalLeftShiftAttribute LogicalRightShiftAttribute LogicalOrAttribute "
        "LogicalXorAttribute MaximumAttribute MinimumAttribute MulAttribute PowAttribute "
        "SubAttribute TableAttribute AbsAttribute BitwiseNotAttribute CeilAttribute ClzAttribute "
        "CosAttribute ExpAttribute FloorAttribute LogAttribute LogicalNotAttribute "
        "NegateAttribute ReciprocalAttribute RsqrtAttribute SinAttribute SelectAttribute "
        "EqualAttribute GreaterAttribute GreaterEqualAttribute ReduceAllAttribute "
        "ReduceAnyAttribute ReduceMaxAttribute ReduceMinAttribute ReduceProductAttribute "
        "ReduceSumAttribute ConcatAttribute PadAttribute ReshapeAttribute ReverseAttribute "
        "SliceAttribute TileAttribute TransposeAttribute GatherAttribute ScatterAttribute "
        "ResizeAttribute CastAttribute RescaleAttribute ConstAttribute IdentityAttribute "
        "CustomAttribute CondIfAttribute WhileLoopAttribute VariableAttribute "
        "VariableWriteAttribute VariableReadAttribute ConstShapeAttribute "
        "MatMulTBlockScaledAttribute CastFromBlockScaledAttribute CastToBlockScaledAttribute "
        "DimAttribute ConcatShapeAttribute AddShapeAttribute SubShapeAttribute MulShapeAttribute "
        "SliceShapeAttribute Exp2ShapeAttribute Log2CeilShapeAttribute Log2FloorShapeAttribute "
        "MaxShapeAttribute MinShapeAttribute ModShapeAttribute DivCeilShapeAttribute "
        "DivFloorShapeAttribute AssertEqualShapeAttribute Conv2dBlockScaledAttribute "
        "MaxPool2dAdaptiveAttribute AvgPool2dAdaptiveAttribute ReshapeBlockScaledAttribute "
        "RowGatherBlockScaledAttribute RowGatherAttribute MatMulTAttribute ArgMinAttribute"
    ),
}

SCHEMA = Schema(_TABLES, _ENUMS)
IDENTIFIER = b"TOSA"
