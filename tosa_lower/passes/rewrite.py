"""Replacing operators by values that already exist."""

from collections.abc import Callable

from tosa_lower.tosa_ir import Block, Operator, Value


def forward(block: Block, equivalent: Callable[[Operator], Value | None]) -> None:
    """Remove each operator for which `equivalent` gives an earlier value equal to its result.

    A name passes to an unnamed replacement, so that the source tensor can still be found. An
    output of the block stays a tensor of its own, with its name.
    """
    replacements: dict[Value, Value] = {}
    outputs = set(block.outputs)
    boundary = outputs | set(block.inputs)
    kept = []
    for operator in block.operators:
        if replacements and operator.inputs:
            operator.inputs = [replacements.get(value, value) for value in operator.inputs]
        new = equivalent(operator)
        if new is None or new.variable is not None or operator.outputs[0].variable is not None:
            kept.append(operator)
            continue
        old = operator.outputs[0]
        if old in outputs:
            if new in boundary or new.name or new.data is not None:
                kept.append(operator)
                continue
            boundary.add(new)
        if new not in boundary or old in outputs:
            new.name = new.name or old.name
        replacements[old] = new
    block.operators[:] = kept
    block.outputs[:] = [replacements.get(value, value) for value in block.outputs]
