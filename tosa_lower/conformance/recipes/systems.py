"""Tests of the lowerings that change a tensor's type, and of five frameworks' arithmetic."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, TensorInfo, layers
from tosa_lower.conformance.recipes.layers import F16, F32, INT32, S8, S16, U8, Entry, one
from tosa_lower.conformance.recipes.sketch import IMAGE, Sketch

_QUANTIZED = (S8, U8, DataType.QSYMM_S8, S16)


def _per_axis(s: Sketch) -> TensorInfo:
    return TensorInfo((260, 7), DataType.QSYMM_S8, s.rng.uniform(0.01, 0.05, 7), axis=1)


def _quantize(s: Sketch, layer: Descriptor, to: DataType) -> None:
    x = s.x()
    s.add(layer, x, output=s.info(x.shape, 3, to))


def _quantize_ties(s: Sketch, layer: Descriptor, to: DataType) -> None:
    """A scale of 1/16 is exact, so the CAST meets every tie, and both saturation edges."""
    values = np.arange(-1200, 1200) / 64
    x = s.feed(values, TensorInfo(values.shape, s.dtype))
    s.add(layer, x, output=TensorInfo(x.shape, to, 1 / 16, 3))


def _quantize_per_axis(s: Sketch, layer: Descriptor) -> None:
    info = _per_axis(s)
    s.add(layer, s.x(info.shape), output=info)


def _dequantize(s: Sketch, layer: Descriptor, to: DataType, per_axis: bool) -> None:
    x = s.codes(_per_axis(s)) if per_axis else s.x()
    s.add(layer, x, output=TensorInfo(x.shape, to))


def _every_pair(s: Sketch, layer: Descriptor, second: DataType | None, scaled: bool) -> None:
    operands = []
    for axis, dtype in enumerate((s.dtype, second or s.dtype)):
        codes = np.expand_dims(np.arange(256) + dtype.limits[0], axis)
        info = s.info((256, 256), dtype=dtype) if scaled else TensorInfo((256, 256), dtype)
        operands.append(s.feed(codes, info))
    s.add(layer, *operands, size=6)


def _with_scalar(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.codes(TensorInfo(IMAGE, s.dtype)), s.codes(TensorInfo((1,), s.dtype)))


def _cast(s: Sketch, layer: Descriptor, to: DataType) -> None:
    s.add(layer, s.x(), output=TensorInfo(IMAGE, to))


def _scaled_sum(s: Sketch, layer: Descriptor) -> None:
    """Two terms, with one gain and with a gain for each channel; then a constant and a slope."""
    channels = IMAGE[-1:]
    floats = s.floats((), 0.3, 0.7), s.floats(channels), s.floats(channels, -9, 9), s.floats(())
    s.add(layer, s.x(), s.x(), *floats, output=s.info(IMAGE))


def _lookup(s: Sketch, layer: Descriptor) -> None:
    s.add(layer, s.x(), output=s.info(IMAGE))


def entries() -> Iterator[Entry]:
    quantize, dequantize = layers.Quantize(), layers.Dequantize()
    for to in _QUANTIZED:
        yield quantize, f"{to}_from", (F32, F16, *_QUANTIZED), partial(_quantize, to=to)
    for to in (S8, U8):
        yield quantize, f"ties_{to}_from", (F32, F16), partial(_quantize_ties, to=to)
    yield quantize, "per_axis_from", (F32, S8), _quantize_per_axis
    for to in (F32, F16):
        yield dequantize, f"{to}_from", _QUANTIZED, partial(_dequantize, to=to, per_axis=False)
        per_axis = partial(_dequantize, to=to, per_axis=True)
        yield dequantize, f"{to}_from_per_axis", (DataType.QSYMM_S8,), per_axis
    yield layers.Addition(), "pairs", (U8, S8), partial(_every_pair, second=None, scaled=True)
    for to, types in ((INT32, (F32, S8)), (F32, (F16, U8, INT32)), (DataType.BOOLEAN, (F32,))):
        yield layers.Cast(), f"{to}_from", types, partial(_cast, to=to)
    yield layers.ConvertFp16ToFp32(), "", (F16,), one
    yield layers.ConvertFp32ToFp16(), "", (F32,), one
    yield layers.Bitcast(S8), "", (INT32,), one
    yield layers.FakeQuantization(-3, 3.5), "", (F32,), one
    yield layers.Lookup((np.arange(256) * 37).astype(np.int8)), "", (S8,), _lookup
    yield layers.ScaledSum((255, 255), has_slope=True), "", (S8,), _scaled_sum
    tensorflow = layers.TensorFlowQuantizedAdd(x_range=(-3.1, 5.2), y_range=(0.5, 9.7))
    yield tensorflow, "pairs", (U8,), partial(_every_pair, second=None, scaled=False)
    yield tensorflow, "scalar", (U8,), _with_scalar
    ranges = {"calibrated": (-7.3, 7.3), "uncalibrated": None}
    for (name, calibrated), second in product(ranges.items(), (S8, U8)):
        mxnet = layers.MXNetQuantizedAdd(
            a_range=(-3.1, 3.1), b_range=(-5.9, 5.9), calibrated_range=calibrated
        )
        yield (
            mxnet,
            f"{name}_{second}_plus",
            (S8, U8),
            partial(_every_pair, second=second, scaled=False),
        )
