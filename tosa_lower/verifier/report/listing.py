"""The printed TOSA operators of each layer."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tosa_lower.tosa_ir import Graph, Operator
from tosa_lower.tosa_ir.printer import to_text
from tosa_lower.verifier.compare.pairing import Pairing

_OPERATOR_LINE = re.compile(r" +(\d+)  ")


class Listing:
    """Lines as `tosa-lower inspect` prints them, each led by its operator's index."""

    def __init__(self, pairing: Pairing) -> None:
        main = pairing.graph.main
        matches = map(_OPERATOR_LINE.match, to_text(Graph({"main": main})).split("\n"))
        self._lines = {main.operators[int(m[1])]: m.string.strip() for m in matches if m}
        self.by_layer: dict[int, list[str]] = defaultdict(list)
        for operator, line in self._lines.items():
            for member in pairing.locations.group(operator):
                self.by_layer[member].append(line)

    def lines(self, operators: Iterable[Operator]) -> list[str]:
        return [self._lines[operator] for operator in operators if operator in self._lines]
