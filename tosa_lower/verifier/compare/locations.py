"""Which source operators each TOSA operator came from, as its location says."""

from functools import cache

from tosa_lower import provenance
from tosa_lower.tosa_ir import Block, Operator
from tosa_lower.verifier.sources.base import Source

#: The source operators that one location lists: several, where a conversion has fused them.
Group = frozenset[int]


def has_role(operator: Operator, role: str) -> bool:
    """Whether an operator's location lists a source "operator", an "input" and so on."""
    return any(origin.role == role for origin in provenance.parse(operator.location))


class Locations:
    def __init__(self, source: Source, block: Block) -> None:
        self._source = source
        #: The first location that names an operator which the model does not have.
        self.foreign = ""
        parse = cache(self._parse)
        self._groups = {operator: parse(operator.location) for operator in block.operators}
        #: For each source operator that left more than constants, the groups that it is in.
        self.groups_with: dict[int, set[Group]] = {}
        for group in {group for operator, group in self._groups.items() if operator.inputs}:
            for member in group:
                self.groups_with.setdefault(member, set()).add(group)
        #: Whether the graph says at all where its operators came from.
        self.exist = any(self._groups.values())

    def group(self, operator: Operator | None) -> Group:
        return self._groups[operator] if operator else frozenset()

    def _parse(self, location: str) -> Group:
        source, members = self._source, set()
        for origin in provenance.parse(location):
            if origin.role != "operator" or (number := origin.number) is None:
                continue
            if number < len(source.operators) and origin.is_within(source.origin(number)):
                members.add(number)
            else:
                self.foreign = self.foreign or str(origin)
        return frozenset(members)
