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
    infos = [source.info(tensor) for tensor in source.inputs]
    ranges = [_range(source, tensor) for tensor in source.inputs]
    for turn in count():
        yield [
            _sample(rng, info, limits, turn % 4) for info, limits in zip(infos, ranges, strict=True)
        ]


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


def _range(source: Source, tensor: int) -> Array:
    """The least and greatest value to draw, judging by what reads the input."""
    dtype = source.info(tensor).dtype
    operators = [source.operators[index] for index in source.whole.operators]
    readers = [op for op in operators if tensor in op.inputs]
    if dtype.is_float:
        for op in readers:
            if op.type == "QUANTIZE" and (codes := source.info(op.outputs[0])).axis is None:
                return codes.dequantize(np.array(codes.dtype.limits))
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
