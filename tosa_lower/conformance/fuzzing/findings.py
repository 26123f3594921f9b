"""The kinds of failure that were found, as text and JSON."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from tosa_lower.conformance.results import Outcome
from tosa_lower.errors import printable

_MOST_GRAPH_LINES = 12
_MOST_SOURCES = 3


@dataclass
class Finding:
    """Failures that are alike, and a small test that shows them.

    `test` is its name in the output folder, and `graph` its text. `operators` are those that were
    left, each with its operand's type, or "float" for any float type. `sources` names every graph
    or test that failed so. `output` is the end of what the backend printed, `trace` works through
    a wrong element, and `cause` is a known wrong implementation that gives the same outputs.
    `is_minimal` is false if the time for shrinking ran out.
    """

    test: str
    outcome: Outcome
    operators: list[str]
    message: str
    graph: str
    sources: list[str]
    output: str = ""
    trace: list[str] = field(default_factory=list)
    cause: str | None = None
    is_minimal: bool = True

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        sources = ", ".join(self.sources[:_MOST_SOURCES])
        if len(self.sources) > _MOST_SOURCES:
            sources += f" and {len(self.sources) - _MOST_SOURCES} more"
        yield f"{self.outcome}: {', '.join(self.operators)} (from {sources})"
        yield f"  {self.test}: {self.message}"
        yield from (f"    {line}" for line in self.trace)
        if self.cause:
            yield f"  likely cause: {self.cause}"
        lines = self.graph.splitlines()
        yield from (f"  {line}" for line in lines[:_MOST_GRAPH_LINES])
        if len(lines) > _MOST_GRAPH_LINES:
            yield f"  ... {len(lines) - _MOST_GRAPH_LINES} more lines"
        if not self.is_minimal:
            yield "  the time for shrinking ran out; --shrink-time gives it more"


@dataclass
class Findings:
    """`total` counts the graphs or tests that were run, without the tries made to shrink them."""

    total: int = 0
    groups: list[Finding] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return sum(len(finding.sources) for finding in self.groups)

    @property
    def passed(self) -> bool:
        return not self.groups

    def __str__(self) -> str:
        summary = f"{self.total - self.failed} passed, {self.failed} failed"
        if self.groups:
            summary += " in 1 way" if len(self.groups) == 1 else f" in {len(self.groups)} ways"
        return "\n\n".join([*map(str, self.groups), summary])

    def to_json(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "passed": self.total - self.failed,
            "failed": self.failed,
            "groups": [asdict(finding) for finding in self.groups],
        }
