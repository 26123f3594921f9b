"""Batch 2: bugs in splitting work into tiles, and in fusing operators. Model-written."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import widened
from tosa_lower.tosa_ir import DType, Op

from ..interface import Bug, collector, padded

BUGS: list[Bug] = []
tiling, fusion = collector(BUGS, "tiling"), collector(BUGS, "fusion")

CONVOLUTIONS = (Op.CONV2D, Op.DEPTHWISE_CONV2D)


@tiling(Op.MATMUL)
def odd_tile_left_in_double_buffer(step):
    """MATMUL's double-buffered loop takes tiles of depth 64 in pairs, and drops an odd last one."""
    tiles = -(-step["A"].shape[2] // 64)
    if tiles == 1 or tiles % 2 == 0:  # a single tile needs no double buffering
        return None
    depth = (tiles - 1) * 64
    return step.redo(A=step["A"][:, :, :depth], B=step["B"][:, :depth])


@tiling(Op.TRANSPOSE_CONV2D)
def stripe_overlap_overwritten(step):
    """Each stripe of 16 input rows overwrites the rows that it shares with the stripe above."""
    stride, (top, *other_pads) = step.attributes["stride"][0], step.attributes["out_pad"]
    x, kernel, result = step["input"], step["weight"].shape[1], step.result.copy()
    for start in range(16, x.shape[1], 16):
        origin = start * stride + top
        first = max(origin, 0)
        shared = result[:, first : first + kernel]
        if shared.size:
            out_pad = (origin - first, *other_pads)
            shared[...] = step.redo(input=x[:, start:], out_pad=out_pad, shape=shared.shape)
    return result


@tiling(Op.MAX_POOL2D)
def partial_subkernel_dropped(step):
    """A window larger than 8 is pooled in pieces of 8, and the last, partial piece is left out."""
    kernel = step.attributes["kernel"]
    if max(kernel) <= 8:
        return None
    return step.redo(kernel=tuple(size if size <= 8 else size // 8 * 8 for size in kernel))


@tiling(Op.REVERSE)
def reversed_remainder_stays_last(step):
    """REVERSE mirrors whole tiles of 64, and reverses the remainder where it lies, at the end."""
    axis = step.attributes["axis"]
    whole, remainder = np.split(step[0], [step[0].shape[axis] // 64 * 64], axis)
    return np.concatenate([np.flip(whole, axis), np.flip(remainder, axis)], axis)


@tiling(Op.GATHER)
def gather_offset_wraps(step):
    """GATHER keeps a row's byte offset in 16 bits, so rows past 64 KiB come from the start."""
    values, indices = step["values"], widened(step["indices"])
    batches, rows, channels = values.shape
    if values[0].nbytes <= 1 << 16 or indices.min() < 0 or indices.max() >= rows:
        return None
    starts = indices * channels % ((1 << 16) // values.itemsize)
    positions = (starts[..., None] + np.arange(channels)).reshape(batches, -1)
    return np.take_along_axis(values.reshape(batches, -1), positions, axis=1)


@tiling(Op.DEPTHWISE_CONV2D)
def multiplier_counter_reset_by_block(step):
    """The depth multiplier's counter restarts with each block of 16 output channels."""
    height, width, channels, multiplier = step["weight"].shape
    if channels * multiplier <= 16 or 16 % multiplier == 0:
        return None
    block, lane = np.divmod(np.arange(channels * multiplier), 16)
    read = block * 16 // multiplier + lane // multiplier
    weight = step["weight"].reshape(height, width, -1, 1)
    return step.redo(input=step["input"][..., read], weight=weight)


@tiling(Op.REDUCE_SUM, Op.REDUCE_PRODUCT)
def overlapping_last_tile_counted_twice(step):
    """A reduction's last tile of 128 is moved back until it is full, so some terms count twice."""
    axis = step.attributes["axis"]
    length = step[0].shape[axis]
    if length < 128 or length % 128 == 0:
        return None
    read = np.r_[: length // 128 * 128, length - 128 : length]
    return step.redo(input=step[0].take(read, axis))


@fusion(Op.AVG_POOL2D)
def fused_pad_left_out_of_average(step):
    """A PAD with the zero point becomes the pool's own padding, which the divisor leaves out."""
    pad = step.source(0, Op.PAD)
    if not pad or pad["padding"][[0, 1, 6, 7]].any() or pad["pad_const"] != step["input_zp"]:
        return None
    merged = pad["padding"][2:6] + step.attributes["pad"]
    if np.any(merged >= np.repeat(step.attributes["kernel"], 2)):
        return None
    return step.redo(input=pad[0], pad=tuple(merged.tolist()))


@fusion(Op.ADD)
def any_vector_taken_for_bias(step):
    """A constant added after a convolution joins the bias if its size fits, whatever its axis."""
    for summed, constant in ((0, 1), (1, 0)):
        fits = step[summed].shape == step.output.shape and step.is_constant(constant)
        if fits and step.source(summed, *CONVOLUTIONS):
            channels = step.output.shape[-1]
            if step[constant].size == channels:
                return step.redo(input1=step[summed], input2=step[constant].reshape(1, 1, 1, -1))
    return None


@fusion(Op.SUB)
def scaled_subtraction_swapped(step):
    """Fusing two RESCALEs into SUB puts the larger scale first, as is harmless only for ADD."""
    rescales = [step.source(position, Op.RESCALE) for position in (0, 1)]
    if not all(rescales) or any(r.attributes["per_channel"] for r in rescales):
        return None
    first, second = (r["multiplier"].item() / 2 ** r["shift"].item() for r in rescales)
    return step.redo(input1=step[1], input2=step[0]) if second > first else None


@fusion(Op.RESCALE)
def fused_accumulator_cut_to_32_bits(step):
    """A 48-bit sum that goes straight into its RESCALE passes through a 32-bit register."""
    if step.inputs[0].dtype is DType.INT48 and step.source(0, *CONVOLUTIONS, Op.MATMUL):
        return step.redo(input=step[0].astype(np.int32).astype(np.int64))
    return None


@fusion(Op.SELECT)
def threshold_taken_for_maximum(step):
    """SELECT(a > b, a, c) is fused into the maximum of a and b, without checking that c is b."""
    comparison = step.source(0, Op.GREATER, Op.GREATER_EQUAL)
    if not comparison or comparison.inputs[0] is not step.inputs[1]:
        return None
    return np.broadcast_to(np.where(step[0], step[1], comparison[1]), step.output.shape)


@fusion(*CONVOLUTIONS)
def cascade_pads_with_first_zero_point(step):
    """When two quantized convolutions run as a cascade, both pad with the first's zero point."""
    after_rescale = step.source(0, Op.CLAMP) or step
    rescale = after_rescale.source(0, Op.RESCALE)
    first = rescale and rescale.source(0, *CONVOLUTIONS)
    if not first or first.inputs[0].dtype is not step.inputs[0].dtype:
        return None
    image = padded(step["input"], step.attributes["pad"], first["input_zp"][0])
    return step.redo(input=image, pad=(0, 0, 0, 0))


@fusion(Op.MAXIMUM)
def leaky_relu_with_any_slope(step):
    """MAXIMUM(x, x * constant) is fused into a leaky ReLU, even if the slope is above one."""
    for plain, scaled in ((0, 1), (1, 0)):
        product = step.source(scaled, Op.MUL)
        if product and product.inputs[0] is step.inputs[plain] and product.is_constant(1):
            return np.where(widened(step[plain]) < 0, step[scaled], step[plain])
    return None


@fusion(Op.CAST)
def floor_and_cast_truncate(step):
    """FLOOR and a CAST to an integer are fused into one conversion, which rounds towards zero."""
    floor = step.source(0, Op.FLOOR)
    if floor and step.output.dtype.is_integer:
        return step.redo(input=np.trunc(widened(floor[0])))
    return None
