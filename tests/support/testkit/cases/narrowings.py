"""Every input that a generator avoids on purpose, and why.

A generator narrows its choices only by asking `Draw.avoids`. docs/operators.md lists what is here,
and `tools/differential.py --lift` draws each avoided input to show that the reason still holds.
"""

from dataclasses import dataclass

NARROWINGS = []


@dataclass(frozen=True)
class Narrowing:
    operators: tuple  # empty for all
    avoided: str
    reason: str

    def covers(self, operator):
        return not self.operators or operator in self.operators


def narrowing(operators, avoided, reason):
    NARROWINGS.append(Narrowing(tuple(operators.split()), avoided, reason))
    return NARROWINGS[-1]


_WEIGHTED = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL"
_RNNS = "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN"
_LSTMS = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM"

# No answer is defined

INT32_OVERFLOW = narrowing(
    "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD POW NEG ABS SQUARED_DIFFERENCE ADD_N STABLEHLO_ADD "
    "STABLEHLO_MULTIPLY SUM MEAN REDUCE_PROD CUMSUM SEGMENT_SUM UNSORTED_SEGMENT_SUM "
    "UNSORTED_SEGMENT_PROD REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW SCATTER_ND STABLEHLO_SCATTER IF "
    "WHILE STABLEHLO_CASE STABLEHLO_COMPOSITE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE "
    "SHAPE RANK RANGE BROADCAST_ARGS QUANTIZE",
    "int32 and int64 results past int32",
    "The oracles wrap, trap or keep 64 bits. TOSA has no int64, and leaves an overflow undefined.",
)
ZERO_DIVISOR = narrowing(
    "DIV FLOOR_DIV FLOOR_MOD",
    "A divisor of zero, except in float DIV and FLOOR_MOD",
    "The oracles stop with an error.",
)
LOWEST_OVER_MINUS_ONE = narrowing(
    "FLOOR_DIV",
    "The lowest int8 or int16 over -1",
    "The quotient does not fit. LiteRT wraps or saturates it, by its place in the tensor.",
)
STRAY_INDICES = narrowing(
    "GATHER GATHER_ND EMBEDDING_LOOKUP SCATTER_ND SPARSE_TO_DENSE",
    "Indices out of range",
    "LiteRT stops with an error, or does not check them.",
)
NEGATIVE_EXPONENT = narrowing("POW", "A negative int32 exponent", "LiteRT stops with an error.")
NEGATIVE_ROOT = narrowing(
    "SQRT RSQRT", "Quantized values below zero", "The oracles stop with an error."
)
CAST_RANGE = narrowing(
    "CAST", "Floats that the integer type cannot hold", "C++ leaves the result undefined."
)
SHIFT_RANGE = narrowing(
    "STABLEHLO_SHIFT_LEFT",
    "Shifts below zero or past the type's width",
    "C++ leaves the result undefined. It is zero here, as StableHLO says.",
)
UNORDERED = narrowing(
    "TOPK_V2 NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "NaN",
    "LiteRT sorts with a comparison that NaN breaks, so its order is arbitrary.",
)
UNORDERED_CLASSES = narrowing(
    "TFLite_Detection_PostProcess",
    "A score of NaN in fast suppression",
    "The oracles' choice of class depends on its position. It counts as minus infinity here.",
)
OVERLAPPING_UPDATES = narrowing(
    "STABLEHLO_SCATTER SPARSE_TO_DENSE",
    "Different values written to one place",
    "Their order is not defined.",
)

# Floats

HUGE_TERMS = narrowing(
    f"{_WEIGHTED} CONV_3D CONV_3D_TRANSPOSE {_RNNS} {_LSTMS} SVDF SUM MEAN REDUCE_PROD CUMSUM "
    "SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD AVERAGE_POOL_2D REDUCE_WINDOW "
    "STABLEHLO_REDUCE_WINDOW SCATTER_ND STABLEHLO_SCATTER RESIZE_BILINEAR RFFT2D REAL IMAG "
    "COMPLEX_ABS",
    "Huge floats among the terms of a sum or product",
    "What cancels or overflows depends on the order of the terms, which TOSA leaves open.",
)
EXTREMES_IN_CHAINS = narrowing(
    "CHAIN",
    "NaN, infinite and huge floats",
    "An infinity becomes the largest float, and so a huge term of the next sum.",
)
NONFINITE_SPECTRUM = narrowing(
    "RFFT2D REAL IMAG COMPLEX_ABS",
    "NaN and infinities",
    "Which results they spoil depends on the order of the transform's steps.",
)
NONFINITE_PIXELS = narrowing(
    "RESIZE_BILINEAR",
    "NaN and infinities",
    "They spoil a neighbour through a weight of zero, and TOSA's neighbours are not the oracles'.",
)
NONFINITE_STATE = narrowing(
    f"{_RNNS} {_LSTMS} SVDF",
    "NaN and infinities",
    "The oracles' clips and RELUs turn a NaN in a cell into a bound. It stays NaN here.",
)
NONFINITE_WEIGHTS = narrowing(
    "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D CONV_3D_TRANSPOSE",
    "NaN and infinities among constant weights",
    "The oracles skip padding. TOSA may multiply it, and zero times such a weight is NaN.",
)
INFINITE_CLASSES = narrowing(
    "TFLite_Detection_PostProcess",
    "Infinite scores in fast suppression",
    "Among the classes of one box, an infinity ranks as the largest float here.",
)
HUGE_SHIFTS = narrowing(
    "TFLite_Detection_PostProcess",
    "Huge box encodings",
    "They put a centre within 2⁻⁴⁶ of a tie between two float32, where its last bit can differ.",
)
SUBNORMAL_DIVISOR = narrowing(
    "DIV",
    "Subnormal float divisors",
    "TOSA cannot divide, and their reciprocal can be infinite. It may also take them for zero.",
)

# A refusal

HYBRID_EXTREMES = narrowing(
    f"{_WEIGHTED} {_RNNS} {_LSTMS} SVDF",
    "With float32 activations and integer weights: extreme values or scales",
    "LiteRT quantizes the activations by their range, so one such value spoils all the others.",
)
HYBRID_LOWEST = narrowing(
    f"{_WEIGHTED} {_RNNS} {_LSTMS} SVDF",
    "With float32 activations and integer weights: the lowest code as a weight",
    "TFLite's quantizers never write it, and LiteRT's products with -128 can have the wrong sign.",
)
HYBRID_OPTIONS = narrowing(
    "CONV_2D DEPTHWISE_CONV_2D BATCH_MATMUL BIDIRECTIONAL_SEQUENCE_RNN",
    "With float32 activations and integer weights: groups, one scale for a depthwise filter, "
    "batches of matrices, and a time-major bidirectional RNN",
    "LiteRT refuses the first two, mixes up the batches, and runs the whole sequence at each step.",
)
ACTIVATION_PAST_INT32 = narrowing(
    "ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED MAX_POOL_2D "
    "AVERAGE_POOL_2D",
    "A fused activation with an output scale below 1e-8",
    "The oracles refuse a bound whose code does not fit int32.",
)
SHIFTED_OPERANDS = narrowing(
    "ADD SUB",
    "With `pot_scale_int16`, two operands whose scales are not the output's",
    "LiteRT refuses them.",
)
COMPARED_SCALES = narrowing(
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
    "Scales of 1 or more",
    "TFLite Micro aborts, and LiteRT shifts by a negative count. Real values are compared here.",
)
MANY_THRESHOLDS = narrowing(
    "QUANTIZE",
    "More than 64 int16 channels with scales of their own",
    "`--match litert` refuses them: its table of thresholds would be too large.",
)
INT16_ZERO_POINT = narrowing("", "An int16 zero point", "Most of the oracles' kernels refuse it.")
UNUSUAL_OUTPUT = narrowing(
    "LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION",
    "An output quantization other than the one that TFLite fixes",
    "The oracles refuse or ignore it. It is used here.",
)
MIXED_SCALES = narrowing(
    "CONCATENATION",
    "int8 or int16 inputs with different scales",
    "The oracles refuse or ignore them. They are requantized here.",
)
LONG_ROWS = narrowing(
    "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION",
    "Rows of more than 400 elements",
    "The oracles abort once the exponentials of a quantized softmax add up to 512.",
)
INVERTED_BOXES = narrowing(
    "TFLite_Detection_PostProcess",
    "Extreme anchors and, for TFLite Micro, extreme box encodings",
    "The oracles stop at a box of negative size, and TFLite Micro at one of no size.",
)
FEW_BLOCKWISE_UNITS = narrowing(
    "FULLY_CONNECTED", "Blockwise weights for fewer than four outputs", "LiteRT refuses them."
)
SEGMENT_GAPS = narrowing("SEGMENT_SUM", "Segment numbers that skip one", "LiteRT refuses them.")
CORNERS_AND_CENTRES = narrowing(
    "RESIZE_BILINEAR", "Aligned corners with half-pixel centres", "The oracles refuse them."
)
DISTANT_AXES = narrowing("REVERSE_V2", "Axes that are not neighbours", "LiteRT refuses them.")

# An oracle is wrong

FUSED_TANH = narrowing(
    "ADD SUB MUL DIV CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D CONV_3D_TRANSPOSE "
    "FULLY_CONNECTED MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D",
    "A fused TANH",
    "The oracles leave it out, or refuse it. It is applied here, and `convert` says so.",
)
QUANTIZED_PAST_INT32 = narrowing(
    "QUANTIZE",
    "Floats whose code is past int32, and NaN",
    "C++ leaves their conversion undefined, and the oracles give -inf the highest code. Here they "
    "saturate, and the code of NaN is unpredictable.",
)
MAXIMUM_OF_NAN = narrowing(
    "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER",
    "NaN in a maximum or minimum",
    "LiteRT keeps or drops it by its position. It is kept here, as StableHLO says.",
)
PARTIAL_SUMS = narrowing(
    "ADD_N",
    "Infinite and huge floats",
    "LiteRT clamps each partial sum, so that inf + 1 - inf is 0. Both modes follow TFLite Micro, "
    "which does not.",
)
FIRST_ELEMENT = narrowing(
    "REDUCE_MAX REDUCE_MIN",
    "NaN and infinities, where the result is one element",
    "Over every axis, LiteRT on one thread starts from the first element, so a NaN there wins. "
    "Both modes follow TFLite Micro, which starts from the finite float at the far end.",
)
HARD_SWISH_OVERFLOW = narrowing(
    "HARD_SWISH", "Huge floats", "The oracles multiply by 6 first, and overflow from 5.7e37 on."
)
RUNNING_SQUARES = narrowing(
    "LOCAL_RESPONSE_NORMALIZATION",
    "NaN, infinite and huge floats",
    "LiteRT slides one sum along the channels, so such a value spoils all later windows.",
)
NEGATIVE_BETA = narrowing(
    "SOFTMAX",
    "A beta of zero or less",
    "The oracles abort, or overflow because they still subtract the maximum. It is used here.",
)
WEIGHTS_ZERO_POINT = narrowing(
    "CONV_2D DEPTHWISE_CONV_2D",
    "int8 weights with a zero point",
    "The oracles refuse or ignore it. It is subtracted here.",
)
NARROW_BIAS = narrowing(
    "DEPTHWISE_CONV_2D",
    "An int32 bias with int16 activations",
    "LiteRT refuses it, and TFLite Micro reads it as int64.",
)
COLUMN_SCALES = narrowing(
    "BATCH_MATMUL",
    "Quantized activations, and weights with a scale for each column",
    "LiteRT gives zeros. The scales are used here.",
)
ODD_ROWS = narrowing(
    "EMBEDDING_LOOKUP",
    "int4 rows of odd length",
    "LiteRT starts every second row half a byte early.",
)
WIDE_ALPHA = narrowing(
    "PRELU",
    "An int16 alpha",
    "TFLite Micro refuses it, and LiteRT reads its bytes as int8 values. It is int16 here.",
)
DISTANT_SCALES = narrowing(
    "",
    "Scales more than 32 times from those that the values need",
    "The oracles refuse many, and overflow on others. Results saturate here.",
)
QUOTIENT_SHIFT = narrowing(
    "DIV",
    "A quantized dividend at or near zero, or a quotient far past the range",
    "The oracles shift by more than 31 bits or less than 0, and give arbitrary codes.",
)
INT16_ORDER = narrowing(
    "LESS LESS_EQUAL GREATER GREATER_EQUAL",
    "int16 operands with different scales",
    "LiteRT orders the codes without their scales. Real values are ordered here.",
)
BIAS_OVERFLOW = narrowing(
    f"CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED {_LSTMS} SVDF",
    "A bias past 2³⁰, or past 2³⁸ in int64",
    "The oracles' sums wrap. `convert` warns of a sum that can overflow.",
)
CUMSUM_ZERO_POINT = narrowing(
    "CUMSUM",
    "An int8 input with a zero point",
    "TFLite Micro starts the sum at the value of code 0. It starts at zero here.",
)
EMPTY_BOXES = narrowing(
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "Boxes with no area, or none that is finite",
    "LiteRT keeps such a box again and again. It is kept once here.",
)
BACKWARD_INPUT = narrowing(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "Batch-major, a second input without weights",
    "It feeds the backward direction, which LiteRT forgets.",
)
MERGED_BATCHES = narrowing(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "Batch-major, merged outputs for several batches",
    "LiteRT looks for a later batch's state outside its tensor.",
)
UNEQUAL_DIRECTIONS = narrowing(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "Directions of different sizes",
    "LiteRT refuses them or gives wrong results.",
)
PROJECTED_PEEPHOLE = narrowing(
    "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM",
    "Integer peepholes with a projection to another size",
    "LiteRT reads as many peephole weights as there are outputs.",
)
LINEAR_CELL = narrowing(
    _LSTMS,
    "The activation NONE",
    "LiteRT leaves a scratch buffer unwritten, and reads it for the cell state.",
)
FEW_NORMALIZED = narrowing(
    "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM",
    "Layer normalization of fewer than four units",
    "Their variance can be so near zero that the last bit of a sum decides the result.",
)
UINT8_STATE = narrowing(
    "LSTM", "uint8 state in variables", "LiteRT starts it at code 0, not at real zero."
)
BEYOND_ONLY_ORACLE = narrowing(
    "UNIDIRECTIONAL_SEQUENCE_LSTM SVDF",
    "Options that TFLite Micro lacks, where it alone has the type or its rounding",
    "No oracle runs them.",
)
LEADING_NAN = narrowing(
    "ARG_MAX ARG_MIN",
    "NaN, with an int64 axis or result",
    "The default lets a leading NaN win, as TFLite Micro does, but only LiteRT runs these.",
)
CHAINS_BEYOND_MICRO = narrowing(
    "CHAIN PAD TRANSPOSE",
    "In a chain: uint8 FULLY_CONNECTED, int64 paddings and negative axes",
    "TFLite Micro lacks them, and LiteRT rounds FULLY_CONNECTED otherwise than the default.",
)
