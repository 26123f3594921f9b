"""Convolutions, the matrix product and the Fourier transforms."""

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np
import numpy.fft  # NumPy would import it during a run, which an interrupt or a fork can cut short

from tosa_lower.reference_runner.ops.arithmetic import (
    Kernel,
    Product,
    centred,
    fitted,
    magnitude,
    widened,
)
from tosa_lower.reference_runner.ops.windows import AxisWindow, patches, windows_of
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array

# Patches are unrolled into matrix rows this many elements at a time, to bound the memory.
_PATCH_ELEMENTS = 1 << 18


def _correlate(
    x: Array,
    x_zp: Array,
    weight: Array,
    weight_zp: Array,
    windows: Sequence[AxisWindow],
    acc: DType,
) -> Array:
    """For each output position and channel, the sum over a window of input times weight."""
    channels = weight.shape[0]
    multiply = Product(x, x_zp, weight.reshape(channels, -1).T, weight_zp, acc)
    pixels = centred(x, x_zp, multiply.working_type)
    positions = (len(x), *(window.outputs for window in windows))
    if all(window.is_pointwise for window in windows):
        sums = multiply(pixels.reshape(-1, x.shape[-1])).astype(multiply.sum_type, copy=False)
    else:
        every_patch = patches(pixels, windows, 0)
        sums = np.empty((prod(positions), channels), multiply.sum_type)
        step = max(1, _PATCH_ELEMENTS // weight[0].size)
        for start in range(0, len(sums), step):
            rows = np.arange(start, min(start + step, len(sums)))
            unrolled = every_patch[np.unravel_index(rows, positions)].reshape(len(rows), -1)
            sums[start : start + step] = multiply(unrolled)
    return sums.reshape(*positions, channels)


def _biased(op: Operator, sums: Array, bias: Array) -> Array:
    dtype = op.outputs[0].dtype
    if dtype.is_float:
        sums += widened(bias)
        return sums
    low, high = dtype.limits
    least, greatest = int(sums.min()), int(sums.max())
    if low <= least + min(0, int(bias.min())) and greatest + max(0, int(bias.max())) <= high:
        return np.asarray(sums + bias)
    return fitted(fitted(sums, dtype, "the sum") + widened(bias), dtype, "the biased sum")


def convolve(
    op: Operator, x: Array, weight: Array, bias: Array, x_zp: Array, weight_zp: Array
) -> Array:
    windows = windows_of(op, weight.shape[1:-1])
    return _biased(op, _correlate(x, x_zp, weight, weight_zp, windows, op.outputs[0].dtype), bias)


def transpose_conv2d(
    op: Operator, x: Array, weight: Array, bias: Array, x_zp: Array, weight_zp: Array
) -> Array:
    """Every stride-th output uses every stride-th tap, so each phase is a plain convolution."""
    out = op.outputs[0]
    sums = np.zeros(out.shape, np.float32 if out.dtype.is_float else np.int64)
    rows, columns = (_phases(op, axis) for axis in (1, 2))
    for (y_outputs, y_taps, y_window), (x_outputs, x_taps, x_window) in product(rows, columns):
        sums[:, y_outputs, x_outputs] = _correlate(
            x, x_zp, weight[:, y_taps, x_taps], weight_zp, (y_window, x_window), out.dtype
        )
    return _biased(op, sums, bias)


def _phases(op: Operator, axis: int) -> list[tuple[slice, slice, AxisWindow]]:
    """The outputs, the taps (in reverse) and the window of each phase along one axis."""
    inputs, kernel, outputs = (v.shape[axis] for v in (*op.inputs[:2], op.outputs[0]))
    stride, pad = op.attributes["stride"][axis - 1], op.attributes["out_pad"][2 * axis - 2]
    phases = []
    for tap in range(min(stride, kernel)):
        lag, first = divmod(tap + pad, stride)
        if first < outputs:
            count, taps = len(range(first, outputs, stride)), len(range(tap, kernel, stride))
            window = AxisWindow(inputs, count, taps, stride=1, dilation=1, pad=lag + taps - 1)
            backwards = slice(tap + (taps - 1) * stride, None, -stride)
            phases.append((slice(first, None, stride), backwards, window))
    return phases


def depthwise_conv2d(
    op: Operator, x: Array, weight: Array, bias: Array, x_zp: Array, weight_zp: Array
) -> Array:
    out = op.outputs[0]
    height, width, _, multiplier = weight.shape
    bound = 0
    if out.dtype.is_integer:
        bound = magnitude(x, x_zp) * magnitude(weight, weight_zp) * height * width
    may_overflow = bound > 0 and bound > out.dtype.limits[1]
    working_type = np.float32 if out.dtype.is_float else np.int32 if bound < 1 << 31 else np.int64
    pixels = centred(x if multiplier == 1 else x.repeat(multiplier, axis=3), x_zp, working_type)
    weights = centred(weight, weight_zp, working_type).reshape(height, width, -1)
    sums: Array = np.zeros(out.shape, working_type)
    rows, columns = (window.taps() for window in windows_of(op, (height, width)))
    for (ky, out_y, in_y), (kx, out_x, in_x) in product(rows, columns):
        # Repeat the weights along a row, so that NumPy's inner loop covers a row and not one pixel.
        row = np.tile(weights[ky, kx], (out_x.stop - out_x.start, 1))
        sums[:, out_y, out_x] += pixels[:, in_y, in_x] * row
        if may_overflow:
            fitted(sums, out.dtype, "the sum")
    return _biased(op, sums, bias)


def matmul(op: Operator, a: Array, b: Array, a_zp: Array, b_zp: Array) -> Array:
    dtype = op.outputs[0].dtype
    multiply = Product(a, a_zp, b, b_zp, dtype)
    sums = multiply(centred(a, a_zp, multiply.working_type)).astype(multiply.sum_type, copy=False)
    return sums if dtype.is_float else fitted(sums, dtype, "the sum")


def fft2d(op: Operator, real: Array, imaginary: Array) -> tuple[Array, Array]:
    signal = real.astype(np.complex128)
    signal.imag = imaginary
    # TOSA's inverse transform does not divide by the size, as NumPy's does by default.
    result = (
        np.fft.ifft2(signal, norm="forward") if op.attributes["inverse"] else np.fft.fft2(signal)
    )
    return result.real, result.imag


def rfft2d(op: Operator, real: Array) -> tuple[Array, Array]:
    result = np.fft.rfft2(real.astype(np.float64))
    return result.real, result.imag


KERNELS: dict[Op, Kernel] = {
    Op.CONV2D: convolve,
    Op.CONV3D: convolve,
    Op.DEPTHWISE_CONV2D: depthwise_conv2d,
    Op.TRANSPOSE_CONV2D: transpose_conv2d,
    Op.MATMUL: matmul,
    Op.FFT2D: fft2d,
    Op.RFFT2D: rfft2d,
}
