"""Moving elements. These methods fold constants, skip no-ops and keep within TOSA's level."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.tosa_ir import Builder, DType, Op, Target, Value

_MOST_RUNS = 8  # beyond this many slices, one GATHER is used instead


class LayoutHelpers:
    #: Appends single TOSA operators to the layer's block.
    tosa: Builder
    #: What the backend accepts.
    target: Target

    def const(self, data: ArrayLike, dtype: DType) -> Value:
        """A constant. Floats are rounded to `dtype`, and may overflow to infinity."""
        return self.tosa.const(np.asarray(data, dtype.numpy) if dtype.is_float else data, dtype)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """One dimension may be -1."""
        if x.shape == tuple(shape):
            return x
        if x.data is not None:
            return self.const(x.data.reshape(shape), x.dtype)
        return self.tosa.reshape(x, shape)

    def transpose(
        self, x: Value, order: Sequence[int], shape: Sequence[int] | None = None
    ) -> Value:
        """Reorder the axes of `x`, which is first read as `shape` if that is given.

        With `shape`, which may have any rank, the caller reshapes the result.
        """
        sizes = x.shape if shape is None else shape
        moved = [axis for axis in order if sizes[axis] > 1]
        if x.data is not None:
            return self.const(x.data.reshape(sizes).transpose(order), x.dtype)
        if moved == sorted(moved):
            return x if shape else self.reshape(x, [sizes[axis] for axis in order])
        if shape is None:
            return self.tosa.transpose(x, order)
        groups: list[list[int]] = []  # axes that stay neighbours move as one
        for axis in moved:
            if groups and prod(sizes[groups[-1][-1] + 1 : axis]) == 1 and groups[-1][-1] < axis:
                groups[-1].append(axis)
            else:
                groups.append([axis])
        before = sorted(groups)
        merged = self.reshape(x, [prod(sizes[axis] for axis in group) for group in before])
        return self.tosa.transpose(merged, [before.index(group) for group in groups])

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(x.rank))
        order.insert(destination % x.rank, order.pop(source))
        return self.transpose(x, order)

    def slice(self, x: Value, start: Sequence[int], size: Sequence[int]) -> Value:
        if x.shape == tuple(size):
            return x
        if x.data is not None:
            block = tuple(np.s_[i : i + n] for i, n in zip(start, size, strict=True))
            return self.const(x.data[block], x.dtype)
        return self.tosa.slice(x, start, size)

    def slice_axis(self, x: Value, axis: int, start: int, size: int) -> Value:
        starts, sizes = [0] * x.rank, list(x.shape)
        starts[axis], sizes[axis] = start, size
        return self.slice(x, starts, sizes)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        """Any number of parts, in several steps if the level allows fewer."""
        axis, most = axis % parts[0].rank, self.target.bounds.list_size
        if len(parts) == 1:
            return parts[0]
        if len(parts) > most:
            groups = [parts[i : i + most] for i in range(0, len(parts), most)]
            return self.concat([self.concat(group, axis) for group in groups], axis)
        if parts[0].dtype is DType.INT16 and not self.target.int16_concat:
            wide = [self.tosa.cast(part, DType.INT32) for part in parts]
            return self.tosa.cast(self.tosa.concat(wide, axis), DType.INT16)
        return self.tosa.concat(parts, axis)

    def pad(self, x: Value, padding: Sequence[Sequence[int]], value: float = 0) -> Value:
        """(before, after) more elements on each axis; a negative number cuts."""
        start = [max(0, -before) for before, _ in padding]
        size = [n + sum(min(0, p) for p in pair) for n, pair in zip(x.shape, padding, strict=True)]
        x, added = self.slice(x, start, size), [[max(0, p) for p in pair] for pair in padding]
        return self.tosa.pad(x, added, self.const([value], x.dtype)) if np.any(added) else x

    def pad_axis(self, x: Value, axis: int, before: int, after: int, value: float = 0) -> Value:
        padding = [(0, 0)] * x.rank
        padding[axis] = before, after
        return self.pad(x, padding, value)

    def with_rank(self, x: Value, rank: int) -> Value:
        """`x` with leading axes of size 1 added."""
        return self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def broadcast_to(self, x: Value, shape: Sequence[int]) -> Value:
        x = self.with_rank(x, len(shape))
        multiples = [wanted // size for wanted, size in zip(shape, x.shape, strict=True)]
        return x if prod(multiples) == 1 else self.tosa.tile(x, multiples)

    def gather(self, rows: Value, indices: Value) -> Value:
        """TOSA's GATHER, for booleans too."""
        if rows.dtype is not DType.BOOL:
            return self.tosa.gather(rows, indices)
        found = self.tosa.gather(self.tosa.cast(rows, DType.INT8), indices)
        return self.tosa.cast(found, DType.BOOL)

    def gather_axis(self, x: Value, axis: int, indices: Value) -> Value:
        """The slices of `axis` at a vector of `indices` that is computed at run time."""
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        rows = self.reshape(x, (prod(before), x.shape[axis], prod(after)))
        found = self.gather(rows, self.broadcast_to(indices, (prod(before), indices.size)))
        return self.reshape(found, (*before, indices.size, *after))

    def take(self, x: Value, axis: int, indices: range | ArrayLike) -> Value:
        """The slices of `axis` at known `indices`, without GATHER where they have a pattern."""
        if isinstance(indices, range):
            return self._take_range(x, axis, indices)
        wanted = np.asarray(indices, np.int64)
        steps = np.diff(wanted)
        if not steps.size or (steps[0] and (steps == steps[0]).all()):
            step = int(steps[0]) if steps.size else 1
            return self._take_range(x, axis, range(wanted[0], wanted[-1] + step, step))
        breaks = np.flatnonzero(steps != 1) + 1
        if breaks.size >= _MOST_RUNS and self.target.allows(Op.GATHER):
            return self.gather_axis(x, axis, self.const(wanted, DType.INT32))
        runs = np.split(wanted, breaks)
        return self.concat([self.slice_axis(x, axis, run[0], len(run)) for run in runs], axis)

    def _take_range(self, x: Value, axis: int, indices: range) -> Value:
        if x.data is not None:
            return self.const(x.data.take(indices, axis), x.dtype)
        count, step = len(indices), abs(indices.step)
        x = self.slice_axis(x, axis, min(indices[0], indices[-1]), (count - 1) * step + 1)
        if count > 1 and indices.step < 0:
            x = self.tosa.reverse(x, axis)
        if count == 1 or step == 1:
            return x
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        rows = self.reshape(self.pad_axis(x, axis, 0, step - 1), (-1, step, prod(after)))
        return self.reshape(self.slice_axis(rows, 1, 0, 1), (*before, count, *after))
