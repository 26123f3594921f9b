"""A float tensor as a weighted sum of integer tensors, which are built only once it all fits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Layer, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.edit import NetworkEditor
from tosa_lower.armnn_graph.tensor_info import Array, Shape, data_type_of
from tosa_lower.transforms.groups.constants import compact

INT32 = TensorInfo((), DataType.SIGNED32)


class StaysFloatError(Exception):
    """Why a group has no integer form, as a clause."""


@dataclass
class Insertion:
    """Adds layers just before `layer`, with its origin."""

    editor: NetworkEditor
    layer: Layer

    def add(
        self, descriptor: Descriptor, *inputs: Tensor, like: TensorInfo | None = None
    ) -> Tensor:
        return self.editor.add(descriptor, *inputs, before=self.layer, like=like)

    def constant(self, data: Array, like: TensorInfo | None = None) -> Tensor:
        like = like or TensorInfo(data.shape, data_type_of(data))
        return self.editor.constant(np.asarray(data), like, before=self.layer)

    def floats(self, values: Array) -> Tensor:
        return self.constant(np.asarray(compact(values), np.float32))

    def with_scale(self, x: Tensor, scale: float) -> Tensor:
        """The same codes, which stand for other values."""
        info = TensorInfo(x.shape, x.info.dtype, scale, x.info.offset)
        return x if info == x.info else self.add(layers.Cast(), x, like=info)

    def widened(self, x: Tensor) -> Tensor:
        """Codes less their zero point, as int32."""
        wide = self.add(layers.Cast(), x, like=INT32)
        zero_point = np.asarray(x.info.offset, np.int32)
        return (
            self.add(layers.Subtraction(), wide, self.constant(zero_point)) if zero_point else wide
        )


Build = Callable[[Insertion], Tensor]
#: Takes a gain, an offset and a quantized type. If one quantized layer can round the term's
#: integers * gain + offset to that type, gives the function that adds it.
Finish = Callable[[Array, Array, TensorInfo], Build | None]


@dataclass(frozen=True)
class Summand:
    """`gain` times an integer tensor less its zero point, which is at most `bound` in size."""

    gain: Array
    bound: int
    build: Build
    #: The tensor's type, if it has 8 or 16 bits and one scale.
    codes: TensorInfo | None = None
    finish: Finish | None = None


@dataclass(frozen=True)
class WeightedSum:
    """The sum of the terms and `offset`. Gains and the offset broadcast to the tensor's shape."""

    terms: tuple[Summand, ...]
    offset: Array

    @classmethod
    def of(cls, *terms: Summand) -> "WeightedSum":
        return cls(terms, np.zeros(()))

    def __add__(self, other: "WeightedSum") -> "WeightedSum":
        return WeightedSum(self.terms + other.terms, compact(self.offset + other.offset))

    def times(self, factor: Array | float) -> "WeightedSum":
        terms = tuple(replace(term, gain=compact(term.gain * factor)) for term in self.terms)
        return WeightedSum(terms, compact(self.offset * factor))

    def plus(self, offset: Array | float) -> "WeightedSum":
        return WeightedSum(self.terms, compact(self.offset + offset))

    @property
    def only_codes(self) -> Summand | None:
        """Its one term, if it is nothing but codes times one number."""
        if len(self.terms) != 1 or self.offset.any():
            return None
        (term,) = self.terms
        return term if term.codes and term.gain.size == 1 else None


def codes_term(codes: Tensor) -> Summand:
    """The real values of a tensor with one scale."""
    info, (least, most) = codes.info, codes.info.dtype.limits
    bound = int(max(most - np.min(info.offset), np.max(info.offset) - least))
    return Summand(
        np.asarray(info.scale), bound, lambda _: codes, info if info.dtype.is_narrow else None
    )


def is_usable_scale(scale: Array | float) -> bool:
    """Whether these are positive, and normal numbers in float32."""
    limits = np.finfo(np.float32)
    return bool(np.all((scale >= float(limits.tiny)) & (scale <= float(limits.max))))


def along(values: Array, shape: Shape, axis: int) -> Array | None:
    """One value for each index of an axis of `shape`, unless they vary along another axis."""
    sizes = (1,) * (len(shape) - values.ndim) + values.shape
    if values.size not in (1, sizes[axis]):
        return None
    return np.broadcast_to(values.ravel(), shape[axis])
