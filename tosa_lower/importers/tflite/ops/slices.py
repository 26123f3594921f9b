"""Slices, whose position may be computed at run time."""

from dataclasses import replace
from typing import NamedTuple

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.affine import Affine, entries
from tosa_lower.importers.tflite.operator import Operator, reads
from tosa_lower.importers.tflite.ops.indexing import clamped, take_window
from tosa_lower.importers.tflite.pieces import VARYING, Piece


class _Span(NamedTuple):
    """The elements of `axis` from `start` to before `stop`, which become the `output_axis`."""

    axis: int
    output_axis: int
    start: Affine
    stop: Affine
    step: int = 1

    @property
    def length(self) -> int | None:
        distance = (self.stop - self.start).known
        return None if distance is None else -(-distance // self.step)


@reads("SLICE")
def slice_(op: Operator) -> Tensor:
    x, begin, size = op.input(0), op.input(1), op.input(2)
    if begin.data is not None and size.data is not None:
        return op.layer(layers.Slice(op.integers(1, "start"), op.integers(2, "size")), x)
    starts, sizes = entries(begin), entries(size)
    require(len(starts) == len(sizes) == x.info.rank, f"the start and size do not fit {x.info}")
    spans = [
        _Span(axis, axis, start, Affine(x.shape[axis]) if size.known == -1 else start + size)
        for axis, (start, size) in enumerate(zip(starts, sizes, strict=True))
    ]
    varying = _joined_later(op, spans)
    for span in spans:
        if span is not varying:
            length = _length(op, span, x.info.rank)
            x = take_window(op, x, span.axis, span.start.computed(op), length)
    return _piece(op, x, varying, varying) if varying else x


@reads("STRIDED_SLICE")
def strided_slice(op: Operator) -> Tensor:
    options, x = op.options("StridedSliceOptions"), op.input(0)
    begin, end, stride = entries(op.input(1)), entries(op.input(2)), op.integers(3, "stride")
    require(len(begin) == len(end) == len(stride), "begin, end and stride differ in length")
    if options.offset:
        end = [start + length for start, length in zip(begin, end, strict=True)]
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = [getattr(options, f"{name}_mask") for name in names]
    begins, ends = (tuple(bound.known or 0 for bound in bounds) for bounds in (begin, end))
    fixed = layers.StridedSlice(begins, ends, stride, *masks)
    rank = len(fixed.plan(x.shape)[1])
    spans = _moving_spans(fixed, x.shape, begin, end)
    keeps_axes = not (fixed.new_axis_mask or fixed.shrink_axis_mask)
    varying = _joined_later(op, list(spans.values())) if keeps_axes else None
    for entry, span in spans.items():
        if span is not varying:
            length, first = _length(op, span, rank), _from_the_front(op, x, span, span.start)
            if not 0 <= length <= len(range(0, x.shape[span.axis], abs(span.step))):
                raise UnsupportedError(VARYING)
            x = take_window(op, x, span.axis, first, length, span.step)
        fixed = _taking_all(fixed, entry)
    if not spans or fixed.plan(x.shape) != (list(map(range, x.shape)), x.shape):
        x = op.layer(fixed, x)
    if varying is None:
        return x
    start, stop = (
        entries(clamped(op, _from_the_front(op, x, varying, bound), 0, x.shape[varying.axis]))[0]
        for bound in (varying.start, varying.stop)
    )
    return _piece(op, x, varying._replace(start=start, stop=stop), varying)


def _moving_spans(
    layer: layers.StridedSlice, shape: Shape, begin: list[Affine], end: list[Affine]
) -> dict[int, _Span]:
    """The entries of a strided slice that have a bound which is computed at run time."""
    spans, axis, output_axis = {}, 0, 0
    unnamed = layer.ellipsis_mask | layer.new_axis_mask
    named = sum(not _has(unnamed, entry) for entry in range(len(begin)))
    for entry, (start, stop, step) in enumerate(zip(begin, end, layer.stride, strict=True)):
        if _has(layer.ellipsis_mask, entry):
            axis, output_axis = axis + len(shape) - named, output_axis + len(shape) - named
            continue
        if _has(layer.new_axis_mask, entry):
            output_axis += 1
            continue
        first = None if _has(layer.begin_mask, entry) else start.constant
        last = None if _has(layer.end_mask, entry) else stop.constant
        resolved = slice(first, last, step).indices(shape[axis])
        shrinks = _has(layer.shrink_axis_mask, entry)
        if first is None or not start.terms:
            start = Affine(resolved[0])
        if shrinks:
            stop, step = start + Affine(1), 1
        elif last is None or not stop.terms:
            stop = Affine(resolved[1])
        if start.terms or stop.terms:
            spans[entry] = _Span(axis, output_axis, start, stop, step)
        axis, output_axis = axis + 1, output_axis + (not shrinks)
    return spans


def _has(mask: int, entry: int) -> bool:
    return bool((mask >> entry) & 1)


def _taking_all(layer: layers.StridedSlice, entry: int) -> layers.StridedSlice:
    return replace(
        layer,
        stride=(*layer.stride[:entry], 1, *layer.stride[entry + 1 :]),
        begin_mask=layer.begin_mask | (1 << entry),
        end_mask=layer.end_mask | (1 << entry),
    )


def _from_the_front(op: Operator, x: Tensor, span: _Span, bound: Affine) -> Tensor:
    """A bound of a strided slice, where a negative one counts from the end of the axis."""
    index, is_less = bound.computed(op), layers.Comparison(layers.ComparisonOperation.LESS)
    negative = op.layer(is_less, index, op.constant(0))
    turn = op.layer(layers.Select(), negative, op.constant(x.shape[span.axis]), op.constant(0))
    return op.layer(layers.Addition(), index, turn)


def _declared_length(op: Operator, span: _Span, rank: int) -> int | None:
    op.declared()
    sizes = op.scope.sizes(op.source.outputs[0])
    return sizes[span.output_axis] if len(sizes) == rank else None


def _length(op: Operator, span: _Span, rank: int) -> int:
    """The length that the bounds prove, or else the one that the model states."""
    if span.length is not None:
        return span.length
    declared = _declared_length(op, span, rank)
    if declared is None:
        raise UnsupportedError(VARYING)
    op.scope.note(f"{op.origin} keeps its declared shape, whatever its bounds are")
    return declared


def _joined_later(op: Operator, spans: list[_Span]) -> _Span | None:
    """The only span whose length varies, if nothing but concatenations read the slice."""
    varying = [span for span in spans if span.length is None]
    if len(varying) != 1 or varying[0].step != 1 or len(op.source.outputs) != 1:
        return None
    return varying[0] if op.scope.readers[op.source.outputs[0]] == {"CONCATENATION"} else None


def _piece(op: Operator, x: Tensor, span: _Span, plain: _Span) -> Tensor:
    """`plain` is the span as it is written, before negative bounds are counted from the end."""
    x, declared = op.relabelled(x, op.declared()), _declared_length(op, span, x.info.rank)
    lengths = span.stop - span.start, plain.stop - plain.start
    piece = Piece(VARYING, (x.info,), span.axis, span.start, *lengths, declared)
    return op.layer(piece, x)
