"""Operators that put the contents of windows back into an image: Col2Im and MaxUnpool."""

from functools import partial, reduce
from itertools import product
from math import prod

import numpy as np

from tosa_lower.armnn_graph import DataType, Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require, require_rank
from tosa_lower.armnn_graph.layers.windows import dilated, window_counts
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.budget import check_size
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.steps import (
    add,
    cast,
    compare,
    filled,
    moved,
    reduced,
    select,
    taken,
)
from tosa_lower.importers.onnx.windows import Windows, geometry_of

#: A scatter compares every index with every other, which is too much for more than these.
_MOST_SCATTERED = 4096


@reads("Col2Im")
def columns_to_image(op: Node) -> Tensor:
    """Along each axis in turn, a pixel sums what each offset of the window put on it."""
    x, sizes, kernel = op.input(0), op.integers(1, "image shape"), op.integers(2, "block shape")
    require_rank(x.info, 3)
    window = geometry_of(op, sizes, kernel)
    counts = window_counts(sizes, dilated(kernel, window.dilation), window.stride, window.padding)
    fits = x.info.size and x.shape[1] % prod(kernel) == 0 and x.shape[2] == prod(counts)
    require(fits, f"{x.info} does not hold {list(counts)} blocks of {list(kernel)}")
    shape = (x.shape[0], x.shape[1] // prod(kernel), *sizes)
    check_size(TensorInfo(shape, x.info.dtype))
    x = op.reshaped(x, (prod(shape[:2]), *kernel, *counts))
    for axis, (size, width, count) in enumerate(zip(sizes, kernel, counts, strict=True)):
        # What is left of the kernel's axes comes first, then of the counts, then the sizes so far.
        x = moved(op, moved(op, x, 1, -1), len(sizes) - axis, -1)
        rows = op.reshaped(x, (*x.shape[:-2], width * count))
        rows = op.layer(layers.Pad((*((0, 0) for _ in rows.shape[1:]), (0, 1))), rows)
        op.session.budget.reserve(32 * width * size)
        offsets = np.arange(width)[:, None]
        starts = np.arange(size) + window.padding[axis][0] - offsets * window.dilation[axis]
        block, between = np.divmod(starts, window.stride[axis])
        exists = (between == 0) & (block >= 0) & (block < count)
        sources = np.where(exists, offsets * count + block, width * count)
        x = reduced(op, "sum", taken(op, rows, rows.info.rank - 1, sources), [-2], keep_dims=False)
    return op.reshaped(x, shape)


@reads("MaxUnpool")
def max_unpool(op: Node) -> Tensor:
    x, indices = op.input(0), cast(op, op.input(1), DataType.SIGNED32)
    require(x.shape == indices.shape, f"the indices {indices.info} do not fit {x.info}")
    window = geometry_of(op, x.shape[2:], op.attribute("kernel_shape"))
    spans = zip(x.shape[2:], window.stride, window.kernel, window.padding, strict=True)
    shape = (*x.shape[:2], *((n - 1) * step + width - sum(pads) for n, step, width, pads in spans))
    if op.held(2) is not None and op.integers(2, "output shape") != shape:
        raise UnsupportedError(
            f"with an output shape other than {list(shape)}, ONNX and ONNX Runtime read the"
            " indices differently; pad the image to a multiple of the stride before pooling"
        )
    zeros = filled(op, shape, 0, x.info.dtype)
    if x.info.size > _MOST_SCATTERED:
        op.session.note(f"{op.origin} needs each index to lie in its own window, as MaxPool's do")
        return _from_own_windows(op, x, indices, window, zeros)
    flat = op.reshaped(zeros, (-1,)), op.reshaped(indices, (-1, 1)), op.reshaped(x, (-1,))
    return op.reshaped(op.layer(layers.ScatterNd(), *flat), shape)


def _from_own_windows(
    op: Node, x: Tensor, indices: Tensor, window: Windows, result: Tensor
) -> Tensor:
    """Each pixel asks the few windows that cover it whether their index is its own."""
    shape, own = result.shape, _flat_indices(op, result.shape)
    overlaps = [-(-width // step) for width, step in zip(window.kernel, window.stride, strict=True)]
    op.session.budget.count_steps(prod(overlaps))
    for distances in product(*(reversed(range(count)) for count in overlaps)):
        values, places = x, indices
        for axis, distance in enumerate(distances):
            last = (np.arange(shape[2 + axis]) + window.padding[axis][0]) // window.stride[axis]
            covering = np.clip(last - distance, 0, x.shape[2 + axis] - 1)
            values, places = (taken(op, t, 2 + axis, covering) for t in (values, places))
        result = select(op, compare(op, "equal", places, own), values, result)
    return result


def _flat_indices(op: Node, shape: Shape) -> Tensor:
    by_axis = np.indices(shape, sparse=True)
    terms = [op.constant(index * prod(shape[axis + 1 :])) for axis, index in enumerate(by_axis)]
    return reduce(partial(add, op), terms)
