"""Constants, variables, custom operators and control flow. Their results keep declared shapes."""

from collections.abc import Sequence

import numpy as np

from tosa_lower.tosa_ir.graph import Block, Value
from tosa_lower.tosa_ir.rules.inspection import Inspection
from tosa_lower.tosa_ir.types import DType, holds


def declared(check: Inspection, *_: Value) -> None:
    """The rule for operators whose results' shapes cannot be inferred."""


def constant(check: Inspection) -> None:
    for value in check.operator.outputs:
        if value.data is None:
            check.error("a constant must have data", name=value.name)
        elif not isinstance(value.data, np.ndarray | np.generic):
            check.error("the data must be a NumPy array", name=value.name)
        elif value.data.shape != value.shape or value.data.dtype != value.dtype.numpy:
            found = f"{value.data.dtype}{list(value.data.shape)}"
            check.error("the data must have the constant's type and shape", data=found)
        elif value.dtype in (DType.INT4, DType.INT48) and not holds(value.dtype, value.data):
            check.error(f"the data has values that {value.dtype} cannot hold", name=value.name)


def _same_types(check: Inspection, **lists: Sequence[Value]) -> None:
    if len(set(map(len, lists.values()))) > 1:
        check.agree("the numbers of tensors", **{name: len(v) for name, v in lists.items()})
        return
    types = {name: [v.type for v in values] for name, values in lists.items()}
    check.agree("the types and shapes", **types)


def _called(check: Inspection, attribute: str) -> Block | None:
    name = check.attributes[attribute]
    if name not in check.blocks:
        check.error(f"{attribute} must name a block", name=name)
    return check.blocks.get(name)


def cond_if(check: Inspection, condition: Value, *inputs: Value) -> None:
    if condition.size != 1:
        check.error("the condition must have one element", shape=condition.shape)
    for attribute in ("then_graph", "else_graph"):
        if block := _called(check, attribute):
            _same_types(check, inputs=inputs, **{f"{attribute}_inputs": block.inputs})
            outputs = check.operator.outputs
            _same_types(check, outputs=outputs, **{f"{attribute}_outputs": block.outputs})


def while_loop(check: Inspection, *inputs: Value) -> None:
    _same_types(check, inputs=inputs, outputs=check.operator.outputs)
    if body := _called(check, "body_graph"):
        _same_types(check, inputs=inputs, body_inputs=body.inputs, body_outputs=body.outputs)
    if condition := _called(check, "cond_graph"):
        _same_types(check, inputs=inputs, cond_inputs=condition.inputs)
        results = condition.outputs[:2]
        if [(value.dtype, value.size) for value in results] != [(DType.BOOL, 1)]:
            check.error("cond_graph must give one bool", outputs=[value.type for value in results])
