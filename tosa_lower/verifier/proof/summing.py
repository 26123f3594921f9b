"""Proving a layer that is an integer sum followed by a step function.

1. Both sides have the same sums, term for term, and no accumulator can overflow.
2. The graph's function of the sum is level between its steps, which are found.
3. The oracle gives the same results on both sides of every step, and at both ends of the range.
   Its function never falls, so it is level wherever the graph's is, and the two are equal.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.ops.arithmetic import RequireError
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.arrays import from_boundary
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.proof import algebra, steps, wiring, witness
from tosa_lower.verifier.proof.algebra import UnprovableError, ValueRange
from tosa_lower.verifier.proof.enumeration import code_count
from tosa_lower.verifier.proof.formula import Formula, formulas, never_falls, require_all_read
from tosa_lower.verifier.proof.outcome import Proof
from tosa_lower.verifier.proof.unit import Unit
from tosa_lower.verifier.sources.sums import NOTHING, LinearForm, Summing

_STEPS_AT_ONCE = 1 << 19
_MOST_STEPS = 1 << 27
_MOST_ENUMERATED = 1 << 25
_MOST_ATTEMPTS = 24


class _ModelSide(NamedTuple):
    """The model's sums at each element of the unit's result, and what its oracle makes of them."""

    sums: LinearForm
    channel: Array
    limits: Array
    ask: Callable[[Array, Array], Array]


def prove_sums(unit: Unit, operator: int, summing: Summing) -> Proof:
    model, output = _model_side(unit, operator, summing), unit.layer.graph.main.outputs[0]
    count, overflows = 0, False
    graph = unit.graph(combine=True)
    pieces = list(formulas(graph, output, np.arange(output.size)))
    for formula in pieces:
        piece = _StepComparison(unit, model, formula)
        if fault := piece.find_fault():
            return Proof(False, fault.finding or "its sums are not the model's", fault)
        count += piece.step_count
        overflows |= piece.overflows
    if overflows:
        return Proof(False, "not proved: the oracle overflows on the largest sums")
    if op := next(filter(None, (formula.approximate_op for formula in pieces)), None):
        raise UnprovableError(f"a backend may approximate {op.name}")
    require_all_read(graph, pieces)
    # The oracle has so far run only small models. Its real kernel must add the same terms.
    if fault := unit.attempt(unit.random_unknowns()):
        return Proof(False, "its oracle does not add the terms that the model describes", fault)
    return Proof(True, f"equal sums, and equal results on both sides of {count:,} steps")


def _model_side(unit: Unit, operator: int, summing: Summing) -> _ModelSide:
    """Copies may come before the sum or after it. So may a function of one code."""
    source, known = unit.source, unit.known()
    wiring.follow(unit, known, [i for i in unit.operators if i < operator], shifts=True)
    result = source.operators[operator].outputs[0]
    after = [index for index in unit.operators if index > operator]
    places = wiring.places_from(unit, result, after).get(unit.tap.tensor)
    is_chain = all(len(source.operands(index)) == 1 for index in after)
    if summing.operand not in known or places is None or (places == NOTHING).any() or not is_chain:
        raise UnprovableError(wiring.TANGLED)
    tables = []
    for index in (index for index in after if not source.only_copies(index)):
        if (table := wiring.table_of(unit, index)) is None or (np.diff(table) < 0).any():
            raise UnprovableError(wiring.TANGLED)
        tables.append((table, source.info(source.operands(index)[0]).dtype.limits[0]))

    def ask(channels: Array, sums: Array) -> Array:
        codes = summing.ask(unit.bench.panel.judges[operator], channels, sums).astype(np.int64)
        for table, first_code in tables:
            codes = table[codes - first_code]
        return codes

    operand = known[summing.operand].plus(-summing.zero_point)
    sums = algebra.composed(summing.sums, operand, unit.span).take(places)
    return _ModelSide(sums, summing.channel[places], summing.limits, ask)


class _StepComparison:
    """The elements of one formula. Those with the same channel and constants form a group."""

    def __init__(self, unit: Unit, model: _ModelSide, formula: Formula) -> None:
        if len(formula.leaves) != 1:
            raise UnprovableError("the graph does not compute it from one sum")
        self._unit, self._model, self._formula = unit, model, formula
        self._sums, self._channel = model.sums.take(formula.places), model.channel[formula.places]
        ((self._leaf, self._ours),) = formula.leaves
        #: What the graph's sum has more than the model's, as where it moves a zero point.
        self._shift = self._ours.offset - self._sums.offset
        columns = [self._channel, self._shift, *formula.varying_constants]
        self._group, self._members = _groups(columns)
        lows, highs = algebra.bounds(self._sums, unit.span)
        low, high = lows[self._members], highs[self._members]
        np.minimum.at(low, self._group, lows)
        np.maximum.at(high, self._group, highs)
        limits = model.limits[self._channel[self._members]]
        #: Whether some sums are left out, since the oracle is wrong for them.
        self.overflows = bool(((low < -limits) | (high > limits)).any())
        self._low, self._high = np.clip(low, -limits, limits), np.clip(high, -limits, limits)
        self.step_count = 0

    def find_fault(self) -> Fault | None:
        """None if the piece is proved. Raises UnprovableError if it is neither that nor wrong."""
        batches, doubt = self._batches(), ""
        for element in islice(algebra.unequal_terms(self._sums, self._ours), _MOST_ATTEMPTS):
            if fault := self._show_unequal_terms(element):
                return fault
            doubt = "its sums are not the model's"
        for groups in batches:
            for group, total, finding in self._doubts(groups):
                if fault := self._show(group, total, finding):
                    return fault
                doubt = doubt or finding
        if doubt:
            raise UnprovableError(f"{doubt}, but no input was found on which that fails the layer")
        return None

    def _batches(self) -> list[Array]:
        groups, codes = np.arange(len(self._low)), code_count(self._unit.tap.info)
        if not never_falls(self._formula):
            if (self._high - self._low).sum() > _MOST_ENUMERATED:
                raise UnprovableError("its rescaling is not plainly monotone, and has many sums")
            return list(groups[:, None])
        if len(groups) * codes > _MOST_STEPS:
            raise UnprovableError("it has too many steps")
        return np.array_split(groups, -(-len(groups) * codes // _STEPS_AT_ONCE))

    def _doubts(self, groups: Array) -> Iterator[tuple[int, int, str]]:
        """Groups and sums for which the two step functions differ, each with a description."""
        channels = self._channel[self._members[groups]]
        try:
            sums = self._around_steps(groups)
        except RequireError as failure:
            yield from self._undefined_ends(groups)
            raise UnprovableError(f"TOSA may not define some results: {failure}") from None
        expected, actual = self._model.ask(channels, sums), self._actual(groups, sums)
        self.step_count += int(np.ptp(expected, axis=0).sum())
        gap = np.abs(expected - actual).ravel()
        wrong = np.flatnonzero(gap)
        spread = wrong[:: max(1, len(wrong) // _MOST_ATTEMPTS)]
        for place in (gap.argmax(), *spread) if len(wrong) else ():
            row, column = divmod(place, len(groups))
            total = int(sums[row, column])
            finding = (
                f"in channel {channels[column]}, the sum {total:,} gives {actual[row, column]},"
                f" where the oracle gives {expected[row, column]}"
            )
            yield groups[column], total, finding

    def _undefined_ends(self, groups: Array) -> Iterator[tuple[int, int, str]]:
        for group in groups:
            for total in (int(self._low[group]), int(self._high[group])):
                try:
                    self._actual(np.array([group]), np.array([[total]]))
                except RequireError:
                    channel = self._channel[self._members[group]]
                    yield group, total, f"in channel {channel}, the sum {total:,} has no result"

    def _around_steps(self, groups: Array) -> Array:
        function, ends = partial(self._actual, groups), (self._low[groups], self._high[groups])
        if not never_falls(self._formula):
            return steps.by_enumeration(function, *ends)
        # Every operator has its extremes at the ends, so what holds there holds between them.
        sums, members = np.stack(ends), self._members[groups]
        leaves = {self._leaf: sums + self._shift[members]}
        if (self._formula.evaluate(leaves, members, may_wrap=False) != function(sums)).any():
            raise UnprovableError("its result can wrap")
        return steps.by_bisection(function, *ends)

    def _actual(self, groups: Array, sums: Array) -> Array:
        members = self._members[groups]
        codes = self._formula.evaluate({self._leaf: sums + self._shift[members]}, members)
        return from_boundary(codes, self._unit.tap.info.dtype.numpy).astype(np.int64)

    def _show(self, group: int, total: int, finding: str) -> Fault | None:
        """Run the real layer on an input that gives one of a group's elements this sum."""
        sums, span = self._sums, self._unit.span
        elements = np.flatnonzero(self._group == group)
        element = elements[(sums.reads[sums.window[elements]] != NOTHING).sum(axis=1).argmax()]
        terms, rest = algebra.terms_of(sums, element), total - int(sums.offset[element])
        is_sum = sums.combine == "sum"
        values = witness.solve(terms, rest, span) if is_sum else dict.fromkeys(terms, rest)
        return None if values is None else self._attempt(element, values, total, finding)

    def _show_unequal_terms(self, element: int) -> Fault | None:
        """Pull the two sums apart, and put the model's just beside a step."""
        if {self._sums.combine, self._ours.combine} != {"sum"}:
            return None
        span, offset = self._unit.span, int(self._sums.offset[element])
        theirs, ours = (algebra.terms_of(sums, element) for sums in (self._sums, self._ours))
        excess = {u: ours.get(u, 0) - theirs.get(u, 0) for u in {*ours, *theirs}}
        free = {unknown: weight for unknown, weight in theirs.items() if not excess[unknown]}
        least, greatest = witness.reach(free, span)
        try:
            beside = np.unique(self._around_steps(self._group[[element]]))
        except RequireError:
            return None
        for fixed in _pulling_apart({u: e for u, e in excess.items() if e}, span):
            base = offset + sum(theirs.get(unknown, 0) * x for unknown, x in fixed.items())
            within = beside[(beside >= base + least) & (beside <= base + greatest)].tolist()
            middle = len(within) // 2
            for total in (*within[max(middle - 1, 0) : middle + 2], base + least, base + greatest):
                if (values := witness.solve(free, total - base, span)) is None:
                    continue
                our_total = total + sum(excess[unknown] * x for unknown, x in fixed.items())
                finding = (
                    f"in channel {self._channel[element]}, the graph's weights or windows are not"
                    f" the model's: its sum is {our_total:,} where the model's is {total:,}"
                )
                if fault := self._attempt(element, values | fixed, total, finding):
                    return fault
        return None

    def _attempt(
        self, element: int, values: dict[int, int], total: int, finding: str
    ) -> Fault | None:
        unknowns = np.zeros(self._unit.size, np.int64)
        unknowns[list(values)] = list(values.values())
        if (fault := self._unit.attempt(unknowns)) is None:
            return None
        place = np.unravel_index(self._formula.places[element], fault.expected.shape)
        if fault.expected[place] == fault.actual[place] and not fault.undefined:
            return fault  # it has shown some other element to be wrong
        index, channel = tuple(map(int, place)), int(self._channel[element])
        return replace(fault, index=index, sum=total, channel=channel, finding=finding)


def _pulling_apart(excess: dict[int, int], span: ValueRange) -> Iterator[dict[int, int]]:
    """Values for the unknowns whose weights differ: at their extremes, and then just off zero."""
    up, down = min(span.high, 1), max(span.low, -1)
    for high, low in ((span.high, span.low), span, (up, down), (down, up)):
        yield {unknown: high if weight > 0 else low for unknown, weight in excess.items()}


def _groups(columns: list[Array]) -> tuple[Array, Array]:
    """Each element's group, and one element of each. A group's elements agree in every column."""
    group, members = np.zeros(len(columns[0]), np.int64), np.zeros(1, np.int64)
    for column in columns:
        if (column != column[members][group]).any():
            distinct, number = np.unique(column, return_inverse=True)
            keys = group * len(distinct) + number
            _, members, group = np.unique(keys, return_index=True, return_inverse=True)
    return group, members
