"""What is known of integers that are computed at run time, such as that (k + 2) - k is 2."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from tosa_lower.armnn_graph import DataType, Layer, Tensor, layers
from tosa_lower.armnn_graph.descriptor import Movement, require, require_indices
from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.importers.tflite.operator import Operator
from tosa_lower.importers.tflite.ops.indexing import element

_MOST_ENTRIES = 64  # two for each axis, as in a padding
_MOST_LAYERS = 64  # how far back a computation is followed
_GREATEST = DataType.SIGNED32.limits[1]
_WIDE = (DataType.SIGNED32, DataType.SIGNED64)


@dataclass(frozen=True)
class Affine:
    """`constant`, plus multiples of elements of tensors, each given by its flat position."""

    constant: int = 0
    terms: dict[tuple[Tensor, int], int] = field(default_factory=dict)

    @property
    def known(self) -> int | None:
        """The value, if it is the same in every run."""
        return None if self.terms else self.constant

    def __add__(self, other: "Affine") -> "Affine":
        terms = dict(self.terms)
        for unknown, factor in other.terms.items():
            terms[unknown] = terms.get(unknown, 0) + factor
        return Affine(self.constant + other.constant, {u: f for u, f in terms.items() if f})

    def __mul__(self, times: int) -> "Affine":
        terms = {unknown: factor * times for unknown, factor in self.terms.items() if times}
        return Affine(self.constant * times, terms)

    def __sub__(self, other: "Affine") -> "Affine":
        return self + other * -1

    def computed(self, op: Operator) -> Tensor:
        """The value, as one int32 element."""

        def number(value: int) -> Tensor:
            least, most = DataType.SIGNED32.limits
            return op.constant([min(max(value, least), most)])

        parts = []
        for (tensor, position), factor in self.terms.items():
            part = element(op, op.reshaped(tensor, (tensor.info.size,)), position)
            if factor != 1:
                part = op.layer(layers.Multiplication(), part, number(factor))
            parts.append(part)
        if self.constant or not parts:
            parts.append(number(self.constant))
        return reduce(lambda x, y: op.layer(layers.Addition(), x, y), parts)


def entries(x: Tensor) -> list[Affine]:
    """Each element of a small integer tensor, in terms of what it is computed from."""
    require_indices(x.info)
    require(x.info.size <= _MOST_ENTRIES, f"{x.info} has too many entries for sizes or positions")
    return list(_entries(x, {}, 0).flat)


def _entries(x: Tensor, seen: dict[Tensor, Array], depth: int) -> Array:
    if x not in seen:
        found: Array | None = None
        if x.data is not None:
            found = np.array([Affine(number) for number in x.data.ravel().tolist()], object)
        elif x.producer and depth < _MOST_LAYERS:
            found = _through(x.producer, seen, depth + 1)
        if found is None:
            found = np.array([Affine(0, {(x, i): 1}) for i in range(x.info.size)], object)
        seen[x] = np.asarray(found, object).reshape(x.shape)
    return seen[x]


def _through(layer: Layer, seen: dict[Tensor, Array], depth: int) -> Array | None:
    """The entries of a layer's result, if it only moves, adds or scales its operands' entries."""
    descriptor, tensors = layer.descriptor, (*layer.inputs, *layer.outputs)
    if not all(t.info.dtype in _WIDE and t.info.size <= _MOST_ENTRIES for t in tensors):
        return None

    def operands() -> list[Array]:
        return [_entries(tensor, seen, depth) for tensor in layer.inputs]

    match descriptor, [tensor.data for tensor in layer.inputs]:
        case layers.Cast(), _:
            return operands()[0]
        case layers.Gather(), [_, indices]:
            return None if indices is None else descriptor.evaluate(operands()[0], indices)
        case layers.ElementwiseBinary(operation="add" | "sub") | Movement(), _:
            return descriptor.evaluate(*operands())
        case layers.ElementwiseBinary(operation="mul"), [None, np.ndarray() as factors]:
            return np.asarray(operands()[0] * factors.astype(object))
        case layers.ElementwiseBinary(operation="mul"), [np.ndarray() as factors, None]:
            return np.asarray(operands()[1] * factors.astype(object))
        case layers.ElementwiseBinary(operation="minimum"), [None, np.ndarray() as bound]:
            is_unbounded = bound.min(initial=_GREATEST) >= _GREATEST
            if is_unbounded and layer.inputs[0].shape == layer.outputs[0].shape:
                return operands()[0]
        case layers.ElementwiseUnary(operation="neg"), _:
            return np.asarray(operands()[0] * -1)
    return None
