"""Smaller tests with the same operators: shorter axes, and plainer windows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import gcd
from typing import Any

import numpy as np

from tosa_lower.conformance.case import Case
from tosa_lower.conformance.fuzzing.cutting import assembled, fed_arrays
from tosa_lower.conformance.fuzzing.predictability import computing_operators
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.features import LEVELS
from tosa_lower.tosa_ir.operator_check import infer
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array, Shape

TensorAxis = tuple[Value, int]
#: Axes of one length that must stay so, such as an image's channels and those of its weights.
Dimension = list[TensorAxis]

_DENSE_CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.TRANSPOSE_CONV2D)
_PLAIN = {"pad": 0, "out_pad": 0, "stride": 1, "dilation": 1}


def _ties(operator: Operator) -> list[list[TensorAxis]]:
    """Groups of axes, of which those that have the same length go together."""
    op, operands, y = operator.op, operator.inputs, operator.outputs[0]
    x = operands[0]
    if op in _DENSE_CONVOLUTIONS or op is Op.DEPTHWISE_CONV2D:
        weight, bias, last = operands[1], operands[2], x.rank - 1
        ties = [[(x, axis), (y, axis)] for axis in range(last)]
        if op is Op.DEPTHWISE_CONV2D:
            return [*ties, [(x, last), (weight, 2), (bias, 0), (y, last)], [(weight, 3), (y, last)]]
        return [*ties, [(x, last), (weight, last)], [(weight, 0), (bias, 0), (y, last)]]
    if op is Op.MATMUL:
        b = operands[1]
        return [[(x, 0), (b, 0), (y, 0)], [(x, 1), (y, 1)], [(x, 2), (b, 1)], [(b, 2), (y, 2)]]
    if op in (Op.GATHER, Op.SCATTER):
        indices, rows = operands[1], y if op is Op.GATHER else operands[2]
        batches = [(value, 0) for value in (*operands, y)]
        return [batches, [(indices, 1), (rows, 1)], [(x, 2), (rows, 2), (y, 2)]]
    if op is Op.TRANSPOSE:
        return [[(x, old), (y, new)] for new, old in enumerate(operator.attributes["perms"])]
    if op is Op.ARGMAX:
        kept = [axis for axis in range(x.rank) if axis != operator.attributes["axis"]]
        return [[(x, old), (y, new)] for new, old in enumerate(kept)]
    if op is Op.RESHAPE:
        return [[(x, x.rank - 1), (y, y.rank - 1)]] if x.rank and y.rank else []
    declared = OPERATORS[op].operands(len(operands)) or ()
    tensors = [v for v, argument in zip(operands, declared, strict=True) if not argument.constant]
    tensors = [value for value in (*tensors, *operator.outputs) if value.rank == y.rank]
    axes = [a for a in range(y.rank) if op is not Op.CONCAT or a != operator.attributes["axis"]]
    ties = [[(value, axis) for value in tensors] for axis in axes]
    if operator.attributes.get("per_channel"):
        ties[-1] += [(operands[1], 0), (operands[2], 0)]
    return ties


def _length(axis: TensorAxis) -> int:
    return axis[0].shape[axis[1]]


def dimensions(case: Case) -> list[Dimension]:
    """Those of the inputs and constants. Cropping one leaves the others in their order."""
    operators = [o for o in computing_operators(case.graph) if o.inputs and o.outputs]
    groups: dict[TensorAxis, Dimension] = {}
    for operator in operators:
        for tie in _ties(operator):
            for a, b in product(tie, tie):
                first, second = groups.setdefault(a, [a]), groups.setdefault(b, [b])
                if first is not second and _length(a) == _length(b):
                    first += second
                    groups.update(dict.fromkeys(second, first))
    found: list[Dimension] = []
    for operator in operators:
        declared = OPERATORS[operator.op].operands(len(operator.inputs)) or ()
        for value, argument in zip(operator.inputs, declared, strict=True):
            if not argument.constant and (value.is_constant or value in case.graph.main.inputs):
                found += [groups.get((value, a), [(value, a)]) for a in range(value.rank)]
    return [group for index, group in enumerate(found) if group not in found[:index]]


def length_of(dimension: Dimension) -> int:
    return _length(dimension[0])


def _reshaped(shape: Shape, size: int) -> list[int]:
    """A shape like `shape` with `size` elements. The last axes keep the most."""
    sizes = []
    for old in reversed(shape):
        sizes.append(gcd(old, size))
        size //= sizes[-1]
    if sizes:
        sizes[-1] *= size
    return sizes[::-1]


def _refit(operator: Operator, fed: dict[Value, Array]) -> None:
    """Change the constants and indices that speak of the first operand's old shape."""
    op, operands = operator.op, operator.inputs
    x = operands[0]
    held: list[Any] = [value.data if value.is_constant else None for value in operands]
    new: dict[int, Any] = {}
    if op is Op.RESHAPE:
        new[1] = _reshaped(operator.outputs[0].shape, x.size)
    elif op is Op.SLICE:
        new[2] = np.minimum(held[2], x.shape)
        new[1] = np.minimum(held[1], x.shape - new[2])
    elif op is Op.RESIZE:
        up, down = held[1][::2], held[1][1::2]
        new[3] = held[3] - (np.subtract(x.shape[1:3], 1) * up - held[2] + held[3]) % down
    elif op in (Op.GATHER, Op.SCATTER) and held[1] is not None:
        new[1] = held[1] % x.shape[1]
    elif op in (Op.GATHER, Op.SCATTER) and operands[1] in fed:
        fed[operands[1]] = fed[operands[1]] % x.shape[1]
    elif op is Op.DEPTHWISE_CONV2D and held[2] is not None:
        new[2] = held[2][: operands[1].shape[2] * operands[1].shape[3]]
    elif operator.attributes.get("per_channel") and held[1] is not None and held[2] is not None:
        new = {place: held[place][: x.shape[-1]] for place in (1, 2)}
    for place, numbers in new.items():
        array = np.asarray(numbers, operands[place].dtype.numpy)
        if not np.array_equal(array, held[place]):
            operands[place] = Value("", operands[place].dtype, array.shape, array)


def _rebuilt(
    case: Case, arrays: Mapping[Value, Array], changed: Mapping[Operator, Operator]
) -> Case | None:
    """With other inputs, constants or operators. None if the shapes no longer fit."""
    fed, operators, new = fed_arrays(case), [], dict[Value, Value]()
    for value, array in arrays.items():
        new[value] = replace(value, shape=array.shape, data=array if value.is_constant else None)
        fed[new[value]] = array
    for old in computing_operators(case.graph):
        operands = [new.get(value, value) for value in changed.get(old, old).inputs]
        operator = replace(changed.get(old, old), inputs=operands)
        if old in changed or operands != old.inputs:
            if old.called_blocks or any(value.variable for value in old.outputs):
                return None
            _refit(operator, fed)
            inspection = Inspection(operator, LEVELS["none"], {})
            _, shape = infer(inspection)
            if shape is None or inspection.violations or min(shape, default=1) < 1:
                return None
            operator.outputs = [replace(value, shape=shape) for value in old.outputs]
            new.update(zip(old.outputs, operator.outputs, strict=True))
        operators.append(operator)
    outputs = [new.get(value, value) for value in case.graph.main.outputs]
    return assembled(operators, outputs, fed, case.graph.blocks)


def cropped(case: Case, dimension: Dimension, kept: range) -> Case | None:
    fed, arrays = fed_arrays(case), dict[Value, Array]()
    for value, axis in dimension:
        array = arrays.get(value, value.data if value.is_constant else fed.get(value))
        if array is not None and value.dtype is not DType.SHAPE:
            arrays[value] = array.take(kept, axis)
    return _rebuilt(case, arrays, {})


def with_plainer_windows(case: Case) -> Iterator[Case | None]:
    """Candidates with less padding, stride or dilation, or a smaller pooling kernel."""
    for operator in computing_operators(case.graph):
        old = operator.attributes
        plain = {name: (n,) * len(old[name]) for name, n in _PLAIN.items() if name in old}
        changes = [plain, *({name: numbers} for name, numbers in plain.items())]
        for axis, size in enumerate(old.get("kernel", ())):
            for smaller in sorted({1, (size + 1) // 2, max(1, size - 1)}):
                kernel = (*old["kernel"][:axis], smaller, *old["kernel"][axis + 1 :])
                pad = tuple(min(n, kernel[side // 2] - 1) for side, n in enumerate(old["pad"]))
                changes.append({"kernel": kernel, "pad": pad})
        for change in changes:
            if any(tuple(old[name]) != numbers for name, numbers in change.items()):
                yield _rebuilt(case, {}, {operator: replace(operator, attributes=old | change)})
        if operator.op in (Op.PAD, Op.TILE) and (amounts := operator.inputs[1]).data is not None:
            for most in (int(operator.op is Op.TILE), int(operator.op is Op.TILE) + 1):
                if amounts.data.max() > most:
                    yield _rebuilt(case, {amounts: np.minimum(amounts.data, most)}, {})


def with_shorter_lists(case: Case) -> Iterator[Case | None]:
    """Candidates in which a CONCAT has lost one of its operands."""
    for operator in computing_operators(case.graph):
        operands = operator.inputs
        for place in range(len(operands) if operator.op is Op.CONCAT and len(operands) > 1 else 0):
            shorter = replace(operator, inputs=operands[:place] + operands[place + 1 :])
            yield _rebuilt(case, {}, {operator: shorter})
