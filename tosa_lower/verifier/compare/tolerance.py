"""How far a tensor may be from its expected value."""

from collections.abc import Iterator, Mapping
from copy import copy

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import gaps, is_float, magnitude, magnitudes
from tosa_lower.verifier.results import Difference
from tosa_lower.verifier.sources.base import OperatorTrait, Source

#: A float32 element may be off by this share of the magnitudes that it was computed from.
TOLERANCE = 1e-4
# For narrower floats, at least this many units in the last place.
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_NARROW_UNITS = 4
# A result that comes out near zero still has the rounding error of its operands, so the magnitude
# counts as no less than this share of theirs (for sums), or of one (for curves such as TANH).
_LEAST_SHARE = 0.01
_SPECTRAL_SHARE = 0.1  # of its largest element, for a Fourier transform
_CODES_SHARE = 0.1  # and for a sum of codes, whose terms cannot be disturbed to see what cancels
_TINY = float(np.finfo(np.float32).tiny)


def tie_clearance(info: TensorInfo) -> float:
    """In codes, a distance from a Quantize's tie that float32's rounding cannot bridge."""
    low, high = info.dtype.limits
    return (high - low) * 2.0**-21


class Judge:
    """Compares tensors of one model: integers exactly, and floats within `tolerance`.

    In each method, `right` has the tensor's right value, and any of its operator's operands.
    """

    def __init__(self, source: Source, tolerance: float) -> None:
        self._source, self.tolerance = source, tolerance
        #: By tensor, the codes by which a graph says that its layer may be off.
        self._steps: Mapping[int, int] = {}

    def allowing(self, steps: Mapping[int, int]) -> "Judge":
        """The same, but these integer tensors may be so many codes off."""
        judge = copy(self)
        judge._steps = steps
        return judge

    def compare(
        self, tensor: int, actual: Array, right: Mapping[int, Array], allowed: Array | None = None
    ) -> Difference:
        """`allowed` is the gap that each float may have. By default that is the `ceiling`."""
        expected = right[tensor]
        if np.array_equal(actual, expected):
            return Difference(expected.size, relative=0 if is_float(expected) else None)
        gap = gaps(actual, expected)
        if not is_float(expected):
            return Difference(
                gap.size, int(np.count_nonzero(gap > self._steps.get(tensor, 0))), int(gap.max())
            )
        size, largest = self._magnitude(tensor, right), float(gap.max())
        beyond = gap > (self.share(expected) * size if allowed is None else allowed)
        if allowed is not None and beyond.any():  # a huge element elsewhere would belittle them
            largest = float(gap[beyond].max())
            size = max(magnitude(expected[beyond]), magnitude(actual[beyond]), _TINY)
        return Difference(gap.size, int(np.count_nonzero(beyond)), largest, largest / size)

    def share(self, array: Array) -> float:
        """The tolerance for floats of this type."""
        return max(self.tolerance, _NARROW_UNITS * _EPSILONS.get(array.dtype.name, 0))

    def ceiling(self, tensor: int, right: Mapping[int, Array]) -> float:
        """The most that one layer may put any element off: a share of the largest magnitude."""
        return self.share(right[tensor]) * self._magnitude(tensor, right)

    def least_allowed(self, tensor: int, right: Mapping[int, Array]) -> Array:
        """The gap that each element may have on account of its own magnitude."""
        expected = right[tensor]
        sizes = np.maximum(magnitudes(expected), self._floor(tensor, right))
        return np.asarray(np.maximum(sizes * self.share(expected), _TINY), np.float32)

    def curve_floor(self, tensor: int) -> float:
        """An oracle may work out a narrow float's curve in that type, so it gets no discount."""
        if OperatorTrait.CURVE not in self._source.traits(tensor):
            return 0
        return 1 if self._source.info(tensor).dtype.numpy.name in _EPSILONS else _LEAST_SHARE

    def _floor(self, tensor: int, right: Mapping[int, Array]) -> Array | float:
        """The magnitude whose rounding error even an element near zero has."""
        source = self._source
        if OperatorTrait.SPECTRAL in source.traits(tensor):
            return _SPECTRAL_SHARE * magnitude(right[tensor])
        if self._sums_codes(tensor):
            return max(_CODES_SHARE * magnitude(right[tensor]), self.curve_floor(tensor))
        if OperatorTrait.INTERPOLATES not in source.traits(tensor):
            return self.curve_floor(tensor)
        # An oracle rounds the sample's position, which lets in a little of a neighbouring pixel.
        image = right.get(source.operators[source.producers[tensor]].inputs[0])
        if image is None or image.ndim != right[tensor].ndim:
            return magnitude(right[tensor])
        resized = np.flatnonzero(np.not_equal(image.shape, right[tensor].shape))
        return np.asarray(magnitudes(image).max(axis=tuple(resized), keepdims=True))

    def _sums_codes(self, tensor: int) -> bool:
        """Whether a sum is of dequantized codes, which may have been moved since."""
        source = self._source
        if OperatorTrait.SUMS not in source.traits(tensor):
            return False
        operand = source.operators[source.producers[tensor]].inputs[0]
        while OperatorTrait.MOVES in source.traits(operand):
            operand = source.operators[source.producers[operand]].inputs[0]
        return OperatorTrait.DEQUANTIZES in source.traits(operand)

    def _magnitude(self, tensor: int, right: Mapping[int, Array]) -> float:
        least, traits = 0.0, self._source.traits(tensor)
        if OperatorTrait.CURVE in traits:
            least = 1.0
        elif OperatorTrait.SUMS in traits:
            operands = self._operands(tensor, right)
            least = max((magnitude(x) for x in operands if is_float(x)), default=0)
        return max(magnitude(right[tensor]), _LEAST_SHARE * least, _TINY)

    def _operands(self, tensor: int, right: Mapping[int, Array]) -> Iterator[Array]:
        """An operand that was fused away, such as a padded one, counts as what it was made of."""
        source = self._source
        for operand in source.operands(source.producers[tensor]):
            while operand not in right and OperatorTrait.MOVES in source.traits(operand):
                operand = source.operators[source.producers[operand]].inputs[0]
            if operand in right:
                yield right[operand]
