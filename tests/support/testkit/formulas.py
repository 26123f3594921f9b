"""Five frameworks' quantized arithmetic in plain NumPy. It shares no code with the mappings."""

import math
from pathlib import Path

import numpy as np
import pytest

f32 = np.float32
SHARED = Path(__file__).resolve().parents[4] / "shared"


def shared_file(name):
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder")
    return SHARED / name


def ties_away(x):
    x = np.asarray(x, float)
    return np.copysign(np.floor(np.abs(x)) + (np.abs(x) % 1 >= 0.5), x)


def saturated(x, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.asarray(x, float), limits.min, limits.max).astype(dtype)


def _times(value, scale):
    fraction, exponent = math.frexp(scale)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    high = ((value << max(exponent, 0)) * multiplier + 2**30) >> 31
    shift = max(-exponent, 0)
    return np.sign(high) * ((abs(high) + (1 << shift >> 1)) >> shift)


def rounded_twice(values, scale):
    """gemmlowp's product of integers and a real scale, or scales, without any overflow."""
    values = np.asarray(values).astype(object)
    if np.size(scale) == 1:
        return _times(values, float(np.ravel(scale)[0])).astype(float)
    values, scales = np.broadcast_arrays(values, scale)
    result = np.empty(values.shape)
    for each in np.unique(scale):
        result[scales == each] = _times(values[scales == each], each)
    return result


def uint8_add(a, b, scale_a, zero_a, scale_b, zero_b, scale, zero):
    """Samsung ONE's Add, which is TFLite's."""
    twice = 2 * max(scale_a, scale_b)
    x = rounded_twice((a.astype(int) - zero_a) << 20, scale_a / twice)
    y = rounded_twice((b.astype(int) - zero_b) << 20, scale_b / twice)
    return saturated(rounded_twice((x + y).astype(int), twice / (2**20 * scale)) + zero, np.uint8)


def tensorflow_add(x, y, x_range, y_range):
    reach = f32(
        2**14 * f32(max(abs(min(x_range[0], y_range[0])), abs(max(x_range[1], y_range[1]))))
    )
    gain = 2**32 / (float(2 * reach) * (2**32 / (2**32 - 1)))

    def converted(code, bounds):
        least, most = f32(bounds[0]), f32(bounds[1])
        step = float(most - least) * (256 / 255) / 256
        base = f32(ties_away(least / f32(step))) * f32(step)
        real = f32(float(base) + np.asarray(code, float) * step).astype(float)
        return ties_away(real * gain) - ties_away(-float(reach) * gain) - 2**31

    def extrapolated(code, bounds):
        return converted(0, bounds) + code * (converted(1, bounds) - converted(0, bounds))

    of_x = converted if x.size == 1 else extrapolated
    of_y = converted if y.size == 1 and x.size > 1 else extrapolated
    return np.asarray(of_x(x, x_range) + of_y(y, y_range)).astype(np.int32)


def mxnet_add(a, b, a_range, b_range, calibrated_range):
    """MXNet's sum, but with no operand lost when mixed types have no calibration."""
    levels = {"int8": f32(127.5), "uint8": f32(255.5)}
    sizes = [f32(max(map(abs, bounds))) for bounds in (a_range, b_range)]
    out = "int32" if calibrated_range is None else "uint8" if a.dtype == b.dtype == "u1" else "int8"
    terms = []
    for codes, size in zip((a, b), sizes, strict=True):
        level = levels[codes.dtype.name]
        if calibrated_range is None:
            gain = (size * f32(2**31)) / ((sizes[0] + sizes[1]) * level)
        else:
            gain = (levels[out] / f32(max(map(abs, calibrated_range)))) / (level / size)
        term = gain * codes.astype(f32)
        is_replaced = out == "int8" and codes.dtype == np.uint8
        terms.append(saturated(np.rint(term), np.int8).astype(f32) if is_replaced else term)
    return saturated(np.rint(terms[0] + terms[1]), out)
