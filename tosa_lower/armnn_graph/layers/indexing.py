"""Layers that read or write at indices."""

from enum import auto

import numpy as np

from tosa_lower.armnn_graph.descriptor import (
    Choice,
    Descriptor,
    Movement,
    Trait,
    parameters,
    require,
    require_indices,
    require_same_type,
)
from tosa_lower.armnn_graph.tensor_info import Array, Shape, TensorInfo, resolve_axis


@parameters
class Gather(Movement):
    """Slices of `axis` at `indices`. The first `batch_dims` axes of both inputs go together."""

    axis: int = 0
    batch_dims: int = 0

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        require_indices(indices)
        axis, batches = resolve_axis(self.axis, x.rank), self.batch_dims
        require(
            0 <= batches <= axis and x.shape[:batches] == indices.shape[:batches],
            f"{x} and {indices} do not share {batches} batch axes before axis {axis}",
        )
        return x.with_shape(x.shape[:axis] + indices.shape[batches:] + x.shape[axis + 1 :])

    def evaluate(self, *arrays: Array) -> Array | None:
        x, indices = arrays
        if self.batch_dims or not indices.size:
            return None
        check_bounds(indices, x.shape[self.axis])
        return np.asarray(np.take(x, indices, self.axis))


def check_bounds(indices: Array, lengths: int | Shape) -> None:
    outside = (indices < 0) | (indices.astype(np.int64) >= lengths)
    if outside.any():
        require(False, f"the index {indices[outside][0]} is out of range for {lengths}")


def _addressed(x: TensorInfo, indices: TensorInfo) -> Shape:
    """The shape of the slices that rows of `indices` address."""
    require_indices(indices)
    require(indices.rank and 0 < indices.shape[-1] <= x.rank, f"{indices} cannot index {x}")
    return indices.shape[:-1] + x.shape[indices.shape[-1] :]


class GatherNd(Movement):
    """The slices whose leading indices are the rows of `indices`."""

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        return x.with_shape(_addressed(x, indices))


class ScatterNdFunction(Choice):
    UPDATE = auto()
    ADD = auto()
    SUB = auto()
    MAX = auto()
    MIN = auto()
    MUL = auto()


@parameters
class ScatterNd(Descriptor):
    """x, with `updates` combined into the slices that the rows of `indices` address.

    Indices may repeat, and then the last UPDATE wins. An index outside x is skipped.
    """

    function: ScatterNdFunction = ScatterNdFunction.UPDATE
    traits = Trait.RECONCILES_SCALES
    index_inputs = (1,)

    def infer(self, x: TensorInfo, indices: TensorInfo, updates: TensorInfo) -> TensorInfo:
        require_same_type(x, updates)
        shape = _addressed(x, indices)
        require(updates.shape == shape, f"the updates are {updates}, not {list(shape)}")
        return x
