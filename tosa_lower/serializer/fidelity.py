"""Refusing a graph that a file would not give back as it is.

A graph that only breaks the specification's rules can be written, as conformance tests need.
"""

import numpy as np

from tosa_lower.errors import InvalidGraphError, printable
from tosa_lower.tosa_ir import Graph, Op, Operator, Value
from tosa_lower.tosa_ir.attributes import misfits
from tosa_lower.tosa_ir.types import holds

_BOUNDS = ("min_val", "max_val")


def require_storable(graph: Graph) -> None:
    for block in graph.blocks.values():
        for index, operator in enumerate(block.operators):
            if fault := _fault(operator):
                place = f'operator {index} {operator.op.name} of block "{block.name}"'
                raise InvalidGraphError(printable(f"{place} cannot be written: {fault}"))
    for variable in graph.variables():
        if fault := _data_fault(variable):
            name = printable(variable.variable or "")
            raise InvalidGraphError(f'the variable "{name}" cannot be written: {fault}')


def _fault(operator: Operator) -> str:
    if operator.op is Op.CONST or operator.op is Op.CONST_SHAPE:
        return next(filter(None, map(_data_fault, operator.outputs)), "")
    if not operator.attributes:
        return ""
    if fault := next(misfits(operator), ""):
        return fault
    if operator.op is Op.CLAMP and operator.inputs and operator.inputs[0].dtype.is_integer:
        dtype, bounds = operator.inputs[0].dtype, list(map(operator.attributes.get, _BOUNDS))
        if not holds(dtype, np.array([bound for bound in bounds if bound is not None])):
            return f"{dtype} cannot hold the bounds {bounds}"
    return ""


def _data_fault(value: Value) -> str:
    data = value.data
    if data is None:
        return ""
    if not isinstance(data, np.ndarray | np.generic):
        return f"its data must be a NumPy array, not {type(data).__name__}"
    if data.shape != value.shape:
        return f"its data has the shape {list(data.shape)}, but it is {value.type}"
    if not holds(value.dtype, data):
        return f"its data, of {data.dtype}, has values that {value.dtype} cannot hold"
    return ""
