"""Sums of up to 45 bits times a float64 scale, exactly, by long multiplication in int32."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_ir import Value
from tosa_lower.tosa_mappings.context import Context

_BITS = 14  # in a digit, so that four products of digits and a carry fit in int32
_MASK = (1 << _BITS) - 1
_SATURATED = 1 << 16

#: (value, bits), which stands for the int32 value times 2**bits.
Part = tuple[Value, int]


def _digits(b: Context, parts: Sequence[Part], constant: Array, bound: int) -> list[Value]:
    """The digits of the sum, lowest first. The last one has the sign."""
    low, high = [], []
    for value, bits in parts:
        if bits >= _BITS:
            high.append(b.shift_left(value, bits - _BITS))
        else:
            low.append(b.shift_left(b.low_bits(value, _BITS - bits), bits))
            high.append(b.shift_right(value, _BITS - bits))
    lowest, rest = reduce(b.add, low), reduce(b.add, high)
    if constant.any():
        lowest, rest = b.add(lowest, constant & _MASK), b.add(rest, constant >> _BITS)
    digits, rest = [b.low_bits(lowest, _BITS)], b.add(rest, b.shift_right(lowest, _BITS))
    while bound > 1 << (_BITS * (len(digits) + 1)):
        digits.append(b.low_bits(rest, _BITS))
        rest = b.shift_right(rest, _BITS)
    return [*digits, rest]


def _scale_digits(scales: Array) -> tuple[list[Array], int]:
    """The digits of each scale, lowest first, and how many of them are after the point."""
    exponent = int(np.frexp(scales[scales > 0].min(initial=1))[1])
    places = max(4, -(-(53 - exponent) // _BITS))
    shifted = [np.floor(np.ldexp(scales, _BITS * place)) for place in range(places, -2, -1)]
    return [np.fmod(whole, 1 << _BITS).astype(np.int64) for whole in shifted], places


def scaled_sum(
    b: Context, parts: Sequence[Part], constant: Array, scales: Array, bound: int, *, as_float: bool
) -> Value:
    """(the sum of `parts` + `constant`) * `scales`, rounded; past 2**16 only the sign is kept.

    Ties go up. With `as_float`, the product is first rounded to float64, and ties go away from
    zero: that is C's `round((double)sum * scale)`.
    """
    if bound >= 1 << (31 + _BITS):
        raise UnsupportedError("the sums may need more than 45 bits")
    scales = np.where(scales * bound < 0.25, 0.0, np.minimum(scales, 2.0 * _SATURATED))
    digits, (factors, places) = _digits(b, parts, constant, bound), _scale_digits(scales)
    if as_float:
        sign = b.sign_of(digits[-1])
        digits = [b.mul(digit, sign) for digit in digits]
    zero, product = b.mul(digits[0], 0), []
    carry = zero
    for column in range(len(digits) + len(factors) - 1):
        terms = [
            b.mul(digit, factors[column - i])
            for i, digit in enumerate(digits)
            if 0 <= column - i < len(factors) and factors[column - i].any()
        ]
        total = reduce(b.add, terms, carry)
        product.append(b.low_bits(total, _BITS))
        carry = b.shift_right(total, _BITS)
    whole = carry
    for digit in reversed(product[places:]):
        whole = b.add(b.mul(b.clamp(whole, -_SATURATED, _SATURATED), 1 << _BITS), digit)
    whole = b.clamp(whole, -2 * _SATURATED, 2 * _SATURATED)
    if not as_float:
        return b.add(whole, b.shift_right(product[places - 1], _BITS - 1))
    # float64 rounds a product up to the tie if it is within half a unit in the last place below.
    # In units of 2**-56, that is 8 times the highest bit of the whole part, or 2 without one.
    top_bit = b.shift_left(1, b.sub(34, b.tosa.clz(whole)))
    carry = b.minimum(top_bit, b.add(b.mul(whole, 8), 2))
    for digit in product[places - 4 : places - 1]:
        carry = b.shift_right(b.add(carry, digit), _BITS)
    rounds_up = b.shift_right(b.add(carry, product[places - 1]), _BITS, round=True)
    return b.mul(b.add(whole, rounds_up), sign)
