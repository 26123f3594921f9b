"""Layers that make, reshape, join and cut tensors."""

from dataclasses import replace
from enum import auto
from math import prod

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Movement,
    MultiOutputDescriptor,
    Trait,
    broadcast,
    moved_axis,
    parameters,
    reordered,
    require,
    require_same_type,
)
from tosa_lower.armnn_graph.layers.windows import Padding
from tosa_lower.armnn_graph.tensor_info import (
    Array,
    DataType,
    TensorInfo,
    resolve_axis,
)
from tosa_lower.armnn_graph.tensor_info import Shape as Dimensions  # Shape is a layer here


@parameters
class Fill(Descriptor):
    """A tensor of the real number `value`, as FLOAT32 or in the type of `output=`."""

    shape: Dimensions
    value: float
    output_type = "optional"

    def infer(self) -> TensorInfo:
        return TensorInfo(self.shape, DataType.FLOAT32)


class Shape(Descriptor):
    """The input's dimensions."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo((x.rank,), DataType.SIGNED32)


class Rank(Descriptor):
    """The input's number of dimensions."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo((), DataType.SIGNED32)


@parameters
class Reshape(Movement):
    """The same elements in another shape, in which one dimension may be -1."""

    shape: Dimensions
    traits = Trait.MOVES_DATA | Trait.CARRIES_AXIS  # the output may have another scale

    def infer(self, x: TensorInfo) -> TensorInfo:
        known = prod(n for n in self.shape if n != -1)
        shape = [x.size // (known or 1) if n == -1 else n for n in self.shape]
        require(
            self.shape.count(-1) <= 1 and prod(shape) == x.size,
            f"{list(x.shape)} cannot be reshaped to {list(self.shape)}",
        )
        if x.axis is None:
            return x.with_shape(shape)
        for axis, size in enumerate(shape):
            if size == x.shape[x.axis] and prod(shape[:axis]) == prod(x.shape[: x.axis]):
                return x.with_shape(shape, axis)
        return TensorInfo(shape, x.dtype)  # no axis holds the scales now

    def evaluate(self, *arrays: Array) -> Array | None:
        return arrays[0].reshape(self.shape) if arrays[0].size else None

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor | None:
        only_relabels = self.shape == shape
        return Reshape(reordered(shape, order)) if only_relabels else None


@parameters
class Transpose(Movement):
    """Output axis i is input axis `mappings[i]`, as in NumPy."""

    mappings: Dimensions
    traits = Trait.MOVES_DATA | Trait.KEEPS_SCALE | Trait.CARRIES_AXIS

    @property
    def sources(self) -> Dimensions:
        """The input axis that each output axis comes from."""
        return self.mappings

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(
            sorted(self.mappings) == list(range(x.rank)),
            f"{list(self.mappings)} is no order of the axes of {x}",
        )
        axis = None if x.axis is None else self.sources.index(x.axis)
        return x.with_shape([x.shape[i] for i in self.sources], axis)

    def evaluate(self, *arrays: Array) -> Array:
        return arrays[0].transpose(self.sources)


class Permute(Transpose):
    """Input axis i becomes output axis `mappings[i]`: the inverse of Transpose."""

    @property
    def sources(self) -> Dimensions:
        return tuple(self.mappings.index(i) for i in range(len(self.mappings)))


@parameters
class Concat(Movement):
    """Tensors joined along `axis`. Inputs are requantized to the output's scale."""

    axis: int = 0
    traits = Trait.MOVES_DATA | Trait.RECONCILES_SCALES

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        require_same_type(first, *others)
        axis = resolve_axis(self.axis, first.rank)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for x in others:
            require(
                x.rank == first.rank and (x.shape[:axis], x.shape[axis + 1 :]) == (before, after),
                f"{first} and {x} cannot be joined along axis {axis}",
            )
        return first.with_shape((*before, sum(x.shape[axis] for x in (first, *others)), *after))

    def evaluate(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return Concat(moved_axis(self.axis, order))


@parameters
class Stack(Movement):
    """Tensors of one shape joined along a new `axis`."""

    axis: int = 0
    traits = Trait.MOVES_DATA | Trait.RECONCILES_SCALES

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        require_same_type(first, *others)
        require(all(x.shape == first.shape for x in others), "the inputs differ in shape")
        axis = resolve_axis(self.axis, first.rank + 1)
        return first.with_shape((*first.shape[:axis], 1 + len(others), *first.shape[axis:]))

    def evaluate(self, *arrays: Array) -> Array:
        return np.stack(arrays, self.axis)


@parameters
class Splitter(MultiOutputDescriptor):
    """A tensor cut along `axis` into parts of the given `sizes`, or into that many equal parts."""

    sizes: Dimensions | int
    axis: int = 0
    traits = Trait.MOVES_DATA | Trait.KEEPS_SCALE

    def infer(self, x: TensorInfo) -> list[TensorInfo]:
        axis = resolve_axis(self.axis, x.rank)
        length, sizes = x.shape[axis], self.sizes
        if isinstance(sizes, int):
            require(0 < sizes <= length, f"{length} elements make no {sizes} equal parts")
            sizes = (length // sizes,) * sizes
        require(sum(sizes) == length, f"axis {axis} of {x} cannot be split by {self.sizes}")
        return [x.with_shape((*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in sizes]

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return Splitter(self.sizes, moved_axis(self.axis, order))


@parameters
class StridedSlice(Movement):
    """x[begin:end:stride] on each axis, with TensorFlow's masks: bit i applies to entry i."""

    begin: Dimensions
    end: Dimensions
    stride: Dimensions
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def plan(self, shape: Dimensions) -> tuple[list[range], Dimensions]:
        """The indices taken from each input axis, and the output's shape."""
        count = len(self.begin)
        require(
            count == len(self.end) == len(self.stride), "begin, end and stride differ in length"
        )
        ellipses = [i for i in range(count) if (self.ellipsis_mask >> i) & 1] or [count]
        added = [i for i in range(count) if (self.new_axis_mask >> i) & 1 and i not in ellipses]
        named = [i for i in range(count) if i not in ellipses and i not in added]
        require(len(ellipses) == 1, "the slice has more than one ellipsis")
        require(len(named) <= len(shape), f"the slice names more axes than {list(shape)} has")
        taken: list[range] = []
        result: list[int] = []
        for i in range(count + 1):
            if i in ellipses:
                whole = shape[len(taken) :][: len(shape) - len(named)]
                taken += map(range, whole)
                result += whole
            elif i in added:
                result.append(1)
            elif i in named:
                taken.append(self._indices(i, shape[len(taken)]))
                result += [] if (self.shrink_axis_mask >> i) & 1 else [len(taken[-1])]
        return taken, tuple(result)

    def _indices(self, entry: int, length: int) -> range:
        begin = None if (self.begin_mask >> entry) & 1 else self.begin[entry]
        end = None if (self.end_mask >> entry) & 1 else self.end[entry]
        require(self.stride[entry], "a stride is zero")
        if (self.shrink_axis_mask >> entry) & 1:
            index = begin or 0
            require(-length <= index < length, f"index {index} is outside an axis of {length}")
            return range(index % length, index % length + 1)
        return range(length)[begin : end : self.stride[entry]]

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_shape(self.plan(x.shape)[1])

    def evaluate(self, *arrays: Array) -> Array:
        taken, shape = self.plan(arrays[0].shape)
        return np.asarray(arrays[0][np.ix_(*taken)]).reshape(shape)

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor | None:
        if self.ellipsis_mask or self.new_axis_mask or self.shrink_axis_mask:
            return None
        taken = reordered(self.plan(shape)[0], order)
        begin, end, stride = zip(*((r.start, r.stop, r.step) for r in taken), strict=True)
        to_the_front = sum(1 << axis for axis, stop in enumerate(end) if stop < 0)
        return StridedSlice(begin, end, stride, end_mask=to_the_front)


@parameters
class Slice(Movement):
    """The block of `size` that starts at `begin`. A size of -1 reaches the end of its axis."""

    begin: Dimensions
    size: Dimensions

    def infer(self, x: TensorInfo) -> TensorInfo:
        problem = f"begin {list(self.begin)} and size {list(self.size)} do not fit {x}"
        require(len(self.begin) == len(self.size) == x.rank, problem)
        shape = []
        for begin, size, length in zip(self.begin, self.size, x.shape, strict=True):
            shape.append(length - begin if size == -1 else size)
            require(0 <= begin <= begin + shape[-1] <= length, problem)
        return x.with_shape(shape)

    def evaluate(self, *arrays: Array) -> Array:
        pairs = zip(self.begin, self.size, strict=True)
        return np.asarray(arrays[0][tuple(slice(i, None if n < 0 else i + n) for i, n in pairs)])

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return Slice(reordered(self.begin, order), reordered(self.size, order))


class PaddingMode(Choice):
    CONSTANT = auto()
    REFLECT = auto()
    SYMMETRIC = auto()


@parameters
class Pad(Descriptor):
    """(before, after) more elements on each axis: the real number `value`, or a mirror image."""

    padding: Padding
    value: float = 0.0
    mode: PaddingMode = PaddingMode.CONSTANT
    traits = Trait.MOVES_DATA | Trait.KEEPS_SCALE

    def infer(self, x: TensorInfo) -> TensorInfo:
        problem = f"padding {self.padding} does not fit {x}"
        require(len(self.padding) == x.rank, problem)
        for pair, length in zip(self.padding, x.shape, strict=True):
            require(isinstance(pair, tuple) and len(pair) == 2 and min(pair) >= 0, problem)
            if self.mode is not PaddingMode.CONSTANT:
                require(max(pair) <= length - (self.mode is PaddingMode.REFLECT), problem)
        return x.with_shape(n + sum(pair) for n, pair in zip(x.shape, self.padding, strict=True))

    def evaluate(self, *arrays: Array) -> Array | None:
        if self.mode is not PaddingMode.CONSTANT or not self.padding:
            return None
        if self.value and (arrays[0].dtype != np.int64 or abs(self.value) > 1 << 31):
            return None  # only lists of sizes need folding, and there no rounding can differ
        return np.pad(arrays[0], self.padding, constant_values=self.value)

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return replace(self, padding=reordered(self.padding, order))


@parameters
class Tile(Movement):
    """The tensor repeated `multiples[i]` times along axis i."""

    multiples: Dimensions

    def infer(self, x: TensorInfo) -> TensorInfo:
        require(len(self.multiples) == x.rank, f"multiples {list(self.multiples)} do not fit {x}")
        return x.with_shape(n * times for n, times in zip(x.shape, self.multiples, strict=True))

    def evaluate(self, *arrays: Array) -> Array:
        return np.tile(arrays[0], self.multiples)

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return Tile(reordered(self.multiples, order))


@parameters
class BroadcastTo(Movement):
    """The tensor broadcast to `shape`."""

    shape: Dimensions

    def infer(self, x: TensorInfo) -> TensorInfo:
        result = x.with_shape(self.shape)
        require(broadcast(x, result) == result.shape, f"{x} does not broadcast to {result}")
        return result

    def evaluate(self, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], self.shape)

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor | None:
        return BroadcastTo(reordered(self.shape, order)) if len(self.shape) == len(order) else None


@parameters
class ReverseV2(Movement):
    """The tensor with `axes` reversed."""

    axes: Dimensions

    def infer(self, x: TensorInfo) -> TensorInfo:
        distinct = {resolve_axis(axis, x.rank) for axis in self.axes}
        require(len(distinct) == len(self.axes), f"axes {list(self.axes)} name one axis twice")
        return x

    def evaluate(self, *arrays: Array) -> Array:
        return np.asarray(np.flip(arrays[0], self.axes))

    def permuted(self, order: Dimensions, shape: Dimensions) -> Descriptor:
        return ReverseV2(tuple(moved_axis(axis, order) for axis in self.axes))
