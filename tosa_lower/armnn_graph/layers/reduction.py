"""Layers that combine the elements along axes."""

from dataclasses import field, replace
from enum import auto

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    MultiOutputDescriptor,
    Trait,
    moved_axis,
    parameters,
    require,
    require_number,
)
from tosa_lower.armnn_graph.tensor_info import Array, DataType, Shape, TensorInfo, resolve_axis


class ReduceOperation(Choice):
    SUM = auto()
    MEAN = auto()
    MAX = auto()
    MIN = auto()
    PROD = auto()
    ALL = auto()
    ANY = auto()


class ArgMinMaxFunction(Choice):
    MAX = auto()
    MIN = auto()


def _stay_in_order(axes: Shape, order: Shape) -> bool:
    return tuple(axis for axis in order if axis in axes) == axes


def _others_stay_in_order(axes: Shape, order: Shape) -> bool:
    return _stay_in_order(tuple(axis for axis in range(len(order)) if axis not in axes), order)


@parameters
class Reduce(Descriptor):
    """A reduction over `axes`, or over every axis. An integer MEAN truncates towards zero."""

    operation: ReduceOperation
    axes: Shape | None = None
    keep_dims: bool = False
    output_type = "integer"
    traits = Trait.TAKES_SCALES

    def resolved_axes(self, rank: int) -> Shape:
        if self.axes is None or rank == 0:
            return tuple(range(rank))
        return tuple(sorted({resolve_axis(axis, rank) for axis in self.axes}))

    def infer(self, x: TensorInfo) -> TensorInfo:
        logical = self.operation in (ReduceOperation.ALL, ReduceOperation.ANY)
        require(logical == (x.dtype is DataType.BOOLEAN), f"{x.dtype} has no {self.operation.name}")
        axes = self.resolved_axes(x.rank)
        shape = [
            1 if i in axes else n for i, n in enumerate(x.shape) if self.keep_dims or i not in axes
        ]
        if self.operation in (ReduceOperation.SUM, ReduceOperation.PROD):
            return TensorInfo(shape, x.dtype)
        return x.with_shape(shape)

    def evaluate(self, *arrays: Array) -> Array | None:
        (x,) = arrays
        if not x.size and self.operation not in (ReduceOperation.SUM, ReduceOperation.PROD):
            return None
        function = getattr(np, self.operation)
        return np.asarray(function(x, self.resolved_axes(x.ndim), keepdims=self.keep_dims))

    def permuted(self, order: Shape, shape: Shape) -> Descriptor | None:
        axes = self.resolved_axes(len(shape))
        rounds = self.operation in (ReduceOperation.SUM, ReduceOperation.MEAN, ReduceOperation.PROD)
        if rounds and not _stay_in_order(axes, order):  # another order would round differently
            return None
        if not (self.keep_dims or _others_stay_in_order(axes, order)):
            return None
        return replace(self, axes=tuple(moved_axis(axis, order) for axis in axes))


@parameters
class Mean(Reduce):
    """The mean over `axes`, or over every axis."""

    operation: ReduceOperation = field(default=ReduceOperation.MEAN, init=False)


@parameters
class ArgMinMax(Descriptor):
    """The index of the first greatest or least element along `axis`."""

    function: ArgMinMaxFunction = ArgMinMaxFunction.MAX
    axis: int = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        axis = resolve_axis(self.axis, x.rank)
        return TensorInfo(x.shape[:axis] + x.shape[axis + 1 :], DataType.SIGNED32)

    def permuted(self, order: Shape, shape: Shape) -> Descriptor | None:
        axis = self.axis % len(shape)
        is_better = order[-1] == axis and _others_stay_in_order((axis,), order)
        return replace(self, axis=-1) if is_better else None


@parameters
class CumSum(Descriptor):
    """Running sums along `axis`; `exclusive` leaves each element out of its own sum."""

    axis: int = -1
    exclusive: bool = False
    reverse: bool = False
    output_type = "integer"
    traits = Trait.TAKES_SCALES

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_number(x)
        resolve_axis(self.axis, x.rank)
        return TensorInfo(x.shape, x.dtype)


@parameters
class TopK(MultiOutputDescriptor):
    """The `k` greatest elements along the last axis, and their indices. Ties keep their order."""

    k: int

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
        require_number(x)
        require(x.rank and 0 <= self.k <= x.shape[-1], f"{x} has no {self.k} greatest elements")
        shape = (*x.shape[:-1], self.k)
        return x.with_shape(shape), TensorInfo(shape, DataType.SIGNED32)
