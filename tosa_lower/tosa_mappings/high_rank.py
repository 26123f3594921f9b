"""Inner tensors with more axes than the target allows, held with their axes merged.

Mappings may make tensors of any rank. Each operator that touches one is then rebuilt here on views
of few axes. A graph's own inputs, outputs and variables keep their rank, for the checker to refuse.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import prod

import numpy as np

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, Builder, Op, Operator, Target, Value
from tosa_lower.tosa_ir.types import Shape

_FEWEST_AXES = 4  # which convolutions have, and the views made here
_NEEDING_THEIR_AXES = (Op.CUSTOM, Op.CONV3D)


def limit_rank(block: Block, target: Target) -> None:
    """Rewrite `block`, in place, so that no inner tensor has more axes than `target` takes."""
    ranks = range(_FEWEST_AXES, target.bounds.rank + 1)
    most = max((n for n in ranks if target.accepts(Op.RESHAPE, tensor_rank=n)), default=ranks[0])
    made = (value for operator in block.operators for value in operator.outputs)
    if any(len(value.shape) > most for values in (block.inputs, made) for value in values):
        _Merger(block, most).run()


def _around(shape: Sequence[int], axis: int) -> Shape:
    """The axes before `axis` as one, itself, and those after it as one."""
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def _numbers(parameter: Value) -> list[int]:
    return list(np.asarray(parameter.data).tolist())


def _renamed(name: str, shape: Shape) -> str:
    """The name for a tensor in another shape. The suffix of a uint8 tensor stays the last."""
    stem = provenance.unshifted(name)
    return provenance.reshaped(stem, shape) + name.removeprefix(stem)


class _Merger:
    def __init__(self, block: Block, most: int) -> None:
        self.block, self.most, self.tosa = block, most, Builder(block)
        #: For each tensor of too many axes, one with the same elements in fewer.
        self.held: dict[Value, Value] = {}

    def run(self) -> None:
        block = self.block
        operators, block.operators = block.operators, []
        if block.name != "main":
            block.inputs = [self._flat_result(value) for value in block.inputs]
        for operator in operators:
            self.tosa.location = operator.location
            if any(map(self._is_high, [*operator.inputs, *operator.outputs])):
                self._rebuild(operator)
            else:
                block.operators.append(operator)
        if block.name != "main":
            block.outputs = [self._flat(value) for value in block.outputs]

    def _is_high(self, value: Value) -> bool:
        return value.rank > self.most

    def _view(self, value: Value, shape: Sequence[int]) -> Value:
        value = self.held.get(value, value)
        if value.is_constant:
            return self.tosa.const(np.reshape(np.asarray(value.data), shape), value.dtype)
        return value if value.shape == tuple(shape) else self.tosa.reshape(value, shape)

    def _flat(self, value: Value) -> Value:
        if not self._is_high(value):
            return value
        return self.tosa.reshape(self._view(value, (value.size,)), (value.size,))

    def _flat_result(self, value: Value) -> Value:
        if self._is_high(value):
            self.held[value] = Value("", value.dtype, (value.size,))
        return self.held.get(value, value)

    def _reshape_into(self, source: Value, result: Value) -> None:
        self.tosa.reshape(source, result.shape)
        self.block.operators[-1].outputs = [result]

    def _rebuild(self, operator: Operator) -> None:
        if operator.called_blocks:
            operator.inputs = [self._flat(value) for value in operator.inputs]
            results, operator.outputs = (
                operator.outputs,
                [*map(self._flat_result, operator.outputs)],
            )
            self.block.operators.append(operator)
            for result in filter(self._is_high, results):
                self._finish(result, self.held[result])
        elif operator.op in _NEEDING_THEIR_AXES or operator.outputs[0].variable is not None:
            for value in operator.inputs:  # it needs them as they were
                if value in self.held or (self._is_high(value) and value.is_constant):
                    self._reshape_into(self._view(value, (value.size,)), value)
                    self.held.pop(value, None)
            self.block.operators.append(operator)
        elif operator.op is not Op.CONST:  # a constant is made anew for each view
            self._finish(operator.outputs[0], self._merged(operator))

    def _finish(self, result: Value, merged: Value) -> None:
        if not self._is_high(result) or (
            self.block.name == "main" and result in self.block.outputs
        ):
            self._reshape_into(merged, result)
            return
        self.held[result] = merged
        if not merged.name and not merged.is_constant and merged not in self.block.inputs:
            merged.name = _renamed(result.name, merged.shape)

    def _merged(self, operator: Operator) -> Value:
        """The operator's result, in some shape of few axes."""
        x, *parameters = operator.inputs
        match operator.op:
            case Op.RESHAPE:
                return self._view(x, (x.size,))
            case Op.TRANSPOSE:
                return self._transposed(x, operator.attributes["perms"])
            case Op.TILE:
                return self._tiled(x, _numbers(parameters[0]))
            case Op.SLICE:
                return self._sliced(x, *map(_numbers, parameters))
            case Op.PAD:
                return self._padded(x, _numbers(parameters[0]), parameters[1])
        if "axis" not in operator.attributes:
            return self._elementwise(operator)
        axis = operator.attributes["axis"]
        views = [self._view(value, _around(value.shape, axis)) for value in operator.inputs]
        outer, _, inner = views[0].shape
        middle = () if operator.op is Op.ARGMAX else (operator.outputs[0].shape[axis],)
        return self._copy(operator, views, (outer, *middle, inner), axis=1)

    def _copy(self, operator: Operator, inputs: list[Value], shape: Shape, **changes: int) -> Value:
        result, attributes = Value("", operator.outputs[0].dtype, shape), operator.attributes
        self.block.operators.append(
            Operator(operator.op, inputs, [result], attributes | changes, operator.location)
        )
        return result

    def _elementwise(self, operator: Operator) -> Value:
        """Neighbouring axes merge where the same operands are broadcast along them."""
        shape, inputs = operator.outputs[0].shape, operator.inputs
        operands = list(filter(self._is_high, inputs))
        channels = len(shape) - 1 if operator.attributes.get("per_channel") else None

        def kind(axis: int) -> list[bool]:
            return [axis == channels, *(x.shape[axis] == 1 for x in operands)]

        axes = [axis for axis, size in enumerate(shape) if size > 1]
        groups = [list(group) for _, group in groupby(axes, kind)]
        if len(groups) <= self.most:
            result = tuple(prod(shape[axis] for axis in group) for group in groups)
            views = {
                x: self._view(x, [prod(x.shape[axis] for axis in group) for group in groups])
                for x in operands
            }
        else:
            result = (prod(shape),)
            views = {
                x: self._view(self._tiled(x, np.floor_divide(shape, x.shape).tolist()), result)
                for x in operands
            }
        return self._copy(operator, [views.get(value, value) for value in inputs], result)

    def _tiled(self, x: Value, multiples: Sequence[int]) -> Value:
        shape, value = list(x.shape), self._view(x, (x.size,))
        for axis, times in enumerate(multiples):
            if times > 1:
                value = self.tosa.tile(self._view(value, _around(shape, axis)), (1, times, 1))
                shape[axis] *= times
        return value

    def _sliced(self, x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
        shape, value = list(x.shape), self._view(x, (x.size,))
        for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
            if size < shape[axis]:
                rows = self._view(value, _around(shape, axis))
                shape[axis] = size
                value = self.tosa.slice(rows, (0, start, 0), _around(shape, axis))
        return value

    def _padded(self, x: Value, padding: Sequence[int], filler: Value) -> Value:
        shape, value = list(x.shape), self._view(x, (x.size,))
        for axis, pair in enumerate(zip(padding[::2], padding[1::2], strict=True)):
            if any(pair):
                rows = self._view(value, _around(shape, axis))
                value = self.tosa.pad(rows, ((0, 0), pair, (0, 0)), filler)
                shape[axis] += sum(pair)
        return value

    def _transposed(self, x: Value, perms: Sequence[int]) -> Value:
        """Axes that stay neighbours move as one. Too many groups are moved one at a time."""
        long = [axis for axis, size in enumerate(x.shape) if size > 1]
        following = dict(pairwise(long))
        groups: list[list[int]] = []
        for axis in filter(long.__contains__, perms):
            if groups and following.get(groups[-1][-1]) == axis:
                groups[-1].append(axis)
            else:
                groups.append([axis])
        now = sorted(groups)

        def size(part: list[list[int]]) -> int:
            return prod(x.shape[axis] for group in part for axis in group)

        if len(groups) <= self.most:
            value = self._view(x, [size([group]) for group in now])
            order = [now.index(group) for group in groups]
            return self.tosa.transpose(value, order) if len(groups) > 1 else value
        value = self._view(x, (x.size,))
        for place, group in enumerate(groups):
            if (found := now.index(group)) > place:
                parts = now[:place], now[place:found], [group], now[found + 1 :]
                value = self.tosa.transpose(self._view(value, [*map(size, parts)]), (0, 2, 1, 3))
                now.insert(place, now.pop(found))
        return value
