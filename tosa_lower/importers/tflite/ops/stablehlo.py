"""The StableHLO operators that LiteRT runs and that no one layer expresses."""

from collections.abc import Sequence
from functools import partial, reduce
from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Descriptor, Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.layers import LogicalBinaryOperation, ScatterNdFunction
from tosa_lower.armnn_graph.layers.windows import check_window, dilated, window_counts
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import LimitError, UnsupportedError
from tosa_lower.importers.tflite.model import enum_names
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.ops.indexing import as_index, positions
from tosa_lower.importers.tflite.ops.layout import padded, spread

_MOST_TAPS = 4096  # of a window along one axis, each of which is a slice

_COMBINERS: dict[str, tuple[Descriptor, ScatterNdFunction | None]] = {
    "ADD": (layers.Addition(), ScatterNdFunction.ADD),
    "MULTIPLY": (layers.Multiplication(), ScatterNdFunction.MUL),
    "MAXIMUM": (layers.Maximum(), ScatterNdFunction.MAX),
    "MINIMUM": (layers.Minimum(), ScatterNdFunction.MIN),
    "AND": (layers.LogicalBinary(LogicalBinaryOperation.LOGICAL_AND), None),
    "OR": (layers.LogicalBinary(LogicalBinaryOperation.LOGICAL_OR), None),
}
_ALIASES = {"MUL": "MULTIPLY", "ALL": "AND", "ANY": "OR"}


def _combiner(name: str) -> tuple[Descriptor, ScatterNdFunction | None]:
    name = name.removeprefix("STABLEHLO_").removeprefix("LOGICAL_")
    if _ALIASES.get(name, name) not in _COMBINERS:
        raise UnsupportedError("it combines elements by a function that is not supported")
    return _COMBINERS[_ALIASES.get(name, name)]


def _body(op: Operator, index: int) -> str:
    """The operators of a subgraph that combines two elements."""
    return " ".join(inner.type for inner in op.scope.model.subgraph(index).operators)


def _edged(op: Operator, x: Tensor, low: Shape, high: Shape, value: Tensor) -> Tensor:
    """`x` with `value` added at its edges; a negative amount cuts."""
    require(len(low) == len(high) == x.info.rank, f"the padding does not fit {x.info}")
    edges = list(zip(low, high, strict=True))
    x = padded(op, x, tuple((max(a, 0), max(b, 0)) for a, b in edges), value)
    size = tuple(n + min(a, 0) + min(b, 0) for n, (a, b) in zip(x.shape, edges, strict=True))
    require(min(size, default=0) >= 0, "the padding cuts more than there is")
    return op.layer(layers.Slice(tuple(max(-a, 0) for a in low), size), x)


@reads("STABLEHLO_PAD")
def pad(op: Operator) -> Tensor:
    options, value = op.options("StablehloPadOptions"), op.input(1)
    x = spread(op, op.input(0), tuple(gap + 1 for gap in options.interior_padding), value)
    return _edged(op, x, options.edge_padding_low, options.edge_padding_high, value)


@reads("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW")
def reduce_window(op: Operator) -> Tensor:
    """One axis at a time, since each function is associative and commutative."""
    x, start = op.codes(op.input(0)), op.codes(op.reshaped(op.input(1), ()))
    ones = (1,) * x.info.rank
    if op.type == "REDUCE_WINDOW":
        code = op.options("ReduceWindowOptions").reduce_function
        function = enum_names("ReduceWindowFunction").get(code, "")
        taps, stride, dilation = (op.integers(i, "window") for i in (2, 3, 4))
    else:
        options = op.options("StablehloReduceWindowOptions")
        function, taps = _body(op, options.body_subgraph_index), options.window_dimensions
        stride, dilation = options.window_strides or ones, options.window_dilations or ones
        edges = options.padding or (0, 0) * len(ones)
        x = _edged(
            op, spread(op, x, options.base_dilations or ones, start), edges[::2], edges[1::2], start
        )
    require(ones, "a window needs an input that is not a scalar")
    none, combine = ((0, 0),) * len(ones), partial(op.layer, _combiner(function)[0])
    check_window(len(ones), none, window=taps, stride=stride, dilation=dilation)
    if max(taps) > _MOST_TAPS:
        raise LimitError(f"a window of {max(taps)} is past the limit of {_MOST_TAPS}")
    for axis, count in enumerate(window_counts(x.shape, dilated(taps, dilation), stride, none)):
        firsts = np.arange(count) * stride[axis]
        indices = (op.constant(firsts + tap * dilation[axis]) for tap in range(taps[axis]))
        x = reduce(combine, [op.layer(layers.Gather(axis), x, at) for at in indices])
    return combine(x, start)


def _starts(op: Operator, vector_axis: int, axes: Shape, rank: int) -> tuple[Shape, Tensor]:
    """The batch shape of the indices, and each window's first coordinates as [batch, 1, rank]."""
    indices = as_index(op, op.input(1))
    if vector_axis == indices.info.rank:
        indices = op.reshaped(indices, (*indices.shape, 1))
    others = [axis for axis in range(indices.info.rank) if axis != vector_axis]
    indices = op.layer(layers.Transpose((*others, vector_axis)), indices)
    require(indices.shape[-1] == len(axes), f"the indices do not address the axes {list(axes)}")
    rows = op.layer(layers.Pad(((0, 0), (0, 0), (0, 1))), op.reshaped(indices, (-1, 1, len(axes))))
    columns = [axes.index(axis) if axis in axes else len(axes) for axis in range(rank)]
    return indices.shape[:-1], op.layer(layers.Gather(2), rows, op.constant(columns))


def _coordinates(op: Operator, starts: Tensor, window: Sequence[int]) -> Tensor:
    """[batch, element of the window, rank]."""
    flat = np.asarray(positions(op, prod(window)).data)
    return op.layer(
        layers.Addition(), starts, op.constant(np.stack(np.unravel_index(flat, window), -1))
    )


def _batch_first(window_axes: Shape, rank: int) -> Shape:
    return (*(axis for axis in range(rank) if axis not in window_axes), *window_axes)


@reads("STABLEHLO_GATHER")
def gather(op: Operator) -> Tensor:
    options, x = op.options("StablehloGatherOptions"), op.input(0)
    window = options.slice_sizes
    room = [length - size for length, size in zip(x.shape, window, strict=False)]
    fits = len(window) == x.info.rank > 0 and min(room) >= 0 < min(window)
    require(fits, f"slices of {list(window)} do not fit {x.info}")
    batch, starts = _starts(op, options.index_vector_dim, options.start_index_map, len(window))
    starts = op.layer(layers.Maximum(), starts, op.constant(0))
    starts = op.layer(layers.Minimum(), starts, op.constant(room))
    found = op.layer(layers.GatherNd(), x, _coordinates(op, starts, window))
    kept = [size for axis, size in enumerate(window) if axis not in options.collapsed_slice_dims]
    found = op.reshaped(found, (*batch, *kept))
    return op.layer(layers.Permute(_batch_first(options.offset_dims, found.info.rank)), found)


@reads("STABLEHLO_SCATTER")
def scatter(op: Operator) -> Tensor:
    options, x, updates = op.options("StablehloScatterOptions"), op.input(0), op.input(2)
    body = _body(op, options.update_computation_subgraph_index)
    function = _combiner(body)[1] if body else ScatterNdFunction.UPDATE
    if function is None or x.info.dtype is DataType.BOOLEAN:
        raise UnsupportedError("booleans cannot be scattered this way")
    rank, addressed = x.info.rank, options.scatter_dims_to_operand_dims
    batch, starts = _starts(op, options.index_vector_dim, addressed, rank)
    order = _batch_first(options.update_window_dims, updates.info.rank)
    updates = op.layer(layers.Transpose(order), op.codes(updates))
    window = list(updates.shape[len(batch) :])
    for axis in options.inserted_window_dims:
        window.insert(min(max(axis, 0), rank), 1)
    require(len(window) == rank > 0 and min(window) > 0, f"{updates.info} does not fit {x.info}")
    at = _coordinates(op, starts, window)
    return op.layer(layers.ScatterNd(function), op.codes(x), at, op.reshaped(updates, at.shape[:2]))
