"""Running a small layer's graph on many inputs at once, along a new first axis."""

from dataclasses import replace

import numpy as np

from tosa_lower.reference_runner.ops import KERNELS
from tosa_lower.reference_runner.ops.arithmetic import require, store
from tosa_lower.tosa_ir import Block, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array
from tosa_lower.verifier.proof.algebra import UnprovableError
from tosa_lower.verifier.proof.formula import ELEMENTWISE_OPS, OPERANDS_WITH_ELEMENTS
from tosa_lower.verifier.proof.graph_sums import GraphSums

_REDUCTIONS = (Op.REDUCE_SUM, Op.REDUCE_MAX, Op.REDUCE_MIN)


def run_stacked(block: Block, graph: GraphSums, inputs: dict[Value, Array]) -> Array:
    """The block's result for each input of a stack. Raises RequireError if one is undefined."""
    (count,) = {len(stack) for stack in inputs.values()}
    arrays = dict(inputs)
    last_reader = {value: op for op in block.operators for value in op.inputs}

    def stack_of(value: Value) -> Array:
        if value in arrays:
            return arrays[value]
        return np.broadcast_to(graph.constants[value], (count, *value.shape))

    for op in block.operators:
        if (result := op.outputs[0]) in graph.constants:
            continue
        if not all(value in arrays or value in graph.constants for value in op.inputs):
            raise UnprovableError("it has other operands")
        shape, data = (count, *result.shape), OPERANDS_WITH_ELEMENTS.get(op.op, len(op.inputs))
        stacked = replace(op, outputs=[replace(result, shape=shape)])
        if copies := graph.copies(op):
            rows = [stack_of(value).reshape(count, -1) for value in copies[0]]
            array = np.hstack(rows)[:, copies[1]]
        elif op.op in _REDUCTIONS:
            stacked.attributes = {**op.attributes, "axis": op.attributes["axis"] + 1}
            array = KERNELS[op.op](stacked, stack_of(op.inputs[0]))
        elif op.op in ELEMENTWISE_OPS and all(v in graph.constants for v in op.inputs[data:]):
            parameters = [graph.constants[value] for value in op.inputs[data:]]
            array = KERNELS[op.op](stacked, *map(stack_of, op.inputs[:data]), *parameters)
        else:
            array = _looked_up(op, graph, stack_of(op.inputs[-1]))
        arrays[result] = store(array, result.dtype).reshape(shape)
        for value in op.inputs:
            if last_reader[value] is op and value not in block.outputs:
                arrays.pop(value, None)
    return stack_of(block.outputs[0])


def _looked_up(op: Operator, graph: GraphSums, indices: Array) -> Array:
    table = graph.constants.get(op.inputs[0])
    if op.op is not Op.GATHER or table is None or len(table) != 1:
        raise UnprovableError(f"{op.op.name} cannot be stacked")
    require((indices >= 0) & (indices < table.shape[1]), "index {} is outside the table", indices)
    return np.asarray(table[0][indices])
