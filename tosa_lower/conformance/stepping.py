"""Evaluating a graph with the NumPy kernels, or with a wrong one in place of one of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.reference_runner.evaluator import CustomFunctions, Evaluator, Variables
from tosa_lower.tosa_ir import DType, Graph, Limits, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

NO_FUNCTIONS: CustomFunctions = MappingProxyType({})


class PendingOperator:
    """An operator about to be evaluated, as a `Mistake` sees it."""

    def __init__(self, evaluator: "_Mistaken", operator: Operator, inputs: list[Array]) -> None:
        self._evaluator = evaluator
        self.operator, self.inputs, self.attributes = operator, inputs, operator.attributes

    @property
    def dtype(self) -> DType:
        """The type of the first output."""
        return self.operator.outputs[0].dtype

    def correct(self, inputs: Sequence[Array] | None = None, **attributes: Any) -> Any:
        """The right result (a list of them, for several), for these or for other operands."""
        operator = self.operator
        if attributes:
            operator = replace(operator, attributes=operator.attributes | attributes)
        operands = list(self.inputs if inputs is None else inputs)
        results = Evaluator.compute(self._evaluator, operator, operands)
        return results[0] if len(results) == 1 else list(results)

    def producer(self, index: int) -> "PendingOperator | None":
        """The step that made an input."""
        return self._evaluator.producers.get(self.operator.inputs[index])


class Mistake(NamedTuple):
    """A wrong implementation of `ops`. `compute` gives its result, or None where it is right."""

    name: str
    ops: tuple[Op, ...]
    compute: Callable[[PendingOperator], Any]


class _Mistaken(Evaluator):
    def __init__(self, graph: Graph, mistake: Mistake) -> None:
        super().__init__(graph, Limits(), {})
        self.mistake = mistake
        self.producers: dict[Value, PendingOperator] = {}
        self.changed: list[Operator] = []

    def compute(self, operator: Operator, operands: list[Array]) -> Sequence[Array]:
        step = PendingOperator(self, operator, operands)
        self.producers.update(dict.fromkeys(operator.outputs, step))
        right = super().compute(operator, operands)
        given = self.mistake.compute(step) if operator.op in self.mistake.ops else None
        if given is None:
            return right
        arrays = given if isinstance(given, list | tuple) else [given]
        wrong = [np.asarray(x).astype(y.dtype) for x, y in zip(arrays, right, strict=True)]
        if any(x.tobytes() != y.tobytes() for x, y in zip(wrong, right, strict=True)):
            self.changed.append(operator)
        return wrong


def initial_variables(graph: Graph) -> Variables:
    return {v.variable or "": v.data for v in graph.variables() if v.data is not None}


def _run(
    evaluator: Evaluator,
    inputs: Sequence[Array],
    wanted: Sequence[Value],
    variables: Variables | None = None,
) -> list[Array]:
    variables = initial_variables(evaluator.graph) if variables is None else variables
    return [np.array(array, order="C") for array in evaluator.run(inputs, variables, wanted)]


def evaluate(
    graph: Graph,
    inputs: Sequence[Array],
    wanted: Sequence[Value] | None = None,
    custom: CustomFunctions = NO_FUNCTIONS,
    variables: Variables | None = None,
) -> list[Array]:
    """The outputs, or other `wanted` tensors, of a valid graph.

    The run starts from `variables` and updates them. Without them it is the graph's first run.
    """
    return _run(Evaluator(graph, Limits(), custom), inputs, wanted or graph.main.outputs, variables)


def all_elements(graph: Graph, inputs: Sequence[Array]) -> dict[Value, Array]:
    """Every tensor of the entry block in a valid graph's first run, variables aside."""
    results = [v for o in graph.main.operators for v in o.outputs if v.variable is None]
    known = {value: value.data for value in results if value.data is not None}
    known.update(zip(graph.main.inputs, inputs, strict=True))
    if computed := [value for value in results if value.data is None]:
        known.update(zip(computed, evaluate(graph, inputs, computed), strict=True))
    return known


def evaluate_with(
    mistake: Mistake, graph: Graph, inputs: Sequence[Array]
) -> tuple[list[Array], list[Operator]]:
    """The outputs under a mistake, and the operators whose results it changed."""
    evaluator = _Mistaken(graph, mistake)
    return _run(evaluator, inputs, graph.main.outputs), evaluator.changed
