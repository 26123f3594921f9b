"""Offering a cheaper form that is a few codes off, for a user who has allowed that."""

from typing import NamedTuple

from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context.elementwise import ElementwiseHelpers


class Offer(NamedTuple):
    exact: Value
    cheaper: Value
    steps: int


class TradingHelpers(ElementwiseHelpers):
    allowed_error: int
    _offers: list[Offer]

    def trade(self, exact: Value, cheaper: Value, steps: int) -> Value:
        """Promise that `cheaper` is within `steps` codes of `exact` on every input.

        Go on with the value that this returns. It becomes `cheaper` if `allowed_error` covers
        `steps`, and all that the layer does with it afterwards is to move, clamp or pick elements.
        The graph then records the bound. The form that is not taken is removed.
        """
        if (exact.dtype, exact.shape) != (cheaper.dtype, cheaper.shape):
            raise ValueError("the two forms of a trade must have one type and one shape")
        if not exact.dtype.is_integer or int(steps) != steps or steps < 1:
            raise ValueError("a trade is of integers, and its bound is a whole number from 1 up")
        self._offers.append(Offer(exact, cheaper, int(steps)))
        return exact
