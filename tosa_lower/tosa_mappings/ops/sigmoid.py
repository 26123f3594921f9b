"""TFLite's integer logistic and tanh."""

import math

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import apply_scaling, fixed_point, scale32
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup_indices
from tosa_lower.tosa_mappings.operand import Operand


def fixed_point_steps(x: Operand, *, tanh: bool) -> Array:
    """TFLite Micro's int8 result for each code: logistic in 256ths, or tanh in 128ths."""
    scaling = scale32(min(x.scale, 2.0) * 2**27)
    values = x.codes() - x.zero_point
    radius = math.floor(15 / 2.0 ** math.frexp(x.scale)[1])
    if x.scale > 2:  # past RESCALE's range, where only whole multiples of the scale occur
        argument = np.round(values * (x.scale * 2**27)).astype(np.int64)
    else:
        argument = apply_scaling(values, scaling)
    argument = np.where(np.abs(values) < radius, argument, 0)
    result = (fixed_point.tanh if tanh else fixed_point.logistic)(argument, 4)
    steps = fixed_point.round_shift(result, 24 if tanh else 23)
    # With a radius of 0 the kernel saturates even at zero, which is plainly wrong.
    return np.where(np.abs(values) < max(radius, 1), steps, np.sign(values) * 256)


def input_gain(scale: float, *, tanh: bool) -> tuple[int, int]:
    """The multiplier and right shift that bring an int16 of this scale to units of 1 / 12288."""
    exponent = math.log2(scale) + 12
    if round(exponent) in (0, tanh) and abs(exponent - round(exponent)) < 1e-3:
        return 3 << round(exponent), 0
    gain, shift = scale * 4096 * 3, 0
    while gain <= 32767 / 2 and shift <= 30:
        gain, shift = gain * 2, shift + 1
    return int(gain), shift


def _knots() -> Array:
    """65536 * logistic(i / 24), each raised by half the error that interpolation makes after it."""
    ends, middles = (65536 / (1 + np.exp(-(np.arange(256) + part) / 24)) for part in (0, 0.5))
    corrected = ends[:-1] + (middles[:-1] - (ends[:-1] + ends[1:]) / 2) / 2
    return np.append(np.round(corrected), 65535).astype(np.int64)


def _neighbours(b: Context, index: Value) -> tuple[Value, Value]:
    """The knot at `index`, less 32768, and the rise to the next."""
    knots = _knots() - 32768
    if not b.target.has("int16"):
        rises = np.diff(knots, append=knots[-1])
        return lookup_indices(b, index, knots, DType.INT32), lookup_indices(
            b, index, rises, DType.INT32
        )
    # TABLE gives 128 * knot + fraction * rise. Looking up the fractions 0 and 1 recovers both.
    entries, position = np.pad(knots, (256, 1), "edge"), b.mul(index, 128)
    at, beside = (b.tosa.table(b.cast(b.add(position, i), DType.INT16), entries) for i in (0, 1))
    return b.shift_right(at, 7), b.sub(beside, at)


def sigmoid16(b: Context, x: Value, gain: tuple[int, int], *, tanh: bool) -> Value:
    """logistic or tanh of the int16 `x`, as an int32 in units of 2**-15."""
    multiplier, shift = gain
    bits = 8 if tanh else 9  # fraction bits between knots; tanh(x) is 2 * logistic(2x) - 1
    end = 255 << bits
    # With a scale above 16 / 3 the product can wrap. Both oracles let it, and published models
    # depend on that.
    argument = b.mul(b.cast(x, DType.INT32), min(multiplier, (1 << 31) - 1), shift)
    size = b.tosa.abs(b.clamp(argument, -end, end))
    index = b.shift_right(size, bits)
    knot, rise = _neighbours(b, index)
    above_half = b.add(b.shift_left(knot, bits), b.mul(b.low_bits(size, bits), rise))
    if not tanh:  # the logistic kernel's last value is one below the last knot
        above_half = b.sub(above_half, b.shift_left(b.shift_right(b.add(index, 1), 8), bits))
    # For a negative input the kernels negate, and subtract one.
    signed = b.add(b.mul(above_half, b.sign_of(argument)), b.shift_right(argument, 31))
    if tanh:
        return b.shift_right(signed, 8, round=True)
    return b.add(b.shift_right(signed, 10, round=True), 1 << 14)
