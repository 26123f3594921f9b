"""The sequences that backends fuse, with accumulators solved to land on rounding steps."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes.quantization import NETWORK_SHIFTS
from tosa_lower.conformance.recipes.tensor import CONVOLUTIONS, convolution_operands
from tosa_lower.conformance.rounding import Scale, critical_values, pick_scale, thresholds
from tosa_lower.conformance.stepping import evaluate
from tosa_lower.tosa_ir import DType, Graph, Op, RoundingMode, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

_ROUNDINGS = {"double": RoundingMode.DOUBLE_ROUND, "single": RoundingMode.SINGLE_ROUND}


def _so_far(d: Draft, value: Value) -> Array:
    d.block.outputs.append(value)
    (array,) = evaluate(Graph({"main": d.block}), d.arrays)
    d.block.outputs.clear()
    return array.astype(np.int64)


def requantize(
    d: Draft, sums: Value, bias: Value, dtype: DType, rounding: RoundingMode, turn: int
) -> Value:
    """Fit a scale to each channel's sums, then solve its bias to put one of them on a step."""
    channels = sums.shape[-1]
    unbiased = _so_far(d, sums).reshape(-1, channels)
    bits, half = 31 if sums.dtype is DType.INT32 else 15, dtype.limits[1]
    output_zp = samples.zero_point(d.rng, dtype, (0, 3, 2, 3)[turn % 4])
    results = dtype.limits[0] - output_zp, half - output_zp
    spread = int(unbiased.std(axis=0).mean()) + 1
    shift = max(bits + 1, bits + spread.bit_length() - half.bit_length())
    per_channel = turn % 3 != 2
    scales = [
        pick_scale(d.rng, shift + int(d.rng.integers(3)), bits, style, (1 << 30, half))
        for style in (range(channels) if per_channel else [turn % 2 * 3])
    ]
    solved = []
    for channel in range(channels):
        steps = thresholds(scales[channel % len(scales)], d.rng.integers(*results, 1))
        solved.append(d.rng.choice(steps) - d.rng.choice(unbiased[:, channel]))
    bias.data = np.array(solved, bias.dtype.numpy).reshape(bias.shape)
    multipliers, shifts = zip(*scales, strict=True)
    y = d.rescale(
        sums,
        dtype,
        multipliers,
        shifts,
        output_zp=output_zp,
        scale32=bits == 31,
        rounding_mode=rounding,
    )
    bounds = [(output_zp, half), (dtype.limits[0] + 9, half - 20), None][turn // 2 % 3]
    return d.clamp(y, *bounds) if bounds else y


def _convolution(d: Draft, op: Op, row: Row, name: str, rounding: RoundingMode, turn: int) -> Value:
    geometry = CONVOLUTIONS[name]._replace(outputs=(13, 14))
    geometry = geometry._replace(channels=(max(geometry.channels[0], 19), 41))
    x, weight, channels, attributes = convolution_operands(d, op, row, geometry, turn)
    bias = d.const(np.zeros(channels), row.output)
    input_zp = samples.zero_point(d.rng, row.input, turn)
    weights = d.const(weight >> (turn % 3), row.weight)
    sums = d.apply(op, d.feed(x, row.input), weights, bias, input_zp=input_zp, **attributes)
    return requantize(d, sums, bias, row.input, rounding, turn)


def _matmul(d: Draft, rounding: RoundingMode, turn: int) -> Value:
    x = d.feed(samples.moderate(d.rng, DType.INT8, (1, 150, 24)), DType.INT8)
    weights = d.const(samples.moderate(d.rng, DType.INT8, (1, 24, 41)), DType.INT8)
    bias = d.const(np.zeros((1, 1, 41)), DType.INT32)
    products = d.matmul(x, weights, a_zp=samples.zero_point(d.rng, DType.INT8, turn))
    return requantize(d, d.add(products, bias), bias, DType.INT8, rounding, turn)


def _add(d: Draft, op: Op, rounding: RoundingMode, turn: int) -> Value:
    """Every pair of codes, by broadcasting or side by side."""
    codes = samples.every_code(DType.INT8)
    x, y = codes.reshape(1, 256, 1, 1), codes.reshape(1, 1, 16, 16)
    if turn % 2:
        x, y = np.broadcast_arrays(x, y)
    wide = []
    for side, array in enumerate((x, y)):
        zero_point = samples.zero_point(d.rng, DType.INT8, turn + 3 * side)
        value = d.feed(array, DType.INT8)
        if op is Op.MUL:
            wide.append(d.rescale(value, DType.INT32, 1 << 30, 30, input_zp=zero_point))
            continue
        value = d.rescale(value, DType.INT32, 1 << 30, 10, input_zp=zero_point)
        ratio = pick_scale(d.rng, 32 + turn % 3, 31, turn, (0, 0)) if side else Scale(1 << 30, 31)
        wide.append(d.rescale(value, DType.INT32, *ratio, rounding_mode=rounding))
    scale = pick_scale(d.rng, 37 if op is Op.MUL else 50, 31, turn, (1 << 28, 127))
    output_zp = samples.zero_point(d.rng, DType.INT8, 3)
    total = d.apply(op, *wide)
    result = d.rescale(total, DType.INT8, *scale, output_zp=output_zp, rounding_mode=rounding)
    return d.clamp(result, output_zp, 127) if turn == 2 else result


def _chain(d: Draft, rounding: RoundingMode, turn: int) -> Value:
    """Two RESCALEs round and saturate twice, so they are not one with the product of the scales."""
    scale = pick_scale(d.rng, NETWORK_SHIFTS[2 + turn], 31, turn, (1 << 30, 127))
    values = critical_values(d.rng, scale, (-(1 << 20), 1 << 20), (-128, 127), 1500)
    narrow = d.rescale(d.feed(values, DType.INT32), DType.INT8, *scale, rounding_mode=rounding)
    second = pick_scale(d.rng, 30 + turn % 3, 31, turn + 1, (127, 127))
    result = d.rescale(narrow, DType.INT8, *second, output_zp=turn, rounding_mode=rounding)
    if turn % 2:
        return d.table(result, d.rng.permutation(samples.every_code(DType.INT8)))
    return result


def _padded(d: Draft, op: Op, turn: int) -> Value:
    """A PAD may be folded into the window after it only when it pads with what the window does."""
    x = d.feed(samples.moderate(d.rng, DType.INT8, (1, 6, 7, 8)), DType.INT8)
    zero_point = samples.zero_point(d.rng, DType.INT8, 3)
    x = d.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], zero_point if turn else zero_point ^ 85)
    if op is Op.CONV2D:
        weights = d.const(samples.moderate(d.rng, DType.INT8, (4, 3, 3, 8)), DType.INT8)
        return d.conv2d(x, weights, d.const([0]), input_zp=zero_point)
    if op is Op.AVG_POOL2D:
        return d.avg_pool2d(x, kernel=(3, 3), input_zp=zero_point, output_zp=zero_point)
    return d.max_pool2d(x, kernel=(2, 2))


def recipes() -> Iterator[Recipe]:
    names = ("same3x3", "pointwise", "stride2", "dilated", "uneven", "pointwise")
    for op in (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D):
        rows = [row for row in OPERATORS[op].rows if row.input.is_integer]
        for row, (word, rounding), turn in product(rows, _ROUNDINGS.items(), range(len(names))):
            if row.input is DType.INT8 or rounding is RoundingMode.SINGLE_ROUND:
                variant = f"{row.input}_by_{row.weight}_{word}_{names[turn]}_{turn}"
                arguments = op, row, names[turn], rounding, turn
                yield drafted("layer", f"{op.name}_RESCALE", variant, _convolution, *arguments)
    for (word, rounding), turn in product(_ROUNDINGS.items(), range(4)):
        variant = f"int8_{word}_{turn}"
        yield drafted("layer", "MATMUL_RESCALE", variant, _matmul, rounding, turn)
        yield drafted("layer", "RESCALE_RESCALE", variant, _chain, rounding, turn)
        for op in (Op.ADD, Op.SUB, Op.MUL):
            yield drafted("layer", f"RESCALE_{op.name}_RESCALE", variant, _add, op, rounding, turn)
    for op, turn in product((Op.CONV2D, Op.AVG_POOL2D, Op.MAX_POOL2D), range(2)):
        yield drafted("layer", f"PAD_{op.name}", f"int8_{turn}", _padded, op, turn)
