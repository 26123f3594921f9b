"""TensorFlow's TensorList operators, in which Keras recurrent layers collect their steps.

They come as Flex operators, and under their plain names as LiteRT's own custom operators.
"""

from collections.abc import Callable, Sequence
from functools import wraps

from tosa_lower.armnn_graph import Tensor, TensorInfo, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Shape
from tosa_lower.errors import InvalidNetworkError, UnsupportedError
from tosa_lower.importers.tflite.operator import Converter, Operator, reads_custom
from tosa_lower.importers.tflite.ops.indexing import as_index, positions
from tosa_lower.importers.tflite.subgraphs import Argument, bound, filled
from tosa_lower.importers.tflite.tensor_list import TensorList

_ListConverter = Callable[[Operator], Sequence[Argument]]

# This attribute, set to true, as it is serialized in the NodeDef among a Flex operator's options.
_MAY_GROW = b"resize_if_index_out_of_bounds\x12\x02\x28\x01"


def _reads(*names: str) -> Callable[[_ListConverter], Converter]:
    """Register a function whose results may be lists."""

    def register(function: _ListConverter) -> Converter:
        @reads_custom(*names, *(f"Flex{name}" for name in names))
        @wraps(function)
        def converter(op: Operator) -> Sequence[Tensor]:
            return bound(op, function(op))

        return converter

    return register


def _list(op: Operator) -> TensorList:
    found = op.scope.lists.get(op.source.inputs[0]) if op.source.inputs else None
    if found is None:
        op.input(0)  # a list that is an input or a constant is refused here
        raise InvalidNetworkError("its first input is not a list")
    return found


def _stated_shape(op: Operator, position: int) -> Shape | None:
    given = op.optional(position)
    if given is None or given.data is None or not given.shape:
        return None
    return op.integers(position, "elements' shape")


def _items(op: Operator, source: TensorList, shape_position: int) -> Tensor:
    """The stacked elements. If none was written, zeros typed as the operator's last result."""
    if source.items is not None:
        return source.items
    stated = [s for s in (source.element_shape, _stated_shape(op, shape_position)) if s is not None]
    require(len(set(map(len, stated))) <= 1, "the shapes given for the elements differ in rank")
    shape = tuple(map(max, zip(*stated, strict=True)))
    if not stated or -1 in shape:
        raise UnsupportedError("it reads a list before anything shows the shape of its elements")
    last = op.declared(max(len(op.source.outputs) - 1, 0))
    return filled(op, source.length, last.with_shape(shape))


def _rows(op: Operator, items: Tensor, start: int, stop: int) -> Tensor:
    others = items.info.rank - 1
    return op.layer(layers.Slice((start,) + (0,) * others, (stop - start,) + (-1,) * others), items)


def _joined(op: Operator, *parts: Tensor) -> Tensor:
    kept = [part for part in parts if part.shape[0]] or parts[:1]
    return kept[0] if len(kept) == 1 else op.layer(layers.Concat(), *kept)


def _resized(op: Operator, source: TensorList, length: int) -> TensorList:
    require(length >= 0, f"a list cannot have {length} elements")
    items = source.items
    if items is not None and length > source.length:
        element = items.info.with_shape(items.shape[1:])
        items = _joined(op, items, filled(op, length - source.length, element))
    elif items is not None and length < source.length:
        items = _rows(op, items, 0, length) if length else None
    return source._replace(length=length, items=items)


def _with_room_for(op: Operator, source: TensorList, element: TensorInfo) -> Tensor:
    items = source.items or filled(op, source.length, element)
    if items.shape[1:] != element.shape:
        raise UnsupportedError("the list's elements differ in shape, and TOSA's shapes are static")
    return items


def _written(op: Operator, source: TensorList, index: int, item: Tensor) -> TensorList:
    require(0 <= index < source.length, f"a list of {source.length} has no element {index}")
    row = op.reshaped(item, (1, *item.shape))
    if source.length == 1:
        return source._replace(items=row)
    items = _with_room_for(op, source, item.info)
    before, after = _rows(op, items, 0, index), _rows(op, items, index + 1, source.length)
    return source._replace(items=_joined(op, before, row, after))


@_reads("TensorListReserve")
def reserve(op: Operator) -> Sequence[Argument]:
    return [_resized(op, TensorList(0, _stated_shape(op, 0)), op.integer(1, "list's length"))]


@_reads("EmptyTensorList")
def empty(op: Operator) -> Sequence[Argument]:
    return [TensorList(0, _stated_shape(op, 0))]


@_reads("TensorListFromTensor")
def from_tensor(op: Operator) -> Sequence[Argument]:
    x = op.input(0)
    require(x.shape, "a scalar cannot become a list")
    return [TensorList(x.shape[0], x.shape[1:], x if x.shape[0] else None)]


@_reads("TensorListResize")
def resize(op: Operator) -> Sequence[Argument]:
    return [_resized(op, _list(op), op.integer(1, "list's length"))]


@_reads("TensorListLength")
def length(op: Operator) -> Sequence[Argument]:
    return [op.constant(_list(op).length)]


@_reads("TensorListElementShape")
def element_shape(op: Operator) -> Sequence[Argument]:
    shape = _list(op).element_shape
    return [op.constant(-1 if shape is None else shape)]


@_reads("TensorListStack")
def stack(op: Operator) -> Sequence[Argument]:
    return [_items(op, _list(op), 1)]


@_reads("TensorListGetItem")
def get_item(op: Operator) -> Sequence[Argument]:
    return [op.layer(layers.Gather(), _items(op, _list(op), 2), op.reshaped(op.input(1), ()))]


@_reads("TensorListGather")
def gather(op: Operator) -> Sequence[Argument]:
    return [op.layer(layers.Gather(), _items(op, _list(op), 2), op.input(1))]


@_reads("TensorListSetItem")
def set_item(op: Operator) -> Sequence[Argument]:
    source, index, item = _list(op), op.input(1), op.input(2)
    may_grow = _MAY_GROW in op.custom_options
    if index.data is not None or may_grow:
        at = op.integer(1, "index into a list that grows" if may_grow else "index")
        if may_grow:
            source = _resized(op, source, max(source.length, at + 1))
        return [_written(op, source, at, item)]
    if not source.length:
        raise UnsupportedError("it writes to an empty list, at an index computed at run time")
    items, equal = _with_room_for(op, source, item.info), layers.ComparisonOperation.EQUAL
    rows = positions(op, source.length, 0, items.info.rank)
    chosen = op.layer(layers.Comparison(equal), rows, as_index(op, op.reshaped(index, ())))
    return [source._replace(items=op.layer(layers.Select(), chosen, item, items))]


@_reads("TensorListPushBack")
def push_back(op: Operator) -> Sequence[Argument]:
    source = _list(op)
    return [_written(op, _resized(op, source, source.length + 1), source.length, op.input(1))]


@_reads("TensorListPopBack")
def pop_back(op: Operator) -> Sequence[Argument]:
    source = _list(op)
    rest = _resized(op, source, source.length - 1)
    return [rest, op.layer(layers.Gather(), _items(op, source, 1), op.constant(rest.length))]


@_reads("TensorListScatter", "TensorListScatterV2", "TensorListScatterIntoExistingList")
def scatter(op: Operator) -> Sequence[Argument]:
    if op.type.endswith("ExistingList"):
        source, rows, at = _list(op), op.input(1), op.integers(2, "indices")
    else:
        least = op.integer(3, "list's length") if op.type.endswith("V2") else 0
        source = TensorList(max(least, 0), _stated_shape(op, 2))
        rows, at = op.input(0), op.integers(1, "indices")
    require(rows.shape and min(at, default=0) >= 0, "its indices do not fit its elements")
    source = _resized(op, source, max(source.length, max(at, default=-1) + 1))
    if not at:
        return [source]
    items = _with_room_for(op, source, rows.info.with_shape(rows.shape[1:]))
    indices = op.reshaped(op.constant(at), (len(at), 1))
    return [source._replace(items=op.layer(layers.ScatterNd(), items, indices, rows))]


@_reads("TensorListConcatV2")
def concatenate(op: Operator) -> Sequence[Argument]:
    items = _list(op).items
    if items is None:
        raise UnsupportedError("it reads a list before anything shows the shape of its elements")
    require(items.info.rank > 1, "scalars cannot be concatenated")
    count, rows, *others = items.shape
    lengths = op.layer(layers.BroadcastTo((count,)), op.constant(rows))
    return [op.reshaped(items, (count * rows, *others)), lengths]
