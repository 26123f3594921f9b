"""Recognizing an int16 GELU whose table the oracle's C library has rounded the other way.

The kernel fills its table with erfcf or tanhf, whose last bit varies by platform. A conversion
rounds them correctly.
"""

import math
from collections.abc import Mapping
from functools import partial
from itertools import product

import numpy as np

from tosa_lower.tosa_ir.types import Array
from tosa_lower.tosa_mappings.kernels.tables import interpolation_table
from tosa_lower.verifier.results import Known
from tosa_lower.verifier.sources.base import Source
from tosa_lower.verifier.sources.tflite.file import FileOperator

_F32 = np.float32
_KNOTS = 513


def rounded_table(
    source: Source, op: FileOperator, operands: Mapping[int, Array], expected: Array, actual: Array
) -> Known | None:
    """The graph must have the correctly rounded table, and differ only beside a doubtful entry."""
    if op.type != "GELU" or expected.dtype != np.int16 or op.inputs[0] not in operands:
        return None
    x, y = (source.info(tensor) for tensor in (op.inputs[0], op.outputs[0]))
    scales = float(np.asarray(x.scale)), int(np.asarray(x.offset)), float(np.asarray(y.scale))
    is_approximate = bool(getattr(op.options, "approximate", False))
    right, *others = (
        interpolation_table(partial(_gelu, is_approximate, at_knots, midway), *scales, _F32)
        for at_knots, midway in product((0, -1, 1), repeat=2)
    )
    is_doubtful = (np.array(others) != right).any(axis=0)
    knot, fraction = np.divmod(operands[op.inputs[0]].astype(np.int64) + (1 << 15), 128)
    true = right[knot] + (((right[knot + 1] - right[knot]) * fraction + 64) >> 7)
    allowed = is_doubtful[knot] | is_doubtful[knot + 1]
    if (actual != true).any() or (np.abs(expected - true) > allowed).any():
        return None
    return Known(
        "c-library",
        "The oracle fills this table from its C library, whose last bit varies by platform."
        " The graph has the correctly rounded table.",
        None,
    )


def _gelu(is_approximate: bool, at_knots: int, midway: int, x: Array) -> Array:
    """reference/gelu.h, with the library's result off by so many units in the last place."""
    if is_approximate:
        cubic = x + _F32(0.044715) * x * x * x
        curve = np.tanh(_F32(math.sqrt(2 / math.pi)) * cubic, dtype=np.float64).astype(_F32)
    else:
        curve = np.array([math.erfc(value) for value in x * _F32(-math.sqrt(0.5))], _F32)
    curve += _F32(midway if len(x) == _KNOTS - 1 else at_knots) * np.spacing(curve)
    return np.asarray(_F32(0.5) * x * (_F32(1) + curve if is_approximate else curve))
