"""Weights and biases that a compiler may prune, compress, narrow or fold into one another."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft, Recipe, drafted, row_recipe
from tosa_lower.tosa_ir import DType, Op, Value
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

_CHANNELS = 6
# By how many bits each channel's bias is narrower than the widest.
_NARROWING = np.array([0, 0, 0, 1, 7, 15])
_WEIGHTS = ("zero", "zero_point", "one", "identity", "pruned", "sparse", "repeated", "symmetric")
_BIASES = ("zero", "zero_but_last", "splat", "negative", "negative_splat", "widest")


def _weights(d: Draft, dtype: DType, shape: Shape, style: str, zero_point: int) -> Array:
    """[outputs, *kernel, inputs]."""
    weights = samples.moderate(d.rng, dtype, shape)
    if style in ("zero", "zero_point", "one"):
        return np.full(shape, {"zero": 0, "zero_point": zero_point, "one": 1}[style])
    if style == "identity":
        weights[:] = 0
        centre = tuple(size // 2 for size in shape[1:-1])
        weights[(slice(None), *centre)] = np.eye(shape[0], shape[-1]) if shape[-1] > 1 else 1
    elif style == "pruned":  # an output, an input, and the kernel's first row
        weights[1] = weights[..., 2:3] = 0
        weights[:, 0] = 0
    elif style == "sparse":
        weights[d.rng.random(shape) < 0.85] = 0
    elif style == "repeated":
        weights[1:] = weights[0]
        weights.flat[-1] = 3
    elif style == "symmetric":
        weights[:, -1] = weights[:, 0]
    return weights


def _bias(d: Draft, dtype: DType, style: str) -> Array:
    if dtype.is_float:
        biases = samples.moderate(d.rng, dtype, (_CHANNELS,))
    elif style == "widest":  # with room left for the sums
        biases = d.rng.choice([-1, 1], _CHANNELS) * (
            dtype.limits[1] - d.rng.integers(1 << 29, 1 << 30, _CHANNELS)
        )
        biases >>= _NARROWING
    else:
        biases = d.rng.integers(1, 1 << 14, _CHANNELS)
    if style.startswith("negative"):
        biases = -np.abs(biases)
    if style.endswith("splat"):
        biases[:] = biases[0]
    if style.startswith("zero"):
        biases[: -1 if style == "zero_but_last" else None] = 0
    return biases


def _convolution(d: Draft, op: Op, row: Row, weight_style: str, bias_style: str) -> Value:
    dtype, dimensions = row.weight or row.input, 3 if op is Op.CONV3D else 2
    input_zp = samples.zero_point(d.rng, row.input, 3)
    weight_zp = samples.zero_point(d.rng, dtype, 2 if weight_style in ("identity", "any") else 3)
    shape = (_CHANNELS, *[3] * dimensions, 1 if op is Op.DEPTHWISE_CONV2D else _CHANNELS)
    weights = _weights(d, dtype, shape, weight_style, weight_zp)
    if op is Op.DEPTHWISE_CONV2D:
        weights = np.moveaxis(weights, 0, 2)
    x = samples.moderate(d.rng, row.input, (1, *[4] * dimensions, _CHANNELS))
    attributes: dict[str, Any] = {} if op is Op.TRANSPOSE_CONV2D else {"pad": (1, 1) * dimensions}
    operands = (
        d.feed(x, row.input),
        d.const(weights, dtype),
        d.const(_bias(d, row.output, bias_style), row.output),
    )
    result: Value = d.apply(op, *operands, input_zp=input_zp, weight_zp=weight_zp, **attributes)
    return result


def _widest_rescaled(d: Draft, op: Op, row: Row) -> Value:
    """The whole of a wide sum must reach the RESCALE that it is fused with."""
    sums = _convolution(d, op, row, "any", "widest")
    shifts = sums.dtype.bits - row.input.bits + 15 - _NARROWING
    return d.rescale(sums, row.input, [23456] * _CHANNELS, shifts, scale32=False)


def _matmul(d: Draft, op: Op, row: Row, style: str) -> list[Value]:
    """With the constant on each side."""
    x_zp, weight_zp = (samples.zero_point(d.rng, row.input, 3) for _ in range(2))
    shape = (1, _CHANNELS, _CHANNELS)
    weights = _weights(d, row.input, (_CHANNELS, 3, _CHANNELS), style, weight_zp)[:, 1]
    x = d.feed(samples.moderate(d.rng, row.input, shape), row.input)
    constant = d.const(weights.reshape(shape), row.input)
    return [
        d.matmul(x, constant, a_zp=x_zp, b_zp=weight_zp),
        d.matmul(constant, x, a_zp=weight_zp, b_zp=x_zp),
        d.matmul(x, constant),
    ]


def recipes() -> Iterator[Recipe]:
    for op in (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D, Op.CONV3D, Op.MATMUL):
        rows = [r for r in OPERATORS[op].rows if r.input.is_integer or r.input is DType.FP32]
        for row, style in product(rows, _WEIGHTS):
            if row is rows[0] or (op in (Op.CONV2D, Op.MATMUL) and style != "zero_point"):
                arguments = (_matmul, style) if op is Op.MATMUL else (_convolution, style, "any")
                yield row_recipe(op, row, f"{style}_weights", *arguments, kind="compiler")
        for row, style in product(rows, _BIASES if op is not Op.MATMUL else ()):
            if row.weight is not DType.INT4 and (row.input.is_integer or op is Op.CONV2D):
                yield row_recipe(
                    op, row, f"{style}_bias", _convolution, "any", style, kind="compiler"
                )
        for row in (rows[0], rows[2]) if op is not Op.MATMUL else ():
            variant = f"{row.input}_widest_bias"
            yield drafted("compiler", f"{op.name}_RESCALE", variant, _widest_rescaled, op, row)
