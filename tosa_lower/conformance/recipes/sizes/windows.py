"""Large convolutions, pools and matrix products, in which one wrong term changes a result."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted, row_recipe
from tosa_lower.conformance.recipes.fused import requantize
from tosa_lower.conformance.recipes.sizes.edges import (
    BATCH,
    CHANNELS,
    DEPTH,
    KERNEL,
    LONG,
    SIDE,
    size_recipes,
    telling_places,
)
from tosa_lower.conformance.recipes.tensor import Geometry, summands
from tosa_lower.tosa_ir import DType, Op, RoundingMode, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

_SAME = Geometry((3, 3), pad=(1, 1, 1, 1), outputs=(2, 2), channels=(2, 3))
_PLAIN = Geometry((1, 1), outputs=(2, 2), channels=(2, 3))
_WINDOWS = {
    "batches": _SAME._replace(batch=BATCH),
    "rows": _SAME._replace(outputs=(SIDE, 2)),
    "columns": _SAME._replace(outputs=(2, SIDE)),
    "strided_rows": _SAME._replace(outputs=(BATCH, 2), stride=(2, 1), pad=(0, 1, 1, 1)),
    "strided_columns": _SAME._replace(outputs=(2, BATCH), stride=(1, 3), pad=(1, 1, 2, 0)),
    "pointwise_columns": _PLAIN._replace(outputs=(1, CHANNELS)),
    "channels": _PLAIN._replace(channels=(CHANNELS, 3)),
    "channels_3x3": _SAME._replace(channels=(CHANNELS, 2)),
    "kernel_height": _PLAIN._replace(kernel=(BATCH, 1), pad=(1, 2, 0, 0), outputs=(4, 1)),
    "kernel_width": _PLAIN._replace(kernel=(1, BATCH), pad=(0, 0, 2, 1), outputs=(1, 4)),
    "kernel": _PLAIN._replace(kernel=(17, KERNEL)),
    "strides": _PLAIN._replace(kernel=(2, 3), stride=(KERNEL, BATCH)),
    "padding": _PLAIN._replace(kernel=(KERNEL, 35), pad=(17, 18, 34, 33), outputs=(20, 37)),
    "volume": _SAME._replace(outputs=(67, 61), channels=(17, 17)),
    "whole_tiles": _SAME._replace(outputs=(8, 16), channels=(64, 32)),
    "every_axis": _SAME._replace(batch=2, outputs=(18, 19), stride=(2, 2), channels=(35, 18)),
}
_CONVOLUTIONS = {
    **_WINDOWS,
    "depth": _PLAIN._replace(channels=(DEPTH, 3)),
    "output_channels": _PLAIN._replace(channels=(2, CHANNELS)),
    "weights": _PLAIN._replace(channels=(BATCH, BATCH + 2)),
    "dilated_rows": _SAME._replace(outputs=(BATCH, 2), dilation=(3, 1), pad=(3, 3, 1, 1)),
    "dilated_columns": _SAME._replace(outputs=(2, BATCH), dilation=(1, 2), pad=(1, 1, 2, 2)),
    "dilations": _PLAIN._replace(kernel=(2, 3), dilation=(BATCH, KERNEL)),
    "wide_padding": _PLAIN._replace(pad=(BATCH, 1, 1, KERNEL), outputs=(BATCH + 3, KERNEL + 3)),
    "greatest_sum": Geometry((16, 16), outputs=(1, 1), channels=(256, 2), deep=True),
}
_IN_MORE_TYPES = ("batches", "rows", "columns", "channels", "output_channels", "kernel")
_IN_THREE_DIMENSIONS = (*_IN_MORE_TYPES, "depth", "volume", "greatest_sum")
_MATMULS = {
    "batches": (BATCH, 2, 3, 2),
    "rows": (1, CHANNELS, 3, 2),
    "columns": (1, 2, 3, CHANNELS),
    "channels": (1, 2, CHANNELS, 3),
    "depth": (2, 2, DEPTH, 3),
    "long": (1, 1, LONG, 2),
    "greatest_sum": (1, 1, LONG, 2),
    "volume": (1, BATCH, 3, BATCH + 2),
    "weights": (1, 1, BATCH, BATCH + 2),
    "whole_tiles": (2, 64, 256, 32),
    "every_axis": (3, 67, 131, 35),
}
# Beyond this many terms, the specification lets an fp32 sum be wrong by a whole term.
_LONGEST_FLOAT_SUM = 2100


def terms(d: Draft, dtype: DType, shape: Shape, zero_point: int = 0) -> Array:
    """None is zero. Floats are all near 1 or -1, so that none hides in a sum's tolerance."""
    if dtype.is_float:
        signs = d.rng.choice([-1, 1], shape)
        return samples.representable(signs * d.rng.uniform(1, 1.25, shape), dtype)
    x = samples.moderate(d.rng, dtype, shape)
    return np.where(x == zero_point, x ^ 1, x)


def _factors(
    d: Draft, row: Row, shapes: tuple[Shape, Shape], deep: bool
) -> tuple[Value, Array, int, int]:
    """An input, weights and their zero points. `deep` sums nearly fill an int32."""
    weight_type = row.weight or row.input
    if deep:
        x, weight = (
            summands(d, row.input, shapes[0], True),
            summands(d, weight_type, shapes[1], True, 0),
        )
        return d.feed(x, row.input), weight, samples.zero_point(d.rng, row.input, 0), 0
    input_zp, weight_zp = (samples.zero_point(d.rng, t, 3) // 2 for t in (row.input, weight_type))
    x, weight = (
        terms(d, row.input, shapes[0], input_zp),
        terms(d, weight_type, shapes[1], weight_zp),
    )
    return d.feed(x, row.input), weight, input_zp, weight_zp


def _convolved(d: Draft, op: Op, row: Row, geometry: Geometry) -> tuple[Value, Value]:
    """The sums, and the constant that is their bias."""
    (inputs, outputs), shape = geometry.channels, geometry.input_shape
    attributes: dict[str, Any] = {"pad": geometry.pad, "dilation": geometry.dilation}
    weight_shape = (outputs, *geometry.kernel, inputs)
    if op is Op.DEPTHWISE_CONV2D:
        weight_shape, outputs = (*geometry.kernel, inputs, outputs), inputs * outputs
    elif op is Op.TRANSPOSE_CONV2D:
        shape = (geometry.batch, *geometry.outputs, inputs)
        crops = max(geometry.kernel) == 3 and min(geometry.kernel) == 3
        attributes = {"out_pad": [-side if crops else side for side in geometry.pad]}
    x, weight, input_zp, weight_zp = _factors(d, row, (shape, weight_shape), geometry.deep)
    biases = terms(d, row.output if row.output.is_float else DType.INT16, (outputs,))
    weights, bias = d.const(weight, row.weight), d.const(biases, row.output)
    attributes |= {"stride": geometry.stride, "acc_type": row.accumulator, "local_bound": True}
    return d.apply(op, x, weights, bias, input_zp=input_zp, weight_zp=weight_zp, **attributes), bias


def _convolution(d: Draft, op: Op, row: Row, geometry: Geometry) -> Value:
    return _convolved(d, op, row, geometry)[0]


def _requantized(d: Draft, op: Op, geometry: Geometry, turn: int) -> Value:
    sums, bias = _convolved(d, op, OPERATORS[op].rows[0], geometry)
    bias.data = np.zeros(bias.shape, bias.dtype.numpy)
    rounding = RoundingMode.DOUBLE_ROUND if turn % 2 else RoundingMode.SINGLE_ROUND
    return requantize(d, sums, bias, DType.INT8, rounding, turn)


def _with_unit_axis(geometry: Geometry, place: int) -> Geometry:
    def inserted(sizes: Shape) -> Shape:
        return *sizes[:place], 1, *sizes[place:]

    return geometry._replace(
        kernel=inserted(geometry.kernel),
        stride=inserted(geometry.stride),
        dilation=inserted(geometry.dilation),
        outputs=inserted(geometry.outputs),
        pad=(*geometry.pad[: 2 * place], 0, 0, *geometry.pad[2 * place :]),
    )


def _depthwise(name: str, geometry: Geometry) -> Geometry:
    """Its second number of channels is the multiplier."""
    if geometry.deep:
        return geometry._replace(kernel=(64, 64), channels=(1, 1))
    inputs, outputs = geometry.channels
    multiplier = outputs if inputs == 2 else 3 if name in ("weights", "every_axis") else 1
    return geometry._replace(channels=(inputs, multiplier))


def _geometries(op: Op) -> dict[str, Geometry]:
    if op is Op.CONV3D:  # the image as a single plane, and then with its rows as planes
        flat = {name: _with_unit_axis(_CONVOLUTIONS[name], 0) for name in _IN_THREE_DIMENSIONS}
        planes = {"planes": "rows", "kernel_depth": "kernel_height", "plane_strides": "strides"}
        return flat | {new: _with_unit_axis(_CONVOLUTIONS[old], 1) for new, old in planes.items()}
    if op is Op.DEPTHWISE_CONV2D:
        return {name: _depthwise(name, geometry) for name, geometry in _CONVOLUTIONS.items()}
    if op is Op.TRANSPOSE_CONV2D:
        return {name: g for name, g in _CONVOLUTIONS.items() if max(g.dilation) == 1}
    return _CONVOLUTIONS


def _convolution_recipes(op: Op) -> Iterator[Recipe]:
    int8, int4, int16, *floats = OPERATORS[op].rows
    for name, geometry in _geometries(op).items():
        count = prod(geometry.kernel) * (1 if op is Op.DEPTHWISE_CONV2D else geometry.channels[0])
        rows = [int8]
        if name in _IN_MORE_TYPES and (op is Op.CONV2D or name in ("columns", "channels")):
            rows += [int16, int4]
        elif name == "greatest_sum":
            rows += [int16]
        if (name in _IN_MORE_TYPES or op is Op.CONV2D) and count <= _LONGEST_FLOAT_SUM:
            rows += [row for row in floats if row.input is DType.FP32]
        if name == "strided_rows" and op is Op.CONV2D:
            rows += [row for row in floats if row.accumulator is DType.FP32 and row not in rows]
        for row in rows:
            yield row_recipe(op, row, name, _convolution, geometry, kind="size")


def _pool_input(d: Draft, op: Op, dtype: DType, pool: Geometry) -> Array:
    """In a window that is the whole image, every element decides some channel's result."""
    shape, count = pool.input_shape, prod(pool.kernel)
    if shape[1:3] != pool.kernel:
        return terms(d, dtype, shape)
    channels = shape[-1]
    if op is Op.MAX_POOL2D:
        x = d.rng.integers(-100, 0, (count, channels))
        x[telling_places(d.rng, count, channels), range(channels)] = d.rng.integers(
            1, 100, channels
        )
        return x.reshape(shape)
    if dtype.is_float:
        return terms(d, dtype, shape)
    # Sums are just above and just below a tie in turn, so that the least change shows.
    noise = d.rng.integers(-20, 20, (count, channels))
    x = (
        noise
        - np.roll(noise, 1, axis=0)
        + d.rng.choice([-1, 1], channels) * d.rng.integers(45, 80, channels)
    )
    x += np.arange(count)[:, None] < count // 2 + np.arange(channels) % 2
    return np.reshape(x, shape)


def _pool(d: Draft, op: Op, row: Row, pool: Geometry) -> Value:
    x = d.feed(_pool_input(d, op, row.input, pool), row.input)
    attributes: dict[str, Any] = {"kernel": pool.kernel, "stride": pool.stride, "pad": pool.pad}
    if op is Op.AVG_POOL2D:
        zero_point = samples.zero_point(d.rng, row.input, 3) // 32
        attributes |= {"input_zp": zero_point, "output_zp": zero_point, "acc_type": row.accumulator}
    result: Value = d.apply(op, x, **attributes)
    return result


def _pool_recipes(op: Op) -> Iterator[Recipe]:
    whole = Geometry((17, KERNEL), outputs=(1, 1), channels=(17 * KERNEL, 0))
    pools = {
        **_WINDOWS,
        "every_tap": whole,
        "global_rows": whole._replace(kernel=(CHANNELS, 1), channels=(6, 0)),
        "global_columns": whole._replace(kernel=(1, CHANNELS), channels=(6, 0)),
    }
    variants = {name: (pool,) for name, pool in pools.items()}
    yield from size_recipes(op, _pool, variants, ["strided_rows"])
    for row in OPERATORS[op].rows[:2]:
        pool = whole._replace(kernel=(BATCH, BATCH - 1), channels=(2, 0))
        yield row_recipe(op, row, "global_volume", _pool, pool, kind="size")


def _matmul(d: Draft, op: Op, row: Row, name: str) -> Value:
    batch, rows, inner, columns = _MATMULS[name]
    shapes = (batch, rows, inner), (batch, inner, columns)
    a, b, a_zp, b_zp = _factors(d, row, shapes, name == "greatest_sum")
    right = (d.const if name == "weights" else d.feed)(b, row.input)
    return d.matmul(a, right, a_zp=a_zp, b_zp=b_zp, dtype=row.output)


def recipes() -> Iterator[Recipe]:
    for op in (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.CONV3D):
        yield from _convolution_recipes(op)
    for op in (Op.CONV2D, Op.DEPTHWISE_CONV2D):
        for turn, name in enumerate(("output_channels", "rows", "columns", "volume", "depth")):
            arguments = op, _geometries(op)[name], (0, 1, 3, 7, 6)[turn]
            yield drafted("size", f"{op.name}_RESCALE", f"int8_{name}", _requantized, *arguments)
    yield from _pool_recipes(Op.AVG_POOL2D)
    yield from _pool_recipes(Op.MAX_POOL2D)
    for row in OPERATORS[Op.MATMUL].rows:
        for name, (_, _, inner, _) in _MATMULS.items():
            fp32 = row.input is DType.FP32 and inner <= _LONGEST_FLOAT_SUM
            bulky = name in ("long", "volume", "weights", "whole_tiles")
            if row.input is DType.INT8 or ((row.input is DType.INT16 or fp32) and not bulky):
                yield row_recipe(Op.MATMUL, row, name, _matmul, name, kind="size")
