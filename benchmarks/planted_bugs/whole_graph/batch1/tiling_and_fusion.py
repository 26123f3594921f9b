"""Batch 1: bugs in splitting work into tiles, and in fusing operators. Model-written."""

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import widened
from tosa_lower.tosa_ir import DType, Op

from ..interface import Bug, collector, padded

BUGS: list[Bug] = []
tiling, fusion = collector(BUGS, "tiling"), collector(BUGS, "fusion")


@tiling(Op.CONV2D, Op.DEPTHWISE_CONV2D)
def halo_ignores_dilation(step):
    """The halo below each stripe of 16 output rows is sized for an undilated kernel."""
    height = step.output.shape[1]
    stride, dilation = step.attributes["stride"][0], step.attributes["dilation"][0]
    if height <= 16 or dilation == 1:
        return None
    axis = 1 if step.op is Op.CONV2D else 0
    kernel = step["weight"].shape[axis]
    rows = np.arange((height - 1) // 16 * 16)  # the last stripe fetches all that is left
    fetched = (15 - rows % 16) * stride + kernel
    taps_served = -(-fetched // dilation)
    result = step.result.copy()
    for taps in np.unique(taps_served[taps_served < kernel]):
        weight = step["weight"].copy()
        weight.swapaxes(0, axis)[taps:] = step["weight_zp"][0]
        short = rows[taps_served == taps]
        result[:, short] = step.redo(weight=weight)[:, short]
    return result


@tiling(Op.CONV2D, Op.CONV3D)
def bias_added_in_every_pass(step):
    """Input channels are summed in passes of 128, and every pass adds the bias."""
    extra_passes = (step["input"].shape[-1] - 1) // 128
    if not extra_passes:
        return None
    return widened(step.result) + extra_passes * widened(step["bias"])


@tiling(Op.RESCALE)
def scale_buffer_not_refilled(step):
    """The buffer of per-channel scales holds 256, and later channels wrap round to its start."""
    channels = step["multiplier"].size
    if channels <= 256:
        return None
    slots = np.arange(channels) % 256
    return step.redo(multiplier=step["multiplier"][slots], shift=step["shift"][slots])


@tiling(Op.ARGMAX)
def later_chunk_wins_ties(step):
    """ARGMAX searches chunks of 64, and a later chunk's maximum replaces an equal earlier one."""
    x = np.moveaxis(widened(step[0]), step.attributes["axis"], -1)
    if x.shape[-1] <= 64:
        return None
    result = step.result
    greatest = np.take_along_axis(x, result[..., None], -1)
    for start in range(64, x.shape[-1], 64):
        ties = x[..., start : start + 64] == greatest
        result = np.where(ties.any(-1), start + ties.argmax(-1), result)
    return result


@tiling(Op.AVG_POOL2D, Op.MAX_POOL2D)
def left_padding_in_every_tile(step):
    """Every tile of 32 output columns keeps the pool's left padding, in place of its halo."""
    if not step.attributes["pad"][2]:
        return None
    result = step.result.copy()
    for start in range(32, result.shape[2], 32):
        tile = result[:, :, start : start + 32]
        columns = step["input"][:, :, start * step.attributes["stride"][1] :]
        if columns.size:
            tile[...] = step.redo(input=columns, shape=tile.shape)
    return result


@tiling(Op.RESIZE)
def resize_phase_lost_between_tiles(step):
    """Each further tile of 64 output columns starts on a whole input pixel, losing the fraction."""
    unit, advance = step["scale"][2:]
    y_offset, x_offset = step["offset"]
    result = step.result.copy()
    for start in range(64, result.shape[2], 64):
        tile = result[:, :, start : start + 64]
        whole = (start * advance + x_offset) // unit * unit
        tile[...] = step.redo(offset=[y_offset, whole], shape=tile.shape)
    return result


@tiling(Op.ADD, Op.SUB, Op.MUL, Op.MAXIMUM, Op.MINIMUM)
def broadcast_restarts_in_each_block(step):
    """A second operand that repeats along outer axes restarts at each block of 4096 elements."""
    repeated, output = step[1], step.output
    if not 1 < repeated.size <= 4096 < output.size:
        return None
    outermost = next(axis for axis, size in enumerate(repeated.shape) if size > 1)
    if repeated.shape[outermost:] != output.shape[outermost:]:
        return None
    positions = np.arange(output.size) % 4096 % repeated.size
    return step.redo(input2=repeated.ravel()[positions].reshape(output.shape))


@tiling(Op.TRANSPOSE)
def transpose_skips_corner_block(step):
    """After its 16 x 16 blocks, TRANSPOSE does both ragged edges but not their shared corner."""
    last = step.output.rank - 1
    partner = step.attributes["perms"].index(last)
    rows, columns = step.output.shape[partner], step.output.shape[last]
    if partner == last or min(rows, columns) < 16:
        return None
    result = step.result.copy()
    np.moveaxis(result, partner, -2)[..., rows // 16 * 16 :, columns // 16 * 16 :] = 0
    return result


@fusion(Op.CONV2D, Op.DEPTHWISE_CONV2D)
def pad_value_lost_in_convolution(step):
    """A spatial PAD becomes the next convolution's own padding, whatever value it pads with."""
    pad = step.source(0, Op.PAD)
    if not pad or pad["padding"][[0, 1, 6, 7]].any():
        return None
    return step.redo(input=pad.redo(pad_const=step["input_zp"]))


@fusion(Op.CLAMP)
def clamp_fused_into_shared_rescale(step):
    """A CLAMP is fused into the RESCALE before it, even if others need the unclamped result."""
    if rescale := step.source(0, Op.RESCALE, shared=True):
        step.overwrite(rescale.output, step.result)


@fusion(Op.RESCALE)
def rescale_pair_skips_saturation(step):
    """Two RESCALEs in a row run as one stage, which does not saturate between them."""
    first = step.source(0, Op.RESCALE)
    if not first or first.attributes["output_unsigned"]:
        return None
    if step.attributes["input_unsigned"] or step.attributes["output_unsigned"]:
        return None
    wide = widened(first.redo(dtype=DType.INT32))
    multiplier, shift = widened(step["multiplier"]), widened(step["shift"])
    scaled = ((wide - step["input_zp"]) * multiplier + (1 << (shift - 1))) >> shift
    unsaturated = np.clip(scaled + step["output_zp"], *step.output.dtype.limits)
    return np.where(wide == step[0], step.result, unsaturated)


@fusion(Op.MATMUL)
def transposed_operand_matched_by_shape(step):
    """A TRANSPOSE into MATMUL becomes its 'transposed' flag if the shapes fit, perms unchecked."""
    changes = {}
    for position, name in enumerate(("A", "B")):
        transpose = step.source(position, Op.TRANSPOSE)
        if transpose and transpose[0].swapaxes(1, 2).shape == step[name].shape:
            changes[name] = transpose[0].swapaxes(1, 2)
    return step.redo(**changes) if changes else None


@fusion(Op.CONV2D, Op.DEPTHWISE_CONV2D)
def padding_reads_beyond_fused_slice(step):
    """A SLICE becomes a convolution's read offset, so its padding sees what was sliced away."""
    crop, pad = step.source(0, Op.SLICE), step.attributes["pad"]
    if not crop or not any(pad):
        return None
    whole = padded(crop[0], pad, step["input_zp"][0])
    ends = crop["start"] + crop["size"] + [0, pad[0] + pad[1], pad[2] + pad[3], 0]
    window = whole[tuple(map(slice, crop["start"], ends))]
    return step.redo(input=window, pad=(0, 0, 0, 0))


@fusion(Op.MAX_POOL2D)
def table_applied_after_pooling(step):
    """A TABLE before MAX_POOL2D runs as the pool's activation, as if every table were rising."""
    table = step.source(0, Op.TABLE)
    return table.redo(input1=step.redo(input=table[0])) if table else None


@fusion(Op.ARITHMETIC_RIGHT_SHIFT)
def fused_shift_always_rounds(step):
    """A constant right shift after MUL becomes MUL's own shift, which rounds even if not asked."""
    product = step.source(0, Op.MUL)
    if not product or product["shift"].item() or product.inputs[0].dtype is not DType.INT32:
        return None
    return step.redo(round=True) if step.is_constant(1) and step[1].size == 1 else None
