"""Slices, whose position may be computed at run time."""

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.indexing import element, take_window
from tosa_lower.importers.tflite.operator import Operator, Options, reads


@reads("SLICE")
def slice_(op: Operator) -> Tensor:
    x, begin, size = op.input(0), op.input(1), op.integers(2, "size")
    if begin.data is not None:
        return op.layer(layers.Slice(op.integers(1, "start"), size), x)
    if -1 in size:
        size = op.fixed_shape()
    require(len(size) == x.info.rank, f"the size {list(size)} does not fit {x.info}")
    for axis, length in enumerate(size):
        x = take_window(op, x, axis, element(op, begin, axis), length)
    return x


@reads("STRIDED_SLICE")
def strided_slice(op: Operator) -> Tensor:
    options, x = op.options("StridedSliceOptions"), op.input(0)
    stride = op.integers(3, "stride")
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = [getattr(options, f"{name}_mask") for name in names]
    if op.input(1).data is None or op.input(2).data is None:
        return _moving_slice(op, x, stride, options)
    begin, end = op.integers(1, "start"), op.integers(2, "end")
    if options.offset:
        end = tuple(start + length for start, length in zip(begin, end, strict=False))
    return op.layer(layers.StridedSlice(begin, end, stride, *masks), x)


def _moving_slice(op: Operator, x: Tensor, stride: Shape, options: Options) -> Tensor:
    """A slice of a fixed size whose position is computed, as loops take one of each time step."""
    shape = op.fixed_shape()
    kept = [i for i in range(x.info.rank) if not options.shrink_axis_mask >> i & 1]
    reshapes = options.ellipsis_mask or options.new_axis_mask
    if reshapes or set(stride) != {1} or len(shape) != len(kept):
        raise UnsupportedError("computed bounds need strides of 1, and no ellipsis or new axis")
    for axis in range(min(len(stride), x.info.rank)):
        length = shape[kept.index(axis)] if axis in kept else 1
        start = op.constant(0) if options.begin_mask >> axis & 1 else element(op, op.input(1), axis)
        negative = op.layer(
            layers.Comparison(layers.ComparisonOperation.LESS), start, op.constant(0)
        )
        wrapped = op.layer(layers.Addition(), start, op.constant(x.shape[axis]))
        x = take_window(op, x, axis, op.layer(layers.Select(), negative, wrapped, start), length)
    return op.reshaped(x, shape)
