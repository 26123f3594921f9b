"""For each operator, a function that applies it to a tensor with random operands and attributes.

A step may give what is invalid or unpredictable. It is then taken back, and another is tried.
"""

from collections.abc import Callable

from tosa_lower.conformance.fuzzing.growth import Growth
from tosa_lower.conformance.fuzzing.steps import elementwise, layout, tensor
from tosa_lower.tosa_ir import Op, Value
from tosa_lower.tosa_ir.signature import Row

STEPS: dict[Op, Callable[[Growth, Op, Row, Value], Value]] = {
    **elementwise.STEPS,
    **layout.STEPS,
    **tensor.STEPS,
}
