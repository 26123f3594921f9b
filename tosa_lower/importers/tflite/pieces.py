"""Slices whose lengths vary, joined into a tensor whose shape does not.

TensorFlow's converter writes row i of a list as the concatenation of x[:i], the row, and x[i+1:].
"""

from collections.abc import Sequence

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import parameters, require
from tosa_lower.armnn_graph.network import infer
from tosa_lower.armnn_graph.tensor_info import resolve_axis
from tosa_lower.errors import UnsupportedError
from tosa_lower.importers.tflite.affine import Affine
from tosa_lower.importers.tflite.operator import Operator
from tosa_lower.importers.tflite.ops.indexing import clamped, positions, take_window

VARYING = "the result's shape is computed at run time"


@parameters
class Piece(layers.StandIn):
    """`length` neighbours along `axis` of the input, from `start`. Only a concatenation takes it.

    `plain_length` is the length if no bound counts from the end; the lengths' sum is found from it.
    `declared_length` is the length that the model states, if it states one.
    """

    axis: int
    start: Affine
    length: Affine
    plain_length: Affine
    declared_length: int | None


def is_piece(x: Tensor) -> bool:
    return x.producer is not None and isinstance(x.producer.descriptor, Piece)


def _as_piece(x: Tensor, axis: int) -> tuple[Tensor, Piece]:
    """The tensor that `x` is cut from, and where. Any other tensor is the whole of itself."""
    if x.producer and isinstance(x.producer.descriptor, Piece):
        return x.producer.inputs[0], x.producer.descriptor
    axis = resolve_axis(axis, x.info.rank)
    length = Affine(x.shape[axis])
    return x, Piece("", (x.info,), axis, Affine(), length, length, x.shape[axis])


def as_declared(op: Operator, x: Tensor) -> Tensor:
    """A piece at the length that the model states. Any other tensor stays as it is."""
    if not is_piece(x):
        return x
    source, piece = _as_piece(x, 0)
    if piece.declared_length is None:
        raise UnsupportedError(VARYING)
    op.scope.note(f"{op.origin} joins slices at their declared shapes, whatever their bounds are")
    return take_window(op, source, piece.axis, piece.start.computed(op), piece.declared_length)


def joined(op: Operator, parts: Sequence[Tensor], axis: int) -> Tensor | None:
    """The concatenation of `parts`, or None if its length varies."""
    sources, pieces = zip(*(_as_piece(part, axis) for part in parts), strict=True)
    (whole,) = infer(layers.Concat(axis), [source.info for source in sources])
    axis = resolve_axis(axis, whole.rank)
    total = sum((piece.plain_length for piece in pieces), Affine()).known
    if total is None or any(piece.axis != axis for piece in pieces):
        return None
    require(0 < total <= whole.shape[axis], f"its parts cannot add up to {total} elements")
    places, offset, result = positions(op, total), Affine(), None
    for source, piece in zip(sources, pieces, strict=True):
        if source.shape[axis]:
            moved = _in_place(op, source, axis, places, piece.start - offset)
            if result is None:
                result = moved
            else:
                at_least = layers.Comparison(layers.ComparisonOperation.GREATER_OR_EQUAL)
                reached = op.layer(at_least, places, offset.computed(op))
                mask = op.reshaped(reached, (total,) + (1,) * (whole.rank - 1 - axis))
                result = op.layer(layers.Select(), mask, moved, result)
        offset += piece.length
    return result


def _in_place(op: Operator, source: Tensor, axis: int, places: Tensor, shift: Affine) -> Tensor:
    """`source` in the output's scale, with element `place + shift` at each place that has one."""
    length = source.shape[axis]
    if not op.declared().same_quantization(source.info):
        source = op.result(layers.Concat(axis), source)
    if length == 1 or (shift.known == 0 and length == places.info.size):
        return source
    indices = op.layer(layers.Addition(), places, shift.computed(op))
    return op.layer(layers.Gather(axis), source, clamped(op, indices, 0, length - 1))
