"""Planning an int16 convolution of ones as the sum that it is, which needs no float64 products."""

from collections import Counter
from itertools import pairwise

from tosa_lower.reference_runner.compiled.folding import can_be_planned
from tosa_lower.reference_runner.compiled.program import constant
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Shape

_MOST_TERMS = 1 << 15  # so that a sum of int16s fits int32


def plan_as_reductions(planned: dict[Operator, Operator], uses: Counter[Value]) -> None:
    """Make each such convolution a CAST, and the RESCALE to int32 just after it a REDUCE_SUM."""
    for (first, convolution), (second, rescale) in pairwise(list(planned.items())):
        axis = _summed_axis(convolution)
        if axis is None or not _only_narrows(rescale, convolution.outputs[0]):
            continue
        # Both must be compiled, since neither then makes or reads the tensor between them.
        if uses[convolution.outputs[0]] == 1 and can_be_planned(first) and can_be_planned(second):
            image = convolution.inputs[0]
            wide = Value("", DType.INT32, image.shape)
            planned[first] = Operator(Op.CAST, [image], [wide])
            planned[second] = Operator(Op.REDUCE_SUM, [wide], rescale.outputs, {"axis": axis})
            uses[wide] = 1


def _summed_axis(op: Operator) -> int | None:
    if op.op is not Op.DEPTHWISE_CONV2D or op.inputs[0].dtype is not DType.INT16:
        return None
    image, weights, *offsets = op.inputs
    if not all(value.is_constant for value in op.inputs[1:]):
        return None
    is_plain = not any(op.attributes["pad"]) and not any(constant(x).any() for x in offsets)
    is_dense = all(step == 1 for name in ("stride", "dilation") for step in op.attributes[name])
    _, height, width, channels = image.shape
    axes: dict[Shape, int] = {(height, 1, channels, 1): 1, (1, width, channels, 1): 2}
    axis = axes.get(weights.shape)
    if axis and is_plain and is_dense and image.shape[axis] <= _MOST_TERMS:
        return axis if (constant(weights) == 1).all() else None
    return None


def _only_narrows(op: Operator, sums: Value) -> bool:
    if (
        op.op is not Op.RESCALE
        or op.inputs[0] is not sums
        or op.outputs[0].dtype is not DType.INT32
    ):
        return False
    if op.attributes["scale32"] or not all(value.is_constant for value in op.inputs[1:]):
        return False
    parameters = [constant(value).tolist() for value in op.inputs[1:]]
    return parameters == [[1 << 14], [14], [0], [0]]
