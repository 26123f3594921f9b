"""A planted bug: a name, the operators that it affects, and their wrong computation."""

from tosa_lower.conformance.stepping import Mistake as Bug
from tosa_lower.conformance.stepping import PendingOperator

__all__ = ["Bug", "PendingOperator"]
