"""The schema of .tflite files, as the pinned LiteRT has it.

Written by tools/generate_schemas.py. `Schema` explains the notation.
"""

from tosa_lower.flatbuffer import Schema

_TABLES = {
    "CustomQuantization": "custom:[uint8]",
    "BlockwiseQuantization": "scales:int32 zero_points:int32 block_size:int32 block_shape:[int32]",
    "MultiAxisQuantization": (
        "scales:int32 zero_points:int32 block_size:int32 quantized_dimensions:[int32]"
    ),
    "QuantizationParameters": (
        "min:[float32] max:[float32] scale:[float32] zero_point:[int64] "
        "details_type:uint8:QuantizationDetails details:QuantizationDetails "
        "quantized_dimension:int32"
    ),
    "Int32Vector": "values:[int32]",
    "Uint16Vector": "values:[uint16]",
    "Uint8Vector": "values:[uint8]",
    "DimensionMetadata": (
        "format:int8:DimensionType dense_size:int32 array_segments_type:uint8:SparseIndexVector "
        "array_segments:SparseIndexVector array_indices_type:uint8:SparseIndexVector "
        "array_indices:SparseIndexVector"
    ),
    "SparsityParameters": (
        "traversal_order:[int32] block_map:[int32] dim_metadata:[DimensionMetadata]"
    ),
    "VariantSubType": "shape:[int32] type:int8:TensorType has_rank:bool",
    "Tensor": (
        "shape:[int32] type:int8:TensorType buffer:uint32 name:string "
        "quantization:QuantizationParameters is_variable:bool sparsity:SparsityParameters "
        "shape_signature:[int32] has_rank:bool variant_tensors:[VariantSubType] "
        "external_buffer:uint32"
    ),
    "StablehloGatherOptions": (
        "offset_dims:[int64] collapsed_slice_dims:[int64] start_index_map:[int64] "
        "index_vector_dim:int64 slice_sizes:[int64] indices_are_sorted:bool"
    ),
    "StablehloTransposeOptions": "permutation:[int64]",
    "StablehloDotGeneralOptions": (
        "lhs_batching_dimensions:[int64] rhs_batching_dimensions:[int64] "
        "lhs_contracting_dimensions:[int64] rhs_contracting_dimensions:[int64] "
        "precision_config:[uint32]"
    ),
    "StablehloReduceWindowOptions": (
        "window_dimensions:[int64] window_strides:[int64] base_dilations:[int64] "
        "window_dilations:[int64] padding:[int64] body_subgraph_index:int32"
    ),
    "StablehloWhileOptions": "cond_subgraph_index:int32 body_subgraph_index:int32",
    "StablehloSortOptions": "dimension:int64 is_stable:bool comparator_subgraph_index:int32",
    "StablehloConcatenateOptions": "dimension:int64",
    "StablehloBroadcastInDimOptions": "broadcast_dimensions:[int64]",
    "StablehloCompareOptions": (
        "comparison_direction:uint32:StablehloComparisonDirection "
        "compare_type:uint32:StablehloComparisonType"
    ),
    "StablehloDynamicSliceOptions": "slice_sizes:[int64]",
    "StablehloPadOptions": (
        "edge_padding_low:[int64] edge_padding_high:[int64] interior_padding:[int64]"
    ),
    "StablehloIotaOptions": "iota_dimension:int64",
    "StablehloCustomCallOptions": (
        "call_target_name:string has_side_effect:bool backend_config:string api_version:int32 "
        "called_computations:[int32] custom_attributes:[uint8]"
    ),
    "StablehloReduceOptions": "dimensions:[int64] body_subgraph_index:int32",
    "StablehloSliceOptions": "start_indices:[int64] limit_indices:[int64] strides:[int64]",
    "StablehloConvolutionOptions": (
        "window_strides:[int64] padding:[int64] lhs_dilation:[int64] rhs_dilation:[int64] "
        "window_reversal:[bool] input_batch_dimension:int64 input_feature_dimension:int64 "
        "input_spatial_dimensions:[int64] kernel_input_feature_dimension:int64 "
        "kernel_output_feature_dimension:int64 kernel_spatial_dimensions:[int64] "
        "output_batch_dimension:int64 output_feature_dimension:int64 "
        "output_spatial_dimensions:[int64] feature_group_count:int64 batch_group_count:int64 "
        "precision_config:[uint32]"
    ),
    "StablehloScatterOptions": (
        "indices_are_sorted:bool update_window_dims:[int64] inserted_window_dims:[int64] "
        "scatter_dims_to_operand_dims:[int64] index_vector_dim:int64 unique_indices:bool "
        "update_computation_subgraph_index:int32"
    ),
    "StablehloCaseOptions": "branch_subgraph_indices:[int32]",
    "StablehloRngBitGeneratorOptions": "algorithm:int8:RngAlgorithm",
    "Conv2DOptions": (
        "padding:int8:Padding stride_w:int32 stride_h:int32 "
        "fused_activation_function:int8:ActivationFunctionType dilation_w_factor:int32=1 "
        "dilation_h_factor:int32=1 quantized_bias_type:int8:TensorType"
    ),
    "Conv3DOptions": (
        "padding:int8:Padding stride_d:int32 stride_w:int32 stride_h:int32 "
        "fused_activation_function:int8:ActivationFunctionType dilation_d_factor:int32=1 "
        "dilation_w_factor:int32=1 dilation_h_factor:int32=1"
    ),
    "Pool2DOptions": (
        "padding:int8:Padding stride_w:int32 stride_h:int32 filter_width:int32 "
        "filter_height:int32 fused_activation_function:int8:ActivationFunctionType"
    ),
    "DepthwiseConv2DOptions": (
        "padding:int8:Padding stride_w:int32 stride_h:int32 depth_multiplier:int32 "
        "fused_activation_function:int8:ActivationFunctionType dilation_w_factor:int32=1 "
        "dilation_h_factor:int32=1"
    ),
    "ConcatEmbeddingsOptions": (
        "num_channels:int32 num_columns_per_channel:[int32] embedding_dim_per_channel:[int32]"
    ),
    "LSHProjectionOptions": "type:int8:LSHProjectionType",
    "SVDFOptions": (
        "rank:int32 fused_activation_function:int8:ActivationFunctionType "
        "asymmetric_quantize_inputs:bool"
    ),
    "RNNOptions": (
        "fused_activation_function:int8:ActivationFunctionType asymmetric_quantize_inputs:bool"
    ),
    "SequenceRNNOptions": (
        "time_major:bool fused_activation_function:int8:ActivationFunctionType "
        "asymmetric_quantize_inputs:bool"
    ),
    "BidirectionalSequenceRNNOptions": (
        "time_major:bool fused_activation_function:int8:ActivationFunctionType merge_outputs:bool "
        "asymmetric_quantize_inputs:bool"
    ),
    "FullyConnectedOptions": (
        "fused_activation_function:int8:ActivationFunctionType "
        "weights_format:int8:FullyConnectedOptionsWeightsFormat keep_num_dims:bool "
        "asymmetric_quantize_inputs:bool quantized_bias_type:int8:TensorType quant_spec:[uint8]"
    ),
    "SoftmaxOptions": "beta:float32",
    "ConcatenationOptions": "axis:int32 fused_activation_function:int8:ActivationFunctionType",
    "AddOptions": "fused_activation_function:int8:ActivationFunctionType pot_scale_int16:bool=1",
    "MulOptions": "fused_activation_function:int8:ActivationFunctionType",
    "L2NormOptions": "fused_activation_function:int8:ActivationFunctionType",
    "LocalResponseNormalizationOptions": "radius:int32 bias:float32 alpha:float32 beta:float32",
    "LSTMOptions": (
        "fused_activation_function:int8:ActivationFunctionType cell_clip:float32 "
        "proj_clip:float32 kernel_type:int8:LSTMKernelType asymmetric_quantize_inputs:bool"
    ),
    "UnidirectionalSequenceLSTMOptions": (
        "fused_activation_function:int8:ActivationFunctionType cell_clip:float32 "
        "proj_clip:float32 time_major:bool asymmetric_quantize_inputs:bool "
        "diagonal_recurrent_tensors:bool"
    ),
    "BidirectionalSequenceLSTMOptions": (
        "fused_activation_function:int8:ActivationFunctionType cell_clip:float32 "
        "proj_clip:float32 merge_outputs:bool time_major:bool=1 asymmetric_quantize_inputs:bool"
    ),
    "ResizeBilinearOptions": (
        "unused0:deprecated unused1:deprecated align_corners:bool half_pixel_centers:bool"
    ),
    "ResizeNearestNeighborOptions": "align_corners:bool half_pixel_centers:bool",
    "CallOptions": "subgraph:uint32",
    "PadOptions": "",
    "PadV2Options": "",
    "ReshapeOptions": "new_shape:[int32]",
    "SpaceToBatchNDOptions": "",
    "BatchToSpaceNDOptions": "",
    "SkipGramOptions": "ngram_size:int32 max_skip_size:int32 include_all_ngrams:bool",
    "SpaceToDepthOptions": "block_size:int32",
    "DepthToSpaceOptions": "block_size:int32",
    "SubOptions": "fused_activation_function:int8:ActivationFunctionType pot_scale_int16:bool=1",
    "DivOptions": "fused_activation_function:int8:ActivationFunctionType",
    "TopKV2Options": "",
    "EmbeddingLookupSparseOptions": "combiner:int8:CombinerType",
    "GatherOptions": "axis:int32 batch_dims:int32",
    "TransposeOptions": "",
    "ExpOptions": "",
    "CosOptions": "",
    "ReducerOptions": "keep_dims:bool",
    "SqueezeOptions": "squeeze_dims:[int32]",
    "SplitOptions": "num_splits:int32",
    "SplitVOptions": "num_splits:int32",
    "StridedSliceOptions": (
        "begin_mask:int32 end_mask:int32 ellipsis_mask:int32 new_axis_mask:int32 "
        "shrink_axis_mask:int32 offset:bool"
    ),
    "LogSoftmaxOptions": "",
    "CastOptions": "in_data_type:int8:TensorType out_data_type:int8:TensorType",
    "DequantizeOptions": "",
    "MaximumMinimumOptions": "",
    "TileOptions": "",
    "ArgMaxOptions": "output_type:int8:TensorType",
    "ArgMinOptions": "output_type:int8:TensorType",
    "GreaterOptions": "",
    "GreaterEqualOptions": "",
    "LessOptions": "",
    "LessEqualOptions": "",
    "NegOptions": "",
    "SelectOptions": "",
    "SliceOptions": "",
    "TransposeConvOptions": (
        "padding:int8:Padding stride_w:int32 stride_h:int32 "
        "fused_activation_function:int8:ActivationFunctionType "
        "quantized_bias_type:int8:TensorType"
    ),
    "ExpandDimsOptions": "",
    "SparseToDenseOptions": "validate_indices:bool",
    "EqualOptions": "",
    "NotEqualOptions": "",
    "ShapeOptions": "out_type:int8:TensorType",
    "RankOptions": "",
    "PowOptions": "",
    "FakeQuantOptions": "min:float32 max:float32 num_bits:int32 narrow_range:bool",
    "PackOptions": "values_count:int32 axis:int32",
    "LogicalOrOptions": "",
    "OneHotOptions": "axis:int32",
    "AbsOptions": "",
    "HardSwishOptions": "",
    "LogicalAndOptions": "",
    "LogicalNotOptions": "",
    "UnpackOptions": "num:int32 axis:int32",
    "FloorDivOptions": "",
    "SquareOptions": "",
    "ZerosLikeOptions": "",
    "FillOptions": "",
    "FloorModOptions": "",
    "RangeOptions": "",
    "LeakyReluOptions": "alpha:float32",
    "SquaredDifferenceOptions": "",
    "MirrorPadOptions": "mode:int8:MirrorPadMode",
    "UniqueOptions": "idx_out_type:int8:TensorType=2",
    "ReverseV2Options": "",
    "AddNOptions": "",
    "GatherNdOptions": "",
    "WhereOptions": "",
    "ReverseSequenceOptions": "seq_dim:int32 batch_dim:int32",
    "MatrixDiagOptions": "",
    "QuantizeOptions": "",
    "MatrixSetDiagOptions": "",
    "IfOptions": "then_subgraph_index:int32 else_subgraph_index:int32",
    "CallOnceOptions": "init_subgraph_index:int32",
    "WhileOptions": "cond_subgraph_index:int32 body_subgraph_index:int32",
    "NonMaxSuppressionV4Options": "",
    "NonMaxSuppressionV5Options": "",
    "ScatterNdOptions": "",
    "SelectV2Options": "",
    "DensifyOptions": "",
    "SegmentSumOptions": "",
    "BatchMatMulOptions": "adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool",
    "CumsumOptions": "exclusive:bool reverse:bool",
    "BroadcastToOptions": "",
    "Rfft2dOptions": "",
    "HashtableOptions": "table_id:int32 key_dtype:int8:TensorType value_dtype:int8:TensorType",
    "HashtableFindOptions": "",
    "HashtableImportOptions": "",
    "HashtableSizeOptions": "",
    "VarHandleOptions": "container:string shared_name:string",
    "ReadVariableOptions": "",
    "AssignVariableOptions": "",
    "RandomOptions": "seed:int64 seed2:int64",
    "BucketizeOptions": "boundaries:[float32]",
    "GeluOptions": "approximate:bool",
    "DynamicUpdateSliceOptions": "",
    "UnsortedSegmentProdOptions": "",
    "UnsortedSegmentMaxOptions": "",
    "UnsortedSegmentSumOptions": "",
    "ATan2Options": "",
    "UnsortedSegmentMinOptions": "",
    "SignOptions": "",
    "BitcastOptions": "",
    "BitwiseXorOptions": "",
    "RightShiftOptions": "",
    "DilateOptions": "",
    "ReduceWindowOptions": "reduce_function:int32:ReduceWindowFunction",
    "OperatorCode": (
        "deprecated_builtin_code:int8 custom_code:string version:int32=1 "
        "builtin_code:int32:BuiltinOperator"
    ),
    "StableHLOCompositeOptions": (
        "name:string decomposition_subgraph_index:int32 composite_attributes:[uint8] "
        "composite_attributes_format:int8:CustomOptionsFormat version:int32"
    ),
    "StablehloShiftLeftOptions": "",
    "Operator": (
        "opcode_index:uint32 inputs:[int32] outputs:[int32] "
        "builtin_options_type:uint8:BuiltinOptions builtin_options:BuiltinOptions "
        "custom_options:[uint8] custom_options_format:int8:CustomOptionsFormat "
        "mutating_variable_inputs:[bool] intermediates:[int32] large_custom_options_offset:uint64 "
        "large_custom_options_size:uint64 builtin_options2_type:uint8:BuiltinOptions2 "
        "builtin_options2:BuiltinOptions2 debug_metadata_index:int32=-1"
    ),
    "SubGraph": (
        "tensors:[Tensor] inputs:[int32] outputs:[int32] operators:[Operator] name:string "
        "debug_metadata_index:int32=-1"
    ),
    "Buffer": "data:[uint8] offset:uint64 size:uint64",
    "ExternalBufferGroup": "name:string",
    "ExternalBuffer": "id:uint32 group:uint32 offset:uint64 length:uint64 packing:string",
    "Metadata": "name:string buffer:uint32",
    "TensorMap": "name:string tensor_index:uint32",
    "SignatureDef": (
        "inputs:[TensorMap] outputs:[TensorMap] signature_key:string unused3:deprecated "
        "subgraph_index:uint32"
    ),
    "Model": (
        "version:uint32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:string "
        "buffers:[Buffer] metadata_buffer:[int32] metadata:[Metadata] "
        "signature_defs:[SignatureDef] external_buffer_groups:[ExternalBufferGroup] "
        "external_buffers:[ExternalBuffer]"
    ),
}

_ENUMS = {
    "TensorType": (
        "FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 "
        "UINT64 RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2"
    ),
    "QuantizationDetails": "NONE CustomQuantization BlockwiseQuantization MultiAxisQuantization",
    "DimensionType": "DENSE SPARSE_CSR",
    "SparseIndexVector": "NONE Int32Vector Uint16Vector Uint8Vector",
    "BuiltinOperator": (
        "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
        "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
        "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU "
        "RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH "
        "CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD "
        "UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN "
        "SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN "
        "EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM "
        "ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN "
        "TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE "
        "POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND "
        "LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD "
        "RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V "
        "UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG "
        "QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 "
        "NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL "
        "PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL "
        "COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
        "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
        "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
        "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
        "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC "
        "STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE "
        "STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION "
        "STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND "
        "STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM "
        "STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT "
        "STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE "
        "STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD "
        "STABLEHLO_IOTA STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT "
        "STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR "
        "REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE"
    ),
    "BuiltinOptions": (
        "NONE Conv2DOptions DepthwiseConv2DOptions ConcatEmbeddingsOptions LSHProjectionOptions "
        "Pool2DOptions SVDFOptions RNNOptions FullyConnectedOptions SoftmaxOptions "
        "ConcatenationOptions AddOptions L2NormOptions LocalResponseNormalizationOptions "
        "LSTMOptions ResizeBilinearOptions CallOptions ReshapeOptions SkipGramOptions "
        "SpaceToDepthOptions EmbeddingLookupSparseOptions MulOptions PadOptions GatherOptions "
        "BatchToSpaceNDOptions SpaceToBatchNDOptions TransposeOptions ReducerOptions SubOptions "
        "DivOptions SqueezeOptions SequenceRNNOptions StridedSliceOptions ExpOptions "
        "TopKV2Options SplitOptions LogSoftmaxOptions CastOptions DequantizeOptions "
        "MaximumMinimumOptions ArgMaxOptions LessOptions NegOptions PadV2Options GreaterOptions "
        "GreaterEqualOptions LessEqualOptions SelectOptions SliceOptions TransposeConvOptions "
        "SparseToDenseOptions TileOptions ExpandDimsOptions EqualOptions NotEqualOptions "
        "ShapeOptions PowOptions ArgMinOptions FakeQuantOptions PackOptions LogicalOrOptions "
        "OneHotOptions LogicalAndOptions LogicalNotOptions UnpackOptions FloorDivOptions "
        "SquareOptions ZerosLikeOptions FillOptions BidirectionalSequenceLSTMOptions "
        "BidirectionalSequenceRNNOptions UnidirectionalSequenceLSTMOptions FloorModOptions "
        "RangeOptions ResizeNearestNeighborOptions LeakyReluOptions SquaredDifferenceOptions "
        "MirrorPadOptions AbsOptions SplitVOptions UniqueOptions ReverseV2Options AddNOptions "
        "GatherNdOptions CosOptions WhereOptions RankOptions ReverseSequenceOptions "
        "MatrixDiagOptions QuantizeOptions MatrixSetDiagOptions HardSwishOptions IfOptions "
        "WhileOptions DepthToSpaceOptions NonMaxSuppressionV4Options NonMaxSuppressionV5Options "
        "ScatterNdOptions SelectV2Options DensifyOptions SegmentSumOptions BatchMatMulOptions "
        "CumsumOptions CallOnceOptions BroadcastToOptions Rfft2dOptions Conv3DOptions "
        "HashtableOptions HashtableFindOptions HashtableImportOptions HashtableSizeOptions "
        "VarHandleOptions ReadVariableOptions AssignVariableOptions RandomOptions "
        "BucketizeOptions GeluOptions DynamicUpdateSliceOptions UnsortedSegmentProdOptions "
        "UnsortedSegmentMaxOptions UnsortedSegmentMinOptions UnsortedSegmentSumOptions "
        "ATan2Options SignOptions BitcastOptions BitwiseXorOptions RightShiftOptions"
    ),
    "BuiltinOptions2": (
        "NONE StablehloConcatenateOptions StablehloBroadcastInDimOptions StablehloSliceOptions "
        "StablehloConvolutionOptions StablehloCustomCallOptions StablehloReduceOptions "
        "StablehloScatterOptions StablehloCompareOptions StablehloDynamicSliceOptions "
        "StablehloPadOptions StablehloIotaOptions StablehloDotGeneralOptions "
        "StablehloReduceWindowOptions StablehloSortOptions StablehloWhileOptions "
        "StablehloGatherOptions StablehloTransposeOptions DilateOptions "
        "StablehloRngBitGeneratorOptions ReduceWindowOptions StableHLOCompositeOptions "
        "StablehloShiftLeftOptions StablehloCaseOptions"
    ),
    "StablehloPrecisionConfig": "DEFAULT HIGH HIGHEST",
    "StablehloComparisonDirection": (
        "STABLEHLO_COMPARISON_DIRECTION_EQ STABLEHLO_COMPARISON_DIRECTION_NE "
        "STABLEHLO_COMPARISON_DIRECTION_GE STABLEHLO_COMPARISON_DIRECTION_GT "
        "STABLEHLO_COMPARISON_DIRECTION_LE STABLEHLO_COMPARISON_DIRECTION_LT"
    ),
    "StablehloComparisonType": (
        "STABLEHLO_COMPARISON_TYPE_NOTYPE STABLEHLO_COMPARISON_TYPE_FLOAT "
        "STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER STABLEHLO_COMPARISON_TYPE_SIGNED "
        "STABLEHLO_COMPARISON_TYPE_UNSIGNED"
    ),
    "RngAlgorithm": "DEFAULT PHILOX THREEFRY",
    "Padding": "SAME VALID",
    "ActivationFunctionType": "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT",
    "LSHProjectionType": "UNKNOWN SPARSE DENSE",
    "FullyConnectedOptionsWeightsFormat": "DEFAULT SHUFFLED4x16INT8",
    "LSTMKernelType": "FULL BASIC",
    "CombinerType": "SUM MEAN SQRTN",
    "MirrorPadMode": "REFLECT SYMMETRIC",
    "ReduceWindowFunction": "UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY",
    "CustomOptionsFormat": "FLEXBUFFERS",
}

SCHEMA = Schema(_TABLES, _ENUMS)
IDENTIFIER = b"TFL3"

#: The newest version of each operator that LiteRT runs, where that is not 1.
NEWEST_VERSIONS = {
    "ADD": 6,
    "AVERAGE_POOL_2D": 3,
    "CONCATENATION": 7,
    "CONV_2D": 8,
    "DEPTHWISE_CONV_2D": 7,
    "DEPTH_TO_SPACE": 2,
    "DEQUANTIZE": 10,
    "EMBEDDING_LOOKUP": 6,
    "FULLY_CONNECTED": 17,
    "L2_NORMALIZATION": 2,
    "LOGISTIC": 3,
    "LSTM": 4,
    "MAX_POOL_2D": 3,
    "MUL": 8,
    "RELU": 3,
    "RELU6": 3,
    "RESIZE_BILINEAR": 4,
    "RNN": 3,
    "SOFTMAX": 4,
    "SPACE_TO_DEPTH": 2,
    "SVDF": 4,
    "TANH": 3,
    "PAD": 6,
    "UNIDIRECTIONAL_SEQUENCE_RNN": 3,
    "GATHER": 8,
    "BATCH_TO_SPACE_ND": 4,
    "SPACE_TO_BATCH_ND": 4,
    "TRANSPOSE": 9,
    "MEAN": 3,
    "SUB": 5,
    "DIV": 2,
    "SQUEEZE": 2,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 4,
    "STRIDED_SLICE": 8,
    "BIDIRECTIONAL_SEQUENCE_RNN": 3,
    "EXP": 2,
    "TOPK_V2": 3,
    "SPLIT": 5,
    "LOG_SOFTMAX": 2,
    "BIDIRECTIONAL_SEQUENCE_LSTM": 3,
    "CAST": 10,
    "MAXIMUM": 4,
    "ARG_MAX": 3,
    "MINIMUM": 4,
    "LESS": 3,
    "PADV2": 6,
    "GREATER": 3,
    "GREATER_EQUAL": 3,
    "LESS_EQUAL": 2,
    "SELECT": 4,
    "SLICE": 8,
    "SIN": 2,
    "TRANSPOSE_CONV": 5,
    "SPARSE_TO_DENSE": 3,
    "TILE": 3,
    "EQUAL": 5,
    "NOT_EQUAL": 4,
    "LOG": 2,
    "SUM": 2,
    "SQRT": 2,
    "RSQRT": 3,
    "ARG_MIN": 3,
    "FAKE_QUANT": 2,
    "REDUCE_PROD": 2,
    "REDUCE_MAX": 3,
    "PACK": 5,
    "UNPACK": 6,
    "REDUCE_MIN": 3,
    "FLOOR_DIV": 3,
    "FILL": 5,
    "FLOOR_MOD": 2,
    "RANGE": 2,
    "RESIZE_NEAREST_NEIGHBOR": 4,
    "LEAKY_RELU": 2,
    "SQUARED_DIFFERENCE": 2,
    "MIRROR_PAD": 3,
    "ABS": 5,
    "SPLIT_V": 3,
    "REVERSE_V2": 4,
    "GATHER_ND": 6,
    "COS": 2,
    "WHERE": 2,
    "QUANTIZE": 6,
    "SELECT_V2": 2,
    "BATCH_MATMUL": 5,
    "BROADCAST_TO": 5,
    "GELU": 3,
    "DYNAMIC_UPDATE_SLICE": 6,
    "SIGN": 2,
}
