"""The precision rule of the operators whose results are dot products."""

from math import ceil, prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tosa_lower.conformance.samples import float_format
from tosa_lower.conformance.tolerance.floats import Interval, around
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array, Shape

_CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
_TRANSFORMS = (Op.FFT2D, Op.RFFT2D)
OPS = (*_CONVOLUTIONS, *_TRANSFORMS, Op.MATMUL, Op.AVG_POOL2D, Op.REDUCE_SUM)


def kernel_of(operator: Operator) -> Shape:
    if "kernel" in operator.attributes:
        return tuple(operator.attributes["kernel"])
    shape = operator.inputs[1].shape
    return shape[:2] if operator.op is Op.DEPTHWISE_CONV2D else shape[1:-1]


def windows(operator: Operator, x: Array, fill: float) -> Array:
    """[batch, *output positions, channels, *taps], with `fill` where a tap meets no input."""
    attributes, kernel = operator.attributes, kernel_of(operator)
    stride, dilation = attributes["stride"], attributes.get("dilation", (1,) * len(kernel))
    pad = np.reshape(attributes.get("pad") or attributes["out_pad"], (-1, 2))
    if operator.op is Op.TRANSPOSE_CONV2D:  # a convolution, backwards, of the input spread out
        height, width = (np.array(x.shape[1:3]) - 1) * stride + 1
        spread = np.full((x.shape[0], height, width, x.shape[3]), fill, x.dtype)
        spread[:, :: stride[0], :: stride[1]] = x
        x, pad, stride, dilation = spread, pad + np.reshape(kernel, (2, 1)) - 1, (1, 1), (-1, -1)
    padded = np.pad(x, [(0, 0), *pad, (0, 0)], constant_values=fill)
    spans = [(size - 1) * abs(step) + 1 for size, step in zip(kernel, dilation, strict=True)]
    view = sliding_window_view(padded, spans, tuple(range(1, x.ndim - 1)))  # type: ignore[call-overload]
    steps = (1, *stride, 1, *dilation)
    return np.asarray(view[tuple(slice(None, None, step) for step in steps)])


def products(operator: Operator, x: Array, weight: Array, fill: float = 0) -> Array:
    """The sums of products, in the operands' own type, with no bias or zero point."""
    op = operator.op
    if op is Op.MATMUL:
        return np.asarray(x @ weight)
    if op is Op.REDUCE_SUM:
        return np.asarray(x.sum(operator.attributes["axis"], keepdims=True) * weight)
    view = windows(operator, x, fill)
    if op is Op.AVG_POOL2D:
        counts = windows(operator, np.ones_like(x), 0).sum((-2, -1))
        return np.asarray(view.sum((-2, -1)) / counts * weight)
    if op is Op.DEPTHWISE_CONV2D:
        return np.asarray(
            np.einsum("nyxchw,hwcm->nyxcm", view, weight).reshape(*view.shape[:3], -1)
        )
    return np.tensordot(view, np.moveaxis(weight, (-1, 0), (0, -1)), weight.ndim - 1)


def _roundings(operator: Operator) -> int:
    """How many errors of half a unit in the output's last place a result may gather."""
    op, x, dtype = operator.op, operator.inputs[0], operator.outputs[0].dtype
    accumulator = operator.attributes.get("acc_type", dtype)
    if op in _TRANSFORMS:
        return prod(x.shape[1:]) * len(operator.inputs)
    if op is Op.REDUCE_SUM:
        terms = x.shape[operator.attributes["axis"]]
        accumulator = DType.FP32 if dtype is DType.BF16 else dtype
    elif op is Op.MATMUL:
        terms = x.shape[2]
    else:
        terms = prod(kernel_of(operator))
        terms *= 1 if op in (Op.AVG_POOL2D, Op.DEPTHWISE_CONV2D) else x.shape[-1]
    spare_bits = float_format(accumulator)[0] - float_format(dtype)[0]
    return int(ceil(terms / 2 ** (spare_bits // 2)) + (op in _CONVOLUTIONS))


def _with_error(
    operator: Operator, exact: Array, size: Array, inherited: Array | float
) -> Interval:
    """`size` is the sum of the terms' magnitudes; `inherited` is the error in the operands."""
    dtype = operator.outputs[0].dtype
    fraction, least, greatest = float_format(dtype)
    error = 2 * _roundings(operator) * np.maximum(size * 2.0 ** (-1 - fraction), least)
    bound = np.where(size + error <= greatest, error + inherited, np.inf)
    return around(np.where(np.isfinite(bound), exact, 0), bound, bound, dtype)


def allowed(operator: Operator, operands: list[Interval]) -> list[Interval]:
    middles = [(low + high) / 2 for low, high in operands]
    radii = [(high - low) / 2 for low, high in operands]
    least = float_format(operator.inputs[0].dtype)[1]
    sizes = [np.maximum(np.maximum(-low, high), least) for low, high in operands]
    # Without local_bound, a fast algorithm may mix every input into every result.
    fill = 0 if operator.attributes.get("local_bound", True) else sizes[0].max()
    if operator.op in _TRANSFORMS:
        size = sum(np.maximum(part, fill).sum((1, 2), keepdims=True) for part in sizes)
        inherited = sum(part.sum((1, 2), keepdims=True) for part in radii)
        results = KERNELS[operator.op](operator, *middles)
        return [_with_error(operator, exact, np.asarray(size), inherited) for exact in results]
    if operator.op in (Op.AVG_POOL2D, Op.REDUCE_SUM):
        middles[1:], radii[1:], sizes[1:] = [np.ones(())], [np.zeros(())], [np.ones(())]
    exact = products(operator, middles[0], middles[1])
    size = products(operator, np.maximum(sizes[0], fill), sizes[1], fill)
    inherited = np.zeros(())
    if radii[0].any() or radii[1].any():
        inherited = products(operator, radii[0], sizes[1]) + products(operator, sizes[0], radii[1])
    if operator.op in _CONVOLUTIONS:
        exact, size, inherited = exact + middles[2], size + sizes[2], inherited + radii[2]
    return [_with_error(operator, exact, size, inherited)]


def compliance(operator: Operator) -> dict[str, Any]:
    """The same rule in the terms of Arm's `tosa_verify`, which also bounds the variance."""
    count = _roundings(operator)
    info = {"s": 0, "ksb": count, "abs_bound": 2 * count, "variance_error_bound": 1.6 * count}
    return {"mode": "DOT_PRODUCT", "dot_product_info": info}
