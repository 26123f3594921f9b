"""ElementwiseUnary."""

import math

import numpy as np

from tosa_lower.arithmetic import TableSource
from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import UnaryOperation as Operation
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import Scaling, apply_scaling, scale32
from tosa_lower.rescale.fixed_point import inverse_sqrt
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import floats, tables
from tosa_lower.tosa_mappings.kernels.codes import wrap_to_output
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.grids import unit_rescale
from tosa_lower.tosa_mappings.registry import standard


@standard.maps(layers.ElementwiseUnary)
def unary(b: Context, layer: layers.ElementwiseUnary, x: Operand) -> Value:
    """Floats and plain integers use TOSA's operators. Codes follow elementwise.cc and exp.cc.

    ABS is M(abs(x), sx / so). RSQRT is M(1 / sqrt(x), 1 / (sqrt(sx) * so)) with a fixed-point root,
    unless `Arithmetic.rsqrt_tables` says otherwise. The others are tables of round(f(sx * x) / so),
    which SQRT truncates instead.
    """
    if x.is_quantized:
        return _of_codes(b, layer, x)
    if x.dtype.is_integer:
        return wrap_to_output(b, _of_numbers(b, layer.operation, b.widen(x)))
    return _of_numbers(b, layer.operation, x.value)


def _of_numbers(b: Context, operation: Operation, x: Value) -> Value:
    match operation:
        case Operation.NEG:
            return b.tosa.negate(x)
        case Operation.SQRT:
            return floats.square_root(b, x, exact=b.is_rounded)
        case Operation.RSQRT if b.is_rounded:
            root = floats.square_root(b, x, exact=True)
            return floats.divide(b, b.const(1, x.dtype), root, exact=True)
        case Operation.ROUND:
            return floats.round_ties_to_even(b, x)
        case Operation.SIGN if x.dtype.is_integer:
            return b.clamp(x, -1, 1)
        case Operation.SIGN:
            return b.select(b.greater(x, 0.0), 1.0, b.select(b.greater(0.0, x), -1.0, x))
        case _:  # TOSA has the others, under the same names
            result: Value = getattr(b.tosa, operation)(x)
            return result


def _of_codes(b: Context, layer: layers.ElementwiseUnary, x: Operand) -> Value:
    least, most = ((code - b.out.zero_point) * b.out.scale for code in b.out.dtype.limits)
    in_fixed_point = b.arithmetic.rsqrt_tables is TableSource.FIXED_POINT

    def of_positive(otherwise: float) -> tables.Function:
        return lambda real: np.where(real > 0, layer.evaluate(real), np.float32(otherwise))

    match layer.operation:
        case Operation.ABS:
            is_short = b.optimize and not x.zero_point
            size = b.tosa.abs(unit_rescale(b, x.value) if is_short else b.widen(x))
            return b.requantize(size, x.scale / b.out.scale, b.out, bound=1 << x.dtype.bits)
        case Operation.EXP:
            return tables.approximate(b, x, layer.evaluate)
        case Operation.LOG:
            return tables.approximate(b, x, of_positive(least))
        case Operation.RSQRT if x.dtype is DType.INT8 or in_fixed_point:
            return tables.lookup_steps(b, x, _rsqrt_steps(b, x))
        case Operation.RSQRT:
            return tables.approximate(b, x, of_positive(most))
        case Operation.SQRT:  # TFLite truncates here
            real = np.float32(x.scale) * (x.codes() - x.zero_point).astype(np.float32)
            steps = np.trunc(np.sqrt(real) / np.float32(b.out.scale))
            return tables.lookup_steps(b, x, steps.astype(np.float64))
        case _:
            return tables.tabulate(b, x, layer.evaluate)


def _rsqrt_steps(b: Context, x: Operand) -> Array:
    """The integer kernel, which keeps 20 bits of the inverse root."""
    values = x.codes() - x.zero_point
    multiplier, shift = inverse_sqrt(np.maximum(values, 1))
    inverse = apply_scaling(1, Scaling(multiplier, shift + 11))
    scale = 1 / (math.sqrt(x.scale) * b.out.scale)
    return np.where(values > 0, apply_scaling(inverse, scale32(scale / 2**20)), 1 << 16)
