"""Replacing elementwise functions of 8-bit tensors by cheaper ones with the very same results.

The NumPy kernels work a function out for every code. A costly function of one tensor then becomes a
table. A quantized sum of two becomes one multiply-add and a shift, if that is right for every pair.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.compiled.elementwise import takes
from tosa_lower.reference_runner.compiled.movement import VIEWS
from tosa_lower.reference_runner.compiled.program import constant
from tosa_lower.reference_runner.compiled.vectors import INT32_MAX
from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.tosa_ir import DType, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape

_CODES = np.arange(-128, 128)
# Rough costs, in vector instructions. Any other operator costs 1.
_COSTS = {Op.RESHAPE: 0, Op.TABLE: 6, Op.RESCALE: 6, Op.MUL: 3, Op.INTDIV: 20}
_BYTE_LOOKUP, _WORD_LOOKUP = 9, 24
_DEEPEST, _WIDEST_ROOT = 100, 1024
_ELEMENTS_WORTH_A_SEARCH = 4096


class _Derived(NamedTuple):
    """A tensor whose every element depends only on that element of `root`."""

    root: Value
    op: Operator | None = None
    depth: int = 0


def _evaluated(op: Operator, shape: Shape, *operands: Array) -> Array | None:
    """On operands of another shape. None if a REQUIRE fails."""
    result = replace(op.outputs[0], shape=shape)
    try:
        return store(KERNELS[op.op](replace(op, outputs=[result]), *operands), result.dtype)
    except RequireError:
        return None


class _Functions:
    """Finds the derived tensors, and works out their elements for each value of their root.

    A root is an int8 tensor, or a sum or difference of two, as softmax takes.
    """

    def __init__(self, operators: list[Operator]) -> None:
        self.derived: dict[Value, _Derived] = {}
        self.wide_roots: dict[Value, Array] = {}
        self._entries: dict[Value, Array | None] = {}
        for op in operators:
            if found := self._derivation(op):
                self.derived[op.outputs[0]] = found
            elif op.op in (Op.ADD, Op.SUB) and all(map(self._is_widened_code, op.inputs)):
                self._add_wide_root(op)

    def _is_widened_code(self, value: Value) -> bool:
        root, op, _ = self.derived.get(value) or _Derived(value)
        is_widening = op is not None and op.op in (Op.CAST, Op.RESCALE) and _cost(op) == 1
        return is_widening and root.dtype is DType.INT8 and value.dtype is DType.INT32

    def _add_wide_root(self, op: Operator) -> None:
        left, right = map(self.entries, op.inputs)
        if left is not None and right is not None:
            right = -right.astype(np.int64) if op.op is Op.SUB else right
            low, high = int(left.min()) + int(right.min()), int(left.max()) + int(right.max())
            if low >= -_WIDEST_ROOT and high <= _WIDEST_ROOT:
                self.wide_roots[op.outputs[0]] = np.arange(low, high + 1, dtype=np.int32)

    def _source(self, value: Value) -> _Derived | None:
        is_root = value.dtype is DType.INT8 or value in self.wide_roots
        return self.derived.get(value) or (_Derived(value) if is_root else None)

    def _derivation(self, op: Operator) -> _Derived | None:
        sources = [self._source(value) for value in op.inputs if not value.is_constant]
        if not sources or not (first := sources[0]) or op.op in (*VIEWS, Op.GATHER):
            return None
        root, result = first.root, op.outputs[0]
        if not all(source and source.root is root for source in sources):
            return None
        if op.op is Op.CLAMP and first.op is None:
            return None  # a convolution's kernel may apply it
        if result.dtype is DType.INT8 and root in self.wide_roots:
            return None  # it makes a better root
        varies = op.op not in (Op.TABLE, Op.RESHAPE) and any(
            value.is_constant and value.size > 1 for value in op.inputs
        )
        depth = 1 + max(source.depth for source in sources if source)
        if varies or root.size != result.size or depth > _DEEPEST:
            return None
        return _Derived(root, op, depth) if op.op is Op.RESHAPE or takes(op) else None

    def entries(self, value: Value) -> Array | None:
        """None if some value of the root fails a REQUIRE."""
        root, op, _ = self.derived.get(value) or _Derived(value)
        domain = self.wide_roots.get(root, _CODES.astype(np.int8))
        if op is None:
            return domain
        if value not in self._entries:
            given = [self.entries(x) if x.data is None else x.data.ravel() for x in op.inputs]
            operands = [x for x in given if x is not None]
            if len(operands) < len(given) or op.op is Op.RESHAPE:
                self._entries[value] = given[0] if op.op is Op.RESHAPE else None
            else:
                self._entries[value] = _evaluated(op, domain.shape, *operands)
        return self._entries[value]

    def is_known_to_pass(self, value: Value) -> bool:
        return self._entries.get(value) is not None


def _constant(numbers: Array | int, dtype: DType = DType.INT32) -> Value:
    data = np.array(numbers, dtype.numpy, ndmin=1)
    return Value("", dtype, data.shape, data)


def _cost(op: Operator) -> int:
    if op.op is Op.RESCALE and constant(op.inputs[1]).item() == 1 << constant(op.inputs[2]).item():
        return 1
    is_slow = op.op is Op.TABLE and op.inputs[0].dtype is DType.INT16
    return 2 * _WORD_LOOKUP if is_slow else _COSTS.get(op.op, 1)


def _lookup(op: Operator, root: Value, entries: Array, first: int) -> list[Operator]:
    """Chains take a TABLE whose entries have any type, and a GATHER of any shape."""
    (result,) = op.outputs
    if root.dtype is DType.INT8:
        return [
            Operator(Op.TABLE, [root, _constant(entries, result.dtype)], [result], {}, op.location)
        ]
    index, table = replace(root), _constant(entries.reshape(1, -1, 1), result.dtype)
    return [
        Operator(
            Op.SUB, [root, _constant(np.full([1] * root.rank, first))], [index], {}, op.location
        ),
        Operator(Op.GATHER, [table, index], [result], {}, op.location),
    ]


def _tables(
    operators: list[Operator], outputs: Collection[Value], functions: _Functions
) -> Iterator[tuple[Value, list[Operator]]]:
    """Each costly result that other operators need, with the operators that look it up."""
    derived = functions.derived
    needed = {*outputs, *(x for op in operators if op.outputs[0] not in derived for x in op.inputs)}
    needed |= {op.inputs[0] for op in operators if op.op is Op.RESHAPE}
    costs: dict[Value, int] = {}
    for op in operators:
        if (result := op.outputs[0]) not in derived:
            continue
        costs[result] = _cost(op) + sum(costs.get(value, 0) for value in set(op.inputs))
        if result in needed:
            root = derived[result].root
            lookup = _BYTE_LOOKUP if result.nbytes == root.nbytes == root.size else _WORD_LOOKUP
            if costs.pop(result) > lookup and (entries := functions.entries(result)) is not None:
                first = int(functions.wide_roots.get(root, _CODES)[0])
                yield result, _lookup(op, root, entries, first)


def _affine_fit(results: Array, slopes: list[float]) -> tuple[int, int, int, int] | None:
    """Numbers for which (a * x + b * y + c) >> shift fits int32 and saturates to the `results`."""
    shift = 24 - int(1 + 2 * sum(map(abs, slopes))).bit_length()
    if shift < 1:
        return None
    floors = results.astype(np.int64) << shift
    lows = np.where(results == -128, -(1 << 40), floors)
    highs = np.where(results == 127, 1 << 40, floors + (1 << shift) - 1)
    for errors in product((0, -1, 1), repeat=2):
        a, b = (round(slope * (1 << shift)) + e for slope, e in zip(slopes, errors, strict=True))
        sums = np.add.outer(a * _CODES, b * _CODES)
        c = int((lows - sums).max())
        if c <= (highs - sums).min() and 128 * (abs(a) + abs(b)) + abs(c) <= INT32_MAX:
            return a, b, c, shift
    return None


def _affine_sum(rescale: Operator, add: Operator, functions: _Functions) -> list[Operator] | None:
    """Operators that give the result of `rescale` from the codes behind the terms of `add`."""
    result = rescale.outputs[0]
    if not all(term in functions.derived for term in add.inputs) or not takes(rescale):
        return None
    roots = [functions.derived[term].root for term in add.inputs]
    multiplier, shift = map(constant, rescale.inputs[1:3])
    if any(x.dtype is not DType.INT8 for x in roots):
        return None
    if shift.size > 1 or any(x.shape != t.shape for x, t in zip(roots, add.inputs, strict=True)):
        return None
    left, right = map(functions.entries, add.inputs)
    if left is None or right is None:
        return None
    shape, parameters = (256, 256), map(constant, rescale.inputs[1:])
    sums = _evaluated(add, shape, left[:, None], right[None])
    if sums is None or (results := _evaluated(rescale, shape, sums, *parameters)) is None:
        return None
    scale, first = multiplier.item() / (1 << shift.item()), int(sums[0, 0])
    slopes = [scale * (int(last) - first) / 255 for last in (sums[-1, 0], sums[0, -1])]
    if (fit := _affine_fit(results, slopes)) is None:
        return None
    operators: list[Operator] = []

    def apply(op: Op, x: Value, *others: Value, like: Value = result, **attributes: int) -> Value:
        operators.append(
            Operator(
                op, [x, *others], [Value("", DType.INT32, like.shape)], attributes, add.location
            )
        )
        return operators[-1].outputs[0]

    a, b, c, by = (_constant(np.full([1] * result.rank, number)) for number in fit)
    terms = [
        apply(Op.MUL, apply(Op.CAST, x, like=x), factor, _constant(0), like=x)
        for x, factor in zip(roots, (a, b), strict=True)
    ]
    total = apply(
        Op.ARITHMETIC_RIGHT_SHIFT, apply(Op.ADD, apply(Op.ADD, *terms), c), by, round=False
    )
    saturated = apply(Op.CLAMP, total, min_val=-128, max_val=127)
    return [*operators, Operator(Op.CAST, [saturated], [result], location=rescale.location)]


def simplified(operators: list[Operator], outputs: Collection[Value]) -> list[Operator]:
    """Operators that give the same `outputs`, and fail a REQUIRE on the same inputs."""
    functions = _Functions(operators)
    replacements = dict(_tables(operators, outputs, functions))
    sums = {op.outputs[0]: op for op in operators if op.op in (Op.ADD, Op.SUB)}
    proved: set[Value] = set()
    for op in operators:
        result = op.outputs[0]
        if op.op is not Op.RESCALE or result.dtype is not DType.INT8 or result in functions.derived:
            continue
        add = sums.get(op.inputs[0]) if result.size >= _ELEMENTS_WORTH_A_SEARCH else None
        if add and (affine := _affine_sum(op, add, functions)):
            replacements[result] = affine
            proved.add(op.inputs[0])
    needed, backwards = set(outputs), []
    for op in reversed(operators):
        result = op.outputs[0]
        if result in needed or not (result in proved or functions.is_known_to_pass(result)):
            for kept in reversed(replacements.get(result, [op])):
                backwards.append(kept)
                needed.update(kept.inputs)
    return backwards[::-1]
