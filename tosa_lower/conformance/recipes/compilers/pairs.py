"""Each common operator after each other one, since any pair may be fused or exchanged."""

from collections.abc import Iterator
from itertools import product

from tosa_lower.conformance.case import Draft, Recipe, drafted
from tosa_lower.conformance.recipes.compilers.links import LINKS, MOVES, Link, customary
from tosa_lower.tosa_ir import DType, Op, Value

# Equal axes, so that a rewrite which takes one for another still fits.
_IMAGE = (2, 4, 4, 4)
_DRAWS = 3
# These only follow themselves.
_RARE = {Op.TILE, Op.REVERSE}


def _pair(d: Draft, first: Link, second: Link) -> list[Value]:
    """The pair with several draws of its attributes. In the last, the middle is an output too."""
    x = d.feed(customary(d, first.input, _IMAGE), first.input)
    results = []
    for _ in range(_DRAWS * 2 if first.op is second.op else _DRAWS):
        middle = first(d, x)
        results.append(second(d, middle))
    return [*results, middle]


def recipes() -> Iterator[Recipe]:
    for first, second in product(LINKS, repeat=2):
        only_moves = first.op in MOVES and second.op in MOVES and first.input is not DType.INT8
        is_rare = bool({first.op, second.op} & _RARE) and first.op is not second.op
        if first.output is second.input and not only_moves and not is_rare:
            subject = f"{first.op.name}_{second.op.name}"
            variant = f"{first.input}_{first.output}_{second.output}_drawn"
            yield drafted("compiler", subject, variant, _pair, first, second)
