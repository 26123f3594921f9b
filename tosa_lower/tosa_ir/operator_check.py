"""Checking one operator against the table."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any

from tosa_lower.editing import Editor
from tosa_lower.tosa_ir.attributes import misfits
from tosa_lower.tosa_ir.constraint import Constraint
from tosa_lower.tosa_ir.graph import Block, Operator, Value
from tosa_lower.tosa_ir.quantities import Site, sites, tensors_of
from tosa_lower.tosa_ir.report import Violation
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.signature import Argument, Row, Signature, operand_type
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_ir.target import CONSTANTS, Target
from tosa_lower.tosa_ir.types import DType, Op, Shape

_INT32 = range(-(2**31), 2**31)


def _attributes_fit(check: Inspection, signature: Signature) -> bool:
    if faults := check.attributes and list(misfits(check.operator)):
        for fault in faults:
            check.error(fault)
        return False
    fit = True
    for name, kind in signature.attributes.items():
        value = check.attributes.get(name)
        if value is None:
            check.error(f"{name} must be set")
        elif kind is tuple and not isinstance(value, tuple | list):  # rules compare them whole
            check.error(f"{name} must be a tuple, not an array")
        elif kind is tuple and not all(_INT32.start <= number < _INT32.stop for number in value):
            check.error(f"{name} must fit int32", **{name: value})
        elif not isinstance(value, kind) and issubclass(kind, IntEnum):
            check.error(f"{name} must be a known {kind.__name__}", **{name: value})
            # Integers have no NaN, so nothing else depends on this one.
            if name == "nan_mode":
                continue
        else:
            continue
        fit = False
    return fit


def _ranks_fit(check: Inspection, declared: Sequence[Argument]) -> bool:
    fit = True
    for operand, value in zip(declared, check.operator.inputs, strict=True):
        rank = len(value.shape)
        if operand.rank is not None and rank != operand.rank:
            check.error(f"{operand.name} must have rank {operand.rank}", shape=value.shape)
            fit = False
        elif rank < operand.least_rank:
            check.error(f"{operand.name} must have rank {operand.least_rank} or more", rank=rank)
            fit = False
    return fit


def _selecting_type(operator: Operator, signature: Signature) -> DType:
    index = signature.typed_input
    return (operator.outputs[0] if index is None else operator.inputs[index]).dtype


def _types_fit(row: Row | None, declared: Sequence[Argument], values: Sequence[Value]) -> bool:
    for operand, value in zip(declared, values, strict=True):
        expected = operand_type(operand, row)
        if expected is not value.dtype and (expected is not None or value.dtype is DType.SHAPE):
            return False
    return True


def _match_row(check: Inspection, signature: Signature, declared: Sequence[Argument]) -> Row | None:
    """The first row that fits the inputs, and the outputs if it has them yet."""
    operator = check.operator
    values = operator.inputs + operator.outputs
    declared = declared[: len(values)]
    accumulator = operator.attributes.get("acc_type")
    if not signature.rows:
        check.needs |= signature.needs
        if _types_fit(None, declared, values):
            return None
    else:
        for row in signature.rows_by_input.get(_selecting_type(operator, signature), ()):
            if accumulator in (None, row.accumulator) and _types_fit(row, declared, values):
                check.needs |= row.needs
                return row
    types = {}
    for index, (operand, value) in enumerate(zip(declared, values, strict=True)):
        types[f"{operand.name}_{index}" if operand.repeated else operand.name] = value.dtype
    if accumulator is not None:
        types["acc_type"] = accumulator
    check.error("TOSA 1.0 does not have this operator for these types", **types)
    return None


def infer(check: Inspection, *, has_outputs: bool = True) -> tuple[Row | None, Shape | None]:
    """Check the operands and attributes; give the type row and result shape that they imply."""
    operator = check.operator
    signature = OPERATORS[operator.op]
    inputs = signature.operands(len(operator.inputs))
    outputs = signature.operands(len(operator.outputs), outputs=True) if has_outputs else ()
    if inputs is None or outputs is None:
        takes, gives = (
            ", ".join(operand.name for operand in operands) or "nothing"
            for operands in (signature.inputs, signature.outputs)
        )
        counts = {"inputs": len(operator.inputs), "outputs": len(operator.outputs)}
        check.error(f"it takes {takes}, and gives {gives}", **counts)
        return None, None
    row = _match_row(check, signature, inputs + outputs)
    for operand, value in zip(inputs, operator.inputs, strict=True):
        if operand.constant and not value.is_constant:
            check.needs.add("EXT-DYNAMIC")
    usable = _attributes_fit(check, signature) & _ranks_fit(check, inputs)
    if not usable or any(map(_lacks_size, operator.inputs)):
        return row, None
    return row, signature.rule(check, *operator.inputs)


def _lacks_size(value: Value) -> bool:
    """Such a value is reported where it is defined, and not again by each operator."""
    return bool(value.shape) and min(value.shape) < 1 and value.dtype is not DType.SHAPE


def check_tensor(check: Inspection, value: Value) -> None:
    """What the specification and the level ask of every tensor."""
    shape, level = value.shape, check.level
    if value.dtype is DType.SHAPE:
        return
    if len(shape) > level.rank:
        check.within_level("rank", [len(shape)], level.rank)
    elif shape and min(shape) < 1:
        check.error("every dimension must be at least 1", name=value.name, shape=shape)
    elif (size := value.size * ((value.dtype.bits + 7) // 8)) > level.tensor_bytes:
        rule = "the tensor's size in bytes is past the level's limit"
        check.report("level", rule, shape=shape, bytes=size, limit=level.tensor_bytes)


def _check_variable(check: Inspection, value: Value) -> None:
    rows = OPERATORS[Op.VARIABLE].rows_by_input.get(value.dtype)
    if rows:
        check.needs |= rows[0].needs
    else:
        rule = "a variable must be int8, fp16 or fp32"
        check.error(rule, variable=value.variable, type=value.dtype)


def _lack(check: Inspection, target: Target, row: Row | None) -> str:
    """What the target lacks for an operator, apart from profiles and extensions."""
    operator = check.operator
    for_type = f"this operator for {row.input}" if row else "this operator"
    if (operator.op, None) in target.avoid:
        return "this operator"
    if row and (operator.op, row.input) in target.avoid:
        return for_type
    if operator.op in CONSTANTS or check.violations:
        return ""
    if target.types is not None:
        lacking = {value.dtype for value in tensors_of(operator)} - target.types
        if lacking:
            return f"the type {min(lacking)}"
    return "" if target.allows(operator.op, row.input if row else None) else for_type


def _check_target(check: Inspection, target: Target, row: Row | None) -> None:
    operator = check.operator
    for feature in sorted(check.needs - target.profiles - target.extensions):
        types = {"type": row.input} if row else {}
        check.report("target", f"needs {feature}, which target {target} lacks", **types)
    if target.is_selective and (lack := _lack(check, target, row)):
        check.report("target", f"target {target} lacks {lack}")
    weights = operator.inputs[1:3] if target.constant_weights and row and row.weight else ()
    if not all(value.is_constant for value in weights):
        check.report("target", f"target {target} needs constant weights and bias")


def broken_constraints(
    operator: Operator, target: Target, editor: Editor[Operator, Value] | None = None
) -> dict[Constraint, Any]:
    """Those that a valid operator breaks, each with the value of its quantity.

    Constraints that concern its neighbours count only with the editor of its block.
    """
    constraints = [c for c in target.constraints if operator.op in c.operators]
    return {
        constraint: site.measure(constraint.quantity)
        for site in (sites(operator, editor) if editor and constraints else [Site(operator)])
        for constraint in constraints
        if constraint.is_broken(site.measure)
    }


def check_constraints(
    operator: Operator, target: Target, editor: Editor[Operator, Value] | None = None
) -> list[Violation]:
    """What a valid operator breaks of the target's constraints, or else of its predicate."""
    check = Inspection(operator, target.bounds, {})
    for constraint, found in broken_constraints(operator, target, editor).items():
        if not constraint.advisory:
            rule = f"target {target} needs {constraint}"
            check.report("target", rule, **{constraint.quantity: found})
    if not check.violations and (objection := target.objection(operator)):
        check.report("target", f"target {target} refuses it: {objection}")
    return check.violations


def inspect(operator: Operator, target: Target, blocks: Mapping[str, Block]) -> Inspection:
    """Apply every rule that concerns one operator."""
    check = Inspection(operator, target.bounds, blocks)
    row, shape = infer(check)
    for output in operator.outputs:
        check_tensor(check, output)
        if shape is not None and output.shape != shape:
            check.error("the output has the wrong shape", shape=output.shape, expected=shape)
    for value in chain(operator.inputs, operator.outputs):
        if value.variable is not None:
            _check_variable(check, value)
    listed = len(operator.inputs) - (operator.op is Op.COND_IF)
    check.within_level(
        "a list's length", [max(listed, len(operator.outputs))], check.level.list_size
    )
    _check_target(check, target, row)
    return check
