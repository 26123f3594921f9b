"""Wrong implementations that backends are known to have. The likelier of two comes first."""

from tosa_lower.conformance.mistakes import operators, rescale
from tosa_lower.conformance.stepping import Mistake

MISTAKES: tuple[Mistake, ...] = (*rescale.MISTAKES, *operators.MISTAKES)
