"""Real scales as integer multipliers and shifts, and fixed-point arithmetic on arrays."""

from tosa_lower.rescale.scaling import (
    MAX_SHIFT,
    Scaling,
    apply_scaling,
    narrow_to_16,
    power_of_two,
    round_half_away,
    scale16,
    scale32,
)

__all__ = [
    "MAX_SHIFT",
    "Scaling",
    "apply_scaling",
    "narrow_to_16",
    "power_of_two",
    "round_half_away",
    "scale16",
    "scale32",
]
