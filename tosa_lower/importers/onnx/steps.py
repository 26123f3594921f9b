"""Short ways to add one layer, for operators that take several. A number becomes a constant."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers import BinaryOperation, ComparisonOperation, UnaryOperation
from tosa_lower.armnn_graph.tensor_info import Array, resolve_axis
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.importers.builder import LayerBuilder

Term = Tensor | Array | float


def alike(op: LayerBuilder, *terms: Term) -> list[Tensor]:
    """Tensors of the type of the first one among `terms`."""
    dtype = next(term for term in terms if isinstance(term, Tensor)).info.dtype
    try:
        return [term if isinstance(term, Tensor) else op.constant(term, dtype) for term in terms]
    except (OverflowError, ValueError):
        raise InvalidNetworkError(f"a number that it needs does not fit {dtype}") from None


def binary(op: LayerBuilder, operation: str, x: Term, y: Term) -> Tensor:
    return op.layer(layers.ElementwiseBinary(BinaryOperation(operation)), *alike(op, x, y))


def add(op: LayerBuilder, x: Term, y: Term) -> Tensor:
    return binary(op, "add", x, y)


def sub(op: LayerBuilder, x: Term, y: Term) -> Tensor:
    return binary(op, "sub", x, y)


def mul(op: LayerBuilder, x: Term, y: Term) -> Tensor:
    return binary(op, "mul", x, y)


def div(op: LayerBuilder, x: Term, y: Term) -> Tensor:
    return binary(op, "div", x, y)


def unary(op: LayerBuilder, operation: str, x: Tensor) -> Tensor:
    return op.layer(layers.ElementwiseUnary(UnaryOperation(operation)), x)


def activation(op: LayerBuilder, function: str, x: Tensor, *parameters: float) -> Tensor:
    return op.layer(layers.Activation(layers.ActivationFunction(function), *parameters), x)


def compare(op: LayerBuilder, operation: str, x: Term, y: Term) -> Tensor:
    return op.layer(layers.Comparison(ComparisonOperation(operation)), *alike(op, x, y))


def select(op: LayerBuilder, condition: Tensor, x: Term, y: Term) -> Tensor:
    return op.layer(layers.Select(), condition, *alike(op, x, y))


def cast(op: LayerBuilder, x: Tensor, dtype: DataType) -> Tensor:
    if x.info.dtype is dtype:
        return x
    if x.data is not None:
        return op.constant(x.data.astype(dtype.numpy), dtype)
    return op.layer(layers.Cast(), x, like=TensorInfo(x.shape, dtype))


def filled(op: LayerBuilder, shape: Sequence[int], value: Array | float, dtype: DataType) -> Tensor:
    """`value` broadcast to `shape`."""
    return op.layer(layers.BroadcastTo(tuple(shape)), op.constant(value, dtype))


def reduced(
    op: LayerBuilder, operation: str, x: Tensor, axes: Sequence[int], *, keep_dims: bool = True
) -> Tensor:
    return op.layer(layers.Reduce(layers.ReduceOperation(operation), tuple(axes), keep_dims), x)


def transposed(op: LayerBuilder, x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == sorted(order) else op.layer(layers.Transpose(tuple(order)), x)


def sliced(op: LayerBuilder, x: Tensor, axis: int, start: int, size: int) -> Tensor:
    begin, sizes = [0] * x.info.rank, list(x.shape)
    begin[axis], sizes[axis] = start, size
    return x if x.shape[axis] == size else op.layer(layers.Slice(tuple(begin), tuple(sizes)), x)


def padded(
    op: LayerBuilder, x: Tensor, padding: Sequence[tuple[int, int]], value: float = 0.0
) -> Tensor:
    """(before, after) more elements on each axis. A negative amount cuts elements off."""
    for axis, (before, after) in enumerate(padding):
        kept = x.shape[axis] + min(before, 0) + min(after, 0)
        require(kept >= 0, f"the pads cut more than axis {axis} of {x.info} has")
        x = sliced(op, x, axis, max(-before, 0), kept)
    added = tuple((max(before, 0), max(after, 0)) for before, after in padding)
    return op.layer(layers.Pad(added, value), x) if np.any(added) else x


def taken(op: LayerBuilder, x: Tensor, axis: int, indices: Array) -> Tensor:
    """The slices of `axis` at known indices."""
    if np.array_equal(indices, np.arange(x.shape[axis])):
        return x
    return op.layer(layers.Gather(axis), x, op.constant(indices))


def joined(op: LayerBuilder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else op.layer(layers.Concat(axis), *parts)


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    return values.reshape(-1, *(1,) * (rank - axis - 1))


def positions(shape: Sequence[int], axis: int) -> Array:
    """Each element's index on `axis`, shaped to broadcast to `shape`."""
    return along(np.arange(shape[axis]), axis, len(shape))


def widened(op: LayerBuilder, x: Tensor) -> Tensor:
    """A float as float32: a formula of several steps would lose digits in half precision."""
    require(x.info.dtype.is_float, f"the input must be float, not {x.info.dtype}")
    return cast(op, x, DataType.FLOAT32)


def clamped(op: LayerBuilder, x: Tensor, least: Term, most: Term) -> Tensor:
    return binary(op, "minimum", binary(op, "maximum", x, least), most)


def moved(op: LayerBuilder, x: Tensor, source: int, destination: int) -> Tensor:
    """x with one axis moved, as by `numpy.moveaxis`."""
    order = list(range(x.info.rank))
    axis = order.pop(resolve_axis(source, x.info.rank))
    order.insert(resolve_axis(destination, x.info.rank), axis)
    return transposed(op, x, order)


def stacked(op: LayerBuilder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return op.layer(layers.Stack(axis), *parts)
