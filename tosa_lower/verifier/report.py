"""What `verify` found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tosa_lower.files import StrPath, atomic_write
from tosa_lower.verifier.comparison import Difference

FORMAT_VERSION = 1

Status = Literal["exact", "close", "inherits", "excused", "differs", "not compared"]


@dataclass
class Layer:
    """One source operator."""

    operator: int
    type: str
    name: str
    status: Status = "not compared"
    #: "proved" on every possible input, "sampled", or None if it was not compared.
    evidence: Literal["proved", "sampled"] | None = None
    #: Why it was not compared, on how many inputs it was proved, or why it was not.
    remark: str = ""
    #: In a run of the whole graph, and when it is given the right inputs.
    in_network: Difference | None = None
    alone: Difference | None = None
    #: The shares of the oracle's 8- or 16-bit codes that are the type's least and greatest.
    saturation: tuple[float, float] | None = None
    varied: bool | None = None
    tosa: list[str] = field(default_factory=list)


@dataclass
class Output:
    name: str
    difference: Difference


@dataclass
class Element:
    """One wrong element, worked through. The multiplier and shift are the last RESCALE's."""

    index: list[int]
    expected: float
    actual: float
    inputs: dict[str, list[float]] = field(default_factory=dict)
    multiplier: int | None = None
    shift: int | None = None
    steps: list[str] = field(default_factory=list)


@dataclass
class Known:
    """A difference that has a name. `flag` removes it."""

    kind: str
    explanation: str
    flag: str | None


@dataclass
class Divergence:
    """The first layer that is wrong, on the first input that shows it."""

    operator: int | None
    type: str
    name: str
    #: The input's number, or None if it came from the search of all inputs.
    sample: int | None
    step: int
    difference: Difference
    #: The source operators between the last compared tensors and this one.
    covers: list[int]
    tosa: list[str]
    element: Element
    known: Known | None = None
    findings: list[str] = field(default_factory=list)


@dataclass
class ArmResult:
    """Arm's reference model against our evaluator. `problem` is empty if they agree."""

    inputs: int = 0
    problem: str = ""


@dataclass
class Report:
    model: str
    graph: str | None
    against: str | None
    oracle: str
    #: The mode that the model was converted in, or None if a graph was given.
    match: str | None
    samples: int
    steps: int
    seed: int | None
    tolerance: float
    first_divergence: Divergence | None = None
    arm: ArmResult | None = None
    reproducer: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.first_divergence is None and not (self.arm and self.arm.problem)

    @property
    def verdict(self) -> Literal["exact", "close", "differs"]:
        """With "close", something is not equal, but every layer is within tolerance or excused."""
        if not self.ok:
            return "differs"
        inexact = any(layer.status in ("close", "inherits", "excused") for layer in self.layers)
        return "close" if inexact else "exact"

    def __str__(self) -> str:
        from tosa_lower.verifier.text import to_text

        return to_text(self)

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints. An infinity or a NaN becomes a string."""
        fields: dict[str, Any] = _finite(asdict(self))
        return {"version": FORMAT_VERSION, "verdict": self.verdict, **fields}

    def save_html(self, path: StrPath) -> None:
        """Write one page that needs no other file."""
        from tosa_lower.verifier.page import to_html

        page = to_html(self).encode()
        with atomic_write(path) as file:
            file.write(page)


def _finite(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_finite(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
