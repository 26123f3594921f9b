"""The layers of a graph that are not exact, because `allow_error` let them be cheaper."""

from numbers import Integral
from typing import Literal, NamedTuple

from tosa_lower import provenance
from tosa_lower.errors import InputError
from tosa_lower.tosa_ir import Graph

_MOST_STEPS = (1 << 16) - 1  # the whole range of the widest codes


class Trade(NamedTuple):
    """A layer, and how far off it is proved to be at most."""

    #: Its origin, such as `operator 7 LOGISTIC "gate"`, and the number in that.
    layer: str
    operator: int | None
    #: In codes.
    bound: int
    #: "output", given the oracle's inputs; or each of an LSTM's "gates", given the gate's input.
    applies_to: Literal["output", "gates"]

    def __str__(self) -> str:
        codes = f"{self.bound} code{'' if self.bound == 1 else 's'}"
        if self.applies_to == "output":
            return f"{self.layer}: within {codes}"
        return (
            f"{self.layer}: each gate within {codes}; its output has no bound, as state feeds back"
        )


def checked_allowance(steps: object) -> int:
    if (
        isinstance(steps, bool)
        or not isinstance(steps, Integral)
        or not 0 <= int(steps) <= _MOST_STEPS
    ):
        raise InputError(
            f"the allowed error must be a whole number of codes from 0 to {_MOST_STEPS:,},"
            f" not {steps!r}"
        )
    return int(steps)


def trades_of(graph: Graph) -> tuple[Trade, ...]:
    """What the graph's locations record, in the order of its operators."""
    worst: dict[Trade, int] = {}
    locations = dict.fromkeys(op.location for op in graph.main.operators)
    for origin in (origin for location in locations for origin in provenance.parse(location)):
        if bound := origin.bound:
            key = Trade(origin.name, origin.number, 0, "gates" if bound.gate else "output")
            worst[key] = max(worst.get(key, 0), bound.steps)
    return tuple(trade._replace(bound=steps) for trade, steps in worst.items())
