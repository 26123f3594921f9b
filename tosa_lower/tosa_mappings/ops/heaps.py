"""The binary heap of GNU's C++ library, move for move: it decides how LiteRT orders equal scores.

A value [batch, slots, width] holds a heap for each batch. The first number of an entry is its key.
The greatest is in slot 1, and the children of slot i are 2i and 2i + 1. An empty slot's key is
minus infinity. Both pushing and popping insert an entry into one sorted path from root to leaf.
"""

import numpy as np

from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.kernels.loops import repeat

EMPTY = -np.inf


def empty_heap(b: Context, capacity: int, width: int) -> Value:
    return b.broadcast_to(b.const(EMPTY, DType.FP32), (1, 1 << capacity.bit_length(), width))


def top(b: Context, heap: Value) -> Value:
    return b.slice_axis(heap, 1, 1, 1)


def pushed(b: Context, heap: Value, size: Value, entry: Value) -> Value:
    """std::push_heap on one heap that has `size` entries and room. An empty entry does nothing."""
    depth, slot = _depth(heap), b.add(size, 1)
    leaf = b.shift_left(slot, b.sub(b.tosa.clz(slot), 32 - depth))
    path = b.shift_right(leaf, np.arange(depth)[::-1])
    return _inserted(b, heap, path, b.gather(heap, path), entry)


def popped(b: Context, heap: Value, size: Value) -> Value:
    """std::pop_heap: the last of the `size` entries takes the place of the top, and sinks."""
    slot = b.broadcast_to(size, (heap.shape[0], 1))
    last = b.gather(heap, slot)
    nothing = b.broadcast_to(b.const(EMPTY, DType.FP32), last.shape)
    entry = b.select(b.reshape(b.greater(size, 1), (1, 1, 1)), last, EMPTY)
    return _replaced(b, b.tosa.scatter(heap, slot, nothing), 1, entry)


def partial_sort(b: Context, scores: Value, count: int) -> Value:
    """The columns [rows, count] of each row's greatest scores, as std::partial_sort orders them.

    A heap holds the best so far, with the worst of them on top, and is emptied at the end.
    """
    (rows, columns), largest = scores.shape, float(np.finfo(np.float32).max)
    keys = b.reshape(b.clamp(b.tosa.negate(scores), -largest, largest), (rows, columns, 1))
    numbers = b.broadcast_to(b.const(np.arange(columns)[:, None], DType.FP32), keys.shape)
    entries = b.concat([keys, numbers], 2)
    spare = (1 << count.bit_length()) - count - 1
    heap = b.pad_axis(b.slice_axis(entries, 1, 0, count), 1, 1, spare, EMPTY)
    for slot in range(count // 2, 0, -1):
        heap = _replaced(b, heap, slot, b.slice_axis(heap, 1, slot, 1))

    def offer(b: Context, column: Value, heap: Value, entries: Value) -> list[Value]:
        entry = b.gather(entries, b.broadcast_to(column, (rows, 1)))
        is_better = b.greater(_keys(b, top(b, heap)), _keys(b, entry))
        return [b.select(is_better, _replaced(b, heap, 1, entry), heap)]

    def take(b: Context, size: Value, heap: Value, order: Value) -> list[Value]:
        worst = b.reshape(b.slice_axis(top(b, heap), 2, 1, 1), (rows, 1))
        is_last = b.equal(size, np.arange(1, count + 1))
        return [popped(b, heap, size), b.select(is_last, b.cast(worst, DType.INT32), order)]

    heap, _ = repeat(b, range(count, columns), offer, heap, entries)
    order = b.broadcast_to(b.const(0, DType.INT32), (rows, count))
    return repeat(b, range(count, 0, -1), take, heap, order)[1]


def _depth(heap: Value) -> int:
    return heap.shape[1].bit_length() - 1


def _keys(b: Context, entries: Value) -> Value:
    return b.slice_axis(entries, 2, 0, 1)


def _replaced(b: Context, heap: Value, slot: int, entry: Value) -> Value:
    """The heap with `entry` in place of the one at `slot`. Of equal children, the right rises."""
    batch, parents = heap.shape[0], heap.shape[1] // 2
    siblings = b.reshape(_keys(b, heap), (batch, parents, 2))
    left, right = (b.slice_axis(siblings, 2, side, 1) for side in (0, 1))
    goes_right = b.cast(b.greater_equal(right, left), DType.INT32)
    greater_child = b.add(goes_right, 2 * np.arange(parents)[:, None])
    slots = [b.const(np.full((batch, 1), slot), DType.INT32)]
    for _ in range(_depth(heap) - slot.bit_length()):
        slots.append(b.reshape(b.gather(greater_child, slots[-1]), (batch, 1)))
    path = b.concat(slots, 1)
    risen = b.slice_axis(b.pad_axis(b.gather(heap, path), 1, 0, 1, EMPTY), 1, 1, len(slots))
    return _inserted(b, heap, path, risen, entry)


def _inserted(b: Context, heap: Value, path: Value, entries: Value, entry: Value) -> Value:
    """The heap with the sorted `entries` along `path`, and `entry` after all that are no less."""
    above = b.slice_axis(b.pad_axis(entries, 1, 1, 0, np.inf), 1, 0, path.shape[1])
    key = _keys(b, entry)
    moved = b.select(b.greater_equal(_keys(b, above), key), entry, above)
    merged = b.select(b.greater_equal(_keys(b, entries), key), entries, moved)
    return b.tosa.scatter(heap, path, merged)
