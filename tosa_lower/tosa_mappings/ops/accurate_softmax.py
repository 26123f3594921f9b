"""A softmax of codes in integers alone, with about the precision of float32."""

import numpy as np

from tosa_lower.armnn_graph.tensor_info import Array
from tosa_lower.tosa_ir import DType, Value
from tosa_lower.tosa_mappings.context import Context
from tosa_lower.tosa_mappings.context.elementwise import Term
from tosa_lower.tosa_mappings.kernels import fixed_point
from tosa_lower.tosa_mappings.kernels.tables import lookup
from tosa_lower.tosa_mappings.operand import Operand
from tosa_lower.tosa_mappings.ops.softmax_rows import Rows

_LONGEST_SHORT_ROW = 31  # whose sum loses nothing that matters to a fixed shift


def accurate_softmax(b: Context, x: Operand, gain: float, axis: int) -> Value:
    """round(e / sum(e) / so), where e = exp(gain * (x - max(x))) is held in Q0.31."""
    rows = Rows(b, x, axis)
    powers = _powers(b, rows, x.dtype, gain)

    def total(bits: Term) -> Value:
        return rows.packed(b.tosa.reduce_sum(b.shift_right(powers, bits, round=True), rows.axis))

    most_bits = rows.length.bit_length() + 1
    if rows.length <= _LONGEST_SHORT_ROW:
        inverse, zeros = fixed_point.reciprocal(b, total(most_bits))
        shift = b.sub(most_bits + 1, zeros)
    else:  # a first, coarse sum tells how few bits each row must give up
        bits = b.sub(most_bits + 2, b.tosa.clz(b.add(total(most_bits), rows.length)))
        inverse, zeros = fixed_point.reciprocal(b, total(rows.spread(bits)))
        shift = b.sub(b.add(bits, 1), zeros)
    shares = fixed_point.high_multiply(b, powers, rows.spread(inverse))
    shares = b.shift_right(shares, rows.spread(shift), round=True)  # in units of 2**-30
    scale, zero_point = 2.0**-30 / b.out.scale, b.out.zero_point
    return rows.restored(
        b.rescale(shares, scale, b.out.dtype, output_zp=zero_point, double_round=False)
    )


def _powers(b: Context, rows: Rows, dtype: DType, gain: float) -> Value:
    """For int16, exp(a + b) = exp(a) * exp(b), with a table for each byte of the distance."""
    if dtype is DType.INT8:
        return rows.looked_up(_exponentials(gain)[::-1])
    distance = b.sub(0, rows.below_maximum())
    parts = (b.shift_right(distance, 8), gain * 256), (b.low_bits(distance, 8), gain)
    high, low = (
        lookup(b, b.narrow(b.sub(byte, 128), DType.INT8), _exponentials(unit), DType.INT32)
        for byte, unit in parts
    )
    return fixed_point.high_multiply(b, high, low)


def _exponentials(unit: float) -> Array:
    """exp(-unit * i) in Q0.31, for each byte i."""
    return np.asarray(np.rint(np.exp(-unit * np.arange(256)) * (2**31 - 1)), np.int64)
