"""The order in which a block is evaluated, and when each tensor can be forgotten."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from tosa_lower.tosa_ir import Block, Op, Operator, Value
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.types import Array

_DECLARATIONS = (Op.CONST, Op.CONST_SHAPE, Op.VARIABLE)
# Is told how many seconds some operators took together.
Record = Callable[[Sequence[Operator], float], None]


class Fused(Protocol):
    """A faster way to evaluate some consecutive operators."""

    operators: list[Operator]
    inputs: list[Value]
    outputs: list[Value]

    def run(self, operands: Sequence[Array]) -> list[Array] | None:
        """New arrays of the outputs, or None if a REQUIRE failed."""

    def timed_run(self, operands: Sequence[Array], record: Record) -> list[Array] | None:
        """As `run`, on one thread."""


Step = Operator | Fused
# Given operators and the tensors that must outlive them, gives steps that do the same. It adds
# the results that it works out in advance to the constants.
Fuser = Callable[[list[Operator], Collection[Value], dict[Value, Array]], list[Step]]


@dataclass(frozen=True)
class Schedule:
    """Each step comes with the tensors that nothing needs after it."""

    constants: dict[Value, Array]
    steps: list[tuple[Step, list[Value]]]


def schedule(block: Block, wanted: Collection[Value], fuse: Fuser | None = None) -> Schedule:
    constants = {
        value: value.data
        for operator in block.operators
        if operator.op in (Op.CONST, Op.CONST_SHAPE)
        for value in operator.outputs
        if value.data is not None
    }
    operators = [operator for operator in block.operators if operator.op not in _DECLARATIONS]
    needed = {*wanted}
    steps = fuse(operators, needed, constants) if fuse else operators
    # A fused step that fails is repeated by its operators, which read constants that it does not.
    needed.update(constants)
    backwards = []
    for step in reversed(steps):
        last_uses = [v for v in chain(step.inputs, step.outputs) if v not in needed]
        needed.update(last_uses)
        backwards.append((step, last_uses))
    return Schedule(constants, backwards[::-1])


# From a block's inputs to new arrays of its outputs, or to None if a REQUIRE failed.
WholeRun = Callable[[Sequence[Array]], list[Array] | None]


def whole_run(block: Block, plan: Schedule) -> WholeRun | None:
    """A direct way to the outputs, if one fused step makes each of them from the inputs alone."""
    if len(plan.steps) != 1 or isinstance(step := plan.steps[0][0], Operator):
        return None
    if any(value.variable is not None for value in block.inputs):
        return None
    if len(block.outputs) != len(step.outputs) or {*block.outputs} != {*step.outputs}:
        return None
    reads = [block.inputs.index(value) for value in step.inputs]
    order = [step.outputs.index(value) for value in block.outputs]

    def run(inputs: Sequence[Array]) -> list[Array] | None:
        results = step.run([inputs[i] for i in reads])
        return results and [results[i] for i in order]

    is_in_order = step.inputs == block.inputs and step.outputs == block.outputs
    return step.run if is_in_order else run


def has_dynamic_operand(operator: Operator) -> bool:
    """Whether it takes at run time what is normally a constant, as EXT-DYNAMIC allows."""
    declared = OPERATORS[operator.op].operands(len(operator.inputs)) or ()
    return any(
        operand.constant and not value.is_constant
        for operand, value in zip(declared, operator.inputs, strict=True)
    )
