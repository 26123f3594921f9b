"""The precision rule of each inexact elementwise operator, as an interval and as Arm's metadata."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_lower.conformance.samples import float_format
from tosa_lower.conformance.tolerance.floats import Interval, around, ulp
from tosa_lower.tosa_ir import DType, Op, Operator
from tosa_lower.tosa_ir.types import Array

EXACT_RESULTS: dict[Op, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: lambda x, y, shift: x * y,
    Op.POW: np.power,
    Op.CAST: lambda x: x.astype(np.float64),
    Op.CEIL: np.ceil,
    Op.FLOOR: np.floor,
    Op.RECIPROCAL: np.reciprocal,
    Op.RSQRT: lambda x: 1 / np.sqrt(x),
    Op.ERF: np.vectorize(math.erf, otypes=[np.float64]),
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SIGMOID: lambda x: 1 / (1 + np.exp(-x)),
    Op.TANH: np.tanh,
    Op.SIN: np.sin,
    Op.COS: np.cos,
}
_ULPS = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.CAST, Op.CEIL, Op.FLOOR), 0.5),
    Op.RECIPROCAL: 1.0,
    Op.RSQRT: 2.0,
    Op.ERF: 5.0,
}


def _exp_allowance(dtype: DType) -> int:
    return 3 if dtype is DType.FP32 else 1


def _error_bound(op: Op, dtype: DType, exact: Array, x: Array, *others: Array) -> Array:
    fraction, least, _ = float_format(dtype)

    def relative(size: Array, units: Array | float, floor: Array | float = 0) -> Array:
        """`units` of the type's precision relative to `size`, and at least `floor` in absolute."""
        return np.asarray(np.maximum(np.maximum(np.abs(size), least) * units, floor) / 2**fraction)

    size, base = np.abs(x), _exp_allowance(dtype)
    if op is Op.EXP:
        return relative(exact, base + 2 * size)
    if op is Op.LOG:
        return relative(exact, 5, 0.5)
    if op is Op.SIGMOID:
        return relative(exact, 2 * (1 + size))
    if op is Op.TANH:
        return relative(exact, 4 * (base + 2 * size), 0.5)
    if op is Op.POW:
        exponent = others[0] * np.log(x)
        slack = relative(exponent, 5.5, np.abs(0.55 * others[0]))
        return np.asarray(
            exact * np.expm1(slack) + relative(exact, base + 2 * np.abs(exponent + slack))
        )
    half_precision = 2.0 ** -(fraction // 2)
    if op is Op.SIN:
        return np.asarray(np.maximum(2 * size * half_precision, np.pi * least))
    return np.asarray((1 + size) * half_precision)


def allowed(operator: Operator, *operands: Array) -> Interval:
    """For operands that are known exactly."""
    op, dtype = operator.op, operator.outputs[0].dtype
    exact = np.asarray(EXACT_RESULTS[op](*operands))
    if op is Op.CAST and operator.inputs[0].dtype.is_float:  # it may round toward zero
        step = ulp(exact, dtype)
        inward = np.minimum(step, np.abs(exact))
        below, above = np.where(exact > 0, inward, step / 2), np.where(exact > 0, step / 2, inward)
        return around(exact, below, above, dtype)
    if op in _ULPS:
        bound = _ULPS[op] * ulp(exact, dtype)
    else:
        bound = _error_bound(op, dtype, exact, *operands)
        special = ~np.isfinite(operands[0]) | (operands[0] == 0) & ~np.isfinite(bound)
        bound = np.where(special, 0, bound)
    return around(exact, bound, bound, dtype)


def compliance(operator: Operator) -> dict[str, Any]:
    """The same rule in the terms of Arm's `tosa_verify`."""
    op, dtype = operator.op, operator.outputs[0].dtype
    if op in _ULPS:
        lower = {"ulp_lower": 1.0} if op is Op.CAST and operator.inputs[0].dtype.is_float else {}
        return {"mode": "ULP", "ulp_info": {"ulp": _ULPS[op], **lower}}
    if op is Op.POW:
        return {"mode": "PRECOMPUTED"}
    wave = {"bound_as_magnitude": True, "normal_divisor": 2}
    settings: dict[Op, dict[str, Any]] = {
        Op.EXP: {"base_bound": _exp_allowance(dtype)},
        Op.LOG: {"lower_bound": 0.5},
        Op.TANH: {"lower_bound": 0.5, "base_bound": 4 * _exp_allowance(dtype)},
        Op.SIN: {**wave, "base_bound": 2.0, "max_compare": np.pi * float_format(dtype)[1]},
        Op.COS: {**wave, "base_bound": 1.0},
    }
    return {"mode": "ABS_ERROR", **({"abs_error_info": settings[op]} if op in settings else {})}
