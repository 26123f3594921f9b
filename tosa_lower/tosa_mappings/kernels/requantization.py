"""Rounding int32 sums to the codes of a layer's output, in the ways that `Requantizing` names."""

import numpy as np

from tosa_lower.arithmetic import Requantizing
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import LimitError
from tosa_lower.rescale.search import Rounding, equivalent_scaling, step_positions
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.tables import lookup_indices

__all__ = ["product_scale", "requantize_sums"]

_SATURATING = 2.0**17  # any larger scale saturates every 8- or 16-bit result just the same
_MOST_THRESHOLDS = 1 << 22


def product_scale(b: Context, scale: float, other: Array) -> Array:
    """scale * other / the output's scale, in the precision that `b.arithmetic.requantize` has."""
    if not b.arithmetic.requantize.has_float32_scale:
        return np.asarray(scale * other / b.out.scale)
    ratio = np.float32(scale) * other.astype(np.float32) / np.float32(b.out.scale)
    return np.asarray(ratio, np.float64)


def requantize_sums(
    b: Context, sums: Value, scale: Array, bound: int, rounding: Requantizing
) -> Value:
    """`sums`, which lie in [-bound, bound), times `scale`, as the layer's result.

    `scale` is one number, or one for each index of the last axis.
    """
    if not rounding.has_float32_scale:
        return b.requantize(sums, scale, b.out, bound=bound)
    bound, zero_point = min(bound, 1 << 31), b.out.zero_point
    if rounding is Requantizing.FLOAT32_TIES_TO_EVEN and b.out.is_quantized:
        return _as_in_float32(b, sums, np.minimum(scale, _SATURATING), bound)
    return b.rescale(
        sums, scale, b.out.dtype, output_zp=zero_point, bound=bound, double_round=False
    )


def _as_in_float32(b: Context, sums: Value, scale: Array, bound: int) -> Value:
    """MlasRequantizeOutput in ONNX Runtime's quantize.cpp: rintf((float)sum * scale)."""
    scales, zero_point = scale.reshape(-1, 1), b.out.zero_point
    least, most = (limit - zero_point for limit in b.out.dtype.limits)

    def rounding(values: Array) -> Array:
        return np.asarray(np.rint(values.astype(np.float32) * scales.astype(np.float32)))

    if scaling := equivalent_scaling(rounding, scale, (least, most), bound):
        return b.rescale(
            sums, scaling, b.out.dtype, output_zp=zero_point, bound=bound, double_round=False
        )
    if not b.target.has("pro-fp"):
        return _by_thresholds(b, sums, rounding, scale, bound)
    steps = b.clamp(b.mul(b.cast(sums, DType.FP32), scale), least, most)
    return b.saturate(b.cast(steps, DType.INT32), b.out, bound=1 << 17)


def _by_thresholds(b: Context, sums: Value, rounding: Rounding, scale: Array, bound: int) -> Value:
    """An estimate that is right or one too low, raised where a sum passes the next threshold."""
    least, most = (limit - b.out.zero_point for limit in b.out.dtype.limits)
    count = most - least
    if scale.size * count > _MOST_THRESHOLDS:
        raise LimitError(f"{scale.size} channels of {b.out.dtype} are too many to round exactly")
    steps = np.arange(least + 1, most + 1)
    last_below = step_positions(rounding, scale.reshape(-1, 1), steps, bound) - 1
    last_below = np.maximum(last_below, DType.INT32.limits[0])
    reach = np.minimum(np.ceil(_SATURATING / np.maximum(scale, 2.0**-40)), bound - 1)
    near = b.minimum(b.maximum(sums, -reach.astype(np.int64)), reach.astype(np.int64))
    halves = b.rescale(near, 2 * scale, bound=int(reach.max()) + 1, double_round=False)
    index = b.clamp(b.sub(b.shift_right(halves, 1), least), 0, count - 1)
    row = b.add(index, np.arange(scale.size) * count) if scale.size > 1 else index
    passes = b.greater(sums, lookup_indices(b, row, last_below, DType.INT32))
    return b.saturate(b.add(index, b.select(passes, b.const(least + 1, DType.INT32), least)), b.out)
