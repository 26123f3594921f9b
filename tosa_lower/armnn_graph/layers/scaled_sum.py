"""A weighted sum of integer tensors that is rounded once."""

from tosa_lower.armnn_graph.descriptor import Descriptor, Trait, broadcast, parameters, require
from tosa_lower.armnn_graph.tensor_info import DataType, TensorInfo


@parameters
class ScaledSum(Descriptor):
    """t = sum((x - x's offset) * gain) + constant, rounded, plus the offset of `output=`.

    The inputs are the integer tensors x, a FLOAT32 gain for each, and the FLOAT32 constant. With
    `has_slope` one more follows, which multiplies a negative t. All broadcast, and all the floats
    must be constants. Scales are ignored. `bounds` has the greatest |x - x's offset| of each x.
    """

    bounds: tuple[int, ...]
    has_slope: bool = False
    output_type = "any"
    traits = Trait.ELEMENTWISE

    def infer(self, *inputs: TensorInfo) -> TensorInfo:
        count = len(self.bounds)
        expected = 2 * count + 1 + self.has_slope
        require(count and len(inputs) == expected, f"{count} bounds need {expected} inputs")
        require(all(x.dtype.is_integer for x in inputs[:count]), "the terms must be integers")
        are_floats = all(x.dtype is DataType.FLOAT32 for x in inputs[count:])
        require(are_floats, "the gains, the constant and the slope must be FLOAT32")
        return TensorInfo(broadcast(*inputs), DataType.QASYMM_S8)
