"""Arm NN's Quantize and Arm Compute Library's Dequantize on every code, and Cast."""

import numpy as np
import pytest

from testkit.formulas import f32, rounded_twice, saturated, ties_away
from testkit.layer_check import (
    BF16,
    BOOL,
    CODES,
    F16,
    F32,
    FLOATS,
    I32,
    I64,
    S8,
    S16,
    SYMM8,
    U8,
    check_exactly,
    every_code,
    given,
    network_of,
    types,
)
from tosa_lower import convert
from tosa_lower.armnn_graph import TensorInfo, layers
from tosa_lower.tosa_ir import Op

QUANTIZED = (*CODES, SYMM8, I32)
OFFSETS = {
    U8: [131, 0, 255],
    S8: [-7, 127, -128],
    SYMM8: [0] * 3,
    S16: [0, 0, 77],
    I32: [0, 0, -900],
}
destinations = pytest.mark.parametrize("into", QUANTIZED, ids=str)


def codes_of(dtype):
    """Every code; for int32, the ends, each side of each power of two, and a random spread."""
    if dtype is not I32:
        return every_code(dtype)
    powers, rng = 2 ** np.arange(32), np.random.default_rng(0)
    spread = rng.integers(-(2**31), 2**31, 2000) >> rng.integers(0, 31, 2000)
    edges = np.add.outer(np.append(powers, -powers), [-1, 0, 1]).ravel()
    return saturated(np.concatenate([edges, spread, np.arange(-600, 600)]), np.int32)


def floats_of(dtype, scale):
    """Every half-precision number; for float32, also the neighbours of ties. NaN has no result."""
    every = np.arange(65536, dtype=np.uint16).view((F16 if dtype is F16 else BF16).numpy)
    with np.errstate(all="ignore"):
        every = every[every == every].astype(dtype.numpy)
        if dtype is not F32:
            return every
        ties = f32((np.arange(-300, 300) + 0.5) * scale)
    return np.concatenate(
        [every[::7], ties, *(np.nextafter(ties, f32(to)) for to in (-np.inf, np.inf))]
    )


def arm_nn_quantize(x, info):
    """MUL, ADD and CAST in the input's type. The sum is formed with uint8's offset as it is."""
    with np.errstate(all="ignore"):
        inverse = (1 / f32(info.along_axis(info.scale))).astype(x.dtype)
        real = x * inverse + info.along_axis(info.offset).astype(x.dtype)
    return saturated(np.rint(real.astype(float)), info.dtype.numpy)


def from_offset(x):
    """Only an int32 code can be further from its offset than int32 holds."""
    return saturated(x.data.astype(int) - x.info.along_axis(x.info.offset), np.int32)


def requantized(x, info):
    ratio = x.info.along_axis(x.info.scale) / info.along_axis(info.scale)
    steps = rounded_twice(from_offset(x), ratio)
    return saturated(steps + info.along_axis(info.offset), info.dtype.numpy)


def dequantized(x, dtype):
    steps = f32(from_offset(x))
    with np.errstate(over="ignore"):
        return (f32(x.info.along_axis(x.info.scale)) * steps).astype(dtype.numpy)


@types(*FLOATS)
@destinations
@pytest.mark.parametrize(("scale", "which"), [(0.0473, 0), (0.25, 1), (3e-5, 2), (900.0, 0)])
def test_quantize_floats(dtype, into, scale, which):
    x = floats_of(dtype, scale)
    output = TensorInfo(x.shape, into, scale, OFFSETS[into][which])
    check_exactly(layers.Quantize(), arm_nn_quantize(x, output), given(x), output=output)


@types(F32, F16)
@destinations
@pytest.mark.parametrize("scale", [0.0473, 1e-30, 1e30])
def test_quantize_floats_as_litert(dtype, into, scale):
    x = floats_of(dtype, scale)
    output = TensorInfo(x.shape, into, scale, OFFSETS[into][0])
    with np.errstate(all="ignore"):
        expected = saturated(ties_away(f32(x) / f32(scale)) + output.offset, into.numpy)
    check_exactly(layers.Quantize(), expected, given(x), output=output, match="litert")


@types(S8, S16)
@pytest.mark.parametrize("scale", [1e-6, 1e-42, 1e9])
def test_a_scale_whose_inverse_float16_cannot_hold(dtype, scale):
    x = given([-np.inf, -6e4, -1e-6, 0, 2e-6, 6e4, np.inf], F16)
    output = TensorInfo(x.info.shape, dtype, scale)
    expected = saturated(np.rint(x.real / output.scale), dtype.numpy)
    check_exactly(layers.Quantize(), expected, x, output=output)


@types(F32, F16)
@destinations
@pytest.mark.parametrize("axis", [0, 1])
def test_quantize_floats_per_axis(dtype, into, axis):
    x = np.moveaxis(np.tile(floats_of(dtype, 0.125)[::5], (3, 1)), 0, axis)
    output = TensorInfo(x.shape, into, [0.125, 0.003, 17.0], OFFSETS[into], axis)
    check_exactly(layers.Quantize(), arm_nn_quantize(x, output), given(x), output=output)


def test_quantize_is_arm_nns_sequence():
    def operators(x):
        net = network_of(layers.Quantize(), x, output=TensorInfo((2,), S8, 0.1, 3))
        return [x.op for x in convert(net).graph.main.operators if x.op is not Op.CONST]

    assert operators(given([1, 2], F32)) == [Op.MUL, Op.ADD, Op.CAST]
    assert operators(given([1, 2], S8, 0.3, -9)) == [Op.RESCALE]


@types(*QUANTIZED)
@destinations
@pytest.mark.parametrize(
    ("ratio", "which"),
    [(0.25, 0), (0.3719, 1), (1.0, 2), (211.7, 0), (3e-7, 1), (1e-14, 0), (2e8, 2)],
)
def test_requantize(dtype, into, ratio, which):
    x = given(codes_of(dtype), dtype, 0.013 * ratio, OFFSETS[dtype][which])
    output = TensorInfo(x.info.shape, into, 0.013, OFFSETS[into][which - 1])
    check_exactly(layers.Quantize(), requantized(x, output), x, output=output)


@types(S16, I32)
@pytest.mark.parametrize("into", [S8, S16, I32], ids=str)
@pytest.mark.parametrize("ratio", [0.37, 1.0, 300.0])
def test_requantize_wide_types_with_offsets(dtype, into, ratio):
    x = given(codes_of(dtype), dtype, ratio, 1234)
    output = TensorInfo(x.info.shape, into, 1.0, -99)
    check_exactly(layers.Quantize(), requantized(x, output), x, output=output)


@types(*QUANTIZED)
@destinations
@pytest.mark.parametrize("axes", [(0, None), (None, 2), (0, 0), (2, 0)], ids=str)
def test_requantize_per_axis(dtype, into, axes):
    codes = codes_of(dtype)[:: 61 if dtype is S16 else 1]
    data = np.broadcast_to(codes[:, None], (3, len(codes), 3))

    def info(dtype, scales, axis):
        if axis is None:
            return TensorInfo(data.shape, dtype, scales[0], OFFSETS[dtype][0])
        return TensorInfo(data.shape, dtype, scales, 0 if dtype is I32 else OFFSETS[dtype], axis)

    x = given(data)._replace(info=info(dtype, [0.02, 1e-6, 7.0], axes[0]))
    output = info(into, [0.08, 0.0013, 3.0], axes[1])
    check_exactly(layers.Quantize(), requantized(x, output), x, output=output)


@types(*QUANTIZED)
@pytest.mark.parametrize("into", FLOATS, ids=str)
@pytest.mark.parametrize(("scale", "which"), [(0.0473, 0), (3e-7, 1), (700.0, 2), (1e37, 0)])
def test_dequantize(dtype, into, scale, which):
    x = given(codes_of(dtype), dtype, scale, OFFSETS[dtype][which])
    output = TensorInfo(x.info.shape, into)
    check_exactly(layers.Dequantize(), dequantized(x, into), x, output=output)


@types(SYMM8, U8, S16)
@pytest.mark.parametrize("into", [F32, F16], ids=str)
@pytest.mark.parametrize(("axis", "is_constant"), [(0, False), (1, False), (0, True)])
def test_dequantize_per_channel(dtype, into, axis, is_constant):
    data = np.moveaxis(np.tile(every_code(dtype), (3, 1)), 0, axis)
    x = given(data, dtype, [0.0473, 1e-5, 3.3], OFFSETS[dtype], axis)
    x, output = x._replace(is_constant=is_constant), TensorInfo(data.shape, into)
    check_exactly(layers.Dequantize(), dequantized(x, into), x, output=output)


def test_conversions_between_float_types():
    halves = floats_of(F16, 1)
    check_exactly(layers.ConvertFp16ToFp32(), f32(halves), given(halves))
    singles = floats_of(F32, 2.0**-24)
    with np.errstate(over="ignore"):
        check_exactly(layers.ConvertFp32ToFp16(), singles.astype(np.float16), given(singles))


@types(*FLOATS, *CODES, I32, I64, BOOL)
@pytest.mark.parametrize("into", [*FLOATS, *CODES, I32, I64, BOOL], ids=str)
def test_cast(dtype, into):
    values = np.array([0, 1, -1, 2.75, -2.75, 0.5, 127, 128, -129, 256, 40000, -40000])
    x = given((values if dtype.is_float else values.astype(int)).astype(dtype.numpy), dtype)
    if dtype.is_float and into.is_integer:
        expected = saturated(np.trunc(x.real), into.numpy)
    else:
        expected = x.real.astype(into.numpy)
    check_exactly(layers.Cast(), expected, x, output=TensorInfo(values.shape, into))
