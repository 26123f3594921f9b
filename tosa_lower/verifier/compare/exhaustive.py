"""Proving an elementwise integer layer, by running it and its oracle on every input."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.reference_runner.evaluator import ANY_LEVEL
from tosa_lower.tosa_ir import Block, Graph, Op, Operator, Value, check
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.arrays import at_boundary, from_boundary, gaps
from tosa_lower.verifier.child import OracleError
from tosa_lower.verifier.compare.enumeration import Enumeration, code_count
from tosa_lower.verifier.compare.layer_graph import LayerGraph
from tosa_lower.verifier.compare.pairing import Pairing
from tosa_lower.verifier.compare.probe import EvaluatorSettings, Probe
from tosa_lower.verifier.compare.tally import Fault
from tosa_lower.verifier.compare.tap import Tap
from tosa_lower.verifier.compare.tolerance import Judge
from tosa_lower.verifier.sources.base import OperatorTrait, Part, Source, Tensors
from tosa_lower.verifier.sources.panel import Panel
from tosa_lower.verifier.sources.reference import Reference

MOST_CASES = 1 << 16
_MOST_ELEMENTS = 1 << 29  # over all runs of one layer
_ELEMENTS_PER_RUN = 1 << 17
#: Each element of the result depends only on the elements of the operands in the same place.
ELEMENTWISE_OPS = frozenset(
    {op for op in Op if Op.CLAMP <= op <= Op.GREATER_EQUAL} | {Op.CAST, Op.RESCALE}
)
_NO_OPERAND = -1


class Proof(NamedTuple):
    is_proved: bool
    remark: str
    fault: Fault | None = None


class Prover(NamedTuple):
    """`progress` is called with the runs done for one layer, and their total."""

    pairing: Pairing
    panel: Panel
    judge: Judge
    settings: EvaluatorSettings
    progress: Callable[[int, int], None]

    def prove(self, tap: Tap) -> Proof | None:
        """None for a layer that is not an elementwise function of integers."""
        pairing, source = self.pairing, self.pairing.source
        if not pairing.is_cut(tap):
            return None
        if OperatorTrait.ELEMENTWISE not in source.traits(tap.tensor):
            return None
        # Reshapes that share their input's tensor are no part of the arithmetic.
        part = source.part([tap.tensor], {*pairing.cuts, *(t.tensor for t in pairing.taps)})
        infos = [source.info(tensor) for tensor in part.inputs]
        if not infos or any(info.dtype.is_float for info in infos):
            return None
        if not is_elementwise(source, part):
            return Proof(False, "not proved: it cannot be taken apart from the layers before it")
        cases = prod(map(code_count, infos))
        if cases > MOST_CASES:
            return Proof(False, f"not proved: it has 2^{cases.bit_length() - 1} inputs")
        if len(infos) > 2:
            return Proof(False, "not proved: it has more than two operands")
        try:
            return _Search(self, tap, part).run(cases)
        except OracleError as refusal:
            return Proof(False, f"not proved: on some inputs, {refusal}")


def is_elementwise(source: Source, part: Part) -> bool:
    """Whether each element of the result depends only on the inputs' elements in its place."""
    operators = [source.operators[index] for index in source.computing(part)]
    # An input of the part is not among these if only its shape is used.
    read = {tensor for op in operators for tensor in op.inputs}
    return read >= {*part.inputs} and all(
        OperatorTrait.ELEMENTWISE in op.traits for op in operators
    )


class _Search:
    def __init__(self, prover: Prover, tap: Tap, part: Part) -> None:
        pairing = prover.pairing
        self._prover, self._source, self._tap, self._part = prover, pairing.source, tap, part
        self._layer = LayerGraph(pairing, tap)
        values = {t.tensor: t.value for t in (*pairing.taps[::-1], *pairing.cuts.values())}
        feeds = {values[tensor]: tensor for tensor in part.inputs}
        #: For each input of the layer's graph, the operand that has its elements.
        self._fed = [feeds.get(cut.value, _NO_OPERAND) for cut in self._layer.inputs]
        operators = [self._source.operators[index] for index in self._source.computing(part)]
        self._tensors = {t for op in operators for t in op.inputs + op.outputs}
        self._fixed = self._fixed_axes()

    def run(self, cases: int) -> Proof:
        tensor, part, prover = self._tap.tensor, self._part, self._prover
        if sorted(self._fed) != part.inputs:
            return Proof(False, "not proved: the graph computes it from other tensors")
        runs = len(self._enumeration({}))
        if runs * self._tap.info.size > _MOST_ELEMENTS:
            return Proof(False, "not proved: its constant operand is too large")
        graph, shapes = self._stacked(min(runs, _ELEMENTS_PER_RUN // self._tap.info.size))
        probe, output = Probe(graph, [], prover.settings), graph.main.outputs[0]
        reference = Reference(prover.panel, part, shapes=shapes)
        enumeration, is_exact = self._enumeration(shapes), True
        for done, operands in enumerate(enumeration):
            prover.progress(done, len(enumeration))
            right = reference.run(dict(zip(part.inputs, operands, strict=True)))
            pairs = zip(self._fed, graph.main.inputs, strict=True)
            inputs = [at_boundary(right[fed]).reshape(value.shape) for fed, value in pairs]
            values, _, failures = probe.step(inputs, [output])
            actual = from_boundary(values[output], right[tensor].dtype)
            difference = prover.judge.compare(tensor, actual, right)
            if difference.differing or failures:
                fault = self._fault(right, actual, shapes, failures.get(output, ""))
                return Proof(False, "the search of all inputs found a difference", fault)
            is_exact &= not difference.largest
        if not is_exact and right[tensor].dtype.kind in "iu":
            return Proof(False, f"not equal, but within its bound on all {cases:,} inputs")
        if not is_exact:
            return Proof(False, "not proved equal: on every input it is only within tolerance")
        what = "pairs" if len(part.inputs) > 1 else "codes"
        where = ", in every position" if any(self._fixed) else ""
        return Proof(True, f"all {cases:,} {what}{where}")

    def _fixed_axes(self) -> list[bool]:
        fixed = [False] * self._tap.info.rank
        for tensor in self._tensors:
            info = self._source.info(tensor)
            for axis, size in enumerate(info.shape):
                if size > 1 and (self._source.is_constant(tensor) or axis == info.axis):
                    fixed[axis - info.rank] = True
        return fixed

    def _enumeration(self, shapes: Mapping[int, Shape]) -> Enumeration:
        infos = {t: self._source.info(t) for t in (*self._part.inputs, self._tap.tensor)}
        *operands, result = (
            info.with_shape(shapes.get(t, info.shape)) for t, info in infos.items()
        )
        return Enumeration(operands, result.shape, self._fixed)

    def _stacked(self, copies: int) -> tuple[Graph, dict[int, Shape]]:
        """A small layer does many runs as one, if its first axis can be made longer."""
        source, graph, shape = self._source, self._layer.graph, self._tap.info.shape
        if copies < 2 or not shape or self._fixed[0]:
            return graph, {}
        own = {t: source.info(t).shape for t in self._tensors if not source.is_constant(t)}
        shapes = {
            tensor: (copies * shape[0], *sizes[1:])
            for tensor, sizes in own.items()
            if len(sizes) == len(shape) and sizes[0] == shape[0]
        }
        inputs = [v for t, v in zip(self._fed, graph.main.inputs, strict=True) if t in shapes]
        longer = _lengthened(graph, inputs, shape[0], copies)
        return (longer, shapes) if longer else (graph, {})

    def _fault(
        self, right: Tensors, actual: Array, stacked: Collection[int], undefined: str
    ) -> Fault:
        """The run, in the layer's own shape, that has the worst element."""
        tensor = self._tap.tensor
        if stacked:
            rows = self._tap.info.shape[0]
            start = int(gaps(actual, right[tensor]).argmax()) // self._tap.info.size * rows
            run = slice(start, start + rows)
            actual, right = (
                actual[run],
                {t: x[run] if t in stacked else x for t, x in right.items()},
            )
        for cut, fed in zip(self._layer.inputs, self._fed, strict=True):
            right[cut.tensor] = right[fed].reshape(cut.info.shape)
        difference = self._prover.judge.compare(tensor, actual, right)
        difference = difference.undefined() if undefined else difference
        return Fault(self._tap, None, 0, [right], right[tensor], actual, difference, undefined)


def _lengthened(graph: Graph, inputs: list[Value], rows: int, copies: int) -> Graph | None:
    """The same operators and constants, with `copies` times the `rows` of `inputs`."""
    block, main = Block(), graph.main
    longer: dict[Value, Value] = {}

    def lengthen(value: Value) -> bool:
        longer[value] = replace(value, shape=(rows * copies, *value.shape[1:]))
        return value.shape[:1] == (rows,)

    if not all(map(lengthen, inputs)):
        return None
    for op in main.operators:
        operands = [longer.get(value, value) for value in op.inputs]
        if operands != op.inputs:
            if not (op.op in ELEMENTWISE_OPS or op.op is Op.RESHAPE) or not lengthen(op.outputs[0]):
                return None
            if op.op is Op.RESHAPE:
                operands[1] = replace(operands[1], data=np.array(longer[op.outputs[0]].shape))
                block.operators.append(Operator(Op.CONST_SHAPE, [], operands[1:]))
        results = [longer.get(value, value) for value in op.outputs]
        block.operators.append(replace(op, inputs=operands, outputs=results))
    block.inputs = [longer.get(value, value) for value in main.inputs]
    block.outputs = [longer.get(value, value) for value in main.outputs]
    lengthened = Graph({"main": block})
    is_valid = main.outputs[0] in longer and not check(lengthened, ANY_LEVEL).violations
    return lengthened if is_valid else None
