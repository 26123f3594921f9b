"""Real scales as integer multipliers and shifts, and fixed-point arithmetic on arrays."""

from tosa_lower.rescale.scaling import Scaling, apply_scaling, narrow_to_16, scale16, scale32

__all__ = ["Scaling", "apply_scaling", "narrow_to_16", "scale16", "scale32"]
