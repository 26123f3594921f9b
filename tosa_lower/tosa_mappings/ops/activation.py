"""Activation functions."""

import math
from typing import assert_never

import numpy as np

from tosa_lower.arithmetic import TableSource
from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.layers import ActivationFunction as Function
from tosa_lower.armnn_graph.layers.activation import rounded_once
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, narrow_to_16, scale32
from tosa_lower.rescale.fixed_point import high_multiply, round_shift, saturating_shift
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.floats import square_root
from tosa_lower.tosa_mappings.kernels.tables import approximate, lookup_steps, tabulate
from tosa_lower.tosa_mappings.operand import Operand, f32
from tosa_lower.tosa_mappings.ops import short_elementwise, sigmoid
from tosa_lower.tosa_mappings.registry import standard

_AS_UNARY = {Function.ABS: layers.UnaryOperation.ABS, Function.SQRT: layers.UnaryOperation.SQRT}
_SATURATING = 2.0**17  # any larger scale saturates every 8- or 16-bit result just the same


@standard.maps(layers.Activation)
def activation(b: Context, layer: layers.Activation, x: Operand) -> Value:
    """Floats use TOSA's float operators. Codes follow TFLite's kernel for each function.

    RELU and its bounded forms (activations.cc): clamp(M(x, sx / so)).
    LEAKY_RELU (reference/leaky_relu.h): M(x, sx / so) from zero up, and M(x, a * sx / so) below.
    8-bit HARD_SWISH (reference/hard_swish.h): x * clamp(x + 3, 0, 6) / 6 in 16-bit fixed point.
    SIGMOID and TANH (reference/integer_ops/logistic.h and tanh.h): see sigmoid.py.
    The others are tables of round(f(sx * x) / so), as LUTPopulate in internal/common.h fills them.
    """
    if x.is_float:
        return _of_floats(b, layer, x.value)
    if layer.bounds:
        value = x.value
        if x.is_quantized and not x.info.same_quantization(b.out.info):
            value = b.requantize(value, x.scale / b.out.scale, b.out, input_zp=x.zero_point)
        return b.clamp(b.cast(value, b.out.dtype), *map(b.out.encode, layer.bounds))
    if layer.function in _AS_UNARY:
        unary = layers.ElementwiseUnary(_AS_UNARY[layer.function])
        return b.lower(unary, x, output=b.out.info).value
    return _of_codes(b, layer, x)


def _of_floats(b: Context, layer: layers.Activation, x: Value) -> Value:
    tosa = b.tosa

    def times(value: Value, factor: float) -> Value:
        return value if factor == 1 else b.mul(value, factor)

    match layer.function:
        case Function.LEAKY_RELU:
            return b.select(b.greater(x, 0.0), x, b.mul(x, layer.a))
        case Function.SIGMOID:
            return tosa.sigmoid(x)
        case Function.TANH:
            return times(tosa.tanh(times(x, layer.b)), layer.a)
        case Function.HARD_SWISH:
            return b.mul(x, b.mul(b.clamp(b.add(x, 3.0), 0, 6), 1 / 6))
        case Function.GELU:
            return b.mul(b.mul(x, 0.5), b.add(tosa.erf(b.mul(x, math.sqrt(0.5))), 1.0))
        case Function.GELU_TANH:
            cubic = b.add(x, b.mul(b.mul(b.mul(x, 0.044715), x), x))
            gate = tosa.tanh(b.mul(cubic, math.sqrt(2 / math.pi)))
            return b.mul(b.mul(x, 0.5), b.add(gate, 1.0))
        case Function.ELU:
            # exp(x) - 1 would lose the digits of a small x.
            t = tosa.tanh(b.mul(x, 0.5))
            below = b.mul(b.mul(t, 2 * layer.a), tosa.reciprocal(b.sub(1.0, t)))
            return b.select(b.greater(0.0, x), below, x)
        case Function.LINEAR:
            return b.add(b.mul(x, layer.a), layer.b)
        case Function.SOFT_RELU:
            tail = tosa.log(b.add(tosa.exp(tosa.negate(tosa.abs(x))), 1.0))
            return b.add(b.clamp(x, 0, math.inf), tail)
        case Function.SQUARE:
            return b.mul(x, x)
        case Function.ABS:
            return tosa.abs(x)
        case Function.SQRT:
            return square_root(b, x, exact=b.is_rounded)
        case Function.RELU:
            return b.clamp(x, 0.0, math.inf)
        case Function.BOUNDED_RELU:
            return b.clamp(x, layer.b, layer.a)
        case _:
            assert_never(layer.function)


def _of_codes(b: Context, layer: layers.Activation, x: Operand) -> Value:
    function, is_wide = layer.function, x.dtype is DType.INT16
    if function is Function.LEAKY_RELU:
        return _leaky_relu(b, x, layer.a)
    if function is Function.HARD_SWISH and not is_wide and x.scale / 128 < b.out.scale:
        return lookup_steps(b, x, _hard_swish_steps(b, x))
    tanh = function is Function.TANH and layer.a == layer.b == 1
    if (tanh or function is Function.SIGMOID) and _has_usual_output(b, layer, x):
        if is_wide and not x.zero_point:
            return sigmoid.of_int16(b, x, tanh=tanh)
        in_fixed_point = b.arithmetic.sigmoid_tables is TableSource.FIXED_POINT
        if in_fixed_point and not (is_wide or x.is_unsigned):
            return lookup_steps(b, x, sigmoid.fixed_point_steps(x, tanh=tanh))
    if function in (Function.GELU, Function.GELU_TANH):
        return approximate(b, x, layer.evaluate)
    if function is Function.ELU and not b.arithmetic.elu_uses_expm1:
        return tabulate(b, x, lambda t: np.where(t < 0, layer.a * (rounded_once(np.exp, t) - 1), t))
    return tabulate(b, x, layer.evaluate)


def _has_usual_output(b: Context, layer: layers.Activation, x: Operand) -> bool:
    """Whether the output has the quantization that TFLite's integer kernels take for granted."""
    usual, given = layer.infer(x.info), b.out.info
    same_scale = math.isclose(b.out.scale, float(np.asarray(usual.scale)), rel_tol=1e-3)
    return same_scale and (usual.dtype.numpy, usual.offset) == (given.dtype.numpy, given.offset)


def _leaky_relu(b: Context, x: Operand, slope: float) -> Value:
    above = min(x.scale / b.out.scale, _SATURATING)
    below = min(abs(x.scale * slope / b.out.scale), _SATURATING)
    if x.dtype is DType.INT8:
        values = x.codes() - x.zero_point
        negative = apply_scaling(values, scale32(below)) * (-1 if slope < 0 else 1)
        return lookup_steps(
            b, x, np.where(values < 0, negative, apply_scaling(values, scale32(above)))
        )
    if b.optimize and slope >= 0 and (short := short_elementwise.leaky_relu(b, x, above, below)):
        return short
    wide = b.widen(x)
    return _two_slopes(b, b.maximum(wide, 0), above, b.minimum(wide, 0), below, slope < 0)


def _two_slopes(
    b: Context, upper: Value, above: float, lower: Value, below: float, negate: bool = False
) -> Value:
    """upper * above + lower * below, of which one is zero at each element."""

    def scaled(values: Value, scale: float) -> Value:
        reach = min(int(_SATURATING / max(scale, 2**-14)) + 1, (1 << 31) - 1)
        return b.rescale(b.clamp(values, -reach, reach), min(scale, _SATURATING), bound=reach + 1)

    total = (b.sub if negate else b.add)(scaled(upper, above), scaled(lower, below))
    return b.saturate(total, b.out, bound=1 << 20)


def _hard_swish_steps(b: Context, x: Operand) -> Array:
    """TFLite's kernel, which works in 16-bit fixed point."""
    fine, unit = (x.codes() - x.zero_point) << 7, x.scale / 128

    def factor(scale: float) -> tuple[int, int]:
        in_double = b.arithmetic.hard_swish_precision == "float64" and not x.is_unsigned
        multiplier, shift = narrow_to_16(scale32(unit / scale if in_double else f32(unit / scale)))
        return int(multiplier), 15 - int(shift)

    (to_output, output_exponent), (to_gate, exponent) = factor(b.out.scale), factor(3 / 32768)
    gate = high_multiply(saturating_shift(fine, max(exponent - 1, 0), 15), to_gate, 15)
    gate = saturating_shift(gate, 1, 15) if exponent > 0 else round_shift(gate, -exponent)
    product = ((gate + (1 << 15)) >> 1) * high_multiply(fine, to_output, 15)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return round_shift(truncated, max(-output_exponent, 0))


@standard.maps(layers.Prelu)
def prelu(b: Context, layer: layers.Prelu, x: Operand, alpha: Operand) -> Value:
    """reference/prelu.h: M(x, sx / so) where x >= 0, else M(x * alpha, sx * s_alpha / so)."""
    if x.is_float:
        return b.select(b.greater_equal(x.value, 0.0), x.value, b.mul(x.value, alpha.value))
    above, below = x.scale / b.out.scale, x.scale * alpha.scale / b.out.scale
    if b.optimize and (short := short_elementwise.prelu(b, x, alpha, above, below)):
        return short
    values = b.widen(x)
    lower = b.mul(b.minimum(values, 0), b.widen(alpha))
    return _two_slopes(b, b.maximum(values, 0), above, lower, below)
