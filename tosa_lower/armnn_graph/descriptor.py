"""What every layer type has in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, Flag, StrEnum, auto
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array, DataType, Shape, TensorInfo
from tosa_lower.errors import InvalidNetworkError

T = TypeVar("T")


class Choice(StrEnum):
    """An option of a layer. A member may also be given by name: "BoundedReLu" or "bounded_relu"."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        for member in cls:
            if member.name.replace("_", "") == str(value).replace("_", "").upper():
                return member
        raise InvalidNetworkError(f"{value!r} is no {cls.__name__}; choose from {', '.join(cls)}")


class Trait(Flag):
    """What a layer says of itself, so that checks and transforms need no list of layer types.

    ELEMENTWISE: an output element depends only on the input elements at its place, after
    broadcasting. Such a layer is indifferent to layout.
    MOVES_DATA: each output element is an input element, or a fixed value.
    ROUNDS: floats become whole numbers, so the last bit of its input matters.
    CARRIES_AXIS: per-axis scales can pass through it.
    KEEPS_SCALE: the output must have the first input's scale and offset.
    RECONCILES_SCALES: inputs with other scales are requantized.
    TAKES_SCALES: it computes on real values where 8- or 16-bit inputs have scales.
    HAS_WEIGHTS: it sums products of its input and weights, as a convolution does.
    """

    NONE = 0
    ELEMENTWISE = auto()
    MOVES_DATA = auto()
    ROUNDS = auto()
    CARRIES_AXIS = auto()
    KEEPS_SCALE = auto()
    RECONCILES_SCALES = auto()
    TAKES_SCALES = auto()
    HAS_WEIGHTS = auto()


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def parameters(cls: type[T]) -> type[T]:
    """`dataclass(frozen=True)` for a Descriptor, which already compares, hashes and prints itself.

    Compiling those methods for each of our layer types was a fifth of start-up.
    """
    return dataclass(frozen=True, eq=False, repr=False)(cls)


@parameters
class Descriptor:
    """A layer's type and parameters. Subclass it as a frozen dataclass, and define `infer`."""

    #: How far `output=` may depart from the inferred type: not at all, from one integer or float
    #: type to another, or freely. With "any" it must be given; with "optional" it need not be.
    output_type: ClassVar[Literal["same", "integer", "float", "optional", "any"]] = "same"

    #: What is true of the layer, such as `Trait.ELEMENTWISE | Trait.TAKES_SCALES`.
    traits: ClassVar[Trait] = Trait.NONE

    #: The positions of the inputs that hold indices, not data.
    index_inputs: ClassVar[tuple[int, ...]] = ()

    #: The positions of the inputs that are in `data_layout`, if TOSA has the layer only with the
    #: channels last.
    image_inputs: ClassVar[tuple[int, ...]] = ()

    #: `infer(self, *inputs: TensorInfo)` checks the inputs and describes the output. It leaves the
    #: scale out where only the caller can know it.
    infer: ClassVar[Callable[..., Any]]

    def __post_init__(self) -> None:
        for parameter in fields(self):
            name, kind, value = parameter.name, parameter.type, getattr(self, parameter.name)
            if isinstance(kind, type) and issubclass(kind, Enum):
                object.__setattr__(self, name, kind(value))
            elif isinstance(value, list | tuple):
                object.__setattr__(self, name, _frozen(value))

    def __repr__(self) -> str:
        given = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.init)
        return f"{type(self).__name__}({', '.join(given)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        values = (getattr(self, parameter.name) for parameter in fields(self))
        return type(self), *(id(v) if isinstance(v, np.ndarray) else v for v in values)

    def evaluate(self, *arrays: Array) -> Array | None:
        """The result on plain (not quantized) arrays, if the layer can fold constants."""
        return None

    def permuted(self, order: Shape, shape: Shape) -> "Descriptor | None":
        """The layer that does the same work on `numpy.transpose(x, order)`, or None.

        `shape` is that of x, the first input. Every input and result of that rank is transposed
        alike, and a result of lower rank must come out unchanged.
        """
        return self if Trait.ELEMENTWISE in self.traits else None


class MultiOutputDescriptor(Descriptor):
    """A layer whose `infer` gives a sequence, so that `Network.add` returns a tuple."""


class Movement(Descriptor):
    """A layer that only moves elements, so that `evaluate` is right for quantized codes too."""

    traits = Trait.MOVES_DATA | Trait.KEEPS_SCALE


@parameters
class StandIn(MultiOutputDescriptor):
    """The place of a source operator that no layer expresses. Lowering reports `reason`.

    An empty reason marks an operator that could not be read only because an earlier one could not.
    """

    reason: str
    outputs: tuple[TensorInfo, ...]

    def infer(self, *inputs: TensorInfo) -> Sequence[TensorInfo]:
        return self.outputs


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if type(value) in (list, tuple) else value


def reordered(by_axis: Sequence[T], order: Shape) -> tuple[T, ...]:
    """One value for each axis, once the axes are in this order."""
    return tuple(by_axis[axis] for axis in order)


def moved_axis(axis: int, order: Shape) -> int:
    """Where an axis is once the axes are in this order."""
    return order.index(axis % len(order))


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidNetworkError(problem)


def require_rank(info: TensorInfo, rank: int, role: str = "the input") -> None:
    if info.rank != rank:
        raise InvalidNetworkError(f"{role} must have rank {rank}, but is {info}")


def require_same_type(*infos: TensorInfo) -> None:
    if len({info.dtype.numpy for info in infos}) > 1:
        raise InvalidNetworkError(f"the inputs differ in type: {', '.join(map(str, infos))}")


def require_number(info: TensorInfo) -> None:
    require(info.dtype is not DataType.BOOLEAN, "the input must be numeric, not BOOLEAN")


def require_real(info: TensorInfo) -> None:
    """Require floats, or codes with a scale."""
    if not (info.dtype.is_float or (info.dtype.is_narrow and info.is_quantized)):
        raise InvalidNetworkError(f"the input must be float or have a scale, but is {info}")


def require_indices(info: TensorInfo) -> None:
    require(info.dtype.is_integer, f"indices must be integers, not {info.dtype}")


def broadcast(*infos: TensorInfo) -> Shape:
    """The shape that NumPy's broadcasting gives."""
    if all(info.shape == infos[0].shape for info in infos):
        return infos[0].shape
    try:
        return np.broadcast_shapes(*(info.shape for info in infos))
    except ValueError:
        shapes = " and ".join(str(list(info.shape)) for info in infos)
        raise InvalidNetworkError(f"the shapes {shapes} do not broadcast") from None
