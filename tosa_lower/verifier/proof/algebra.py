"""Exact algebra on linear forms of a layer's operands.

The unknowns are the operands' codes less their zero point, so zero is always among their values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.sources.sums import NOTHING, LinearForm

_TERMS_AT_ONCE = 1 << 21
_MOST_TERMS = 1 << 28


class UnprovableError(Exception):
    """Why a layer cannot be proved. It may be right all the same."""


class ValueRange(NamedTuple):
    """The least and greatest value of an unknown, or of a sum."""

    low: int
    high: int


def unknowns(numbers: Array, zero_point: int) -> LinearForm:
    """Codes that are these unknowns plus a zero point."""
    reads, zeros = numbers.reshape(-1, 1).astype(np.int32), np.zeros(numbers.size, np.int64)
    return LinearForm(
        reads, np.ones((1, 1), np.int64), np.arange(len(reads)), zeros, zeros + zero_point
    )


def constants(values: Array) -> LinearForm:
    """A float, which is only ever copied, stands here as its bits."""
    flat = np.ravel(values)
    offset = flat if flat.dtype.kind in "iub" else flat.view(f"i{flat.itemsize}")
    zeros = np.zeros(flat.size, np.int64)
    reads, weights = np.full((1, 1), NOTHING, np.int32), np.zeros((1, 1), np.int64)
    return LinearForm(reads, weights, zeros, zeros, offset.astype(np.int64))


def copied_unknowns(sums: LinearForm) -> Array:
    """The unknown that each element is a copy of, or NOTHING for a constant."""
    if sums.reads.shape[1] != 1 or not np.isin(sums.weights, (0, 1)).all():
        raise UnprovableError("the graph combines elements where the model does not")
    return np.where(sums.weights[sums.filter, 0], sums.reads[sums.window, 0], NOTHING)


def joined(parts: Sequence[LinearForm]) -> LinearForm:
    """The elements of all, one after another."""
    if len(parts) == 1:
        return parts[0]
    if len(combines := {part.combine for part in parts}) > 1:
        raise UnprovableError("it joins sums and extremes")
    terms = max(part.reads.shape[1] for part in parts)

    def stacked(tables: list[Array], fill: int) -> tuple[Array, Array]:
        wide = [np.pad(x, ((0, 0), (0, terms - x.shape[1])), constant_values=fill) for x in tables]
        return np.concatenate(wide), np.cumsum([0, *map(len, tables)])

    reads, windows = stacked([part.reads for part in parts], NOTHING)
    weights, filters = stacked([part.weights for part in parts], 0)
    return LinearForm(
        reads,
        weights,
        np.concatenate([part.window + windows[i] for i, part in enumerate(parts)]),
        np.concatenate([part.filter + filters[i] for i, part in enumerate(parts)]),
        np.concatenate([part.offset for part in parts]),
        combines.pop(),
    )


def added(a: LinearForm, b: LinearForm) -> LinearForm:
    if {a.combine, b.combine} != {"sum"}:
        raise UnprovableError("it adds extremes")
    (a_windows, b_windows), window = _pairs(a.window, b.window)
    (a_filters, b_filters), filter_ = _pairs(a.filter, b.filter)
    reads = np.hstack([a.reads[a_windows], b.reads[b_windows]])
    weights = np.hstack([a.weights[a_filters], b.weights[b_filters]])
    return LinearForm(reads, weights, window, filter_, a.offset + b.offset)


def composed(outer: LinearForm, inner: LinearForm, span: ValueRange) -> LinearForm:
    """`outer`, whose x is `inner`. All elements of that but constants must have equal weights."""
    weights = np.unique(inner.weights[np.flatnonzero(np.bincount(inner.filter))], axis=0)
    weights = weights[weights.any(axis=1)]
    is_single = inner.reads.shape[1] == 1
    if len(weights) != 1 or not (is_single or inner.combine == outer.combine):
        raise UnprovableError("it has several different sums in a row")
    if outer.reads.size * inner.reads.shape[1] > _MOST_TERMS:
        raise UnprovableError("its sums have too many terms")
    is_constant = ~inner.weights.any(axis=1)[inner.filter]
    terms = np.where(is_constant[:, None], NOTHING, inner.reads[inner.window])
    nothing = np.full((1, terms.shape[1]), NOTHING, np.int32)  # the row that index -1 picks
    reads = np.concatenate([terms, nothing])[outer.reads].reshape(len(outer.reads), -1)
    if outer.combine == "sum":
        offset = values_of(outer, inner.offset) if inner.offset.any() else outer.offset
    else:
        offset = outer.offset + _common_offset(outer, inner, is_constant, span)
        if (weights != 1).any() or (reads == NOTHING).all(axis=1).any():
            raise UnprovableError("it takes the extreme of something other than codes")
    products = (outer.weights[:, :, None] * weights).reshape(len(outer.weights), -1)
    return replace(outer, reads=reads, weights=products, offset=offset)


def _common_offset(
    outer: LinearForm, inner: LinearForm, is_constant: Array, span: ValueRange
) -> int:
    """For a maximum or minimum. A constant may be among its terms only if it can never win."""
    offsets, fills = np.unique(inner.offset[~is_constant]), inner.offset[is_constant]
    least, greatest = offsets[0] + span.low, offsets[0] + span.high
    if len(offsets) > 1 or (fills > least if outer.combine == "max" else fills < greatest).any():
        raise UnprovableError("its padding takes part in the pool")
    return int(offsets[0])


def values_of(sums: LinearForm, x: Array) -> Array:
    """The sums, for these values of x."""
    x, values = np.append(x, 0), sums.offset.copy()
    for part in _chunks(np.arange(len(values)), sums.reads.shape[1]):
        terms = x[sums.reads[sums.window[part]]] * sums.weights[sums.filter[part]]
        values[part] += terms.sum(axis=1)
    return values


def bounds(sums: LinearForm, span: ValueRange) -> tuple[Array, Array]:
    """Values between which each element lies. Less its offset, so does any part of its sum."""
    if sums.combine != "sum":
        return sums.offset + span.low, sums.offset + span.high
    ends = sums.weights * span.low, sums.weights * span.high
    found = []
    for terms in (np.minimum(*ends), np.maximum(*ends)):
        if len(terms) == 1:  # a pool, whose windows at the edges have fewer terms
            totals = np.where(sums.reads == NOTHING, 0, terms).sum(axis=1)[sums.window]
        else:
            totals = terms.sum(axis=1)[sums.filter]
        found.append(sums.offset + totals)
    return found[0], found[1]


def extent(sums: LinearForm, span: ValueRange) -> ValueRange:
    low, high = bounds(sums, span)
    return ValueRange(int(low.min()), int(high.max()))


def partial_extent(outer: LinearForm, inner: LinearForm, span: ValueRange) -> ValueRange:
    """What an accumulator must hold for `composed`, whenever it adds the offset."""
    low, high = extent(inner, span)
    lows, highs = bounds(outer, ValueRange(min(low, 0), max(high, 0)))
    lows, highs = np.minimum(lows, lows - outer.offset), np.maximum(highs, highs - outer.offset)
    return ValueRange(int(lows.min()), int(highs.max()))


def unequal_terms(a: LinearForm, b: LinearForm) -> Iterator[int]:
    """The elements in which two forms differ by more than their offsets."""
    doubtful = np.arange(len(a.offset))
    if a.combine != b.combine and max(a.reads.shape[1], b.reads.shape[1]) > 1:
        yield 0
        return
    if a.reads.shape[1] == b.reads.shape[1]:  # most likely their terms are in the same order
        (a_windows, b_windows), window = _pairs(a.window, b.window)
        (a_filters, b_filters), filter_ = _pairs(a.filter, b.filter)
        same_reads = (a.reads[a_windows] == b.reads[b_windows]).all(axis=1)
        same_weights = (a.weights[a_filters] == b.weights[b_filters]).all(axis=1)
        doubtful = np.flatnonzero(~(same_reads[window] & same_weights[filter_]))
    for part in _chunks(doubtful, a.reads.shape[1] + b.reads.shape[1]):
        reads = np.hstack([a.reads[a.window[part]], b.reads[b.window[part]]])
        weights = np.hstack([a.weights[a.filter[part]], -b.weights[b.filter[part]]])
        weights[reads == NOTHING] = 0
        order = np.argsort(reads, axis=1)
        reads, weights = (np.take_along_axis(x, order, axis=1) for x in (reads, weights))
        # If the weights of each unknown cancel, the running total is zero after its last one.
        is_last = np.diff(reads, axis=1, append=np.iinfo(np.int32).max) != 0
        yield from part[((weights.cumsum(axis=1) != 0) & is_last).any(axis=1)].tolist()


def terms_of(sums: LinearForm, element: int) -> dict[int, int]:
    """The weight of each unknown in one element."""
    terms: dict[int, int] = {}
    reads, weights = sums.reads[sums.window[element]], sums.weights[sums.filter[element]]
    for unknown, weight in zip(reads.tolist(), weights.tolist(), strict=True):
        terms[unknown] = terms.get(unknown, 0) + weight
    return {unknown: weight for unknown, weight in terms.items() if weight and unknown != NOTHING}


def _pairs(a: Array, b: Array) -> tuple[tuple[Array, Array], Array]:
    """The distinct pairs of two lists of indices, and which of them each place has."""
    partner = np.full(int(a.max()) + 1, -1)
    partner[a] = b
    if (partner[a] == b).all():  # it needs no sorting
        is_used = partner >= 0
        return (np.flatnonzero(is_used), partner[is_used]), (np.cumsum(is_used) - 1)[a]
    count = int(b.max()) + 1
    distinct, which = np.unique(a * count + b, return_inverse=True)
    return (distinct // count, distinct % count), which


def _chunks(elements: Array, terms: int) -> Iterator[Array]:
    step = max(1, _TERMS_AT_ONCE // terms)
    return (elements[start : start + step] for start in range(0, len(elements), step))
