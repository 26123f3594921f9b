"""Seeded inputs that make a network's layers work."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.sources.base import OperatorTrait, Source

_PATCHES = 6
_NUMBERS = 100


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
        if (
            OperatorTrait.QUANTIZES in op.traits
            and tensor in op.inputs
            and source.info(tensor).dtype.is_float
        ):
            info = source.info(op.outputs[0])
            return info if info.is_quantized and info.dtype.is_narrow else None
    return None


def _near(rng: np.random.Generator, codes: Array, info: TensorInfo) -> Array:
    """Real values that quantize to `codes`, some from far past the ends of the range.

    They avoid ties, whose known difference would be reported first and hide any other.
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
    if dtype.is_float:
        return np.array([-1, 1])
    limits = [source.index_limit(index, tensor) for index in source.whole.operators]
    if rows := [limit for limit in limits if limit is not None]:
        return np.array([0, min(*rows, dtype.limits[1]) - 1])
    if dtype.is_narrow:
        return np.array(dtype.limits)
    traits = (source.operators[index].traits for index in source.whole.operators)
    must_be_small = not dtype.is_integer or any(
        OperatorTrait.NEEDS_SMALL_INTEGERS in t for t in traits
    )
    return np.array([0, 1] if must_be_small else [-_NUMBERS, _NUMBERS])
