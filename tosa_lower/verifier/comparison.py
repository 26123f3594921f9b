"""How far apart two arrays are, and how far they may be."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.source import Source

#: A float32 element may be off by this share of its tensor's largest magnitude.
TOLERANCE = 1e-4
# For narrower floats, at least this many units in the last place.
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_NARROW_UNITS = 4
# A result that comes out near zero still has the rounding error of its operands, so the magnitude
# counts as no less than this share of theirs (for sums), or of one (for these curves).
_LEAST_SHARE = 0.01
_SUMS = ("CONV", "FULLY_CONNECTED", "MATMUL", "SUM", "MEAN", "AVERAGE", "RNN", "LSTM", "SVDF")
_CURVES = ("LOGISTIC", "TANH", "ELU", "GELU", "HARD_SWISH", "SIN", "COS", "LOG", "LOG_SOFTMAX")


@dataclass(frozen=True)
class Difference:
    """Between a tensor and its right value, over one input or several."""

    elements: int = 0
    #: Integers that are not equal, or floats that are further apart than the tolerance.
    differing: int = 0
    #: The largest gap: in codes for integers, and infinite for a NaN on one side only.
    largest: float = 0
    #: For floats, the largest gap as a share of the tensor's magnitude.
    relative: float | None = None

    def __add__(self, other: "Difference") -> "Difference":
        shares = [side.relative for side in (self, other) if side.relative is not None]
        return Difference(
            self.elements + other.elements,
            self.differing + other.differing,
            max(self.largest, other.largest),
            max(shares, default=None),
        )

    def undefined(self) -> "Difference":
        """For a result that TOSA does not define: no element of it is right."""
        return Difference(self.elements, self.elements, np.inf, self.relative and np.inf)

    def __str__(self) -> str:
        if not self.largest:
            return "equal"
        if self.largest == np.inf:
            return f"{self.differing:,} of {self.elements:,} elements differ or are undefined"
        gap = f"{self.largest:,.0f}"
        if self.relative is not None:
            gap = f"{self.largest:.3g} ({self.relative:.1e} of the magnitude)"
        if not self.differing:
            return f"within {gap}"
        return f"{self.differing:,} of {self.elements:,} elements differ, by up to {gap}"


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "iub"


def gaps(actual: Array, expected: Array) -> Array:
    """The distance between each pair of elements. Two NaNs, or equal infinities, have none."""
    if not is_float(expected):
        wide = np.int32 if expected.itemsize <= 2 else np.int64
        return np.asarray(np.abs(actual.astype(wide) - expected))
    with np.errstate(invalid="ignore"):
        ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        return np.where(same, 0, np.nan_to_num(abs(ours - theirs), nan=np.inf, posinf=np.inf))


def magnitude(array: Array) -> float:
    values = np.abs(array.astype(np.float32, copy=False))
    return float(np.max(values, initial=0, where=np.isfinite(values)))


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
        least, index = 0.0, self._source.producers.get(tensor)
        if index is not None and self._source.operators[index].type in _CURVES:
            least = 1.0
        elif index is not None and any(w in self._source.operators[index].type for w in _SUMS):
            operands = [right[t] for t in self._source.operands(index) if t in right]
            least = max((magnitude(x) for x in operands if is_float(x)), default=0)
        return max(_LEAST_SHARE * least, float(np.finfo(np.float32).tiny))
