"""What a test expects of each output: for `conform`, and in the terms of Arm's runner."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_lower.conformance.stepping import NO_FUNCTIONS, evaluate, initial_variables
from tosa_lower.conformance.tolerance import pointwise, sums
from tosa_lower.conformance.tolerance.floats import Interval, representable_part, ulp
from tosa_lower.conformance.tolerance.propagation import (
    RESIZE_SHARE,
    RESIZE_ULPS,
    allowed_outputs,
    extremes,
    is_inexact,
)
from tosa_lower.reference_runner.evaluator import CustomFunctions
from tosa_lower.tosa_ir import DType, Graph, Op, Operator
from tosa_lower.tosa_ir.types import Array


class Expectation(NamedTuple):
    """`limits` stacks each element's least and greatest allowed value; None means these bits."""

    dtype: DType
    result: Array
    limits: Array | None = None

    @property
    def allows_anything(self) -> bool:
        if self.limits is None:
            return False
        least, greatest = extremes(self.dtype)
        return bool((self.limits[0] == least).all() and (self.limits[1] == greatest).all())

    def mismatches(self, actual: Array) -> Array:
        """Which elements of an array of this type and shape are not allowed."""
        if not self.dtype.is_float:
            if self.limits is None:
                return np.asarray(actual != self.result)
            low, high = self.limits
            # Unsigned data is held in signed arrays, where its range can wrap around.
            below, above = actual < low, actual > high
            return np.where(low <= high, below | above, below & above)
        with np.errstate(invalid="ignore"):
            actual, result = actual.astype(np.float32), self.result.astype(np.float32)
        if self.limits is None:
            same = (actual == result) & (np.signbit(actual) == np.signbit(result))
            return np.where(np.isnan(result), ~np.isnan(actual), ~same)
        low, high = self.limits
        nan_allowed = np.isnan(low) | (low == -np.inf) & (high == np.inf)
        if self.dtype is DType.FP8E4M3:  # it has no infinity, and overflows to NaN
            nan_allowed |= np.isinf(low) | np.isinf(high)
        return np.where(np.isnan(actual), ~nan_allowed, ~((low <= actual) & (actual <= high)))


def _limits(interval: Interval, dtype: DType) -> Array | None:
    if not dtype.is_float:
        return None if interval.is_point else np.stack(interval)
    with np.errstate(all="ignore"):
        return np.stack(representable_part(interval, dtype)).astype(np.float32)


def expectations(
    graph: Graph, inputs: Sequence[Array], custom: CustomFunctions = NO_FUNCTIONS
) -> list[Expectation]:
    """Raises UnpredictableError where the specification defines no result."""
    return expectations_of_runs(graph, [inputs], custom)[0]


def expectations_of_runs(
    graph: Graph, runs: Sequence[Sequence[Array]], custom: CustomFunctions = NO_FUNCTIONS
) -> list[list[Expectation]]:
    """For the inputs of each run in turn, with the variables that the run before it left."""
    variables, types = initial_variables(graph), [value.dtype for value in graph.main.outputs]
    results = [evaluate(graph, inputs, custom=custom, variables=variables) for inputs in runs]
    intervals = allowed_outputs(graph, runs, custom)
    if intervals is None:
        return [list(map(Expectation, types, outputs)) for outputs in results]
    return [
        list(map(Expectation, types, outputs, map(_limits, allowed, types)))
        for outputs, allowed in zip(results, intervals, strict=True)
    ]


def _absolute(size: float, share: float, ulps: float = 0) -> dict[str, Any]:
    info = {"max": size, "scale": share, "ulp_bound": ulps}
    return {"mode": "MAX_RELATIVE", "max_relative_info": info}


def _operator_rule(operator: Operator, inputs: Sequence[Array]) -> dict[str, Any]:
    op, attributes = operator.op, operator.attributes
    if op is Op.RESCALE:
        info = {"unsigned_data": attributes["output_unsigned"]}
        return {"mode": "RESCALE_INEXACT", "rescale_inexact_info": info}
    if op in sums.OPS:
        return sums.compliance(operator)
    if op in pointwise.EXACT_RESULTS:
        return pointwise.compliance(operator)
    if op is Op.REDUCE_PRODUCT:
        count = operator.inputs[0].shape[attributes["axis"]]
        return {"mode": "REDUCE_PRODUCT", "reduce_product_info": {"n": count}}
    if op is Op.RESIZE:
        image = inputs[0] if inputs else np.asarray(operator.inputs[0].data)
        return _absolute(float(np.abs(image).max()), RESIZE_SHARE, RESIZE_ULPS)
    return {"mode": "EXACT"}


def arm_rule(graph: Graph, inputs: Sequence[Array], expected: Expectation) -> dict[str, Any] | None:
    """An entry for `meta.compliance`; None for an integer result that floats leave uncertain.

    Arm's rules describe single operators, so a sequence gets one bound: that of its widest element.
    """
    if expected.limits is None:
        return {"mode": "EXACT"}
    operators = [operator for operator in graph.main.operators if operator.inputs]
    if len(operators) == 1 and is_inexact(operators[0]):
        return _operator_rule(operators[0], inputs)
    if not expected.dtype.is_float:
        return None
    low, high = expected.limits.astype(np.float64)
    finite = np.isfinite(low) & np.isfinite(high)
    low, high = low[finite], high[finite]
    # The reference that Arm compares with is unrounded, so it may lie just outside the limits.
    widths = high - low + ulp(np.maximum(-low, high), expected.dtype)
    return _absolute(1.0, float(widths.max(initial=0)))
