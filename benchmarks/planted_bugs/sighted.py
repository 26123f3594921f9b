"""Planted bugs written by the author of the generator, beyond the mistakes that `conform` names."""

from functools import partial

import numpy as np
from planted_bugs.bug import Bug

from tosa_lower.conformance.mistakes import MISTAKES
from tosa_lower.conformance.mistakes.operators import CONVOLUTIONS, averaged, on_integers, without
from tosa_lower.conformance.mistakes.rescale import (
    RescaleOperands,
    half_away,
    half_even,
    half_up,
    saturated,
)
from tosa_lower.conformance.tolerance.sums import windows
from tosa_lower.tosa_ir import DType, NanMode, Op, ResizeMode, RoundingMode

INT8, INT16, INT32, INT48 = DType.INT8, DType.INT16, DType.INT32, DType.INT48

BUGS = []


def plant(name, *ops):
    def add(compute):
        BUGS.append(Bug(name, ops, compute))
        return compute

    return add


def known(name, op):
    """The first of `conform`'s known mistakes with this name that affects `op`."""
    return next(m.compute for m in MISTAKES if m.name == name and op in m.ops)


def for_types(source, result, compute):
    types = source, result
    return lambda s: compute(s) if (s.operator.inputs[0].dtype, s.dtype) == types else None


def after(op, compute):
    """Only on the path that fuses with an `op` before it."""
    return lambda s: compute(s) if (p := s.producer(0)) and p.operator.op is op else None


def scaling(scale):
    return partial(saturated, scale=scale)


def replaced(step, index, array):
    return step.correct([array if i == index else x for i, x in enumerate(step.inputs)])


ROUNDS_ONCE = known("rounds once where DOUBLE_ROUND is asked for", Op.RESCALE)

# Rounding, on the path that follows every int8 convolution and on other single type pairs.
for source, result, name in [
    (INT32, INT8, "rounds ties to even"),
    (INT32, INT8, "rounds ties away from zero"),
    (INT32, INT8, "computes in float32"),
    (INT32, INT8, "rounds once where DOUBLE_ROUND is asked for"),
    (INT32, INT8, "rounds twice where SINGLE_ROUND is asked for"),
    (INT32, INT8, "double-rounds negative values upward"),
    (INT32, INT8, "wraps instead of saturating"),
    (INT32, INT8, "uses the first channel's shift for all"),
    (INT32, INT16, "rounds ties down"),
    (INT32, INT32, "rounds once where DOUBLE_ROUND is asked for"),
    (INT16, INT8, "truncates toward zero"),
    (INT16, INT16, "reads unsigned input as signed"),
    (INT8, INT8, "rounds ties to even"),
    (INT8, INT8, "writes unsigned output as signed"),
    (INT8, INT32, "ignores the input zero point"),
    (INT48, INT16, "rounds ties away from zero"),
]:
    compute = for_types(source, result, known(name, Op.RESCALE))
    plant(f"RESCALE {source} -> {result} {name}", Op.RESCALE)(compute)

plant("RESCALE int32 -> int32 computes in float64", Op.RESCALE)(
    for_types(
        INT32,
        INT32,
        scaling(
            lambda s: np.where(
                s.double, s.rounded(), s.in_floats(np.float64, lambda x: np.floor(x + 0.5))
            )
        ),
    )
)
plant("RESCALE keeps 24 bits of the multiplier", Op.RESCALE)(
    lambda s: replaced(s, 1, s.inputs[1] & ~np.int32(127)) if s.attributes["scale32"] else None
)
plant("RESCALE int32 -> int8 saturates at -127", Op.RESCALE)(
    for_types(INT32, INT8, lambda s: np.maximum(s.correct(), -127))
)
plant("RESCALE saturates before it adds the zero point", Op.RESCALE)(
    for_types(INT32, INT8, scaling(lambda s: s.rounded().clip(-128, 127)))
)
plant("RESCALE int48 drops the input's top 16 bits", Op.RESCALE)(
    lambda s: replaced(s, 0, s.inputs[0].astype(np.int32).astype(np.int64))
)
plant("RESCALE subtracts the zero point in 8 bits", Op.RESCALE)(
    for_types(
        INT8,
        INT8,
        scaling(lambda s: s._replace(value=s.value.astype(np.int8).astype(np.int64)).rounded()),
    )
)
plant("RESCALE double-rounds at shift 31 too", Op.RESCALE)(
    lambda s: (
        saturated(s, lambda x: x._replace(double=x.shift >= 31).rounded())
        if s.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND
        else None
    )
)
plant("RESCALE holds the scales of only 32 channels", Op.RESCALE)(
    lambda s: replaced(s, 1, s.inputs[1][np.arange(s.inputs[1].size) % 32])
)

# Paths special to one fusion.
plant("CONV2D + RESCALE rounds once", Op.RESCALE)(after(Op.CONV2D, ROUNDS_ONCE))
plant("DEPTHWISE_CONV2D + RESCALE rounds ties to even", Op.RESCALE)(
    after(Op.DEPTHWISE_CONV2D, scaling(lambda s: s.rounded(half_even)))
)
plant("CONV2D + RESCALE computes in float32", Op.RESCALE)(
    after(Op.CONV2D, known("computes in float32", Op.RESCALE))
)
plant("TRANSPOSE_CONV2D + RESCALE uses one scale", Op.RESCALE)(
    after(Op.TRANSPOSE_CONV2D, known("uses the first channel's scale for all", Op.RESCALE))
)
plant("ADD + RESCALE rounds ties away from zero", Op.RESCALE)(
    after(Op.ADD, scaling(lambda s: s.rounded(half_away)))
)
plant("MUL + RESCALE rounds once", Op.RESCALE)(after(Op.MUL, ROUNDS_ONCE))
plant("RESCALE + CLAMP loses the upper bound", Op.CLAMP)(
    after(Op.RESCALE, lambda s: s.correct(max_val=s.dtype.limits[1]))
)


@plant("CONV2D + RESCALE scales the bias apart from the sum", Op.RESCALE)
@partial(after, Op.CONV2D)
def _(step):
    bias = step.producer(0).inputs[2].astype(np.int64)
    return saturated(
        step,
        lambda s: (
            s._replace(value=s.value - bias).rounded() + half_up(bias * s.multiplier, s.shift)
        ),
    )


@plant("RESCALE + RESCALE skips the saturation between them", Op.RESCALE)
@partial(after, Op.RESCALE)
def _(step):
    if step.attributes["input_unsigned"] or step.producer(0).attributes["output_unsigned"]:
        return None
    first = RescaleOperands.of(step.producer(0))
    unsaturated = first.rounded() + first.output_zp - step.inputs[3].item()
    return saturated(step, lambda s: s._replace(value=unsaturated).rounded())


@plant("PAD + CONV2D pads with the zero point, whatever PAD says", Op.CONV2D)
@partial(after, Op.PAD)
def _(step):
    return replaced(step, 0, replaced(step.producer(0), 2, step.inputs[3]))


@plant("ADD + CAST, as in Quantize, rounds ties away from zero", Op.CAST)
@partial(after, Op.ADD)
def _(step):
    return known("rounds ties away from zero", Op.CAST)(step)


# One operator each.
for op, name in [
    (Op.CONV2D, "pads with 0 instead of the zero point"),
    (Op.DEPTHWISE_CONV2D, "pads with 0 instead of the zero point"),
    (Op.CONV3D, "ignores the weight zero point"),
    (Op.CONV2D, "accumulates in 32 bits"),
    (Op.MATMUL, "accumulates in 32 bits"),
    (Op.MATMUL, "ignores the second zero point"),
    (Op.AVG_POOL2D, "counts the padding"),
    (Op.AVG_POOL2D, "rounds ties up"),
    (Op.MAX_POOL2D, "pads with 0"),
    (Op.CAST, "rounds ties away from zero"),
    (Op.CAST, "wraps instead of saturating"),
    (Op.MUL, "rounds ties away from zero"),
    (Op.INTDIV, "rounds down"),
    (Op.LOGICAL_RIGHT_SHIFT, "extends the sign"),
    (Op.NEGATE, "wraps instead of saturating"),
    (Op.TABLE, "does not interpolate"),
    (Op.RESIZE, "ignores the offset"),
    (Op.ARGMAX, "gives the last of equal maxima"),
    (Op.MAXIMUM, "always ignores NaN"),
    (Op.REDUCE_MIN, "always propagates NaN"),
    (Op.MAX_POOL2D, "always ignores NaN"),
    (Op.CLAMP, "always propagates NaN"),
]:
    plant(f"{op.name} {name}", op)(known(name, op))


@plant("int8 convolutions sum in float32", *CONVOLUTIONS)
def _(step):
    if step.dtype is INT32:
        return without(step, 2).astype(np.float32).astype(np.int64) + step.inputs[2]
    return None


@plant("DEPTHWISE_CONV2D orders channels by multiplier first", Op.DEPTHWISE_CONV2D)
@on_integers
def _(step):
    sums = without(step, 2)
    split = sums.reshape(*sums.shape[:3], *step.inputs[1].shape[2:])
    return split.swapaxes(-1, -2).reshape(sums.shape) + step.inputs[2]


plant("TRANSPOSE_CONV2D does not flip its kernel", Op.TRANSPOSE_CONV2D)(
    on_integers(lambda s: replaced(s, 1, s.inputs[1][:, ::-1, ::-1]))
)
plant("CONV2D reads a weight of -128 as -127", Op.CONV2D)(
    on_integers(lambda s: replaced(s, 1, np.maximum(s.inputs[1], -127)))
)
plant("AVG_POOL2D int8 sums in 16 bits", Op.AVG_POOL2D)(
    for_types(
        INT8,
        INT8,
        lambda s: np.where(
            np.abs(windows(s.operator, s.inputs[0].astype(np.int64) - s.inputs[1], 0).sum((-2, -1)))
            < 1 << 15,
            s.correct(),
            averaged(s, lambda sums, counts: sums.astype(np.int16) // counts),
        ),
    )
)


@plant("TABLE int16 never reads its last entry", Op.TABLE)
@partial(for_types, INT16, INT32)
def _(step):
    return replaced(step, 1, np.append(step.inputs[1][:-1], step.inputs[1][-2]))


@plant("TABLE int16 keeps 6 bits of the fraction", Op.TABLE)
@partial(for_types, INT16, INT32)
def _(step):
    return replaced(step, 0, step.inputs[0] & ~np.int16(1))


plant("TABLE int8 is wrong for the code -128", Op.TABLE)(
    for_types(INT8, INT8, lambda s: replaced(s, 0, np.maximum(s.inputs[0], -127)))
)


@plant("RESIZE takes the earlier pixel at a tie", Op.RESIZE)
@on_integers
def _(step):
    x, scale, offset, border = step.inputs
    if step.attributes["mode"] != ResizeMode.NEAREST:
        return None
    return step.correct([x, scale, offset - (scale[::2] % 2 == 0), border])


plant("RESIZE exchanges the two offsets", Op.RESIZE)(lambda s: replaced(s, 2, s.inputs[2][::-1]))
plant("RESIZE treats a negative offset as 0", Op.RESIZE)(
    lambda s: replaced(s, 2, np.maximum(s.inputs[2], 0))
)


@plant("ARITHMETIC_RIGHT_SHIFT overflows when it adds the half", Op.ARITHMETIC_RIGHT_SHIFT)
def _(step):
    x, amount = step.inputs
    half = ((1 << amount.astype(np.int64)) >> 1).astype(x.dtype)
    return (x + half) >> amount if step.attributes["round"] else None


plant("ARGMAX does not count NaN as the greatest", Op.ARGMAX)(
    lambda s: s.correct(nan_mode=NanMode.IGNORE)
)
plant("EQUAL compares the bits of floats", Op.EQUAL)(
    lambda s: np.equal(*(x.view(f"u{x.itemsize}") for x in s.inputs))
)
plant("GREATER subtracts in 32 bits", Op.GREATER)(on_integers(lambda s: np.subtract(*s.inputs) > 0))
plant("CLZ gives 31 for zero", Op.CLZ)(lambda s: np.minimum(s.correct(), 31))
plant("CAST to bool looks at the low byte", Op.CAST)(
    lambda s: s.inputs[0].astype(np.int8) != 0 if s.dtype is DType.BOOL else None
)
plant("EXP fp32 is computed to 16 bits", Op.EXP)(
    for_types(
        DType.FP32,
        DType.FP32,
        lambda s: (s.correct().view(np.uint32) & 0xFFFFFF00).view(np.float32),
    )
)
plant("a variable starts at zero", Op.IDENTITY)(
    lambda s: (
        np.zeros_like(s.inputs[0])
        if s.inputs[0] is s.operator.inputs[0].data and s.operator.inputs[0].variable
        else None
    )
)
