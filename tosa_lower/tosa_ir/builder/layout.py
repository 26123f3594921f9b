"""Methods for the operators that move elements."""

from collections.abc import Sequence

from tosa_lower.tosa_ir.builder.core import BuilderCore, Parameter, integers
from tosa_lower.tosa_ir.graph import Value
from tosa_lower.tosa_ir.rules.layout import fill_unknown_size, resize_type
from tosa_lower.tosa_ir.types import Op, ResizeMode


class LayoutMethods(BuilderCore):
    def concat(self, values: Sequence[Value], axis: int) -> Value:
        return self._one(Op.CONCAT, *values, axis=int(axis))

    def pad(self, x: Value, padding: Sequence[Sequence[int]], value: Parameter = 0) -> Value:
        """`padding` is (before, after) for each axis."""
        return self._one(Op.PAD, x, self.const_shape(padding), self._parameter(value, x.dtype))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        """One dimension may be -1, for the rest."""
        sizes = fill_unknown_size(integers(shape), x.size)
        return self._one(Op.RESHAPE, x, self.const_shape(sizes))

    def reverse(self, x: Value, axis: int) -> Value:
        return self._one(Op.REVERSE, x, axis=int(axis))

    def slice(self, x: Value, start: Sequence[int], size: Sequence[int]) -> Value:
        return self._one(Op.SLICE, x, self.const_shape(start), self.const_shape(size))

    def tile(self, x: Value, multiples: Sequence[int]) -> Value:
        return self._one(Op.TILE, x, self.const_shape(multiples))

    def transpose(self, x: Value, perms: Sequence[int]) -> Value:
        """Output axis i is input axis `perms[i]`, as in NumPy."""
        return self._one(Op.TRANSPOSE, x, perms=integers(perms))

    def gather(self, values: Value, indices: Value) -> Value:
        """Rows of [N, K, C] at indices [N, W]."""
        return self._one(Op.GATHER, values, indices)

    def scatter(self, values: Value, indices: Value, updates: Value) -> Value:
        """[N, K, C] with its rows at indices [N, W] replaced by `updates`."""
        return self._one(Op.SCATTER, values, indices, updates)

    def resize(
        self,
        x: Value,
        *,
        scale: Sequence[int],
        offset: Sequence[int] = (0, 0),
        border: Sequence[int] = (0, 0),
        mode: ResizeMode,
    ) -> Value:
        """`scale` is the numerator and denominator for the height, then for the width."""
        geometry = [self.const_shape(numbers) for numbers in (scale, offset, border)]
        return self._one(Op.RESIZE, x, *geometry, dtype=resize_type(x.dtype, mode), mode=mode)
