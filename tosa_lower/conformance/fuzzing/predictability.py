"""Whether every right backend must pass a test of several operators."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosa_lower.conformance.case import Case
from tosa_lower.conformance.samples import float_format
from tosa_lower.conformance.stepping import all_elements
from tosa_lower.conformance.tolerance.floats import Interval
from tosa_lower.conformance.tolerance.propagation import allowed_outputs
from tosa_lower.errors import InvalidGraphError, UnpredictableError
from tosa_lower.tosa_ir import DType, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array


def computing_operators(graph: Graph) -> list[Operator]:
    """Those of the entry block, without the ones that only hold a constant."""
    return [o for o in graph.main.operators if o.op not in (Op.CONST, Op.CONST_SHAPE)]


def _results(graph: Graph) -> list[Value]:
    return [v for o in computing_operators(graph) for v in o.outputs if v.variable is None]


def _intervals(case: Case) -> dict[Value, Interval]:
    """What each result may be. Empty if every operator is exact."""
    results, graph = _results(case.graph), case.graph
    opened = Graph(graph.blocks | {"main": replace(graph.main, outputs=results)})
    runs = allowed_outputs(opened, [case.inputs])
    return dict(zip(results, runs[0], strict=True)) if runs else {}


def _is_loose(interval: Interval, dtype: DType) -> bool:
    """Whether backends may differ by more than a rounding error that an interval can carry on."""
    if not dtype.is_float:  # another allowed integer might break a later operator's REQUIRE
        return not interval.is_point
    is_infinite = np.isinf(interval.low) | np.isinf(interval.high)
    if dtype is DType.FP8E4M3:  # it overflows to NaN
        return bool(is_infinite.any())
    return bool((is_infinite & (interval.low != interval.high)).any())


def loose_results(case: Case) -> set[Value]:
    """The results that may be outputs, but from which nothing predictable can be computed."""
    return {v for v, interval in _intervals(case).items() if _is_loose(interval, v.dtype)}


def _cannot_take(op: Op, value: Value, interval: Interval) -> bool:
    """Limits allow a computed zero either sign, which 1 / x would turn into either infinity."""
    if (
        op in (Op.RECIPROCAL, Op.RSQRT, Op.POW)
        and ((interval.low <= 0) & (interval.high >= 0)).any()
    ):
        return True
    return _is_loose(interval, value.dtype)


def _depends_on_order(operator: Operator, known: Mapping[Value, Array]) -> bool:
    """Whether a product could leave the normal numbers on its way, in some order of its factors."""
    if operator.op is not Op.REDUCE_PRODUCT:
        return False
    x, axis = operator.inputs[0], operator.attributes["axis"]
    sizes, (_, least, greatest) = np.abs(known[x].astype(np.float64)), float_format(x.dtype)
    sizes = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1)
    highest, lowest = np.maximum(sizes, 1).prod(axis), np.minimum(sizes, 1).prod(axis)
    return bool((highest > greatest / 2).any() or (lowest < least * 2).any())


def is_predictable(case: Case) -> bool:
    """Of a graph that the checker has passed."""
    try:
        known = all_elements(*case)
    except (UnpredictableError, InvalidGraphError):
        return False
    intervals = _intervals(case)
    return not any(
        _depends_on_order(operator, known)
        or any(
            _cannot_take(operator.op, v, intervals[v]) for v in operator.inputs if v in intervals
        )
        for operator in case.graph.main.operators
    )
