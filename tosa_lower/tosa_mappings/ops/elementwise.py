"""Arithmetic, comparison and logic on two tensors."""

import math
from functools import reduce

from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import BinaryOperation as Operation
from tosa_lower.armnn_graph.layers import ComparisonOperation
from tosa_lower.rescale import apply_scaling, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import fixed_point, floats
from tosa_lower.tosa_mappings.kernels.codes import in_output_scale, plain_integers, wrap_to_output
from tosa_lower.tosa_mappings.kernels.quantization import lower_in_float
from tosa_lower.tosa_mappings.kernels.requantization import product_scale, requantize_sums
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops import float_functions, short_elementwise
from tosa_lower.tosa_mappings.ops.addition import add_codes, with_headroom
from tosa_lower.tosa_mappings.ops.floor_division import floor_divide, floor_modulo
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.ElementwiseBinary)
def binary(b: Context, layer: layers.ElementwiseBinary, x: Operand, y: Operand) -> Value:
    """Floats and plain integers use TOSA's operators. Codes follow TFLite's kernels.

    ADD and SUB (reference/integer_ops/add.h, reference/sub.h): see `add_codes`.
    MUL (reference/integer_ops/mul.h): M(x * y, sx * sy / so).
    DIV (reference/div.h): M(x * (1 / y), sx / (sy * so)), with a fixed-point reciprocal.
    SQ_DIFF (squared_difference.cc): M(d * d, u * u / (4**h * so)), where u = 2 * max(sx, sy),
    d = M(x * 2**h, sx / u) - M(y * 2**h, sy / u), and h is 7 for int8 and 0 for int16.
    MAXIMUM and MINIMUM pick a code. The others have no integer kernel, and go through float32.
    """
    operation = layer.operation
    if x.is_float:
        return _of_floats(b, operation, *b.align(x.value, y.value))
    is_extreme = operation in (Operation.MAXIMUM, Operation.MINIMUM)
    has_one_type = x.info.dtype.numpy == y.info.dtype.numpy == b.out.info.dtype.numpy
    if b.optimize and is_extreme and has_one_type and x.dtype in (DType.INT8, DType.INT16):
        lhs, rhs = in_output_scale(b, x), in_output_scale(b, y)
        return short_elementwise.extreme(b, lhs, rhs, greatest=operation is Operation.MAXIMUM)
    if not x.is_quantized or "bitwise" in operation or "shift" in operation:
        lhs, rhs = b.align(plain_integers(b, x), plain_integers(b, y))
        return wrap_to_output(b, _of_integers(b, operation, lhs, rhs))
    match operation:
        case Operation.ADD | Operation.SUB:
            return add_codes(b, x, y, subtract=operation is Operation.SUB)
        case Operation.MUL:
            return _multiply_codes(b, x, y)
        case Operation.DIV:
            return _divide_codes(b, x, y)
        case Operation.SQ_DIFF if x.dtype is DType.INT8 or not (x.zero_point or y.zero_point):
            unit, headroom = 2 * max(x.scale, y.scale), 7 if x.dtype is DType.INT8 else 0
            square = short_elementwise.squared_gap(b, x, y, headroom, unit) if b.optimize else None
            if square is None:
                gap = b.sub(*(with_headroom(b, t, headroom, t.scale / unit) for t in (x, y)))
                square = b.mul(gap, gap)
            scale = unit * unit / (4**headroom * b.out.scale)
            return b.requantize(square, scale, b.out, bound=(1 << 30) + (not headroom))
        case Operation.MAXIMUM | Operation.MINIMUM:
            lhs, rhs = b.align(*(b.cast(in_output_scale(b, t), DType.INT32) for t in (x, y)))
            return b.cast(_common(b, operation, lhs, rhs), b.out.dtype)
        case _:
            return lower_in_float(b, layer, x, y, nan_to_zero=operation is not Operation.SQ_DIFF)


def _common(b: Context, operation: Operation, x: Value, y: Value) -> Value:
    if operation is Operation.SQ_DIFF:
        gap = b.sub(x, y)
        return b.mul(gap, gap)
    result: Value = getattr(b.tosa, operation)(x, y)  # TOSA has the others, under the same names
    return result


def _of_floats(b: Context, operation: Operation, x: Value, y: Value) -> Value:
    match operation:
        case Operation.DIV:
            return floats.divide(b, x, y, exact=b.is_rounded)
        case Operation.FLOOR_DIV | Operation.FLOOR_MOD:
            function = floor_divide if operation is Operation.FLOOR_DIV else floor_modulo
            return b.cast(function(b, b.cast(x, DType.FP32), b.cast(y, DType.FP32)), x.dtype)
        case Operation.POWER:
            return float_functions.power(b, x, y)
        case Operation.ATAN2:
            return float_functions.arctangent(b, x, y)
        case _:
            return _common(b, operation, x, y)


def _of_integers(b: Context, operation: Operation, x: Value, y: Value) -> Value:
    match operation:
        case Operation.DIV:
            return b.tosa.intdiv(x, y)
        case Operation.FLOOR_DIV | Operation.FLOOR_MOD:
            quotient = b.tosa.intdiv(x, y)
            rest = b.sub(x, b.mul(quotient, y))
            # -1 where truncation rounded up: there is a remainder, and its sign is not y's.
            excess = b.mul(
                b.shift_right(b.bitwise_xor(rest, y), 31), b.minimum(b.tosa.abs(rest), 1)
            )
            if operation is Operation.FLOOR_DIV:
                return b.add(quotient, excess)
            return b.add(rest, b.bitwise_and(excess, y))
        case Operation.POWER:
            return _integer_power(b, x, y)
        case Operation.LEFT_SHIFT:
            return b.select(b.equal(y, b.clamp(y, 0, 31)), b.shift_left(x, b.clamp(y, 0, 31)), 0)
        case Operation.RIGHT_SHIFT:
            return b.shift_right(x, b.clamp(y, 0, b.out.dtype.bits - 1))
        case _:
            return _common(b, operation, x, y)


def _integer_power(b: Context, x: Value, y: Value) -> Value:
    if y.data is not None and y.size == 1 and y.data.item() > 0:
        return float_functions.whole_power(b, x, y.data.item())
    # Past 31 only 0, 1 and -1 do not overflow, and for those the parity is enough.
    y = b.minimum(b.maximum(y, 0), b.add(b.bitwise_and(y, 1), 32))
    result = b.const(1, x.dtype)
    for bit in range(6):
        result = b.select(b.greater(b.bitwise_and(y, 1 << bit), 0), b.mul(result, x), result)
        x = b.mul(x, x)
    return result


@standard.maps(layers.ShiftedAddition)
def shifted_addition(b: Context, layer: layers.ShiftedAddition, x: Operand, y: Operand) -> Value:
    """The int16 kernels of reference/add.h and sub.h: round(x * sx / so) + round(y * sy / so).

    They apply where all scales are powers of two, so that each term is a rounding shift. Any other
    case is `add_codes`.
    """
    exponents = [math.log2(t.scale) for t in (x, y, b.out)]
    shifts = [round(exponents[2]) - round(exponent) for exponent in exponents[:2]]
    are_powers = all(abs(exponent - round(exponent)) < 1e-3 for exponent in exponents)
    if not (b.arithmetic.shifts_power_of_two_sums and are_powers) or min(shifts) != 0:
        return add_codes(b, x, y, subtract=layer.subtract)
    lhs, rhs = (
        fixed_point.round_shift(b, b.widen(t), min(shift, 31))
        for t, shift in zip((x, y), shifts, strict=True)
    )
    return b.saturate(b.sub(lhs, rhs) if layer.subtract else b.add(lhs, rhs), b.out, bound=1 << 18)


@standard.maps(layers.AddN)
def add_n(b: Context, layer: layers.AddN, *terms: Operand) -> Value:
    """reference/add_n.h: M(sum of M(x * 2**h, sx / u) over the terms, u / (2**h * so)).

    u is twice the largest scale. h is 20, or less where the sum would overflow.
    """
    first = terms[0]
    if first.is_float:
        return reduce(b.add, (term.value for term in terms))
    if not first.is_quantized:
        return wrap_to_output(b, reduce(b.add, (plain_integers(b, term) for term in terms)))
    unit = 2 * max(term.scale for term in terms)
    headroom = min(20, 32 - first.dtype.bits - (len(terms) - 1).bit_length())
    total = reduce(b.add, (with_headroom(b, t, headroom, t.scale / unit) for t in terms))
    return b.requantize(total, unit / (2**headroom * b.out.scale), b.out)


def _multiply_codes(b: Context, x: Operand, y: Operand) -> Value:
    scale = x.scale * y.scale / b.out.scale
    bound = (1 << 30) + 1 if x.dtype is DType.INT16 else 1 << 16
    if x.dtype is DType.INT16 and not (x.zero_point or y.zero_point):
        product = b.mul(x.value, y.value)
    else:
        product = b.mul(b.widen(x), b.widen(y))
    if (rounding := b.arithmetic.requantize).has_float32_scale:
        bound = 1 << 31 if x.dtype is DType.INT16 else bound  # zero points make products larger
        return requantize_sums(b, product, product_scale(b, x.scale, y.scales), bound, rounding)
    if x.scale == y.scale == 2**-15 and b.out.scale == 2**-7 and b.out.dtype is DType.INT8:
        # LiteRT's kernel for the output of an LSTM rounds the product to int16 first.
        return b.saturate(
            fixed_point.round_shift(b, b.shift_right(product, 15, round=True), 8), b.out
        )
    fraction, exponent = math.frexp(scale)
    if b.arithmetic.wraps_products and exponent > 0 and bound << exponent > 1 << 31:
        # The kernel first multiplies by 1 << exponent, of which processors take the low five bits.
        return b.requantize(b.shift_left(product, exponent % 32), fraction, b.out)
    return b.requantize(product, scale, b.out, bound=bound)


def _divide_codes(b: Context, x: Operand, y: Operand) -> Value:
    """TFLite multiplies by a fixed-point reciprocal. It refuses a zero divisor; here that is 1."""
    multiplier, shift = scale32(x.scale / (y.scale * b.out.scale))
    divisor = b.widen(y)
    dividend = b.mul(b.widen(x), b.sign_of(divisor))
    inverse, zeros = fixed_point.reciprocal(b, b.maximum(b.tosa.abs(divisor), 1))
    headroom = b.sub(b.tosa.clz(b.bitwise_xor(dividend, b.shift_right(dividend, 31))), 1)
    quotient = fixed_point.high_multiply(b, b.shift_left(dividend, headroom), inverse)
    scaled = fixed_point.high_multiply(b, quotient, multiplier)
    bits = b.add(b.sub(headroom, zeros), int(shift))
    return b.saturate(fixed_point.round_shift(b, *fixed_point.limit_shift(b, scaled, bits)), b.out)


@standard.maps(layers.Comparison)
def comparison(b: Context, layer: layers.Comparison, x: Operand, y: Operand) -> Value:
    """reference/comparisons.h: codes are compared as M(x * 2**8, sx) and M(y * 2**8, sy)."""
    is_ordering = layer.operation.startswith(("less", "greater"))
    if x.is_quantized and y.is_quantized and x.dtype is DType.INT16 and is_ordering:
        # LiteRT orders the codes themselves, which is the same if their scales are.
        lhs, rhs = (with_headroom(b, t, 14, t.scale / max(x.scale, y.scale)) for t in (x, y))
    elif x.is_quantized and y.is_quantized:
        # TFLite compares real values in units of 1/256. Larger scales keep their ratio.
        excess = max(1.0, 2.0 ** math.frexp(max(x.scale, y.scale) / 64)[1])
        is_int8 = x.dtype is y.dtype is DType.INT8
        if b.optimize and is_ordering and is_int8:
            return _ordered_codes(b, layer.operation, x, y, excess)
        lhs, rhs = (with_headroom(b, t, 8, t.scale / excess) for t in (x, y))
    else:
        lhs, rhs = (t.value if t.is_float else b.cast(t.value, DType.INT32) for t in (x, y))
    match layer.operation:
        case ComparisonOperation.EQUAL:
            return b.equal(lhs, rhs)
        case ComparisonOperation.NOT_EQUAL:
            return b.tosa.logical_not(b.equal(lhs, rhs))
        case ComparisonOperation.GREATER:
            return b.greater(lhs, rhs)
        case ComparisonOperation.GREATER_OR_EQUAL:
            return b.greater_equal(lhs, rhs)
        case ComparisonOperation.LESS:
            return b.greater(rhs, lhs)
        case ComparisonOperation.LESS_OR_EQUAL:
            return b.greater_equal(rhs, lhs)


def _ordered_codes(
    b: Context, operation: ComparisonOperation, x: Operand, y: Operand, excess: float
) -> Value:
    if operation.startswith("less"):
        x, y = y, x
    x_keys, y_keys = (
        apply_scaling((t.codes() - t.zero_point) << 8, scale32(t.scale / excess)) for t in (x, y)
    )
    if operation.endswith("equal"):
        x_keys = x_keys + 1
    return short_elementwise.exceeds(b, x, x_keys, y, y_keys)


@standard.maps(layers.LogicalBinary)
def logical(b: Context, layer: layers.LogicalBinary, x: Operand, y: Operand) -> Value:
    """LOGICAL_AND or LOGICAL_OR."""
    is_and = layer.operation is layers.LogicalBinaryOperation.LOGICAL_AND
    return (b.tosa.logical_and if is_and else b.tosa.logical_or)(*b.align(x.value, y.value))


@standard.maps(layers.Select)
def select(b: Context, layer: layers.Select, condition: Operand, x: Operand, y: Operand) -> Value:
    """SELECT, once both choices have the output's quantization."""
    return b.select(condition.value, in_output_scale(b, x), in_output_scale(b, y))
