"""The normalizations."""

from functools import reduce
from math import prod

from tosa_lower.armnn_graph import layers
from tosa_lower.errors import LimitError
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels import fixed_point
from tosa_lower.tosa_mappings.kernels.quantization import lower_in_float
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops import float_functions
from tosa_lower.tosa_mappings.ops.reduction import MOST_STEPS
from tosa_lower.tosa_mappings.ops.softmax import has_output
from tosa_lower.tosa_mappings.registry import standard


def _axes(layout: layers.DataLayout, rank: int) -> tuple[int, range]:
    """The channel axis, and the spatial axes."""
    return (1, range(2, rank)) if layout.channels_first else (rank - 1, range(1, rank - 1))


@standard.maps(layers.L2Normalization)
def l2_normalization(b: Context, layer: layers.L2Normalization, x: Operand) -> Value:
    """reference/integer_ops/l2normalization.h: M(x, 128 / sqrt(sum(x * x))).

    The inverse root is in fixed point, and uint8 follows reference/l2normalization.h. Codes that
    neither kernel takes go through float32.
    """
    axis, _ = _axes(layer.data_layout, x.rank)
    if x.dtype is DType.FP32:
        total = b.tosa.reduce_sum(b.mul(x.value, x.value), axis)
        return b.mul(x.value, b.tosa.rsqrt(b.maximum(total, layer.eps)))
    fits_kernel = x.dtype is b.out.dtype is DType.INT8 and has_output(b, 1 / 128, 0)
    # TFLite's integer kernel has no eps, which changes nothing while it is below one step squared.
    if not (fits_kernel and layer.eps <= max(x.scale**2, layers.L2Normalization.eps)):
        return lower_in_float(b, layer, x)
    values = b.widen(x)
    multiplier, shift = fixed_point.inverse_sqrt(b, b.tosa.reduce_sum(b.mul(values, values), axis))
    if x.is_unsigned:
        values = b.mul(values, 128)
    else:  # the int8 kernel takes the output's scale out of the shift, where it can
        values = b.shift_left(values, b.maximum(b.sub(7, shift), 0))
        shift = b.maximum(b.sub(shift, 7), 0)
    scaled = fixed_point.round_shift(b, fixed_point.high_multiply(b, values, multiplier), shift)
    return b.saturate(scaled, b.out, bound=1 << 16)


@standard.maps(layers.Normalization)
def normalization(b: Context, layer: layers.Normalization, x: Operand) -> Value:
    """x * (k + alpha * sum(x * x)) ** -beta in float32, the sum being one of shifted slices.

    This is LocalResponseNormalization in reference/reference_ops.h, which has no integer form.
    """
    if x.dtype is not DType.FP32:
        return lower_in_float(b, layer, x)
    channels, spatial = _axes(layer.data_layout, x.rank)
    total = b.mul(x.value, x.value)
    for axis in [channels] if layer.channel_type is layers.NormalizationChannel.ACROSS else spatial:
        length = x.shape[axis]
        radius = min(layer.norm_size // 2, length - 1)
        if 2 * radius > MOST_STEPS:
            raise LimitError(f"a window of {layer.norm_size} is past the limit of {MOST_STEPS}")
        padded = b.pad_axis(total, axis, radius, radius)
        total = reduce(
            b.add, (b.slice_axis(padded, axis, i, length) for i in range(2 * radius + 1))
        )
    base = b.add(b.mul(total, layer.alpha), layer.k)
    if layer.k > 0 and layer.alpha >= 0:
        return b.mul(x.value, b.tosa.exp(b.mul(b.tosa.log(base), -layer.beta)))
    return b.mul(x.value, float_functions.power(b, base, b.const(-layer.beta, x.dtype)))


@standard.maps(layers.BatchNormalization)
def batch_normalization(
    b: Context, layer: layers.BatchNormalization, x: Operand, *statistics: Operand
) -> Value:
    """(x - mean) * gamma / sqrt(variance + eps) + beta, in float32 whatever the types."""
    if any(operand.dtype is not DType.FP32 for operand in (x, *statistics)):
        return lower_in_float(b, layer, x, *statistics)
    axis, _ = _axes(layer.data_layout, x.rank)
    shape = [size if i == axis else 1 for i, size in enumerate(x.shape)]
    mean, variance, beta, gamma = (b.reshape(operand.value, shape) for operand in statistics)
    gain = b.mul(gamma, b.tosa.rsqrt(b.add(variance, layer.eps)))
    return b.add(b.mul(b.sub(x.value, mean), gain), beta)


@standard.maps(layers.InstanceNormalization)
def instance_normalization(b: Context, layer: layers.InstanceNormalization, x: Operand) -> Value:
    """(x - mean) * gamma / sqrt(variance + eps) + beta over each plane, in float32."""
    if x.dtype is not DType.FP32:
        return lower_in_float(b, layer, x)
    _, spatial = _axes(layer.data_layout, x.rank)

    def mean(values: Value) -> Value:
        count = prod(x.shape[axis] for axis in spatial)
        return b.mul(b.reduce(b.tosa.reduce_sum, values, spatial), 1 / count)

    centred = b.sub(x.value, mean(x.value))
    gain = b.mul(b.tosa.rsqrt(b.add(mean(b.mul(centred, centred)), layer.eps)), layer.gamma)
    return b.add(b.mul(centred, gain), layer.beta)
