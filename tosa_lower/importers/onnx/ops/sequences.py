"""Sequences and optionals. What they hold is known while converting, so they leave no layer."""

from itertools import accumulate

import numpy as np

from tosa_lower.armnn_graph import Tensor, layers
from tosa_lower.armnn_graph.descriptor import require
from tosa_lower.armnn_graph.tensor_info import Array, resolve_axis
from tosa_lower.errors import InvalidNetworkError
from tosa_lower.importers.onnx.node import Node, reads
from tosa_lower.importers.onnx.scope import EmptyOptional, Held, TensorSequence
from tosa_lower.importers.onnx.steps import sliced, stacked
from tosa_lower.importers.onnx.subgraphs import Part


def _items(op: Node) -> tuple[Part, ...]:
    held = op.required(0)
    if not isinstance(held, TensorSequence):
        raise InvalidNetworkError("input 0 must be a sequence")
    return held.items


def _position(op: Node, operand: int, length: int, last: int) -> int:
    """A position from 0 to `last`, which is also what it is when it is left out."""
    given = (last,) if op.held(operand) is None else op.integers(operand, "position")
    fits = len(given) == 1 and -length <= given[0] <= last and last >= 0
    require(fits, f"the position {list(given)[:4]} is outside a sequence of {length}")
    return given[0] + length if given[0] < 0 else given[0]


@reads("SequenceEmpty", "SequenceConstruct")
def construct(op: Node) -> TensorSequence:
    op.ignore("dtype")
    return TensorSequence(tuple(op.inputs()))


@reads("SequenceLength")
def length(op: Node) -> Array:
    return np.array(len(_items(op)), np.int64)


@reads("SequenceAt")
def item(op: Node) -> Part:
    items = _items(op)
    return items[_position(op, 1, len(items), len(items) - 1)]


@reads("SequenceInsert")
def insert(op: Node) -> TensorSequence:
    items = _items(op)
    at = _position(op, 2, len(items), len(items))
    return TensorSequence((*items[:at], op.input(1), *items[at:]))


@reads("SequenceErase")
def erase(op: Node) -> TensorSequence:
    items = _items(op)
    at = _position(op, 1, len(items), len(items) - 1)
    return TensorSequence(items[:at] + items[at + 1 :])


@reads("SplitToSequence")
def split(op: Node) -> TensorSequence:
    x, keeps_axis = op.input(0), op.attribute("keepdims") or op.held(1) is not None
    axis = resolve_axis(op.attribute("axis"), x.info.rank)
    total, sizes = x.shape[axis], (1,) if op.held(1) is None else op.integers(1, "split")
    if op.held(1) is None or op.array(1, "split").ndim == 0:
        require(sizes[0] > 0, f"a part cannot have the size {sizes[0]}")
        op.session.budget.count_operators(total // sizes[0])
        sizes = tuple(min(sizes[0], total - start) for start in range(0, total, sizes[0]))
    require(sum(sizes) == total and min(sizes, default=0) >= 0, f"the parts do not make {total}")
    ends = zip(accumulate(sizes), sizes, strict=True)
    parts = [sliced(op, x, axis, end - size, size) for end, size in ends]
    rest = x.shape[:axis] + x.shape[axis + 1 :]
    return TensorSequence(tuple(part if keeps_axis else op.reshaped(part, rest) for part in parts))


@reads("ConcatFromSequence")
def concat(op: Node) -> Tensor:
    parts, axis = list(map(op.scope.tensor, _items(op))), op.attribute("axis")
    require(parts, "the sequence is empty")
    if op.attribute("new_axis"):
        return stacked(op, parts, axis)
    return op.layer(layers.Concat(axis), *parts)


@reads("SequenceMap")
def map_(op: Node) -> list[Held]:
    body, count = op.attribute("body"), len(_items(op))
    operands = [op.required(position) for position in range(len(op.source.inputs))]
    columns = [x.items if isinstance(x, TensorSequence) else (x,) * count for x in operands]
    require(all(len(column) == count for column in columns), "the sequences differ in length")
    op.session.budget.count_operators(count)
    rows = [op.run(op.inner_scope(body), row) for row in zip(*columns, strict=True)]
    return [
        TensorSequence(tuple(op.scope.tensor(row[position]) for row in rows))
        for position in range(len(body.outputs))
    ]


@reads("Optional")
def optional(op: Node) -> Held:
    """An optional that has a value is held as that value."""
    op.ignore("type")
    held = op.held(0)
    return EmptyOptional(()) if held is None else held


@reads("OptionalHasElement")
def has_element(op: Node) -> Array:
    return np.array(not isinstance(op.held(0), EmptyOptional | None))


@reads("OptionalGetElement")
def element(op: Node) -> Held:
    require(not isinstance(op.required(0), EmptyOptional), "the optional is empty")
    return op.required(0)
