"""What the checker finds."""

from typing import Any, Literal, NamedTuple

from tosa_lower.errors import InvalidGraphError, UnsupportedError, printable
from tosa_lower.tosa_ir.types import Op

Kind = Literal["invalid", "level", "target"]

_VIOLATIONS_IN_A_MESSAGE = 20


class Violation(NamedTuple):
    """One broken rule.

    `kind` is "invalid" for an error under every target, "level" for a size past the level, and
    "target" for something that the target lacks. `operator` is the index in `block`; it and `op`
    are None where the fault is the block's own.
    """

    kind: Kind
    rule: str
    values: dict[str, Any]
    op: Op | None = None
    operator: int | None = None
    location: str = ""
    block: str = "main"

    def __str__(self) -> str:
        place = [] if self.block == "main" else [f'block "{self.block}"']
        if self.operator is not None:
            place.append(f"operator {self.operator}")
        if self.op is not None:
            place.append(self.op.name)
        if self.location:
            place.append(f"(from {self.location})")
        values = ", ".join(f"{name}={value}" for name, value in self.values.items())
        line = f"{self.rule} ({values})" if values else self.rule
        return printable(f"{' '.join(place)}: {line}" if place else line)

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "op": self.op and self.op.name, "message": str(self)}


class Report(NamedTuple):
    """The broken rules, and the fewest profiles and extensions that the graph needs."""

    violations: list[Violation]
    profiles: tuple[str, ...]
    extensions: tuple[str, ...]

    def raise_if_invalid(self) -> None:
        """Raise InvalidGraphError, or UnsupportedError when only the target is at fault."""
        if not self.violations:
            return
        lines = [str(violation) for violation in self.violations[:_VIOLATIONS_IN_A_MESSAGE]]
        if hidden := len(self.violations) - len(lines):
            lines.append(f"and {hidden} more")
        only_target = all(violation.kind == "target" for violation in self.violations)
        raise (UnsupportedError if only_target else InvalidGraphError)("\n".join(lines))
