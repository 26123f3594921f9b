"""Tests of convolutions, pooling, matrix products, transforms and reductions."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, row_recipe
from tosa_lower.tosa_ir import DType, NanMode, Op, Value
from tosa_lower.tosa_ir.rules import tensor as rules
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape


class Geometry(NamedTuple):
    """A sliding window. A `deep` one sums extreme values, to overflow a narrow accumulator."""

    kernel: Shape
    stride: Shape = (1, 1)
    pad: Shape = (0, 0, 0, 0)
    dilation: Shape = (1, 1)
    outputs: Shape = (5, 6)
    batch: int = 1
    channels: tuple[int, int] = (5, 7)
    deep: bool = False

    @property
    def input_shape(self) -> Shape:
        sizes = (
            (count - 1) * stride + (size - 1) * step + 1 - sum(self.pad[2 * i : 2 * i + 2])
            for i, (count, stride, size, step) in enumerate(
                zip(self.outputs, self.stride, self.kernel, self.dilation, strict=True)
            )
        )
        return self.batch, *sizes, self.channels[0]

    def with_depth(self, turn: int) -> "Geometry":
        return self._replace(
            kernel=(2, *self.kernel),
            stride=(1 + turn % 2, *self.stride),
            pad=(turn % 2, turn // 2 % 2, *self.pad),
            dilation=(1 + turn % 3, *self.dilation),
            outputs=(3, *self.outputs),
        )


CONVOLUTIONS = {
    "same3x3": Geometry((3, 3), pad=(1, 1, 1, 1), channels=(8, 19)),
    "uneven": Geometry((2, 3), (2, 3), (1, 0, 2, 1), (3, 2), batch=2),
    "pointwise": Geometry((1, 1), channels=(67, 35)),
    "stride2": Geometry((3, 3), (2, 2), (0, 1, 0, 1), channels=(3, 16)),
    "deep": Geometry((5, 5), outputs=(2, 2), channels=(67, 3), deep=True),
    "wide_pad": Geometry((1, 2), (1, 2), (2, 1, 3, 2), outputs=(7, 7), channels=(1, 1)),
    "dilated": Geometry((3, 3), (1, 1), (2, 2, 2, 2), (2, 2), channels=(17, 4)),
    "dynamic": Geometry((3, 2), (3, 1), (1, 1, 0, 1)),
}
_POOLS = {
    "2x2": Geometry((2, 2), (2, 2), outputs=(9, 8), channels=(19, 0)),
    "same3x3": Geometry((3, 3), pad=(1, 1, 1, 1), batch=2),
    "uneven": Geometry((2, 5), (3, 2), (1, 0, 2, 4), channels=(33, 0)),
    "stride2": Geometry((3, 3), (2, 2), (0, 1, 0, 1), channels=(16, 0)),
    "global": Geometry((7, 6), outputs=(1, 1), channels=(515, 0)),
    "deep": Geometry((25, 24), outputs=(2, 1), deep=True),
    "1x1": Geometry((1, 1), (2, 1)),
}


def _is_coarse(dtype: DType) -> bool:
    """For a long sum in such a type, the specification allows almost any result."""
    return dtype.is_float and dtype is not DType.FP32


def summands(d: Draft, dtype: DType, shape: Shape, deep: bool, end: int = 1) -> Array:
    """When `deep`, integers crowd the low (0) or high (1) end of their range."""
    if dtype.is_float:  # mostly positive, since a sum that cancels is lost in its own tolerance
        return samples.representable(d.rng.uniform(-0.5, 2, shape), dtype)
    if not deep:
        return samples.moderate(d.rng, dtype, shape)
    return dtype.limits[end] + d.rng.integers(0, 4, shape) * (-1 if end else 1)


def convolution_operands(
    d: Draft, op: Op, row: Row, geometry: Geometry, turn: int
) -> tuple[Array, Array, int, dict[str, Any]]:
    """An input, weights, the number of output channels, and the attributes that fit them."""
    inputs, outputs = geometry.channels
    if _is_coarse(row.input):
        inputs = min(inputs, 4)
        geometry = geometry._replace(channels=(inputs, outputs))
    attributes: dict[str, Any] = {"stride": geometry.stride, "acc_type": row.accumulator}
    if op is Op.DEPTHWISE_CONV2D:
        if geometry.deep:
            geometry, inputs = geometry._replace(kernel=(25, 25), channels=(3, 3)), 3
        multiplier = 1 + turn % 2 * (1 + turn // 2 % 2)
        weight_shape, outputs = (*geometry.kernel, inputs, multiplier), inputs * multiplier
    else:
        weight_shape = (outputs, *geometry.kernel, inputs)
    if op is Op.TRANSPOSE_CONV2D:
        input_shape = (geometry.batch, *np.maximum(geometry.kernel, 4).tolist(), inputs)
        # Alternate tests crop the output, with the most negative padding that the kernel allows.
        sides = enumerate(geometry.pad)
        crop = [max(-amount, 1 - geometry.kernel[side // 2]) for side, amount in sides]
        attributes["out_pad"] = geometry.pad if turn % 2 else crop
    else:
        input_shape = geometry.input_shape
        attributes |= {"pad": geometry.pad, "dilation": geometry.dilation}
    x = summands(d, row.input, input_shape, geometry.deep)
    weight = summands(d, row.weight or row.input, weight_shape, geometry.deep, end=0)
    return x, weight, outputs, attributes


def _convolution(d: Draft, op: Op, row: Row, name: str, turn: int) -> Value:
    geometry, dynamic, weight_type = CONVOLUTIONS[name], name == "dynamic", row.weight or row.input
    if op is Op.CONV3D:
        geometry = geometry.with_depth(turn)
    x, weight, channels, attributes = convolution_operands(d, op, row, geometry, turn)
    bias_shape = (1 if name == "uneven" else channels,)
    if row.output.is_float:
        bias = samples.moderate(d.rng, row.output, bias_shape)
    else:
        bias = samples.anything(d.rng, row.output, bias_shape) >> 2
    input_zp = samples.zero_point(d.rng, row.input, turn)
    weight_zp = samples.zero_point(d.rng, weight_type, (2, 0, 3, 2, 1, 3, 2, 3)[turn])
    operand = d.feed if dynamic else d.const
    result: Value = d.apply(
        op,
        d.feed(x, row.input),
        operand(weight, weight_type),
        operand(bias, row.output),
        input_zp=d.parameter(input_zp, row.input, dynamic),
        weight_zp=d.parameter(weight_zp, weight_type, dynamic),
        local_bound=turn % 2 == 1,
        **attributes,
    )
    return result


def _average(d: Draft, op: Op, row: Row, pool: Geometry, turn: int, dynamic: bool) -> Value:
    x = d.feed(summands(d, row.input, pool.input_shape, pool.deep), row.input)
    # A tie shows only where the result is not saturated, so mostly the zero points are equal.
    input_zp = samples.zero_point(d.rng, row.input, (2, 0, 3, 1, 3, 0, 3)[turn])
    output_zp = samples.zero_point(d.rng, row.input, 3) if turn in (2, 6) else input_zp
    return d.avg_pool2d(
        x,
        kernel=pool.kernel,
        stride=pool.stride,
        pad=pool.pad,
        input_zp=d.parameter(input_zp, row.input, dynamic),
        output_zp=d.parameter(output_zp, row.input, dynamic),
        acc_type=row.accumulator,
    )


def _candidates(d: Draft, dtype: DType, shape: Shape, style: str) -> Array:
    """Operands for a search: of any size, all below zero, with many equals, or with NaNs."""
    x = samples.anything(d.rng, dtype, shape)
    if style == "negative":
        return np.where(x > 0, -x, np.where(x == 0, -1, x))
    if style == "positive":
        return np.where(x > 0, x, -(x + 1) if dtype.is_integer else -x)
    if style == "ties":
        return d.rng.choice(samples.edges(dtype)[[0, 1, -2, -1]], shape)
    if style.endswith("nan"):  # dense enough to fill whole windows
        specials = samples.representable(np.array([np.nan, np.nan, -np.inf, np.inf]), dtype)
        return np.where(
            d.rng.random(shape) < d.rng.random((shape[1], *[1] * (len(shape) - 2))) ** 2,
            np.nan,
            samples.scatter_into(d.rng, x, specials.repeat(8)),
        )
    return x


def _nan_mode(style: str) -> NanMode:
    return NanMode.IGNORE if style == "ignore_nan" else NanMode.PROPAGATE


def _max_pool(d: Draft, op: Op, row: Row, pool: Geometry, style: str) -> Value:
    x = d.feed(_candidates(d, row.input, pool.input_shape, style), row.input)
    return d.max_pool2d(
        x, kernel=pool.kernel, stride=pool.stride, pad=pool.pad, nan_mode=_nan_mode(style)
    )


def _matmul(d: Draft, op: Op, row: Row, sizes: Shape, turn: int, name: str) -> Value:
    batch, rows, inner, columns = sizes
    a = summands(d, row.input, (batch, rows, inner), name == "deep")
    b = summands(d, row.input, (batch, inner, columns), name == "deep", end=0)
    a_zp, b_zp = (
        d.parameter(samples.zero_point(d.rng, row.input, choice), row.input, name == "dynamic")
        for choice in (turn, turn + 1)
    )
    right = d.const(b, row.input) if name == "vector" else d.feed(b, row.input)
    return d.matmul(d.feed(a, row.input), right, a_zp=a_zp, b_zp=b_zp, dtype=row.output)


def transform(d: Draft, op: Op, row: Row, shape: Shape, inverse: bool) -> tuple[Value, Value]:
    real = d.feed(samples.moderate(d.rng, row.input, shape), row.input)
    if op is Op.RFFT2D:
        return d.rfft2d(real)
    imaginary = d.feed(samples.moderate(d.rng, row.input, shape), row.input)
    return d.fft2d(real, imaginary, inverse=inverse)


def _reduce(d: Draft, op: Op, row: Row, shape: Shape, axis: int, style: str) -> Value:
    dtype, attributes = row.input, {}
    if dtype is DType.BOOL:  # about half of the results are true
        rare = d.rng.random(shape) < 0.7 / shape[axis]
        x: Array = rare if op is Op.REDUCE_ANY else ~rare
    elif op is Op.REDUCE_PRODUCT:
        spread = d.rng.uniform(-1, 1, shape) * min(1, 4 / shape[axis] ** 0.5)
        x = samples.representable(d.rng.choice([-1, 1], shape) * 2 ** (spread / 2), dtype)
    elif op is Op.REDUCE_SUM:
        x = summands(d, dtype, shape, deep=False)
        x = x if dtype.is_float else x // (shape[axis] + 1)
    else:
        x, attributes = _candidates(d, dtype, shape, style), {"nan_mode": _nan_mode(style)}
    result: Value = d.apply(op, d.feed(x, dtype), axis, **attributes)
    return result


def _reduction_recipes(op: Op, row: Row) -> Iterator[Recipe]:
    layouts = [((301,), 0), ((9, 300), 1), ((5, 1, 7), 1), ((2, 3, 2, 3, 4, 5), 4)]
    for shape, axis in layouts + [((3, 7, 19), axis) for axis in range(3)]:
        variant = f"{'x'.join(map(str, shape))}_axis{axis}"
        yield row_recipe(op, row, variant, _reduce, shape, axis, "any")
    if "nan_mode" in OPERATORS[op].attributes:
        styles = ["negative", "positive", "ties"] + (
            ["nan", "ignore_nan"] if row.input.is_float else []
        )
        for style, axis in product(styles, (0, 2)):
            yield row_recipe(op, row, f"{style}_axis{axis}", _reduce, (4, 9, 11), axis, style)


def _row_recipes(op: Op, row: Row) -> Iterator[Recipe]:
    if row.weight:
        for turn, name in enumerate(CONVOLUTIONS):
            if name != "deep" or not _is_coarse(row.input):
                yield row_recipe(op, row, name, _convolution, name, turn)
    elif op is Op.AVG_POOL2D:
        for turn, (name, pool) in enumerate(_POOLS.items()):
            if name != "deep" or not _is_coarse(row.input):
                yield row_recipe(op, row, name, _average, pool, turn, False)
        yield row_recipe(op, row, "dynamic", _average, _POOLS["uneven"], 2, True)
    elif op is Op.MAX_POOL2D:
        for name, pool in _POOLS.items():
            yield row_recipe(op, row, name, _max_pool, pool, "any")
        styles = ["negative"] + (["nan", "ignore_nan"] if row.input.is_float else [])
        for style, name in product(styles, ("2x2", "uneven")):
            yield row_recipe(op, row, f"{name}_{style}", _max_pool, _POOLS[name], style)
    elif op is Op.MATMUL:
        sizes = {
            "deep": (1, 2, 1675, 3),
            "batched": (3, 5, 19, 7),
            "vector": (1, 1, 67, 35),
            "square": (2, 17, 17, 17),
            "outer": (1, 9, 1, 8),
            "dynamic": (2, 4, 6, 5),
        }
        for turn, name in enumerate(sizes):
            if name != "deep" or not _is_coarse(row.input):
                yield row_recipe(op, row, name, _matmul, sizes[name], turn, name)
    elif op in (Op.FFT2D, Op.RFFT2D):
        shapes = [(1, 1, 1), (2, 1, 64), (1, 16, 1), (3, 4, 8), (1, 32, 16)]
        for shape, inverse in product(shapes, (False, True) if op is Op.FFT2D else (False,)):
            variant = "x".join(map(str, shape)) + ("_inverse" if inverse else "")
            yield row_recipe(op, row, variant, transform, shape, inverse)
    elif OPERATORS[op].rule in (rules.reduction, rules.argmax):
        yield from _reduction_recipes(op, row)


def recipes() -> Iterator[Recipe]:
    for op, signature in OPERATORS.items():
        for row in signature.rows:
            yield from _row_recipes(op, row)
