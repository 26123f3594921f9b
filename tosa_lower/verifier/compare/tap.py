"""A tap: the place in a TOSA graph where a tensor of the source can be read or replaced."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.provenance import LayoutStep
from tosa_lower.tosa_ir import Builder, Value
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.tosa_mappings.boundary import to_signed, to_unsigned
from tosa_lower.verifier.arrays import at_boundary, from_boundary


@dataclass(frozen=True, eq=False)
class Tap:
    """`value` has the elements of the source's `tensor` after `steps`, in any shape."""

    tensor: int
    info: TensorInfo
    value: Value
    #: Inside a graph, uint8 codes are held 128 lower. At its boundary they keep their bytes.
    is_shifted: bool = False
    steps: tuple[LayoutStep, ...] = ()
    #: An earlier, equal operator has the same value as its result.
    is_shared: bool = False

    @property
    def held_shape(self) -> Shape:
        """The tensor's shape after the steps."""
        return shapes_along(self.info.shape, self.steps)[-1]

    @property
    def is_transposed(self) -> bool:
        return bool(self._transposes)

    def to_source(self, array: Array) -> Array:
        """The source's array, from the graph's."""
        array = np.asarray(array)
        for _, permutation, after in reversed(self._transposes):
            array = array.reshape(after).transpose(np.argsort(permutation))
        array = np.asarray(array.reshape(self.info.shape), order="C")
        array = from_boundary(array, self.info.dtype.numpy)
        return _top_bit_flipped(array) if self.is_shifted else array

    def to_graph(self, array: Array) -> Array:
        """The graph's array, from the source's."""
        array = at_boundary(_top_bit_flipped(array) if self.is_shifted else array)
        for before, permutation, _ in self._transposes:
            array = np.ascontiguousarray(array.reshape(before).transpose(permutation))
        return array.reshape(self.value.shape)

    def build_to_source(self, b: Builder, value: Value) -> Value:
        """`to_source` as TOSA operators."""
        for _, permutation, after in reversed(self._transposes):
            value = b.transpose(_reshaped(b, value, after), np.argsort(permutation).tolist())
        value = _reshaped(b, value, self.info.shape)
        return to_unsigned(b, value, None) if self.is_shifted else value

    def build_to_graph(self, b: Builder, value: Value) -> Value:
        """`to_graph` as TOSA operators."""
        value = to_signed(b, value) if self.is_shifted else value
        for before, permutation, _ in self._transposes:
            value = b.transpose(_reshaped(b, value, before), permutation)
        return _reshaped(b, value, self.value.shape)

    @property
    def _transposes(self) -> list[tuple[Shape, Shape, Shape]]:
        """Each permutation, between the shapes before and after it. Only these move elements."""
        shapes = shapes_along(self.info.shape, self.steps)
        return [
            (shapes[position], step.numbers, shapes[position + 1])
            for position, step in enumerate(self.steps)
            if step.kind == "transposed" and step.numbers
        ]


def shapes_along(shape: Shape, steps: Sequence[LayoutStep]) -> list[Shape]:
    """A shape, and what each step makes of it. The list is empty if a step does not fit."""
    shapes = [shape]
    for kind, numbers in steps:
        if kind == "reshaped" and prod(numbers) == prod(shape):
            shapes.append(numbers)
        elif kind == "transposed" and sorted(numbers) == list(range(len(shapes[-1]))):
            shapes.append(tuple(shapes[-1][axis] for axis in numbers))
        else:
            return []
    return shapes


def _top_bit_flipped(unsigned: Array) -> Array:
    return np.asarray(unsigned ^ (1 << (8 * unsigned.itemsize - 1)))


def _reshaped(b: Builder, value: Value, shape: Shape) -> Value:
    return value if value.shape == shape else b.reshape(value, shape)
