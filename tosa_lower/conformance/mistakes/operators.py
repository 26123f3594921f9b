"""Wrong ways to compute the operators other than RESCALE."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tosa_lower.conformance.mistakes.rescale import (
    Rounding,
    half_away,
    half_even,
    round_half_away,
)
from tosa_lower.conformance.stepping import Mistake, PendingOperator
from tosa_lower.conformance.tolerance.sums import products, windows
from tosa_lower.tosa_ir import DType, NanMode, Op, ResizeMode
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

CONVOLUTIONS = (Op.CONV2D, Op.CONV3D, Op.DEPTHWISE_CONV2D, Op.TRANSPOSE_CONV2D)
_NAN_AWARE = tuple(op for op, signature in OPERATORS.items() if "nan_mode" in signature.attributes)


def on_integers(compute: Callable[[PendingOperator], Any]) -> Callable[[PendingOperator], Any]:
    return lambda step: compute(step) if step.operator.inputs[0].dtype.is_integer else None


def without(step: PendingOperator, index: int) -> Any:
    """The result with one operand zeroed."""
    return step.correct([np.zeros_like(x) if i == index else x for i, x in enumerate(step.inputs)])


def _wide(step: PendingOperator) -> list[Array]:
    return [x.astype(np.int64) for x in step.inputs]


def _pads_with_code_zero(step: PendingOperator) -> Array:
    x, weight, bias, input_zp, weight_zp = _wide(step)
    return np.asarray(
        products(step.operator, x - input_zp, weight - weight_zp, -input_zp.item()) + bias
    )


def averaged(
    step: PendingOperator, divide: Callable[[Array, Array], Array], count_padding: bool = False
) -> Array:
    """An integer AVG_POOL2D whose sums are divided by `divide`."""
    x, input_zp, output_zp = _wide(step)
    sums = windows(step.operator, x - input_zp, 0).sum((-2, -1))
    counts = windows(step.operator, np.ones_like(x), count_padding).sum((-2, -1))
    return np.asarray(np.clip(divide(sums, counts) + output_zp, *step.dtype.limits))


def _average(
    rounding: Callable[[Array], Array], count_padding: bool = False
) -> Callable[[PendingOperator], Any]:
    return on_integers(lambda step: averaged(step, lambda s, n: rounding(s / n), count_padding))


def _max_pool_over_zeros(step: PendingOperator) -> Array:
    return np.asarray(windows(step.operator, step.inputs[0].astype(np.float64), 0).max((-2, -1)))


def _cast(
    rounding: Callable[[Array], Array], saturate: bool, step: PendingOperator
) -> Array | None:
    if not (step.operator.inputs[0].dtype.is_float and step.dtype.is_integer):
        return None
    limits = step.dtype.limits if saturate else DType.INT32.limits
    return np.asarray(
        np.clip(rounding(step.inputs[0].astype(np.float64)), *limits).astype(np.int64)
    )


def _saturating_cast(step: PendingOperator) -> Array | None:
    return np.clip(_wide(step)[0], *step.dtype.limits) if step.dtype.is_integer else None


def _shifted_product(rounding: Rounding) -> Callable[[PendingOperator], Any]:
    def compute(step: PendingOperator) -> Array:
        x, y, shift = _wide(step)
        return rounding(x * y, shift.reshape(()))

    return on_integers(compute)


def _nan_mode(mode: NanMode, step: PendingOperator) -> Any:
    return step.correct(nan_mode=mode)


def _last_maximum(step: PendingOperator) -> Array:
    x, axis = step.inputs[0], step.attributes["axis"]
    return np.asarray(x.shape[axis] - 1 - step.correct([np.flip(x, axis)]))


def _table_steps(step: PendingOperator) -> Any:
    x, table = step.inputs
    return step.correct([x & ~np.int16(127), table]) if x.dtype == np.int16 else None


def _nearest_before(step: PendingOperator) -> Array | None:
    if step.attributes["mode"] != ResizeMode.NEAREST:
        return None
    x, scale, offset, _ = step.inputs
    for axis, (unit, stride) in enumerate(scale.reshape(2, 2), 1):
        positions = np.arange(step.operator.outputs[0].shape[axis]) * stride + offset[axis - 1]
        x = x.take(positions // unit, axis, mode="clip")
    return x


def _wrapping_negate(step: PendingOperator) -> Array:
    x, input_zp, output_zp = _wide(step)
    return np.asarray(input_zp.item() - x + output_zp.item())


def _narrow(dtype: type[np.generic]) -> Callable[[PendingOperator], Any]:
    return on_integers(lambda step: step.correct().astype(dtype))


_SUMS = (*CONVOLUTIONS, Op.MATMUL)

MISTAKES = [
    Mistake(
        "pads with 0 instead of the zero point", CONVOLUTIONS, on_integers(_pads_with_code_zero)
    ),
    Mistake("ignores the input zero point", CONVOLUTIONS, partial(without, index=3)),
    Mistake("ignores the weight zero point", CONVOLUTIONS, partial(without, index=4)),
    Mistake("ignores the bias", CONVOLUTIONS, partial(without, index=2)),
    Mistake("ignores the first zero point", (Op.MATMUL,), partial(without, index=2)),
    Mistake("ignores the second zero point", (Op.MATMUL,), partial(without, index=3)),
    Mistake("accumulates in 32 bits", _SUMS, _narrow(np.int32)),
    Mistake("accumulates in 16 bits", _SUMS, _narrow(np.int16)),
    Mistake("holds the sum in float32", _SUMS, _narrow(np.float32)),
    Mistake("rounds ties to even", (Op.AVG_POOL2D,), _average(np.rint)),
    Mistake("rounds ties up", (Op.AVG_POOL2D,), _average(lambda x: np.floor(x + 0.5))),
    Mistake("truncates toward zero", (Op.AVG_POOL2D,), _average(np.trunc)),
    Mistake("rounds down", (Op.AVG_POOL2D,), _average(np.floor)),
    Mistake("counts the padding", (Op.AVG_POOL2D,), _average(round_half_away, count_padding=True)),
    Mistake("pads with 0", (Op.MAX_POOL2D,), _max_pool_over_zeros),
    Mistake("rounds ties away from zero", (Op.CAST,), partial(_cast, round_half_away, True)),
    Mistake("truncates toward zero", (Op.CAST,), partial(_cast, np.trunc, True)),
    Mistake("wraps instead of saturating", (Op.CAST,), partial(_cast, np.rint, False)),
    Mistake("saturates instead of wrapping", (Op.CAST,), on_integers(_saturating_cast)),
    Mistake("rounds ties to even", (Op.MUL,), _shifted_product(half_even)),
    Mistake("rounds ties away from zero", (Op.MUL,), _shifted_product(half_away)),
    Mistake("rounds down", (Op.MUL,), _shifted_product(np.right_shift)),
    Mistake("rounds down", (Op.ARITHMETIC_RIGHT_SHIFT,), lambda step: step.correct(round=False)),
    Mistake("rounds down", (Op.INTDIV,), lambda step: np.floor_divide(*_wide(step))),
    Mistake(
        "extends the sign", (Op.LOGICAL_RIGHT_SHIFT,), lambda step: np.right_shift(*step.inputs)
    ),
    Mistake("wraps instead of saturating", (Op.NEGATE,), on_integers(_wrapping_negate)),
    Mistake("always propagates NaN", _NAN_AWARE, partial(_nan_mode, NanMode.PROPAGATE)),
    Mistake("always ignores NaN", _NAN_AWARE, partial(_nan_mode, NanMode.IGNORE)),
    Mistake("gives the last of equal maxima", (Op.ARGMAX,), _last_maximum),
    Mistake("does not interpolate", (Op.TABLE,), _table_steps),
    Mistake("ignores the offset", (Op.RESIZE,), partial(without, index=2)),
    Mistake("takes the pixel before instead of the nearest", (Op.RESIZE,), _nearest_before),
    Mistake("ignores the padding value", (Op.PAD,), partial(without, index=2)),
]
