"""Which oracle judges each operator."""

from collections.abc import Sequence

from tosa_lower.arithmetic import Match
from tosa_lower.verifier.sources.base import Part, Source


class Panel:
    """Oracles in order of preference. An operator is judged by the first that can run it.

    The choice is made when the operator first runs, and then holds for the whole verification.
    """

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self.source, self.names = source, list(names)
        #: The oracle of each operator that has run.
        self.judges: dict[int, str] = {}
        #: Why the preferred oracle does not judge an operator.
        self.refusals: dict[int, str] = {}
        #: Those that turned out not to be installed.
        self.missing: list[str] = []

    @classmethod
    def following(cls, source: Source, match: Match) -> "Panel":
        """The oracle that a conversion follows; then the others, with optimized kernels last."""
        others = [name for name, oracle in source.oracles.items() if oracle.stands_in]
        others.sort(key=lambda name: source.oracles[name].is_optimized)
        return cls(source, list(dict.fromkeys([source.matches[match], *others])))

    @property
    def leader(self) -> str:
        """The oracle that has judged the most operators."""
        return max(self.names, key=list(self.judges.values()).count)

    def for_whole(self, part: Part) -> str | None:
        """The one oracle to try on all of a part, unless it must be taken apart."""
        if len(self.names) == 1:
            return self.names[0]
        chosen = {self.judges.get(i, self.names[0]) for i in self.source.computing(part)}
        name, *others = chosen or self.names[:1]
        return None if others or self.source.foreseen_refusal(name, part) else name

    def for_operator(self, operator: int) -> list[str]:
        return [self.judges[operator]] if operator in self.judges else list(self.names)

    def appoint(self, name: str, part: Part) -> None:
        """Record that an oracle has run a part."""
        for operator in self.source.computing(part):
            self.judges.setdefault(operator, name)

    def do_without(self, name: str) -> bool:
        """Drop an oracle that is not installed, if others can stand in for it."""
        if name == self.source.main_oracle or len(self.names) == 1:
            return False
        self.names.remove(name)
        self.missing.append(name)
        return True
