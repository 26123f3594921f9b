"""Fitting a graph to its target. This runs last, so it serves every mapping and pass."""

from collections.abc import Container

import numpy as np

from tosa_lower.errors import UnsupportedError
from tosa_lower.families import import_families
from tosa_lower.tosa_ir import Block, Builder, DType, Graph, Op, Operator, Target, Value
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_ir.operator_check import broken_constraints
from tosa_lower.tosa_ir.quantities import Site, tensors_of
from tosa_lower.tosa_ir.table import OPERATORS
from tosa_lower.tosa_mappings.alternatives import windows
from tosa_lower.tosa_mappings.alternatives.masks import compute_with_masks
from tosa_lower.tosa_mappings.alternatives.registry import LACKING, Form, forms_for
from tosa_lower.tosa_mappings.context import Context, Driver

_MOST_NESTING = 6  # of forms whose own operators need replacing

import_families("tosa_lower.tosa_mappings.alternatives")  # which registers their forms


def fit_to_target(graph: Graph, driver: Driver, spared: Container[Operator] = ()) -> bool:
    """Replace what the target refuses, in place, and say whether anything changed.

    An operator with no form that the target takes stays as it is, for the checker to report.
    So do the `spared` operators, which a host will run.
    """
    changed = False
    for block in graph.blocks.values():
        with BlockEditor(block) as editor:
            if not driver.target.allows(Op.SELECT):
                compute_with_masks(editor, driver, spared)
                editor.erase_unused(*editor.nodes())
            for operator in editor.nodes():
                if operator in editor and operator not in spared:
                    _fit(editor, operator, driver, _MOST_NESTING)
            for operator in editor.nodes():
                if operator not in spared:
                    _keep_apart(editor, operator, driver.target)
        changed |= editor.changed
    return changed


def _faults(operator: Operator, driver: Driver) -> set[str]:
    """The quantities that are past the target's limits, and LACKING."""
    target = driver.target
    broken = broken_constraints(operator, target)
    faults = {c.quantity for c in broken if driver.optimize or not c.advisory}
    typed = OPERATORS[operator.op].typed_input
    if (
        typed is not None
        and operator.inputs
        and not target.allows(operator.op, operator.inputs[typed].dtype)
    ):
        faults.add(LACKING)
    if target.types is not None and operator.inputs:
        faults.update(LACKING for value in tensors_of(operator) if value.dtype not in target.types)
    if target.constant_weights and Site(operator).measure("constant_weights") is False:
        faults.add("constant_weights")
    if not faults and target.objection(operator):
        faults.add(LACKING)
    return faults


def _fit(editor: BlockEditor, operator: Operator, driver: Driver, nesting: int) -> bool:
    """Whether the target takes the operator, or a form that has now replaced it."""
    if not (faults := _faults(operator, driver)):
        return True
    if not nesting or any(value.dtype.is_float for value in (*operator.inputs, *operator.outputs)):
        return False
    replaced = [operator]
    user = editor.only_user(operator.outputs[0]) if operator.op in windows.CONVOLUTIONS else None
    if user and user.op is Op.RESCALE and user.inputs[0] is operator.outputs[0]:
        replaced.append(user)
    for form in forms_for(operator.op, faults):
        if block := _attempt(form, replaced, driver, nesting):
            for new in block.operators:
                editor.insert(new, replaced[-1])
            editor.forward(replaced[-1], block.outputs[0])
            editor.erase_unused(operator)
            return True
    return False


def _attempt(form: Form, replaced: list[Operator], driver: Driver, nesting: int) -> Block | None:
    """The form's operators, if it applies and the target takes them all."""
    b = Context(driver, Builder(Block(), replaced[0].location), [], is_rounded=False)
    try:
        result = form(b, *replaced)
    except UnsupportedError:
        return None
    if result is None:
        return None
    block = b.tosa.block
    is_new = result.data is None and any(result in new.outputs for new in block.operators)
    block.outputs.append(result if is_new else b.tosa.identity(result))
    with BlockEditor(block) as editor:
        fits = all(_fit(editor, x, driver, nesting - 1) for x in editor.nodes() if x in editor)
    return block if fits else None


def _keep_apart(editor: BlockEditor, operator: Operator, target: Target) -> None:
    """Where a backend would merge an operator wrongly with the one before, put a no-op between."""
    types = (DType.INT8, DType.INT16, DType.INT32)
    if not operator.inputs or (x := operator.inputs[0]).dtype not in types:
        return
    broken = broken_constraints(operator, target, editor)
    if not broken or broken_constraints(operator, target):
        return
    with editor.building(before=operator) as tosa:
        separate = _unchanged(tosa, x)
    no_op, others = tosa.block.operators[-1], operator.inputs[1:]
    editor.set_inputs(operator, [separate, *others])
    is_mended = broken_constraints(operator, target, editor).keys() < broken.keys()
    if not (is_mended and target.allows(no_op.op, x.dtype)):
        editor.set_inputs(operator, [x, *others])
        editor.erase_unused(no_op)


def _unchanged(tosa: Builder, x: Value) -> Value:
    """An NPU does a CLAMP as part of the operator before it. int32 has no CLAMP."""
    if x.dtype is DType.INT32:
        return tosa.add(x, tosa.const(np.zeros((1,) * x.rank, np.int32)))
    return tosa.clamp(x, *x.dtype.limits)
