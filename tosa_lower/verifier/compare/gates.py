"""Holding an LSTM whose gates are approximate to what its graph claims.

Its output has no bound, as the state feeds each error back. So the claim is checked in two parts.
Each gate is run on all 65,536 codes, and must be within its bound of the kernel's function. Then
that function takes the gate's place, and the layer must equal the oracle.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tosa_lower import provenance
from tosa_lower.provenance import Gate, Origin
from tosa_lower.tosa_ir import Block, Builder, DType, Graph, Limits, Op, Operator
from tosa_lower.tosa_ir.edit import BlockEditor
from tosa_lower.tosa_mappings.ops.sigmoid_results import gate_results
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe

_CODES = np.arange(-1 << 15, 1 << 15).astype(np.int16)
_FORMS = ([Op.TABLE, Op.RESCALE], [Op.RESCALE, Op.TABLE, Op.RESCALE])


class ApproximateGate(NamedTuple):
    """Operators that are claimed to be within `steps` codes of `gate`."""

    origin: Origin
    gate: Gate
    steps: int
    operators: list[Operator]


def approximate_gates(editor: BlockEditor) -> Iterator[ApproximateGate]:
    """Those of a block. Anything of another form stays as it is, and so must be exact."""
    claim = cache(_claim)
    for last in editor.block.operators:
        origin = claim(last.location)
        if origin is None or origin.bound is None or origin.bound.gate is None:
            continue
        chain = [last]
        while (
            len(chain) < len(_FORMS[-1])
            and chain[0].inputs
            and (earlier := editor.producer(chain[0].inputs[0]))
            and claim(earlier.location) == origin
        ):
            chain.insert(0, earlier)
        if _is_function_of_int16(chain):
            yield ApproximateGate(origin, origin.bound.gate, origin.bound.steps, chain)


def worst_error(found: ApproximateGate) -> float:
    """Over every code. It is infinite if TOSA leaves some result undefined."""
    b = Builder()
    value = b.input("x", DType.INT16, _CODES.shape)
    for operator in found.operators:
        constants = [b.const(np.asarray(x.data), x.dtype) for x in operator.inputs[1:]]
        result = replace(operator.outputs[0], name="", shape=_CODES.shape)
        b.block.operators.append(replace(operator, inputs=[value, *constants], outputs=[result]))
        value = result
    b.block.outputs.append(value)
    probe = Probe(Graph({"main": b.block}), [], EvaluatorSettings(Limits(), {}))
    values, _, failures = probe.step([_CODES], [value])
    return math.inf if failures else float(np.abs(values[value] - gate_results(*found.gate)).max())


def with_exact_gates(graph: Graph) -> Graph:
    """The same values, but each approximate gate's is looked up in the kernel's results."""
    gates = {gate.operators[-1]: gate for gate in approximate_gates(BlockEditor(graph.main))}
    if not gates:
        return graph
    b = Builder(Block())
    table = cache(lambda gate: b.const(gate_results(*gate).reshape(1, -1, 1), DType.INT16))
    for operator in graph.main.operators:
        if found := gates.get(operator):
            x = found.operators[0].inputs[0]
            codes = b.cast(b.reshape(x, (1, x.size)), DType.INT32)
            indices = b.add(codes, b.const([[1 << 15]], DType.INT32))
            b.reshape(b.gather(table(found.gate), indices), x.shape)
            b.block.operators[-1].outputs = operator.outputs
        else:
            b.block.operators.append(operator)
    return Graph({**graph.blocks, "main": replace(graph.main, operators=b.block.operators)})


def _claim(location: str) -> Origin | None:
    return next((x for x in provenance.parse(location) if x.bound and x.bound.gate), None)


def _is_function_of_int16(chain: list[Operator]) -> bool:
    return (
        [operator.op for operator in chain] in _FORMS
        and chain[0].inputs[0].dtype is chain[-1].outputs[0].dtype is DType.INT16
        and all(value.data is not None for operator in chain for value in operator.inputs[1:])
        and not any(operator.attributes.get("per_channel") for operator in chain)
    )
