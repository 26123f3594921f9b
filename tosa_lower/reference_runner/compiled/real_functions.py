"""The functions of real numbers, on vectors of float32.

As in the NumPy engine, EXP, LOG, SIGMOID, TANH and ERF are computed in float64 and rounded once.
The series are good to about 14 digits, so the engines seldom round differently.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, wraps

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Number,
    alike,
    intrinsic,
    maximum,
    minimum,
    where,
)

_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
# Adding this rounds a float64 to a whole number, which is then in the sum's lowest bits.
_ROUNDER = 1.5 * 2**_FRACTION_BITS
# Past these arguments, the float32 results no longer change.
_EXP_SATURATES, _ERF_SATURATES = 110.0, 4.0
_EXP_TERMS, _LOG_TERMS, _ERF_DEGREE = 11, 9, 24


def multiply_add(a: Number, b: Number, c: Number) -> Expr:
    """a * b + c, in one instruction where the processor has it."""
    return intrinsic("fmuladd", *alike(a, b, c))


def whole_number(x: Expr) -> Expr:
    """A float64 below 2**51 as int64. Few processors convert vectors of those."""
    rounded: Expr = x + _ROUNDER
    return rounded.view(np.int64) - int(np.float64(_ROUNDER).view(np.int64))


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The lowest power comes first. Even and odd powers are summed side by side, for speed."""
    square = x * x

    def horner(terms: Sequence[float]) -> Number:
        return terms[0] if len(terms) == 1 else multiply_add(horner(terms[1:]), square, terms[0])

    return multiply_add(horner(coefficients[1::2]), x, horner(coefficients[::2]))


def _in_float64(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return wraps(function)(lambda x: function(x.to(np.float64)).to(np.float32))


def _within(x: Expr, limit: float) -> Expr:
    """A NaN stays NaN."""
    return minimum(limit, maximum(-limit, x))


def _exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """A power of two and a small number, such that exp(x) = power * (1 + small)."""
    x = _within(x, _EXP_SATURATES)
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER + _EXPONENT_BIAS)
    power = (rounded.view(np.int64) << _FRACTION_BITS).view(np.float64)
    rest = multiply_add(rounded - (_ROUNDER + _EXPONENT_BIAS), -math.log(2), x)
    series = [1 / math.factorial(n + 1) for n in range(_EXP_TERMS)]
    return power, rest * _polynomial(rest, series)


def _exp(x: Expr) -> Expr:
    power, small = _exp_parts(x)
    return multiply_add(power, small, power)


exp = _in_float64(_exp)


@_in_float64
def sigmoid(x: Expr) -> Expr:
    return 1.0 / (1.0 + _exp(x * -1.0))


@_in_float64
def tanh(x: Expr) -> Expr:
    power, small = _exp_parts(x + x)
    exp_less_one = multiply_add(power, small, power - 1.0)  # nothing cancels near zero
    return intrinsic("copysign", exp_less_one / (exp_less_one + 2.0), x)


@_in_float64
def log(x: Expr) -> Expr:
    """x = 2**n * m, with m near 1, and log(m) = 2 * atanh((m - 1) / (m + 1))."""
    bits = x.view(np.int64)
    n = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> _FRACTION_BITS
    m = (bits - (n << _FRACTION_BITS)).view(np.float64)
    ratio = (m - 1.0) / (m + 1.0)
    series = _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(_LOG_TERMS)])
    result = multiply_add(n.to(np.int32).to(np.float64), math.log(2), ratio * series)
    special = where(x == 0.0, x - math.inf, where(x < 0.0, math.nan, x))
    return where((x > 0.0) & (x < math.inf), result, special)


@cache
def _erf_coefficients() -> list[float]:
    """Of erf(x) / x, in powers of x squared once that is mapped onto -1 to 1."""
    from numpy.polynomial import chebyshev

    def quotient(t: float) -> float:
        x = _ERF_SATURATES * math.sqrt((t + 1) / 2)
        return math.erf(x) / x

    fit = chebyshev.chebinterpolate(np.vectorize(quotient), _ERF_DEGREE)
    return list(chebyshev.cheb2poly(fit).tolist())


@_in_float64
def erf(x: Expr) -> Expr:
    x = _within(x, _ERF_SATURATES)
    return x * _polynomial(multiply_add(x * x, 2 / _ERF_SATURATES**2, -1.0), _erf_coefficients())


def reciprocal(x: Expr) -> Expr:
    return 1.0 / x


def rsqrt(x: Expr) -> Expr:
    return 1.0 / intrinsic("sqrt", x)


#: Each of these takes some forty instructions.
SERIES = (exp, log, sigmoid, tanh, erf)
