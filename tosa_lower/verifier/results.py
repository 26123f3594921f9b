"""What `verify` found, as plain records. Their fields are those of the JSON."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT_VERSION = 1

Status = Literal["exact", "close", "bounded", "inherits", "excused", "differs", "not compared"]


@dataclass(frozen=True)
class Difference:
    """Between a tensor and its right value, over one input or several."""

    elements: int = 0
    #: Integers that are not equal, or floats that are further apart than the tolerance.
    differing: int = 0
    #: The largest gap: in codes for integers, and infinite for a NaN on one side only.
    largest: float = 0
    #: For floats, the largest gap as a share of the tensor's magnitude.
    relative: float | None = None

    def __add__(self, other: "Difference") -> "Difference":
        shares = [side.relative for side in (self, other) if side.relative is not None]
        return Difference(
            self.elements + other.elements,
            self.differing + other.differing,
            max(self.largest, other.largest),
            max(shares, default=None),
        )

    def undefined(self) -> "Difference":
        """For a result that TOSA does not define: no element of it is right."""
        return Difference(self.elements, self.elements, math.inf, self.relative and math.inf)

    def __str__(self) -> str:
        if not self.largest:
            return "equal"
        if self.largest == math.inf:
            return f"{self.differing:,} of {self.elements:,} elements differ or are undefined"
        gap = f"{self.largest:,.0f}"
        if self.relative is not None:
            gap = f"{self.largest:.3g} ({self.relative:.1e} of the magnitude)"
        if not self.differing:
            return f"within {gap}"
        return f"{self.differing:,} of {self.elements:,} elements differ, by up to {gap}"


@dataclass
class LayerResult:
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
    #: The source operators that were compared as one, if this is one of several.
    unit: list[int] = field(default_factory=list)
    #: The oracle that judged it.
    oracle: str | None = None
    #: The error in codes that the graph claims at most, for its "output" or each of its "gates".
    bound: int | None = None
    bound_applies_to: str | None = None
    #: How many of its elements are not the oracle's because a code fell the other way at a tie.
    ties: int = 0


@dataclass
class OutputResult:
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
    #: From a failed proof: the integer sum before it is rescaled, and the output channel.
    sum: int | None = None
    channel: int | None = None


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
    #: The input's number, or None if its operands were made for this layer.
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
class VerifyResults:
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
    outputs: list[OutputResult] = field(default_factory=list)
    layers: list[LayerResult] = field(default_factory=list)
    #: Whether the graph equals its oracles on every possible input.
    proved: bool = False
    #: The kinds of input that sampling kept clear of.
    avoided: list[str] = field(default_factory=list)
    #: The float tensors that never had a finite element, so that any result would have passed.
    unchecked: list[str] = field(default_factory=list)
    #: Each claimed bound that is more than was allowed, or that an LSTM's gate does not keep.
    broken_bounds: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.verdict in ("exact", "close", "bounded")

    @property
    def ties(self) -> int:
        """How many elements fell the other way at a tie, over all layers and inputs."""
        return sum(layer.ties for layer in self.layers)

    def oracle_of(self, operator: int | None) -> str:
        """The oracle that judged a source operator."""
        judges = (layer.oracle for layer in self.layers if layer.operator == operator)
        return next(judges, None) or self.oracle

    @property
    def verdict(self) -> Literal["exact", "close", "bounded", "differs", "inconclusive"]:
        """With "close", something is not equal, but every layer is within tolerance or excused.

        With "bounded", some layers are off by no more than `allow_error` let them be.
        """
        if self.first_divergence or self.broken_bounds or (self.arm and self.arm.problem):
            return "differs"
        if self.unchecked:
            return "inconclusive"
        if any(layer.status == "bounded" for layer in self.layers):
            return "bounded"
        inexact = any(layer.status in ("close", "inherits", "excused") for layer in self.layers)
        return "close" if inexact else "exact"

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints. An infinity or a NaN becomes a string."""
        fields: dict[str, Any] = _finite(asdict(self))
        return {"version": FORMAT_VERSION, "verdict": self.verdict, **fields}


def _finite(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_finite(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
