"""Arithmetic, comparisons, logic and selection."""

from tosa_lower.armnn_graph import DataType, Descriptor, Tensor, layers
from tosa_lower.armnn_graph.layers import BinaryOperation, ComparisonOperation, UnaryOperation
from tosa_lower.importers.tflite import extremes
from tosa_lower.importers.tflite.operator import Operator, reads

_ARITHMETIC = {
    "ADD": layers.Addition,
    "SUB": layers.Subtraction,
    "MUL": layers.Multiplication,
    "DIV": layers.Division,
}
_BINARY = {
    "SQUARED_DIFFERENCE": BinaryOperation.SQ_DIFF,
    "ATAN2": BinaryOperation.ATAN2,
    "STABLEHLO_ADD": BinaryOperation.ADD,
    "STABLEHLO_MULTIPLY": BinaryOperation.MUL,
}
# TFLite's kernels for these work on the stored codes, whatever their scales.
_ON_CODES = {
    "FLOOR_DIV": BinaryOperation.FLOOR_DIV,
    "FLOOR_MOD": BinaryOperation.FLOOR_MOD,
    "BITWISE_XOR": BinaryOperation.BITWISE_XOR,
    "RIGHT_SHIFT": BinaryOperation.RIGHT_SHIFT,
    "STABLEHLO_MAXIMUM": BinaryOperation.MAXIMUM,
    "STABLEHLO_MINIMUM": BinaryOperation.MINIMUM,
    "STABLEHLO_AND": BinaryOperation.BITWISE_AND,
    "STABLEHLO_SHIFT_LEFT": BinaryOperation.LEFT_SHIFT,
}
_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")


@reads(*_ARITHMETIC)
def arithmetic(op: Operator) -> Tensor:
    options = op.options(f"{op.type.title()}Options")
    x, y = op.input(0), op.input(1)
    descriptor: Descriptor = _ARITHMETIC[op.type]()
    if op.type in ("ADD", "SUB") and x.info.dtype is DataType.QSYMM_S16:
        # The schema's default for pot_scale_int16 is true, but with no options it is false.
        has_options = op.source.options() is not None
        if has_options and options.pot_scale_int16 and x.info.is_quantized:
            descriptor = layers.ShiftedAddition(subtract=op.type == "SUB")
    return op.result(descriptor, x, y, activation=options.fused_activation_function)


@reads(*_BINARY)
def binary(op: Operator) -> Tensor:
    return op.result(layers.ElementwiseBinary(_BINARY[op.type]), op.input(0), op.input(1))


@reads("POW")
def power(op: Operator) -> Tensor:
    x, y = op.input(0), op.input(1)
    if x.info.dtype is DataType.FLOAT32 and y.info.size == 1 and x.shape != y.shape:
        return extremes.power_of_one_exponent(op, x, y)
    return op.result(layers.ElementwiseBinary(BinaryOperation.POWER), x, y)


@reads(*_ON_CODES)
def on_codes(op: Operator) -> Tensor:
    x, y = op.codes(op.input(0)), op.codes(op.input(1))
    if op.type == "STABLEHLO_AND" and x.info.dtype is DataType.BOOLEAN:
        return op.layer(layers.LogicalBinary(layers.LogicalBinaryOperation.LOGICAL_AND), x, y)
    return op.layer(layers.ElementwiseBinary(_ON_CODES[op.type]), x, y)


@reads("MAXIMUM", "MINIMUM")
def maximum_or_minimum(op: Operator) -> Tensor:
    x, y = op.codes(op.input(0)), op.codes(op.input(1))
    return extremes.maximum_or_minimum(op, x, y, is_maximum=op.type == "MAXIMUM")


@reads("SQUARE")
def square(op: Operator) -> Tensor:
    return op.result(layers.Multiplication(), op.input(0), op.input(0))


@reads("ADD_N")
def add_n(op: Operator) -> Tensor:
    return op.result(layers.AddN(), *op.inputs())


@reads(*(operation.name for operation in UnaryOperation))
def unary(op: Operator) -> Tensor:
    return op.result(layers.ElementwiseUnary(UnaryOperation[op.type]), op.input(0))


@reads(*_COMPARISONS)
def comparison(op: Operator) -> Tensor:
    ordered = op.type.startswith(("GREATER", "LESS"))
    name = op.type.replace("_", "_OR_") if ordered else op.type
    return op.result(layers.Comparison(ComparisonOperation[name]), op.input(0), op.input(1))


@reads("LOGICAL_AND", "LOGICAL_OR")
def logical(op: Operator) -> Tensor:
    descriptor = layers.LogicalBinary(layers.LogicalBinaryOperation[op.type])
    return op.result(descriptor, op.input(0), op.input(1))


@reads("SELECT", "SELECT_V2")
def select(op: Operator) -> Tensor:
    condition, x, y = op.input(0), op.codes(op.input(1)), op.codes(op.input(2))
    if op.type == "SELECT" and condition.info.rank == 1:  # it chooses whole rows
        condition = op.reshaped(condition, condition.shape + (1,) * (x.info.rank - 1))
    return op.layer(layers.Select(), condition, x, y)


@reads("BUCKETIZE")
def bucketize(op: Operator) -> Tensor:
    x = op.input(0)
    boundaries = op.constant(op.options("BucketizeOptions").boundaries, DataType.FLOAT32)
    if not boundaries.info.size:
        return op.layer(layers.BroadcastTo(x.shape), op.constant(0))
    column = op.layer(layers.Cast(), op.reshaped(x, (-1, 1)), like=boundaries.info)
    below = op.layer(layers.Comparison(ComparisonOperation.LESS), column, boundaries)
    passed = op.layer(layers.Select(), below, op.constant(0), op.constant(1))
    return op.reshaped(op.layer(layers.Reduce(layers.ReduceOperation.SUM, (1,)), passed), x.shape)
