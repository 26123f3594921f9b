"""How `convert` and `inspect` list the layers that are not exact."""

from collections.abc import Iterator, Sequence
from typing import Any


def trade_lines(trades: Sequence[dict[str, Any]]) -> Iterator[str]:
    """`trades` are as in the JSON."""
    from tosa_lower.api.trades import Trade

    if trades:
        yield f"not exact, by --allow-error: {len(trades)} layer{'' if len(trades) == 1 else 's'}"
        yield from (f"  {Trade(**trade)}" for trade in trades)
