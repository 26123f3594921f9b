"""Fifteen bugs, model-written from the specification without sight of the test generator.

They are kept as first written, so that the suite's first-try score on them stays meaningful.
"""

import numpy as np
from planted_bugs.bug import Bug

from tosa_lower.tosa_ir import DType, NanMode, Op, ResizeMode, RoundingMode


def _is_signed_scale32(step):
    a = step.attributes
    return a["scale32"] and not a["input_unsigned"] and not a["output_unsigned"]


def _rounds_twice(step):
    return (
        _is_signed_scale32(step) and step.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND
    )


def _wide(step):
    return [x.astype(np.int64) for x in step.inputs]


def neon_double_rounding(step):
    """SQRDMULH then SRSHL, without the fix-up that sends negative ties away from zero."""
    if not _rounds_twice(step):
        return None
    x, multiplier, shift, input_zp, output_zp = _wide(step)
    nudge = (shift > 31) << 30
    scaled = ((x - input_zp[0]) * multiplier + (1 << (shift - 1)) + nudge) >> shift
    return np.clip(scaled + output_zp[0], *step.dtype.limits).reshape(x.shape)


def double_rounding_at_shift_31(step):
    """`shift >= 31` where the rule says `shift > 31`."""
    if not _rounds_twice(step):
        return None
    x, multiplier, shift, input_zp, output_zp = _wide(step)
    value = x - input_zp[0]
    nudge = np.where(value < 0, -1, 1) * ((shift >= 31) << 30)
    scaled = (value * multiplier + (1 << (shift - 1)) + nudge) >> shift
    return np.clip(scaled + output_zp[0], *step.dtype.limits).reshape(x.shape)


def narrows_through_int16(step):
    """The int32 -> int8 path truncates to int16 before it saturates."""
    if not _rounds_twice(step) or (step.inputs[0].dtype, step.dtype) != (np.int32, DType.INT8):
        return None
    x, multiplier, shift, _, output_zp = _wide(step)
    nudge = np.where(x < 0, -1, 1) * ((shift > 31) << 30)
    scaled = ((x * multiplier + (1 << (shift - 1)) + nudge) >> shift).astype(np.int16)
    return np.clip(scaled + output_zp[0], -128, 127).reshape(x.shape)


def tail_channels_reuse_shifts(step):
    """After whole vectors of 8 channels, the tail reads shifts from the start.

    Only larger ones are taken, so that the bug shows as a wrong value and never as a REQUIRE.
    """
    x, multiplier, shift, *zero_points = step.inputs
    tail = len(shift) % 8
    if len(shift) < 8 or not tail:
        return None
    wrong = np.concatenate([shift[:-tail], np.maximum(shift[:tail], shift[-tail:])])
    return step.correct([x, multiplier, wrong, *zero_points])


def fused_clamp_is_relu(step):
    """A CLAMP fused into a convolution's RESCALE takes the zero point as its lower bound."""
    rescale = step.producer(0)
    if rescale is None or rescale.operator.op is not Op.RESCALE or step.dtype is not DType.INT8:
        return None
    source = rescale.producer(0)
    if source is None or source.operator.op not in (Op.CONV2D, Op.DEPTHWISE_CONV2D):
        return None
    if step.attributes["min_val"] == -128:
        return None
    return step.correct(min_val=min(int(rescale.inputs[4][0]), step.attributes["max_val"]))


def pairs_saturate_in_int16(step):
    """A pointwise int8 convolution on PMADDUBSW, which saturates each pair of products."""
    x, weight, bias, input_zp, weight_zp = step.inputs
    pointwise = weight.shape[1:3] == (1, 1) and not any(step.attributes["pad"])
    if step.dtype is not DType.INT32 or not pointwise or weight_zp[0]:
        return None
    stride_y, stride_x = step.attributes["stride"]
    unsigned = x[:, ::stride_y, ::stride_x].astype(np.int64) + 128
    weights = weight[:, 0, 0].astype(np.int64)
    sums = bias - (int(input_zp[0]) + 128) * weights.sum(axis=1)
    for first in range(0, weights.shape[1], 2):
        pair = slice(first, first + 2)
        sums = sums + np.clip(unsigned[..., pair] @ weights[:, pair].T, -32768, 32767)
    return sums


def depthwise_far_padding_is_zero(step):
    """The bottom and right padding hold 0 instead of the input's zero point."""
    x, *operands = step.inputs
    top, bottom, left, right = step.attributes["pad"]
    if x.dtype != np.int8 or not (bottom or right):
        return None
    padded = np.pad(x, [(0, 0), (0, bottom), (0, right), (0, 0)])
    weight, bias, input_zp, weight_zp = (v.astype(np.int64) for v in operands)
    values = np.pad(padded.astype(np.int64) - input_zp[0], [(0, 0), (top, 0), (left, 0), (0, 0)])
    (stride_y, stride_x), (gap_y, gap_x) = step.attributes["stride"], step.attributes["dilation"]
    _, height, width, _ = shape = step.operator.outputs[0].shape
    sums = np.zeros(shape, np.int64) + bias
    for ky, kx in np.ndindex(weight.shape[:2]):
        taps = values[:, ky * gap_y :: stride_y, kx * gap_x :: stride_x][:, :height, :width]
        sums += (taps[..., None] * (weight[ky, kx] - weight_zp[0])).reshape(shape)
    return sums


def weights_centred_in_int8(step):
    """Packing subtracts the weights' zero point in int8, where it wraps."""
    x, weight, bias, input_zp, weight_zp = step.inputs
    if weight.dtype != np.int8 or not weight_zp[0]:
        return None
    return step.correct([x, weight - weight_zp[0], bias, input_zp, np.zeros_like(weight_zp)])


def accumulator_of_40_bits(step):
    """A DSP's 40-bit accumulator stands in for int48."""
    if step.dtype is not DType.INT48:
        return None
    return (step.correct() << 24) >> 24


def average_shifts_for_powers_of_two(step):
    """An unpadded int8 window of 2^n elements divides by a rounding shift: ties go up."""
    count = int(np.prod(step.attributes["kernel"]))
    if step.dtype is not DType.INT8 or any(step.attributes["pad"]) or count & (count - 1):
        return None
    x, input_zp, output_zp = _wide(step)
    stride_y, stride_x = step.attributes["stride"]
    windows = np.lib.stride_tricks.sliding_window_view(
        x - input_zp[0], step.attributes["kernel"], axis=(1, 2)
    )
    sums = windows[:, ::stride_y, ::stride_x].sum(axis=(-2, -1))
    return np.clip((sums + count // 2) // count + output_zp[0], -128, 127)


def table_of_512_entries(step):
    """The int16 table's memory has 512 words, so the last segment is flat."""
    x, table = step.inputs
    if x.dtype != np.int16:
        return None
    return step.correct([x, np.append(table[:512], table[511])])


def resize_truncates_negative_positions(step):
    """C's division puts a position before the first row into row 0, with a negative fraction."""
    if step.attributes["mode"] != ResizeMode.BILINEAR or step.dtype.is_float:
        return None
    x, scale, offset, _ = _wide(step)
    for axis in (1, 2):
        unit, stride = scale[2 * axis - 2 : 2 * axis]
        position = np.arange(step.operator.outputs[0].shape[axis]) * stride + offset[axis - 1]
        fraction = np.fmod(position, unit)
        whole = (position - fraction) // unit
        before, after = (x.take(whole + i, axis, mode="clip") for i in (0, 1))
        fraction = fraction.reshape(-1, *[1] * (3 - axis))
        x = before * (unit - fraction) + after * fraction
    return x


def cast_overflow_gives_int_min(step):
    """CVTPS2DQ answers INT32_MIN for a float past 2^31, and the narrowing then saturates that."""
    (x,) = step.inputs
    if x.dtype != np.float32 or not step.dtype.is_integer:
        return None
    return np.where(x >= 2.0**31, step.dtype.limits[0], step.correct())


def maximum_returns_second_on_nan(step):
    """MAXPS gives its second operand when either is a NaN, so a first NaN is lost."""
    if not step.dtype.is_float or step.attributes["nan_mode"] != NanMode.PROPAGATE:
        return None
    a, b = (x.astype(np.float32) for x in step.inputs)
    return np.where(a > b, a, b)


def rounding_shift_adds_first(step):
    """Adding the half before shifting wraps for inputs near the top of the type."""
    x, amount = step.inputs
    if not step.attributes["round"]:
        return None
    half = ((1 << amount.astype(np.int64)) >> 1).astype(x.dtype)
    with np.errstate(over="ignore"):
        return (x + half) >> amount


BUGS = [
    Bug("RESCALE rounds the second step's negative ties up", (Op.RESCALE,), neon_double_rounding),
    Bug("RESCALE rounds twice at shift 31", (Op.RESCALE,), double_rounding_at_shift_31),
    Bug("RESCALE to int8 wraps at 16 bits", (Op.RESCALE,), narrows_through_int16),
    Bug("RESCALE's last channels take other shifts", (Op.RESCALE,), tail_channels_reuse_shifts),
    Bug("a fused CLAMP starts at the zero point", (Op.CLAMP,), fused_clamp_is_relu),
    Bug("pointwise CONV2D saturates pairs of products", (Op.CONV2D,), pairs_saturate_in_int16),
    Bug("depthwise padding is 0 at the end", (Op.DEPTHWISE_CONV2D,), depthwise_far_padding_is_zero),
    Bug("centred weights wrap", (Op.TRANSPOSE_CONV2D,), weights_centred_in_int8),
    Bug("the int48 accumulator has 40 bits", (Op.CONV2D, Op.MATMUL), accumulator_of_40_bits),
    Bug("AVG_POOL2D of 2^n rounds ties up", (Op.AVG_POOL2D,), average_shifts_for_powers_of_two),
    Bug("the int16 TABLE lacks its last entry", (Op.TABLE,), table_of_512_entries),
    Bug("RESIZE truncates negative positions", (Op.RESIZE,), resize_truncates_negative_positions),
    Bug("CAST of a huge float gives the least integer", (Op.CAST,), cast_overflow_gives_int_min),
    Bug("MAXIMUM loses a NaN in its first operand", (Op.MAXIMUM,), maximum_returns_second_on_nan),
    Bug("a rounding shift overflows", (Op.ARITHMETIC_RIGHT_SHIFT,), rounding_shift_adds_first),
]
