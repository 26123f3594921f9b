"""An evaluator whose inner tensors can be read and replaced."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosa_lower.errors import UnpredictableError
from tosa_lower.reference_runner.evaluator import CustomFunctions, Evaluator
from tosa_lower.reference_runner.ops.arithmetic import RequireError
from tosa_lower.tosa_ir import Graph, Limits, Operator, Value
from tosa_lower.tosa_ir.types import Array

Snapshot = tuple[list[Array], dict[str, Array]]


class EvaluatorSettings(NamedTuple):
    """How every graph of one verification is evaluated."""

    limits: Limits
    custom: CustomFunctions


class Reading(NamedTuple):
    """What one run gave."""

    #: The values asked for, as later operators saw them.
    values: dict[Value, Array]
    #: What was computed for each value that was replaced.
    computed: dict[Value, Array]
    #: Why a value is undefined: a REQUIRE failed for it, or for one that it came from.
    failures: dict[Value, str]


class Probe(Evaluator):
    """Runs a valid graph. `states` start its last inputs, which its last outputs then feed."""

    def __init__(self, graph: Graph, states: Sequence[Array], settings: EvaluatorSettings) -> None:
        super().__init__(graph, settings.limits, settings.custom)
        self._first_states = list(states)
        self._outermost = set(graph.main.operators)
        self._replacements: Mapping[Value, Array] = {}
        self._reading = Reading({}, {}, {})
        self.reset()

    def reset(self) -> None:
        self._states = self._first_states
        self._kept = {
            v.variable or "": v.data for v in self.graph.variables() if v.data is not None
        }

    def remember(self) -> Snapshot:
        return self._states, dict(self._kept)

    def restore(self, state: Snapshot) -> None:
        self._states, self._kept = state

    def step(
        self,
        inputs: Sequence[Array],
        wanted: Iterable[Value],
        replacements: Mapping[Value, Array] | None = None,
    ) -> Reading:
        """Run once. Whatever reads a value in `replacements` gets that array instead."""
        self._replacements, self._reading = replacements or {}, Reading({}, {}, {})
        outputs = self.graph.main.outputs
        following = outputs[len(outputs) - len(self._states) :]
        wanted = [*wanted, *following]
        arrays = self.run([*inputs, *self._states], self._kept, wanted)
        reading, self._reading, self._replacements = self._reading, Reading({}, {}, {}), {}
        reading.values.update(zip(wanted, arrays, strict=True))
        self._states = [reading.values[value] for value in following]
        return reading

    def compute(self, operator: Operator, operands: list[Array]) -> Sequence[Array]:
        if operator not in self._outermost:
            return super().compute(operator, operands)
        _, computed, failures = self._reading
        inherited = (v for v in operator.inputs if v in failures and v not in self._replacements)
        failure = next((failures[value] for value in inherited), "") if failures else ""
        try:
            results = list(super().compute(operator, operands))
        except (RequireError, UnpredictableError) as problem:
            failure = failure or f"{operator.op.name}: {problem}"
            results = [np.zeros(value.shape, value.dtype.numpy) for value in operator.outputs]
        for position, value in enumerate(operator.outputs):
            if failure:
                failures[value] = failure
            if value in self._replacements:
                computed[value], results[position] = results[position], self._replacements[value]
        return results
