"""A graph under construction, and the random choices that its steps are made of."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.random import Generator

from tosa_lower.conformance import samples
from tosa_lower.conformance.case import Draft
from tosa_lower.tosa_ir import DType, NanMode, Target, Value
from tosa_lower.tosa_ir.types import Array, Shape

T = TypeVar("T")

_SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8)
_TILE_SIZES = (16, 16, 32, 32, 64, 128, 256)


class Habits(NamedTuple):
    """How often one graph does each thing.

    Rare things must coincide for a compiler to fold, so each graph leans hard one way or another.
    """

    #: Of the tensors at which a run of operators starts.
    constant_starts: float = 0
    #: Of the other operands.
    constant_operands: float = 0.5
    #: Of constants: that all elements are equal.
    splats: float = 0.5
    #: Of splats and attributes: that they are 0, 1, -1, an identity permutation and the like.
    neutral: float = 0.3
    #: Of float tensors: that they hold infinities and NaNs.
    specials: float = 0.2

    @classmethod
    def drawn(cls, rng: Generator) -> Self:
        starts = rng.choice([0, 0.3, 1], p=[0.6, 0.15, 0.25])
        return cls(
            constant_starts=starts,
            constant_operands=max(starts, rng.choice([0.2, 0.6, 0.9])),
            splats=rng.choice([0.1, 0.6, 1]),
            neutral=rng.choice([0.05, 0.3, 0.7]),
            specials=rng.choice([0, 0.3, 1]),
        )


class Growth(Draft):
    """A builder that knows the elements of the tensors so far, so that a step can suit them."""

    target = Target()
    habits = Habits()
    #: The tensors that a step may use.
    known: dict[Value, Array]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[self.rng.integers(len(choices))]

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def goes_neutral(self) -> bool:
        """Whether to choose the setting with which an operator could be left out."""
        return self.chance(self.habits.neutral)

    def extent(self) -> int:
        """The size of an axis: mostly small, now and then at the edge of a tile."""
        if self.chance(0.08):
            return self.one_of(_TILE_SIZES) + self.integer(-1, 1)
        return self.one_of(_SMALL_SIZES)

    def axis(self, x: Value) -> int:
        return self.integer(0, x.rank - 1)

    def nan_mode(self, dtype: DType) -> NanMode:
        return self.one_of(list(NanMode)) if dtype.is_float else NanMode.PROPAGATE

    def zero_point(self, dtype: DType) -> int:
        return 0 if self.goes_neutral() else samples.zero_point(self.rng, dtype, self.integer(0, 3))

    def numbers(self, dtype: DType, shape: Shape, *, summed: bool = False) -> Array:
        """Random elements. Floats to be `summed` are moderate, so that their limits stay tight."""
        rng = self.rng
        specials = dtype.is_float and not summed and self.chance(self.habits.specials)
        if dtype.is_float and not specials and (summed or self.chance(0.7)):
            return samples.moderate(rng, dtype, shape, self.one_of([1, 4, 50]))
        numbers = np.array(samples.anything(rng, dtype, shape, specials))
        if dtype.is_integer and dtype.bits > 16 and (summed or self.chance(0.8)):
            numbers >>= self.integer(4, dtype.bits - 8)  # room for sums
        if not summed and self.chance(0.6 if specials else 0.1):  # whole windows of one value
            patch = self.one_of([np.nan, np.nan, np.inf, -np.inf] if specials else [*numbers.flat])
            numbers[rng.random(shape) < self.one_of([0.5, 0.9])] = patch
        return numbers

    def neutral_number(self, dtype: DType) -> float:
        if dtype is DType.BOOL:
            return self.integer(0, 1)
        others = (-0.0, 0.5) if dtype.is_float else dtype.limits
        return self.one_of([0, 0, 0, 1, 1, -1, 2, *others])

    def operand(self, dtype: DType, shape: Shape, *, summed: bool = False) -> Value:
        """A new constant or input."""
        return self._tensor(dtype, shape, summed, self.habits.constant_operands)

    def weights(self, dtype: DType, shape: Shape) -> Value:
        """As `operand`, for what networks nearly always have as a constant."""
        return self._tensor(dtype, shape, True, max(0.9, self.habits.constant_operands))

    def start(self, dtype: DType, shape: Shape, *, summed: bool = False) -> Value:
        """The tensor at which a run of operators starts."""
        value = self._tensor(dtype, shape, summed, self.habits.constant_starts)
        self.known[value] = self.arrays[-1] if value.data is None else value.data
        return value

    def holding(self, numbers: Array, dtype: DType) -> Value:
        """A constant or an input with these elements."""
        is_constant = self.chance(self.habits.constant_operands)
        return self.const(numbers, dtype) if is_constant else self.feed(numbers, dtype)

    def _tensor(self, dtype: DType, shape: Shape, summed: bool, constants: float) -> Value:
        numbers = self.numbers(dtype, shape, summed=summed)
        # Few backends can be handed an array of these two types.
        if dtype not in (DType.INT4, DType.INT48) and not self.chance(constants):
            return self.feed(numbers, dtype)
        if self.chance(self.habits.splats):
            is_neutral = self.goes_neutral() and not (summed and self.chance(0.5))
            number = self.neutral_number(dtype) if is_neutral else self.rng.choice(numbers.ravel())
            numbers = np.full(shape, number)
        return self.const(numbers, dtype)

    def broadcast_shape(self, x: Value) -> Shape:
        """One that broadcasts with that of `x`."""
        ones = self.one_of([0, 0, 0.5, 1])
        shape = [1 if self.chance(ones) else size for size in x.shape]
        return tuple(self.extent() if size == 1 and self.chance(0.05) else size for size in shape)

    def partner(self, x: Value, dtype: DType) -> Value:
        """A second operand: a new tensor, or an earlier one, which may be `x` itself."""
        earlier = [
            value
            for value in self.known
            if (value.dtype, value.rank) == (dtype, x.rank)
            and all(a == b or 1 in (a, b) for a, b in zip(value.shape, x.shape, strict=True))
        ]
        if earlier and self.chance(0.4 if len(earlier) > 1 else 0.1):
            return self.one_of(earlier)
        return self.operand(dtype, self.broadcast_shape(x))

    def factors(self, size: int, rank: int) -> Shape:
        """A shape of this rank with `size` elements."""
        shape, prime = [1] * rank, 2
        while size > 1 and rank:
            if size % prime:
                prime += 1
            else:
                shape[self.integer(0, rank - 1)] *= prime
                size //= prime
        return tuple(shape)
