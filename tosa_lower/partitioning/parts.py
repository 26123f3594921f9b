"""The pieces of a partition. Tensors are wired from one to another by their names."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tosa_lower.tosa_ir import Graph, Operator, Value
from tosa_lower.tosa_ir.types import Array


@dataclass(frozen=True, eq=False)
class GraphPart:
    """A valid TOSA graph that runs on the target, or on the host. `name` is like "01-target"."""

    name: str
    on_target: bool
    graph: Graph = field(repr=False)
    #: Why each operator of a host's part, constants aside, is not on the target.
    reasons: dict[Operator, str] = field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> list[Value]:
        """Each has the name of an input of the whole, of state, or of an earlier part's output."""
        return list(self.graph.main.inputs)

    @property
    def outputs(self) -> list[Value]:
        return list(self.graph.main.outputs)


class CarriedState(NamedTuple):
    """A variable that no one part can hold, so whoever runs the parts carries it between runs."""

    variable: str
    #: The tensor that parts read. It starts as `initial`, if the variable has an initial value.
    current: Value
    #: The name of the tensor that `current` is in the next run.
    next: str
    initial: Array | None


class Wiring(NamedTuple):
    """The parts in the order in which they run, and the inputs, outputs and state of the whole."""

    parts: list[GraphPart]
    inputs: list[Value]
    outputs: list[Value]
    state: list[CarriedState]
