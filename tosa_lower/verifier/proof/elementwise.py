"""Proving an elementwise integer layer, by trying it and its oracle on every input."""

from collections.abc import Callable
from math import prod

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import RequireError
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.arrays import from_boundary, gaps
from tosa_lower.verifier.compare.tie_rule import TieRule
from tosa_lower.verifier.proof import algebra, wiring
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.enumeration import Enumeration, code_count, fixed_axes
from tosa_lower.verifier.proof.formula import Formula, require_all_read
from tosa_lower.verifier.proof.outcome import Proof
from tosa_lower.verifier.proof.unit import Unit
from tosa_lower.verifier.sources.base import Tensors
from tosa_lower.verifier.sources.sums import NOTHING, LinearForm

_MOST_CASES = 1 << 16
_MOST_ELEMENTS = 1 << 29  # over all runs of one layer
_ELEMENTS_PER_RUN = 1 << 17
_MOST_AXES = 4  # that every kernel broadcasts


class ElementwiseProof:
    """The arithmetic is the unit's core. Copies before and after it only say where elements go."""

    def __init__(self, unit: Unit) -> None:
        self._unit, source = unit, unit.source
        self._known = unit.known()
        wiring.follow(unit, self._known, unit.operators, shifts=False)
        rest = [i for i in unit.operators if {*source.operators[i].outputs} - self._known.keys()]
        last = max(index for index in rest if not source.only_copies(index))
        self._core, self._result = [i for i in rest if i <= last], source.operators[last].outputs[0]
        read = {tensor for index in self._core for tensor in source.operands(index)}
        self._operands = sorted(read & self._known.keys())
        #: For each operand, the first that has the same codes, as where equal layers are shared.
        self._twin = {tensor: self._first_twin(tensor) for tensor in self._operands}
        self._distinct = sorted({*self._twin.values()})
        self._shape = source.info(self._result).shape
        self._cases = self._counted_cases()
        self._has_copies = any(map(source.only_copies, self._core))
        #: For each operand, the element of it that each element of the core's result depends on.
        self._reads = {tensor: self._places_in(tensor) for tensor in self._operands}
        after = wiring.places_from(unit, self._result, [i for i in rest if i > last])
        places = after.get(unit.tap.tensor)
        if places is None or not _is_permutation(places, prod(self._shape)):
            raise UnprovableError(wiring.TANGLED)
        output = unit.layer.graph.main.outputs[0]
        self._graph = unit.graph(combine=False)
        self._formula = Formula(self._graph, output, np.argsort(places))
        self._leaves = {node: self._operand_of(sums) for node, sums in self._formula.leaves}
        self._fixed = self._fixed_on_either_side()
        self._tie_rule, self._has_met_ties = TieRule(unit.bench.panel), False

    def run(self, progress: Callable[[int, int], None]) -> Proof:
        unit, size = self._unit, prod(self._shape)
        runs = len(self._enumeration({}))
        if runs * size > _MOST_ELEMENTS:
            raise UnprovableError("its constant operand is too large")
        part = unit.part_of(self._core, [self._result])
        shapes = self._stacked(min(runs, _ELEMENTS_PER_RUN // size), part.operators)
        oracle, enumeration = unit.oracle(part, shapes), self._enumeration(shapes)
        is_equal = True
        for done, arrays in enumerate(enumeration):
            if done:
                progress(done, len(enumeration))
            codes = dict(zip(self._distinct, arrays, strict=True))
            operands = {tensor: codes[twin] for tensor, twin in self._twin.items()}
            expected = oracle.run(operands)[self._result].reshape(-1, size)
            if (worst := self._worst_run(operands, expected)) is None:
                continue
            if fault := unit.attempt(self._unknowns(operands, worst)):
                return Proof(False, "the search of all inputs found a difference", fault)
            is_equal = False
        if not is_equal:
            allowance = "tolerance" if unit.tap.info.dtype.is_float else "its bound"
            return Proof(False, f"not equal, but within {allowance} on all {self._cases:,} inputs")
        if self._has_met_ties:
            return Proof(False, f"equal on all {self._cases:,} inputs, but for ties")
        if op := self._formula.approximate_op:
            remark = f"equal on all {self._cases:,} inputs, but a backend may approximate {op.name}"
            return Proof(False, remark)
        require_all_read(self._graph, [self._formula])
        what = "pairs" if len(self._distinct) > 1 else "codes"
        where = ", in every position" if any(self._fixed) else ""
        return Proof(True, f"all {self._cases:,} {what}{where}")

    def _first_twin(self, operand: int) -> int:
        def elements(tensor: int) -> tuple[object, ...]:
            info, sums = self._unit.source.info(tensor), self._known[tensor]
            reads = algebra.copied_unknowns(sums).astype(np.int64)
            return info.shape, info.dtype, reads.tobytes(), sums.offset.tobytes()

        return next(other for other in self._operands if elements(other) == elements(operand))

    def _counted_cases(self) -> int:
        infos = [self._unit.source.info(tensor) for tensor in self._distinct]
        if any(info.dtype.is_float for info in infos):
            raise UnprovableError("its operands are floats")
        if (cases := prod(map(code_count, infos))) > _MOST_CASES:
            raise UnprovableError(f"it has 2^{cases.bit_length() - 1} inputs")
        if len(infos) > 2:
            raise UnprovableError("it has more than two operands")
        return cases

    def _places_in(self, operand: int) -> Array:
        info = self._unit.source.info(operand)
        if not self._has_copies:
            numbers = np.arange(info.size).reshape(info.shape)
            return np.broadcast_to(numbers, self._shape).ravel()
        places = wiring.places_from(self._unit, operand, self._core).get(self._result)
        if places is None or not _is_permutation(places, info.size):
            raise UnprovableError(wiring.TANGLED)
        return places

    def _operand_of(self, ours: LinearForm) -> tuple[int, Array]:
        """The operand whose codes a leaf of the formula has, and the number added to each."""
        for tensor, places in self._reads.items():
            theirs = self._known[tensor].take(places)
            if np.array_equal(algebra.copied_unknowns(ours), algebra.copied_unknowns(theirs)):
                return tensor, ours.offset - theirs.offset
        raise UnprovableError("the graph computes it from other elements")

    def _fixed_on_either_side(self) -> list[bool]:
        """The axes along which a constant or a scale varies, in the model or in the graph."""
        source = self._unit.source
        rank = max(source.info(source.operators[index].outputs[0]).rank for index in self._core)
        fixed = fixed_axes(source, self._core, rank)
        shifts = [shift for _, shift in self._leaves.values()]
        for constant in (*self._formula.varying_constants, *shifts):
            grid = constant.reshape(self._shape)
            for axis in range(grid.ndim):
                fixed[axis] |= bool(gaps(grid, np.roll(grid, 1, axis)).any())
        if self._has_copies and any(fixed):
            raise UnprovableError(wiring.TANGLED)
        return fixed

    def _enumeration(self, shapes: dict[int, Shape]) -> Enumeration:
        infos = {t: self._unit.source.info(t) for t in self._distinct}
        operands = [info.with_shape(shapes.get(t, info.shape)) for t, info in infos.items()]
        if self._has_copies:
            return Enumeration(operands, operands[0].shape, [False] * operands[0].rank)
        shape = shapes.get(self._result, self._shape)
        return Enumeration(operands, shape, [False] * (len(shape) - len(self._shape)) + self._fixed)

    def _stacked(self, copies: int, operators: list[int]) -> dict[int, Shape]:
        """A small layer does many runs as one, along its first axis or along a new one."""
        source, shape = self._unit.source, self._shape
        takes_shapes = any(source.operands(i) for i in operators if i not in self._core)
        if copies < 2 or self._has_copies or takes_shapes:
            return {}
        if any(source.may_tie(source.operators[i].outputs[0]) for i in self._core[:-1]):
            return {}  # the rule for ties goes on from inner codes, in their own shape
        tensors = [*self._operands, *(source.operators[index].outputs[0] for index in self._core)]
        infos = {tensor: source.info(tensor) for tensor in tensors}
        if shape and not self._fixed[0]:
            longer = {
                tensor: (copies * shape[0], *info.shape[1:])
                for tensor, info in infos.items()
                if info.rank == len(shape) and info.shape[0] == shape[0]
            }
            if longer.keys() & self._operands:
                return longer
        if len(shape) >= _MOST_AXES or any(info.axis is not None for info in infos.values()):
            return {}
        return {t: (copies, *[1] * (len(shape) - i.rank), *i.shape) for t, i in infos.items()}

    def _runs_of(self, operands: Tensors, tensor: int) -> Array:
        """An operand's codes, with a row for each of the stacked runs, or one for all."""
        return operands[tensor].reshape(-1, self._unit.source.info(tensor).size).astype(np.int64)

    def _worst_run(self, operands: Tensors, expected: Array) -> int | None:
        """Of the stacked runs, one in which the formula is undefined, or else differs most."""
        leaves = {
            node: self._runs_of(operands, tensor)[:, self._reads[tensor]] + shift
            for node, (tensor, shift) in self._leaves.items()
        }
        elements = np.arange(expected.shape[1])

        def gap(rows: slice) -> Array:
            some = {node: x[rows] if len(x) > 1 else x for node, x in leaves.items()}
            actual = from_boundary(self._formula.evaluate(some, elements), expected.dtype)
            actual, right = np.broadcast_to(actual, expected[rows].shape), expected[rows]
            if rows == slice(None):
                right = self._tie_rule.settled(self._result, operands, expected, actual)
                self._has_met_ties |= not np.array_equal(right, expected)
            return gaps(actual, right)

        try:
            largest = gap(slice(None)).max(axis=1)
        except RequireError:
            return _first_undefined(gap, len(expected))
        return int(largest.argmax()) if largest.any() else None

    def _unknowns(self, operands: Tensors, run: int) -> Array:
        """The values that give the core the operands of one run."""
        unknowns = np.zeros(self._unit.size, np.int64)
        for tensor in operands:
            sums, rows = self._known[tensor], self._runs_of(operands, tensor)
            reads, values = algebra.copied_unknowns(sums), rows[run % len(rows)] - sums.offset
            unknowns[reads[reads != NOTHING]] = values[reads != NOTHING]
        return unknowns


def _is_permutation(places: Array, size: int) -> bool:
    return np.array_equal(np.sort(places), np.arange(size))


def _first_undefined(evaluate: Callable[[slice], Array], count: int) -> int:
    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            evaluate(slice(start, middle))
            start = middle
        except RequireError:
            stop = middle
    return start
