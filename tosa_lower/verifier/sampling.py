"""Seeded inputs that make a network's layers work."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.importers.tflite.model import union
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.source import Source

_PATCHES = 6
_NUMBERS = 100
# Where one of these is, a wide integer may be an index, a count or an exponent.
_NEED_SMALL_INTEGERS = (
    *("GATHER", "LOOKUP", "SCATTER", "SLICE", "SEGMENT", "SPARSE", "SEQUENCE", "ONE_HOT"),
    *("WHILE", "POW", "SHIFT", "PROD"),
)


def sampled_inputs(source: Source, seed: int) -> Iterator[list[Array]]:
    """An endless stream. Noise alone leaves deep layers idle, so four styles take turns."""
    rng = np.random.default_rng(seed)
    infos = [quantized_as(source, tensor) or source.info(tensor) for tensor in source.inputs]
    ranges = [_range(source, *pair) for pair in zip(source.inputs, infos, strict=True)]
    for turn in count():
        arrays = []
        for tensor, info, limits in zip(source.inputs, infos, ranges, strict=True):
            array, dtype = _sample(rng, info, limits, turn % 4), source.info(tensor).dtype
            if dtype is not info.dtype:
                array = _near(rng, array, info).astype(dtype.numpy)
            arrays.append(array)
        yield arrays


def quantized_as(source: Source, tensor: int) -> TensorInfo | None:
    """The codes that a float input is turned into at once, if it is."""
    for op in (source.operators[index] for index in source.whole.operators):
        if op.type == "QUANTIZE" and tensor in op.inputs and source.info(tensor).dtype.is_float:
            info = source.info(op.outputs[0])
            return info if info.is_quantized and info.dtype.is_narrow else None
    return None


def _near(rng: np.random.Generator, codes: Array, info: TensorInfo) -> Array:
    """Real values that quantize to `codes`, some from far past the ends of the range.

    None is a tie: that known difference would stand in front of every other.
    """
    low, high = info.dtype.limits
    beyond = (codes == high).astype(int) - (codes == low)
    steps = rng.uniform(-0.45, 0.45, codes.shape) + beyond * rng.integers(
        0, high - low, codes.shape
    )
    return np.asarray(info.dequantize(codes) + steps * info.along_axis(info.scale))


def _sample(rng: np.random.Generator, info: TensorInfo, limits: Array, style: int) -> Array:
    """Patches; noise; quiet patches around zero; patches loud enough to saturate."""
    unit = rng.random(info.shape)
    if style != 1 and unit.size > _PATCHES**2:
        unit = 0.85 * _patches(rng, info.shape) + 0.15 * unit
    low, high = limits
    is_integer = not info.dtype.is_float
    values = low + unit * (high - low + is_integer)
    if info.dtype.is_float or info.is_quantized:
        zero = np.clip(np.mean(info.offset), low, high)
        values = zero + (values - zero) * (1, 1, 0.25, 1.5)[style]
    if is_integer:
        values = np.clip(np.floor(values), low, high)
    if is_integer and not info.dtype.is_narrow and low < 0:  # it may be a divisor
        values = np.where(values == 0, 1, values)
    return np.asarray(values).astype(info.dtype.numpy)


def _patches(rng: np.random.Generator, shape: Shape) -> Array:
    coarse = rng.random([min(size, _PATCHES) for size in shape])
    return np.asarray(coarse[np.ix_(*(np.arange(n) * min(n, _PATCHES) // n for n in shape))])


def _range(source: Source, tensor: int, info: TensorInfo) -> Array:
    """The least and greatest value to draw, judging by what reads the input."""
    dtype = info.dtype
    operators = [source.operators[index] for index in source.whole.operators]
    readers = [op for op in operators if tensor in op.inputs]
    if dtype.is_float:
        return np.array([-1, 1])
    rows = []
    for op in readers:
        if op.type == "GATHER" and op.inputs[1] == tensor:
            axis = union(op.table.BuiltinOptions(), "GatherOptions").Axis()
            rows.append(source.info(op.inputs[0]).shape[axis])
        elif op.type == "EMBEDDING_LOOKUP" and op.inputs[0] == tensor:
            rows.append(source.info(op.inputs[1]).shape[0])
    if rows:
        return np.array([0, min(*rows, dtype.limits[1]) - 1])
    if dtype.is_narrow:
        return np.array(dtype.limits)
    is_wary = any(word in op.type for op in operators for word in _NEED_SMALL_INTEGERS)
    return np.array([0, 1] if is_wary or not dtype.is_integer else [-_NUMBERS, _NUMBERS])
