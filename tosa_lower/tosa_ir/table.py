"""The 75 operators of TOSA 1.0: operands, attributes, type rows and rules."""

from collections.abc import Callable

from tosa_lower.tosa_ir.graph import OPERAND_NAMES
from tosa_lower.tosa_ir.rules import control, elementwise, layout, tensor
from tosa_lower.tosa_ir.signature import Argument, AttributeType, Role, Row, Signature
from tosa_lower.tosa_ir.types import DType, NanMode, Op, ResizeMode, RoundingMode, Shape

BOOL, INT4, INT8, INT16, INT32, INT48, FP32, FP16, BF16, SHAPE, FP8E4M3, FP8E5M2 = DType

_EITHER: frozenset[str] = frozenset()
_INT = frozenset({"PRO-INT"})
_EXT_INT16, _EXT_INT4 = frozenset({"EXT-INT16"}), frozenset({"EXT-INT4"})
_FLOAT_NEEDS = {
    FP16: frozenset({"PRO-FP"}),
    FP32: frozenset({"PRO-FP"}),
    BF16: frozenset({"EXT-BF16"}),
    FP8E4M3: frozenset({"EXT-FP8E4M3"}),
    FP8E5M2: frozenset({"EXT-FP8E5M2"}),
}
_INTEGERS, _FLOATS, _FP8S = (INT8, INT16, INT32), (FP16, BF16, FP32), (FP8E4M3, FP8E5M2)


def _same(needs: frozenset[str], *dtypes: DType) -> list[Row]:
    return [Row(dtype, dtype, needs) for dtype in dtypes]


def _giving(output: DType, rows: list[Row]) -> list[Row]:
    return [row._replace(output=output) for row in rows]


def _cast(source: DType, result: DType) -> Row:
    needs = _FLOAT_NEEDS.get(source, _EITHER) | _FLOAT_NEEDS.get(result, _EITHER)
    return Row(source, result, needs - {"PRO-FP"} or needs or _INT)


_FLOAT = [Row(dtype, dtype, _FLOAT_NEEDS[dtype]) for dtype in _FLOATS]
_FP8 = [Row(dtype, dtype, _FLOAT_NEEDS[dtype]) for dtype in _FP8S]
_LOGICAL = _same(_EITHER, BOOL)
_INTEGER = _same(_INT, *_INTEGERS)
_WIDE = _same(_INT, INT32) + _FLOAT
_NARROW = _same(_INT, INT8) + _same(_EXT_INT16, INT16)
_MOVABLE = _LOGICAL + _INTEGER + _FLOAT + _FP8
_STORABLE = [
    *_same(_EITHER, BOOL, *_INTEGERS),
    *_same(_EXT_INT4, INT4),
    *_same(_EXT_INT16, INT48),
    *_FLOAT,
    *_FP8,
]
_VARIABLE = [
    row._replace(needs=row.needs | {"EXT-VARIABLE"})
    for row in _same(_INT, INT8) + _same(_FLOAT_NEEDS[FP32], FP16, FP32)
]
# Where rows differ only in output or accumulator, the builder takes the first by default.
_FLOAT_SUMS = [(FP16, FP32), (FP16, FP16), (BF16, FP32), (FP32, FP32)]
_FP8_SUMS = [(dtype, FP16) for dtype in _FP8S]
_CONVOLUTION = [
    Row(INT8, INT32, _INT, weight=INT8, accumulator=INT32),
    Row(INT8, INT32, _EXT_INT4, weight=INT4, accumulator=INT32),
    Row(INT16, INT48, _EXT_INT16, weight=INT8, accumulator=INT48),
    *(Row(t, t, _FLOAT_NEEDS[t], weight=t, accumulator=acc) for t, acc in _FLOAT_SUMS),
    *(Row(t, acc, _FLOAT_NEEDS[t], weight=t, accumulator=acc) for t, acc in _FP8_SUMS),
]
_AVERAGE = [
    *(row._replace(accumulator=INT32) for row in _NARROW),
    *(Row(t, t, _FLOAT_NEEDS[t], accumulator=acc) for t, acc in _FLOAT_SUMS + _FP8_SUMS),
]
_MATMUL = [
    Row(INT8, INT32, _INT),
    Row(INT16, INT48, _EXT_INT16),
    *(Row(t, acc, _FLOAT_NEEDS[t]) for t, acc in _FLOAT_SUMS + _FP8_SUMS),
]
_CAST_RESULTS = {
    BOOL: _INTEGERS,
    **{t: (BOOL, *(other for other in _INTEGERS if other is not t), *_FLOATS) for t in _INTEGERS},
    FP16: (*_INTEGERS, *_FP8S, FP32),
    BF16: (*_INTEGERS, *_FP8S, FP32),
    FP32: (*_INTEGERS, *_FP8S, FP16, BF16),
    **dict.fromkeys(_FP8S, _FLOATS),
}
_RESCALE = [
    Row(source, result, _EXT_INT16 if source is INT48 else _INT)
    for source in (*_INTEGERS, INT48)
    for result in _INTEGERS
]
_FFT = _same(frozenset({"EXT-FFT"}), FP32)


def _parameter(name: str, dtype: DType | Role | None) -> Argument:
    return Argument(name, dtype, rank=1, constant=True)


def _input(rank: int) -> Argument:
    return Argument("input", "input", rank)


_X, _X1, _X2 = (Argument(name, "input") for name in ("input", "input1", "input2"))
_RANKED, _RANKED1 = _X._replace(least_rank=1), _X1._replace(least_rank=1)
_INPUT_ZP, _OUTPUT_ZP = _parameter("input_zp", "input"), _parameter("output_zp", "output")
_COMPLEX_OUTPUTS = [Argument("output_real", "output"), Argument("output_imag", "output")]
_INPUT_LIST = Argument("input_list", None, repeated=True)
_OUTPUT_LIST = [Argument("output_list", None, repeated=True)]
_INDICES = Argument("indices", INT32, 2)


def _convolution(
    rank: int, rule: Callable[..., Shape | None], geometry: tuple[str, ...]
) -> Signature:
    inputs = [
        _input(rank),
        Argument("weight", "weight", rank),
        Argument("bias", "output", 1),
        _INPUT_ZP,
        _parameter("weight_zp", "weight"),
    ]
    attributes: dict[str, AttributeType] = dict.fromkeys(geometry, tuple)
    attributes |= {"local_bound": bool, "acc_type": DType}
    return Signature(inputs, _CONVOLUTION, rule, attributes)


def _unary(rows: list[Row], x: Argument = _X1) -> Signature:
    return Signature([x], rows, elementwise.same_shape)


def _binary(rows: list[Row], **attributes: AttributeType) -> Signature:
    return Signature([_X1, _X2], rows, elementwise.broadcast, attributes)


def _reduction(rows: list[Row], **attributes: AttributeType) -> Signature:
    return Signature([_RANKED], rows, tensor.reduction, {"axis": int, **attributes})


_SLIDING = ("pad", "stride", "dilation")
_POOLING: dict[str, AttributeType] = {"kernel": tuple, "stride": tuple, "pad": tuple}

OPERATORS: dict[Op, Signature] = {
    Op.ARGMAX: Signature(
        [_RANKED],
        _giving(INT32, _NARROW + _FLOAT + _FP8),
        tensor.argmax,
        {"axis": int, "nan_mode": NanMode},
    ),
    Op.AVG_POOL2D: Signature(
        [_input(4), _INPUT_ZP, _OUTPUT_ZP], _AVERAGE, tensor.pool, {**_POOLING, "acc_type": DType}
    ),
    Op.MAX_POOL2D: Signature(
        [_input(4)], _NARROW + _FLOAT + _FP8, tensor.pool, {**_POOLING, "nan_mode": NanMode}
    ),
    Op.CONV2D: _convolution(4, tensor.convolution, _SLIDING),
    Op.CONV3D: _convolution(5, tensor.convolution, _SLIDING),
    Op.DEPTHWISE_CONV2D: _convolution(4, tensor.depthwise_convolution, _SLIDING),
    Op.TRANSPOSE_CONV2D: _convolution(4, tensor.transpose_convolution, ("out_pad", "stride")),
    Op.FFT2D: Signature(
        [Argument("input_real", "input", 3), Argument("input_imag", "input", 3)],
        _FFT,
        tensor.fft,
        {"inverse": bool, "local_bound": bool},
        outputs=_COMPLEX_OUTPUTS,
    ),
    Op.RFFT2D: Signature(
        [Argument("input_real", "input", 3)],
        _FFT,
        tensor.real_fft,
        {"local_bound": bool},
        outputs=_COMPLEX_OUTPUTS,
    ),
    Op.MATMUL: Signature(
        [
            Argument("A", "input", 3),
            Argument("B", "input", 3),
            _parameter("A_zp", "input"),
            _parameter("B_zp", "input"),
        ],
        _MATMUL,
        tensor.matmul,
    ),
    Op.CLAMP: Signature(
        [_X],
        _NARROW + _FLOAT,
        elementwise.clamp,
        {"min_val": float, "max_val": float, "nan_mode": NanMode},
    ),
    **dict.fromkeys((Op.ERF, Op.SIGMOID, Op.TANH), _unary(_FLOAT, _X)),
    **dict.fromkeys((Op.ADD, Op.SUB), _binary(_same(_EITHER, INT32) + _FLOAT)),
    Op.ARITHMETIC_RIGHT_SHIFT: _binary(_INTEGER, round=bool),
    **dict.fromkeys((Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_XOR), _binary(_INTEGER)),
    Op.INTDIV: _binary(_same(_EITHER, INT32)),
    **dict.fromkeys((Op.LOGICAL_AND, Op.LOGICAL_OR, Op.LOGICAL_XOR), _binary(_LOGICAL)),
    **dict.fromkeys(
        (Op.LOGICAL_LEFT_SHIFT, Op.LOGICAL_RIGHT_SHIFT), _binary(_same(_EITHER, *_INTEGERS))
    ),
    **dict.fromkeys((Op.MAXIMUM, Op.MINIMUM), _binary(_WIDE, nan_mode=NanMode)),
    Op.MUL: Signature(
        [_X1, _X2, _parameter("shift", INT8)],
        _giving(INT32, _same(_INT, INT8, INT16)) + _same(_EITHER, INT32) + _FLOAT,
        elementwise.mul,
    ),
    Op.POW: _binary(_FLOAT),
    Op.TABLE: Signature(
        [_X1, _parameter("table", "input")],
        [Row(INT8, INT8, _INT), Row(INT16, INT32, _EXT_INT16)],
        elementwise.table,
    ),
    Op.ABS: _unary(_WIDE),
    Op.BITWISE_NOT: _unary(_INTEGER),
    Op.CLZ: _unary(_same(_INT, INT32)),
    Op.LOGICAL_NOT: _unary(_LOGICAL),
    **dict.fromkeys(
        (Op.CEIL, Op.COS, Op.EXP, Op.FLOOR, Op.LOG, Op.RECIPROCAL, Op.RSQRT, Op.SIN), _unary(_FLOAT)
    ),
    Op.NEGATE: Signature(
        [_X1, _parameter("input1_zp", "input"), _OUTPUT_ZP], _INTEGER + _FLOAT, elementwise.negate
    ),
    Op.SELECT: Signature(
        [Argument("input1", BOOL), _X2, Argument("input3", "input")],
        _LOGICAL + _INTEGER + _FLOAT,
        elementwise.broadcast,
    ),
    **dict.fromkeys((Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL), _binary(_giving(BOOL, _WIDE))),
    **dict.fromkeys((Op.REDUCE_ALL, Op.REDUCE_ANY), _reduction(_LOGICAL)),
    **dict.fromkeys(
        (Op.REDUCE_MAX, Op.REDUCE_MIN), _reduction(_INTEGER + _FLOAT, nan_mode=NanMode)
    ),
    Op.REDUCE_PRODUCT: _reduction(_FLOAT),
    Op.REDUCE_SUM: _reduction(_WIDE),
    Op.CONCAT: Signature(
        [_RANKED1._replace(repeated=True)],
        _LOGICAL + _NARROW + _WIDE + _FP8,
        layout.concat,
        {"axis": int},
    ),
    Op.PAD: Signature(
        [_RANKED1, _parameter("padding", SHAPE), _parameter("pad_const", "input")],
        _MOVABLE,
        layout.pad,
    ),
    Op.RESHAPE: Signature([_X1, _parameter("shape", SHAPE)], _MOVABLE, layout.reshape),
    Op.REVERSE: Signature([_RANKED1], _MOVABLE, layout.reverse, {"axis": int}),
    Op.SLICE: Signature(
        [_RANKED1, _parameter("start", SHAPE), _parameter("size", SHAPE)], _MOVABLE, layout.slice_
    ),
    Op.TILE: Signature([_RANKED1, _parameter("multiples", SHAPE)], _MOVABLE, layout.tile),
    Op.TRANSPOSE: Signature([_RANKED1], _MOVABLE, layout.transpose, {"perms": tuple}),
    Op.GATHER: Signature(
        [Argument("values", "input", 3), _INDICES], _INTEGER + _FLOAT + _FP8, layout.gather
    ),
    Op.SCATTER: Signature(
        [Argument("values_in", "input", 3), _INDICES, _input(3)],
        _INTEGER + _FLOAT + _FP8,
        layout.scatter,
        outputs=[Argument("values_out", "output")],
    ),
    Op.RESIZE: Signature(
        [_input(4), *(_parameter(name, SHAPE) for name in ("scale", "offset", "border"))],
        [*_NARROW, Row(INT8, INT32, _INT), Row(INT16, INT48, _EXT_INT16), *_FLOAT],
        layout.resize,
        {"mode": ResizeMode},
    ),
    Op.CAST: _unary([_cast(t, result) for t, to in _CAST_RESULTS.items() for result in to], _X),
    Op.RESCALE: Signature(
        [_X, _parameter("multiplier", None), _parameter("shift", INT8), _INPUT_ZP, _OUTPUT_ZP],
        _RESCALE,
        elementwise.rescale,
        {
            "scale32": bool,
            "rounding_mode": RoundingMode,
            "per_channel": bool,
            "input_unsigned": bool,
            "output_unsigned": bool,
        },
    ),
    Op.CONST: Signature([], _STORABLE, control.constant),
    Op.CONST_SHAPE: Signature([], _same(_EITHER, SHAPE), control.constant),
    Op.IDENTITY: _unary(_STORABLE),
    Op.CUSTOM: Signature(
        [_INPUT_LIST],
        [],
        control.declared,
        {"operator_name": str, "domain_name": str, "implementation_attrs": bytes},
        outputs=_OUTPUT_LIST,
    ),
    Op.COND_IF: Signature(
        [Argument("condition", BOOL), _INPUT_LIST],
        [],
        control.cond_if,
        {"then_graph": str, "else_graph": str},
        outputs=_OUTPUT_LIST,
        needs=["EXT-CONTROLFLOW"],
    ),
    Op.WHILE_LOOP: Signature(
        [_INPUT_LIST],
        [],
        control.while_loop,
        {"cond_graph": str, "body_graph": str},
        outputs=_OUTPUT_LIST,
        needs=["EXT-CONTROLFLOW"],
    ),
    # As in files, a variable is an operand: these declare it, write into it and read from it.
    Op.VARIABLE: Signature([], _VARIABLE, control.declared),
    **dict.fromkeys((Op.VARIABLE_WRITE, Op.VARIABLE_READ), _unary(_VARIABLE)),
}
OPERAND_NAMES.update({op: tuple(x.name for x in row.inputs) for op, row in OPERATORS.items()})
