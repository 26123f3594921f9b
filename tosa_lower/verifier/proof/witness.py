"""Finding inputs that give a sum a chosen value."""

from collections.abc import Mapping

from tosa_lower.verifier.proof.algebra import ValueRange

_FINE_TERMS = 12
_FINE_REACH = 255


def reach(terms: Mapping[int, int], span: ValueRange) -> ValueRange:
    """The least and greatest sum. `terms` has the weight of each unknown."""
    ends = [sorted((weight * span.low, weight * span.high)) for weight in terms.values()]
    return ValueRange(sum(low for low, _ in ends), sum(high for _, high in ends))


def solve(terms: Mapping[int, int], total: int, span: ValueRange) -> dict[int, int] | None:
    """Values of the unknowns whose weighted sum is `total`, if any are found.

    Most terms are set greedily. A few with small weights then make up the rest, by a full search.
    """
    by_weight = sorted(terms, key=lambda unknown: abs(terms[unknown]))
    distinct = {abs(terms[unknown]): unknown for unknown in by_weight}
    fine = list(dict.fromkeys([*distinct.values(), *by_weight]))[:_FINE_TERMS]
    middle = sum(reach({unknown: terms[unknown] for unknown in fine}, span)) // 2
    values = {}
    for unknown in (*(u for u in reversed(by_weight) if u not in fine), *reversed(fine)):
        wanted = round((total - (0 if unknown in fine else middle)) / terms[unknown])
        values[unknown] = min(max(wanted, span.low), span.high)
        total -= values[unknown] * terms[unknown]
    changes = {
        unknown: range(
            max(span.low - values[unknown], -_FINE_REACH),
            min(span.high - values[unknown], _FINE_REACH) + 1,
        )
        for unknown in fine
    }
    # Bit `origin + n` of each set says that the terms so far can change the sum by n.
    origin = _FINE_REACH * sum(abs(terms[unknown]) for unknown in fine)
    if not total or abs(total) > origin:
        return None if total else values
    sets = [1 << origin]
    for unknown in fine:
        reached = 0
        for change in changes[unknown]:
            amount = change * terms[unknown]
            reached |= (sets[-1] << amount) if amount > 0 else (sets[-1] >> -amount)
        sets.append(reached)
    if not _has(sets.pop(), origin + total):
        return None
    for unknown in reversed(fine):
        before, weight = sets.pop(), terms[unknown]
        change = next(c for c in changes[unknown] if _has(before, origin + total - c * weight))
        values[unknown] += change
        total -= change * weight
    return values


def _has(bits: int, position: int) -> bool:
    return position >= 0 and bool((bits >> position) & 1)
