"""SUM and MEAN of quantized tensors."""

from math import prod

from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.rescale import Scaling, scale32
from tosa_lower.rescale.scaling import MAX_SHIFT
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.operand import Operand


def sum_of_codes(b: Context, x: Operand, axes: Shape, *, mean: bool) -> Value:
    """reference/reduce.h, QuantizedMeanOrSum: the sum of x - zero point, rescaled once."""
    count = prod(x.shape[axis] for axis in axes)
    scaling = scale32(x.scale / b.out.scale)
    scaling = _divided(scaling, count) if mean else scaling
    total = b.reduce(b.tosa.reduce_sum, b.widen(x), axes)
    return b.requantize(total, scaling, b.out, bound=count << x.dtype.bits)


def _divided(scaling: Scaling, count: int) -> Scaling:
    """TFLite divides the multiplier, truncating, after it has been rounded."""
    multiplier, shift = int(scaling.multiplier), int(scaling.shift)
    bits = min(count.bit_length() - 1, 32, MAX_SHIFT - shift)
    return Scaling.of((multiplier << bits) // count, shift + bits)
