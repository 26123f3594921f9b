"""TFLite's integer logistic and tanh."""

import math

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.rescale import Scaling, apply_scaling, fixed_point, scale32
from tosa_lower.rescale.interpolation import fit_table
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.fitted_tables import or_one_table
from tosa_lower.tosa_mappings.kernels.tables import interpolate, lookup_indices
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.sigmoid_results import Gain, fraction_bits, knots, results_at

_FLAT = 1 << 17  # an argument beyond which neither int16 function changes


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


def _neighbours(b: Context, index: Value) -> tuple[Value, Value]:
    """The knot at `index`, less 32768, and the rise to the next."""
    heights = knots() - 32768
    if not b.target.has("int16"):
        rises = np.diff(heights, append=heights[-1])
        knot, rise = (lookup_indices(b, index, table, DType.INT32) for table in (heights, rises))
        return knot, rise
    # TABLE gives 128 * knot + fraction * rise. Looking up the fractions 0 and 1 recovers both.
    entries, position = np.pad(heights, (256, 1), "edge"), b.mul(index, 128)
    at, beside = (b.tosa.table(b.cast(b.add(position, i), DType.INT16), entries) for i in (0, 1))
    return b.shift_right(at, 7), b.sub(beside, at)


def step_by_step(b: Context, x: Value, gain: Gain, *, tanh: bool) -> Value:
    """logistic or tanh of the int16 `x` as the kernel has it, in an int32 of units of 2**-15."""
    multiplier, shift = gain
    bits = fraction_bits(tanh=tanh)
    end = 255 << bits
    # With a scale above 16 / 3 the product can wrap. Both oracles let it, and published models
    # depend on that.
    argument = b.mul(b.cast(x, DType.INT32), multiplier, shift)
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


def has_short_form(b: Context) -> bool:
    """Whether to use the functions below, and not `step_by_step`."""
    return b.optimize and b.target.allows(Op.TABLE, DType.INT16)


def of_int16(b: Context, x: Operand, *, tanh: bool) -> Value:
    """The operators' int16 kernels, in reference/integer_ops/logistic.h and tanh.h."""
    gain = Gain.of_scale(x.scale, tanh=tanh)
    if not has_short_form(b):
        return b.saturate(step_by_step(b, x.value, gain, tanh=tanh), b.out, bound=1 << 16)
    results = results_at(gain.arguments(), tanh=tanh)
    exact = by_lines(b, argument_of(b, x.value, gain), tanh=tanh)
    bits = fraction_bits(tanh=tanh)
    if not gain.wraps:
        natural_gain = gain.multiplier / 2 ** (gain.shift + bits - 7)
        return or_one_table(b, x.value, results, exact, natural_gain=natural_gain)
    # The results are no curve of `x`, but they are one of the wrapped product. This multiplier
    # has a shift with which RESCALE takes any int32.
    scaling = Scaling.of((1 << 31) - 1, 24 + bits)
    positions = apply_scaling(gain.arguments(), scaling, double_round=False)
    at_knots = results_at(np.arange(-256, 257) << bits, tanh=tanh)
    fit = fit_table(np.clip(positions, *DType.INT16.limits), results, at_knots)
    if fit is None or fit.error > b.allowed_error:
        return exact
    product = b.mul(b.cast(x.value, DType.INT32), gain.multiplier)
    position = b.rescale(product, scaling, DType.INT16, double_round=False)
    cheaper = interpolate(b, position, fit.entries)
    return b.trade(exact, cheaper, fit.error) if fit.error else cheaper


def argument_of(b: Context, x: Value, gain: Gain) -> Value:
    """The int16 `x` in the kernels' units, as an int32 that is at most 2**30 in size."""
    if gain.multiplier < 1 << 15:
        product = b.mul(x, gain.multiplier)
        if not gain.shift:
            return product
        return b.rescale(product, 2.0**-gain.shift, bound=1 << 30, double_round=False)
    return b.clamp(b.mul(b.cast(x, DType.INT32), gain.multiplier), -_FLAT, _FLAT)


def by_lines(b: Context, arguments: Value, *, tanh: bool) -> Value:
    """The kernel's int16 results, exactly."""
    heights = heights_at(b, arguments, fraction_bits(tanh=tanh))
    return tanh_of_heights(b, heights, 8) if tanh else logistic_of_heights(b, heights)


def heights_at(b: Context, arguments: Value, bits: int) -> Value:
    """The kernels' interpolation, less one half, before it is rounded: in units of 2**-(16 + bits).

    Between two knots it is a line, `(intercept << bits) + slope * argument`. Both numbers fit
    int16, so each is one TABLE, read at an entry. Negative arguments have lines of their own,
    which saves the kernels' work on signs.
    """
    above = knots() - 32768
    heights = np.pad(np.concatenate([-above[:0:-1], above]), (1, 2), "edge")
    slopes = np.diff(heights)
    intercepts = heights[:-1] - np.arange(-256, 257) * slopes
    lowered = b.sub(arguments, 1 << (bits - 1))  # so that rounding gives the floor
    segment = b.rescale(lowered, 2.0**-bits, DType.INT16, double_round=False)
    # An NPU reads a table within the pass that computes its input, so each has its own RESCALE.
    intercept, slope = (
        interpolate(b, b.rescale(segment, 128, DType.INT16, double_round=False), table)
        for table in (intercepts, slopes)
    )
    return b.add(b.mul(intercept, 1 << bits), b.mul(b.cast(slope, DType.INT32), arguments))


def tanh_of_heights(b: Context, heights: Value, bits: int) -> Value:
    """heights / 2**bits. The multiplier is a hair too large, which takes ties away from zero."""
    scaling = Scaling.of((1 << 30) + 1, 30 + bits)
    return b.rescale(heights, scaling, DType.INT16, double_round=False)


def logistic_of_heights(b: Context, heights: Value) -> Value:
    """2**14 + heights / 2**10, with ties away from 2**14, and at least 1 as in the kernel.

    The sum is made one too low. The multiplier's excess of 2**-24 gives that back from 2**14 up.
    """
    scaling = Scaling.of((1 << 30) + (1 << 6), 40)
    result = b.rescale(b.add(heights, (1 << 24) - 1), scaling, DType.INT16, double_round=False)
    return b.clamp(result, 1, DType.INT16.limits[1])
