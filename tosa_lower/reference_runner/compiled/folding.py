"""Evaluating once what depends only on constants, such as weights behind a TRANSPOSE."""

from dataclasses import replace

from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import RequireError, store
from tosa_lower.reference_runner.schedule import has_dynamic_operand
from tosa_lower.tosa_ir import Operator, Value
from tosa_lower.tosa_ir.types import Array


def can_be_planned(op: Operator) -> bool:
    """Variables, and the rules about EXT-DYNAMIC operands, are for the evaluator to see to."""
    has_variable = any(value.variable is not None for value in (*op.inputs, *op.outputs))
    return not has_variable and not has_dynamic_operand(op)


def fold(
    operators: list[Operator], constants: dict[Value, Array], budget: int
) -> dict[Operator, Operator]:
    """Add up to `budget` bytes to `constants`.

    Maps each remaining operator to a copy that has the new constants as its operands.
    """
    folded: dict[Value, Value] = {}
    remaining = {}
    for op in operators:
        if (result := _result(op, constants, budget)) is not None:
            (value,) = op.outputs
            constants[value], folded[value] = result, replace(value, data=result)
            budget -= result.nbytes
        elif any(value in folded for value in op.inputs):
            remaining[op] = replace(op, inputs=[folded.get(value, value) for value in op.inputs])
        else:
            remaining[op] = op
    return remaining


def _result(op: Operator, constants: dict[Value, Array], budget: int) -> Array | None:
    if op.op not in KERNELS or not all(value in constants for value in op.inputs):
        return None
    result, *others = op.outputs
    if others or result.nbytes > budget or not can_be_planned(op):
        return None
    try:
        return store(KERNELS[op.op](op, *(constants[value] for value in op.inputs)), result.dtype)
    except RequireError:  # left unfolded, so that the run reports it
        return None
