"""How far a tensor may be from its expected value."""

from collections.abc import Iterator, Mapping

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float, magnitude
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import OperatorTrait, Source

#: A float32 element may be off by this share of its tensor's largest magnitude.
TOLERANCE = 1e-4
# For narrower floats, at least this many units in the last place.
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_NARROW_UNITS = 4
# A result that comes out near zero still has the rounding error of its operands, so the magnitude
# counts as no less than this share of theirs (for sums), or of one (for curves such as TANH).
_LEAST_SHARE = 0.01


class Judge:
    """Compares tensors of one model: integers exactly, and floats within `tolerance`."""

    def __init__(self, source: Source, tolerance: float) -> None:
        self._source, self.tolerance = source, tolerance

    def compare(self, tensor: int, actual: Array, right: Mapping[int, Array]) -> Difference:
        """`right` has the tensor's right value, and any of its operator's operands."""
        expected = right[tensor]
        if np.array_equal(actual, expected):
            return Difference(expected.size, relative=0 if is_float(expected) else None)
        gap = gaps(actual, expected)
        if not is_float(expected):
            return Difference(gap.size, int(np.count_nonzero(gap)), int(gap.max()))
        size = max(magnitude(expected), self._least_magnitude(tensor, right))
        share = max(self.tolerance, _NARROW_UNITS * _EPSILONS.get(expected.dtype.name, 0))
        beyond = int(np.count_nonzero(gap > share * size))
        return Difference(gap.size, beyond, float(gap.max()), float(gap.max()) / size)

    def _least_magnitude(self, tensor: int, right: Mapping[int, Array]) -> float:
        least, traits = 0.0, self._source.traits(tensor)
        if OperatorTrait.CURVE in traits:
            least = 1.0
        elif OperatorTrait.SUMS in traits:
            operands = self._operands(tensor, right)
            least = max((magnitude(x) for x in operands if is_float(x)), default=0)
        return max(_LEAST_SHARE * least, float(np.finfo(np.float32).tiny))

    def _operands(self, tensor: int, right: Mapping[int, Array]) -> Iterator[Array]:
        """An operand that was fused away, such as a padded one, counts as what it was made of."""
        source = self._source
        for operand in source.operands(source.producers[tensor]):
            while operand not in right and OperatorTrait.MOVES in source.traits(operand):
                operand = source.operators[source.producers[operand]].inputs[0]
            if operand in right:
                yield right[operand]
