"""Operators with random attributes and constants, which can follow one another in any order.

Each takes an image and gives one. Values keep to a customary size, so that two in a row neither
overflow nor saturate: int8 its whole range, int32 about 2^15, and floats about 2.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft
from tosa_lower.conformance.rounding import pick_scale
from tosa_lower.tosa_ir import DType, Op, ResizeMode, RoundingMode, Value
from tosa_lower.tosa_ir.types import Array, Shape

INT8, INT32, FP32 = DType.INT8, DType.INT32, DType.FP32


class Link(NamedTuple):
    op: Op
    input: DType
    output: DType
    draft: Callable[[Draft, "Link", Value], Value]

    def __call__(self, d: Draft, x: Value) -> Value:
        return self.draft(d, self, x)


def customary(d: Draft, dtype: DType, shape: Shape) -> Array:
    return samples.moderate(d.rng, DType.INT16 if dtype is INT32 else dtype, shape)


def _zero_point(d: Draft, dtype: DType) -> int:
    """One of few, so that neighbours agree about as often as they differ."""
    return int(d.rng.choice([0, -19, -19, 33])) if dtype is INT8 else 0


def _axis(d: Draft) -> int:
    return int(d.rng.choice([0, 1, 2, 3], p=[0.1, 0.25, 0.25, 0.4]))


def _moved(d: Draft, link: Link, x: Value) -> Value:
    if link.op is Op.TRANSPOSE:
        usual = (0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3)
        return d.transpose(x, [*usual, d.rng.permutation(4).tolist()][d.rng.integers(4)])
    if link.op is Op.RESHAPE:
        batch, rows, columns, channels = x.shape
        shapes = (
            (1, batch * rows, columns, channels),
            (batch, rows, 1, columns * channels),
            (rows, columns, channels, batch),
        )
        return d.reshape(x, shapes[d.rng.integers(3)])
    if link.op is Op.SLICE:
        size = np.maximum(x.shape - d.rng.integers(0, 3, 4), 1)
        return d.slice(x, d.rng.integers(0, x.shape - size + 1).tolist(), size.tolist())
    if link.op is Op.PAD:
        padding = d.rng.integers(0, 3, (4, 2)) * [[0], [1], [1], [d.rng.random() < 0.3]]
        return d.pad(x, padding.tolist(), _zero_point(d, INT8))
    if link.op is Op.TILE:
        return d.tile(x, (1 + (np.arange(4) == _axis(d))).tolist())
    if link.op is Op.CONCAT:
        parts = [x, d.feed(customary(d, x.dtype, x.shape), x.dtype)]
        return d.concat(parts[:: d.rng.choice([1, -1])], _axis(d))
    result: Value = d.apply(link.op, x, _axis(d))
    return result


def _with_constant(d: Draft, link: Link, x: Value) -> Value:
    """A scalar, a vector along any axis or a whole tensor, on either side."""
    op, attributes = link.op, dict[str, Any]()
    shape = (
        tuple(np.where(np.arange(4) == _axis(d), x.shape, 1).tolist())
        if d.rng.random() < 0.6
        else (1,) * 4
    )
    shape = x.shape if d.rng.random() < 0.15 else shape
    numbers, order = customary(d, x.dtype, shape), d.rng.choice([1, 1, -1])
    if op is Op.ARITHMETIC_RIGHT_SHIFT:
        numbers, order, attributes = d.rng.integers(1, 4, shape), 1, {"round": d.rng.random() < 0.7}
    elif op is Op.INTDIV:
        numbers, order = d.rng.choice([-4, -3, 2, 4, 7], shape), 1
    elif op is Op.MUL and x.dtype is INT32:
        shift = int(d.rng.choice([0, 2, 5]))
        numbers, attributes = d.rng.integers(-3 << shift, 3 << shift, shape) | 1, {"shift": shift}
    result: Value = d.apply(op, *[x, d.const(numbers, x.dtype)][::order], **attributes)
    return result


def _unary(d: Draft, link: Link, x: Value) -> Value:
    if link.op is Op.CLAMP:
        low, high = np.sort(np.abs(customary(d, x.dtype, (2,)))) * [-1, 0.99]
        low = _zero_point(d, x.dtype) if d.rng.random() < 0.4 else low
        low, high = sorted([low, high if x.dtype.is_float else int(high)])
        return d.clamp(x, low, high)
    if link.op is Op.TABLE:
        return d.table(x, samples.table(d.rng, x.dtype))
    if link.op is Op.NEGATE:
        return d.negate(x, input_zp=_zero_point(d, x.dtype), output_zp=_zero_point(d, x.dtype))
    return d.cast(x, link.output) if link.op is Op.CAST else d.abs(x)


def _rescale(d: Draft, link: Link, x: Value) -> Value:
    shift = 31 + {INT8: 0, INT32: 8}[link.input] - {INT8: 0, INT32: 8}[link.output]
    scales = [
        pick_scale(d.rng, shift + int(d.rng.integers(-1, 2)), 31, int(d.rng.choice([0, 3])), (0, 0))
        for _ in range(x.shape[-1] if d.rng.random() < 0.5 else 1)
    ]
    return d.rescale(
        x,
        link.output,
        *zip(*scales, strict=True),
        input_zp=_zero_point(d, link.input),
        output_zp=_zero_point(d, link.output),
        rounding_mode=RoundingMode.SINGLE_ROUND,
    )


def _window(d: Draft, link: Link, x: Value) -> Value:
    op, sizes, channels = link.op, np.array(x.shape[1:3]), x.shape[3]
    kernel = np.minimum(d.rng.integers(1, 4, 2) if d.rng.random() < 0.75 else 1, sizes)
    pad = d.rng.integers(0, kernel.repeat(2)) * (d.rng.random() < 0.8)
    travel = sizes + pad.reshape(2, 2).sum(axis=1) - kernel
    stride = np.where(travel % 2 == 0, d.rng.integers(1, 3, 2), 1)
    attributes: dict[str, Any] = {"pad": pad.tolist(), "stride": stride.tolist()}
    if op is not Op.MAX_POOL2D:
        attributes["input_zp"] = _zero_point(d, x.dtype)
    if op is Op.AVG_POOL2D:
        attributes["output_zp"] = _zero_point(d, x.dtype)
    if op in _POOLS:
        pooled: Value = d.apply(op, x, kernel=kernel.tolist(), **attributes)
        return pooled
    shape = (*kernel, channels, 1) if op is Op.DEPTHWISE_CONV2D else (channels, *kernel, channels)
    weights = d.const(customary(d, x.dtype, shape), x.dtype)
    wide = FP32 if x.dtype is FP32 else INT32
    bias = d.const(customary(d, wide, (channels,)), wide)
    sums: Value = d.apply(op, x, weights, bias, **attributes)
    return _rescale(d, link._replace(input=INT32), sums) if link.output is INT8 else sums


def _resize(d: Draft, link: Link, x: Value) -> Value:
    scale = [(2, 1, 1, 1), (1, 1, 2, 1), (1, 1, 3, 1)][d.rng.integers(3)]
    return d.resize(x, scale=scale, mode=ResizeMode.NEAREST)


def _links(dtype: DType, draft: Callable[[Draft, Link, Value], Value], *ops: Op) -> list[Link]:
    return [Link(op, dtype, dtype, draft) for op in ops]


MOVES = Op.TRANSPOSE, Op.PAD, Op.SLICE, Op.CONCAT, Op.RESHAPE, Op.REVERSE, Op.TILE
_CONVOLUTIONS = Op.CONV2D, Op.DEPTHWISE_CONV2D
_POOLS = Op.MAX_POOL2D, Op.AVG_POOL2D
LINKS = [
    *_links(INT8, _moved, *MOVES, Op.REDUCE_MAX),
    *_links(INT8, _unary, Op.CLAMP, Op.TABLE, Op.NEGATE),
    *_links(INT8, _rescale, Op.RESCALE),
    *_links(INT8, _window, *_POOLS),
    *_links(INT8, _resize, Op.RESIZE),
    *(Link(op, INT8, INT32, _window) for op in _CONVOLUTIONS),
    Link(Op.RESCALE, INT8, INT32, _rescale),
    Link(Op.CAST, INT8, INT32, _unary),
    *_links(INT32, _moved, Op.TRANSPOSE, Op.PAD, Op.REDUCE_SUM),
    *_links(
        INT32,
        _with_constant,
        Op.ADD,
        Op.SUB,
        Op.MUL,
        Op.INTDIV,
        Op.MAXIMUM,
        Op.ARITHMETIC_RIGHT_SHIFT,
    ),
    *_links(INT32, _unary, Op.ABS, Op.NEGATE),
    Link(Op.RESCALE, INT32, INT8, _rescale),
    Link(Op.CAST, INT32, INT8, _unary),
    *_links(FP32, _moved, Op.TRANSPOSE, Op.PAD, Op.REDUCE_SUM),
    *_links(FP32, _with_constant, Op.ADD, Op.SUB, Op.MUL),
    *_links(FP32, _unary, Op.CLAMP),
    *_links(FP32, _window, *_CONVOLUTIONS, *_POOLS),
]
#: A convolution with its RESCALE, which a backend runs as one step.
REQUANTIZED = Link(Op.CONV2D, INT8, INT8, _window)
