"""Wrong ways to RESCALE."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tosa_lower.conformance.stepping import Mistake, PendingOperator
from tosa_lower.reference_runner.ops.quantization import output_range, zero_points
from tosa_lower.tosa_ir import Op, RoundingMode
from tosa_lower.tosa_ir.types import Array

# Divides int64 numbers by 2 to the power of the second argument.
Rounding = Callable[[Array, Array], Array]


def half_up(x: Array, shift: Array) -> Array:
    return np.asarray((x + ((1 << shift) >> 1)) >> shift)


def half_down(x: Array, shift: Array) -> Array:
    return -half_up(-x, shift)


def half_away(x: Array, shift: Array) -> Array:
    return np.asarray(np.sign(x) * half_up(np.abs(x), shift))


def half_even(x: Array, shift: Array) -> Array:
    up = half_up(x, shift)
    return np.where(up & 1, half_down(x, shift), up)


def toward_zero(x: Array, shift: Array) -> Array:
    return np.asarray(np.sign(x) * (np.abs(x) >> shift))


class RescaleOperands(NamedTuple):
    """A RESCALE's operands as int64, with the input's zero point taken off."""

    value: Array
    multiplier: Array
    shift: Array
    double: Array
    output_zp: int

    @classmethod
    def of(cls, step: PendingOperator) -> "RescaleOperands":
        x, multiplier, shift, *offsets = step.inputs
        input_zp, output_zp = zero_points(step.operator, *offsets)
        codes = x.view(f"u{x.itemsize}") if step.attributes["input_unsigned"] else x
        double = (shift > 31) & (step.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND)
        value, multiplier, shift = (a.astype(np.int64) for a in (codes, multiplier, shift))
        return cls(value - input_zp, multiplier, shift, double, output_zp)

    @property
    def product(self) -> Array:
        return np.asarray(self.value * self.multiplier)

    def rounded(self, rounding: Rounding = half_up) -> Array:
        """The right result, but for the last `rounding`."""
        nudge = self.double * np.where(self.value < 0, -(1 << 30), 1 << 30)
        return rounding(self.product + nudge, self.shift)

    def twice(self, first: Rounding, second: Rounding) -> Array:
        """Double rounding in two steps. It is right with `half_up`, then `half_away`."""
        two_steps = second(first(self.product, np.array(31)), np.maximum(self.shift - 31, 0))
        return np.where(self.double, two_steps, self.rounded())

    def in_floats(self, dtype: DTypeLike, rounding: Callable[[Array], Array]) -> Array:
        scale = np.ldexp(self.multiplier, -self.shift).astype(dtype)
        return rounding((self.value.astype(dtype) * scale).astype(np.float64)).astype(np.int64)


def saturated(step: PendingOperator, scale: Callable[[RescaleOperands], Array]) -> Array:
    """The RESCALE whose scaling is done by `scale`, and all else rightly."""
    scaling = RescaleOperands.of(step)
    result = np.clip(scale(scaling) + scaling.output_zp, *output_range(step.operator))
    return np.reshape(result, step.inputs[0].shape)


def _wraps(step: PendingOperator) -> Array:
    scaling = RescaleOperands.of(step)
    return np.reshape(scaling.rounded() + scaling.output_zp, step.inputs[0].shape)


def _first_channel(step: PendingOperator, *indices: int) -> Array:
    operands = [x[:1] if index in indices else x for index, x in enumerate(step.inputs)]
    return np.asarray(step.correct(operands))


def _scalings() -> list[tuple[str, Callable[[RescaleOperands], Array]]]:
    found: list[tuple[str, Callable[[RescaleOperands], Array]]] = [
        ("rounds once where DOUBLE_ROUND is asked for", lambda s: half_up(s.product, s.shift)),
        (
            "rounds twice where SINGLE_ROUND is asked for",
            lambda s: s._replace(double=s.shift > 31).rounded(),
        ),
    ]
    roundings: dict[str, Rounding] = {
        "rounds ties to even": half_even,
        "rounds ties away from zero": half_away,
        "rounds ties down": half_down,
        "truncates toward zero": toward_zero,
        "rounds down": np.right_shift,
    }
    for name, rounding in roundings.items():
        # Three forms of each mistake: after DOUBLE_ROUND's nudge, with no nudge, and as the second
        # of two roundings.
        found.append((name, partial(RescaleOperands.rounded, rounding=rounding)))
        found.append((name, partial(lambda r, s: r(s.product, s.shift), rounding)))
        found.append((name, partial(RescaleOperands.twice, first=half_up, second=rounding)))
    found.append(("double-rounds negative values upward", lambda s: s.twice(half_up, half_up)))
    for to_integer in (np.rint, lambda x: np.floor(x + 0.5), round_half_away):
        in_float32 = partial(RescaleOperands.in_floats, dtype=np.float32, rounding=to_integer)
        found.append(("computes in float32", in_float32))
    return [
        *found,
        (
            "keeps the product in 32 bits",
            lambda s: half_up(s.product.astype(np.int32).astype(np.int64), s.shift),
        ),
        ("ignores the output zero point", lambda s: s.rounded() - s.output_zp),
    ]


def round_half_away(x: Array) -> Array:
    return np.asarray(np.trunc(x + np.copysign(0.5, x)))


_OTHERS: dict[str, Callable[[PendingOperator], Array]] = {
    "wraps instead of saturating": _wraps,
    "uses the first channel's scale for all": lambda step: _first_channel(step, 1, 2),
    "uses the first channel's shift for all": lambda step: _first_channel(step, 2),
    "ignores the input zero point": lambda step: step.correct(
        [*step.inputs[:3], step.inputs[3] * 0, step.inputs[4]]
    ),
    "reads unsigned input as signed": lambda step: step.correct(input_unsigned=False),
    "writes unsigned output as signed": lambda step: step.correct(output_unsigned=False),
}

MISTAKES = [
    *(Mistake(name, (Op.RESCALE,), partial(saturated, scale=scale)) for name, scale in _scalings()),
    *(Mistake(name, (Op.RESCALE,), compute) for name, compute in _OTHERS.items()),
]
