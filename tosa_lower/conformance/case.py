"""A test before it is written: its recipe, and the graph and inputs that the recipe makes."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.conformance import samples
from tosa_lower.conformance.stepping import NO_FUNCTIONS
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.tosa_ir import Block, Builder, DType, Graph, Op, Value
from tosa_lower.tosa_ir.builder.core import Parameter, as_elements
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.types import Array, Shape

Kind = Literal["operator", "invalid", "layer", "size", "compiler", "model", "shrunk"]

#: The runs of a test of state.
RUNS = 5


class NoTestError(Exception):
    """A recipe has no test to give, as when the target cannot run its layer."""


class Case(NamedTuple):
    graph: Graph
    inputs: list[Array]


class Recipe(NamedTuple):
    """`subject` is the operator or layer under test, and `variant` tells its tests apart."""

    kind: Kind
    subject: str
    variant: str
    make: Callable[[np.random.Generator], Case]
    #: The functions of its graph's CUSTOM operators.
    custom: CustomFunctions = NO_FUNCTIONS
    #: How often a backend that keeps its variables between runs is to run the graph.
    runs: int = 1

    @property
    def name(self) -> str:
        """The test's folder within a suite."""
        subject = self.subject.lower()
        return f"{self.kind}/{subject}/{subject}_{self.variant}"


class Draft(Builder):
    """A builder that also gathers the test's input arrays."""

    def __init__(self, block: Block | None = None, location: str = "") -> None:
        super().__init__(block, location)
        self.rng = np.random.default_rng(0)
        self.arrays: list[Array] = []

    def feed(self, array: ArrayLike, dtype: DType) -> Value:
        self.arrays.append(as_elements(array, dtype))
        return self.input(f"input-{len(self.arrays) - 1}", dtype, self.arrays[-1].shape)

    def sample(self, dtype: DType, shape: Shape, *, specials: bool = False) -> Value:
        """An input that spans its type. `specials` adds infinities and NaNs."""
        return self.feed(samples.anything(self.rng, dtype, shape, specials), dtype)

    def parameter(self, numbers: ArrayLike, dtype: DType, dynamic: bool) -> Parameter:
        """An operand that is normally a constant, but an input when `dynamic`."""
        return self.feed(np.reshape(numbers, -1), dtype) if dynamic else numbers

    def apply(self, op: Op, *operands: Any, **attributes: Any) -> Any:
        return getattr(self, op.name.lower())(*operands, **attributes)


Drafter = Callable[..., Value | Sequence[Value]]


def drafted(kind: Kind, subject: str, variant: str, draft: Drafter, *arguments: Any) -> Recipe:
    """A recipe from `draft(builder, *arguments)`, which gives the graph's outputs."""

    def make(rng: np.random.Generator) -> Case:
        builder = Draft()
        builder.rng = rng
        results = draft(builder, *arguments)
        outputs = [results] if isinstance(results, Value) else results
        for index, output in enumerate(outputs):
            output.name = f"result-{index}"
        return Case(builder.graph(*outputs), builder.arrays)

    return Recipe(kind, subject, variant, make)


def row_recipe(
    op: Op, row: Row, variant: str, draft: Drafter, *arguments: Any, kind: Kind = "operator"
) -> Recipe:
    """An operator test from `draft(builder, op, row, *arguments)`, named after the row's types."""
    types = [str(row.input)]
    if row.weight not in (None, row.input):
        types.append(f"by_{row.weight}")
    if row.output is not row.input:
        types.append(f"to_{row.output}")
    if row.accumulator not in (None, row.output):
        types.append(f"acc_{row.accumulator}")
    return drafted(kind, op.name, "_".join([*types, variant]), draft, op, row, *arguments)
