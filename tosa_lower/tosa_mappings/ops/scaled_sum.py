"""A weighted sum of integer tensors, in fixed point."""

import math

import numpy as np

from tosa_lower.arithmetic import Requantizing
from tosa_lower.armnn_graph import layers
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.registry import standard

_USUAL_HEADROOM = 19  # that of TFLite's ADD, whose sequence NPUs fuse
_LEAST_UNIT = 2.0**-28  # of a step; RESCALE's shift ends soon after
_MOST_STEPS = 2.0**28


@standard.maps(layers.ScaledSum)
def scaled_sum(b: Context, layer: layers.ScaledSum, *operands: Operand) -> Value:
    """A RESCALE of each term to one fine unit, ADDs, and a RESCALE that rounds once, ties up.

    The unit is the largest gain over 2**19, or coarser where the sum would pass 2**30 units. One
    term without a constant needs only the last RESCALE. With scales that are powers of two the sum
    is exact, and its ties go to even if `Arithmetic.requantize` has them so.
    """
    count = len(layer.bounds)
    terms, floats = operands[:count], [_elements(x) for x in operands[count:]]
    gains, constant, slopes = floats[:count], floats[count], floats[count + 1 :]
    if count == 1 and not (slopes or constant.any()) and _fits_rescale(terms[0], gains[0]):
        x = terms[0]
        return _rounded(b, x.value, gains[0].ravel(), x.zero_point, layer.bounds[0])
    sizes = (np.abs(gain) * bound for gain, bound in zip(gains, layer.bounds, strict=True))
    steepest = max([1.0, *(float(np.abs(slope).max()) for slope in slopes)])
    reach = max(float(sum(sizes, np.abs(constant)).max()) * steepest, _LEAST_UNIT)
    if not reach < _MOST_STEPS:
        raise UnsupportedError("its gains are too large for a sum in int32")
    largest = max(_LEAST_UNIT, *(float(np.abs(gain).max()) for gain in gains))
    room = math.log2(largest / max(reach * 2.0**-30, _LEAST_UNIT))
    headroom = min(_USUAL_HEADROOM, math.floor(room))
    unit, total = largest / 2.0**headroom, None
    for x, gain, bound in zip(terms, gains, layer.bounds, strict=True):
        if total is not None and (gain <= 0).all():
            total = b.sub(total, _in_units(b, x, -gain / unit, bound))
        else:
            term = _in_units(b, x, gain / unit, bound)
            total = term if total is None else b.add(total, term)
    assert total is not None
    if constant.any():
        total = b.add(total, np.rint(constant / unit).astype(np.int64))
    for slope in slopes:
        total = b.add(b.maximum(total, 0), _times(b, b.minimum(total, 0), slope))
    fraction, exponent = math.frexp(unit)
    to_even = b.arithmetic.requantize is Requantizing.FLOAT32_TIES_TO_EVEN
    if to_even and fraction == 0.5 and exponent <= 0:  # a tie above an even number is lowered
        total = b.add(total, b.sub(b.low_bits(b.shift_right(total, 1 - exponent), 1), 1))
    return _rounded(b, total, np.asarray(unit), 0, (1 << 31) - 1)


def _elements(x: Operand) -> Array:
    if x.data is None:
        raise UnsupportedError("its gains must be constants")
    return x.data.astype(np.float64)


def _fits_rescale(x: Operand, gain: Array) -> bool:
    """RESCALE has one scale, or one for each index of the last axis, and none is negative."""
    is_by_channel = gain.shape[-1:] == x.shape[-1:] == (gain.size,)
    return bool((gain >= 0).all()) and (gain.size == 1 or is_by_channel)


def _in_units(b: Context, x: Operand, gain: Array, bound: int) -> Value:
    if not _fits_rescale(x, gain):
        return _times(b, b.widen(x), gain)
    scale, zero_point = gain.ravel(), x.zero_point
    if gain.size > 1 and bound * gain.max() >= 2.0**29:  # past RESCALE's limit on its input
        return _times(b, b.widen(x), gain)
    return b.rescale(x.value, scale, input_zp=zero_point, bound=bound + 1, double_round=False)


def _times(b: Context, x: Value, factors: Array) -> Value:
    """An int32 times real factors, by MUL with as many binary places as they have room for."""
    places = min(30 - math.frexp(float(np.abs(factors).max()))[1], 62)
    return b.mul(x, np.rint(np.ldexp(factors, places)).astype(np.int64), places)


def _rounded(b: Context, x: Value, scale: Array, zero_point: int, bound: int) -> Value:
    if b.out.dtype not in (DType.INT8, DType.INT16):
        raise UnsupportedError("its result must have 8 or 16 bits")
    codes = b.rescale(
        x,
        scale,
        b.out.dtype,
        input_zp=zero_point,
        output_zp=b.out.zero_point,
        bound=bound + 1,
        double_round=False,
    )
    return b.broadcast_to(codes, b.out.shape)
