"""Proving an elementwise integer layer, by running it and its oracle on every input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_lower.armnn_graph import TensorInfo
from tosa_lower.importers.tflite.model import ABSENT
from tosa_lower.tosa_ir import Block, Graph, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array, Shape
from tosa_lower.verifier.comparison import Judge, gaps
from tosa_lower.verifier.oracles import OracleError, OracleName
from tosa_lower.verifier.pairing import Pairing, Tap, at_boundary
from tosa_lower.verifier.piece import Piece
from tosa_lower.verifier.probe import Probe, Settings
from tosa_lower.verifier.reference import Reference
from tosa_lower.verifier.source import Part, Source, Tensors
from tosa_lower.verifier.survey import Fault
from tosa_lower.verifier.worked import ELEMENTWISE

MOST_CASES = 1 << 16
_MOST_ELEMENTS = 1 << 29  # over all runs of one layer
_ELEMENTS_PER_RUN = 1 << 17
_SOURCE_ELEMENTWISE = {
    *("ADD", "ADD_N", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "POW", "SQUARED_DIFFERENCE"),
    *("MAXIMUM", "MINIMUM", "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"),
    *("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "BITWISE_XOR", "RIGHT_SHIFT", "SELECT_V2"),
    *("ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "SQUARE", "SQRT", "RSQRT", "EXP", "LOG"),
    *("SIN", "COS", "LOGISTIC", "TANH", "ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "PRELU"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "QUANTIZE", "DEQUANTIZE", "CAST"),
}


class Proof(NamedTuple):
    is_proved: bool
    remark: str
    fault: Fault | None = None


def prove(
    pairing: Pairing, tap: Tap, oracle: OracleName, judge: Judge, settings: Settings
) -> Proof | None:
    """None for a layer that is not an elementwise function of integers."""
    source = pairing.source
    index = source.producers.get(tap.tensor, 0)
    if not pairing.is_cut(tap) or source.operators[index].type not in _SOURCE_ELEMENTWISE:
        return None
    part = _part_of(pairing, tap)
    infos = [source.info(tensor) for tensor in part.inputs]
    if not infos or any(info.dtype.is_float for info in infos):
        return None
    if not _is_elementwise(source, part):
        return Proof(False, "not proved: it cannot be taken apart from the layers before it")
    cases = prod(map(_code_count, infos))
    if cases > MOST_CASES or len(infos) > 2:
        return Proof(False, f"not proved: it has 2^{cases.bit_length() - 1} inputs")
    try:
        return _Search(pairing, tap, part, judge, settings).run(oracle, cases)
    except OracleError as refusal:
        return Proof(False, f"not proved: on some inputs, {refusal}")


def _part_of(pairing: Pairing, tap: Tap) -> Part:
    """Reshapes that share their input's tensor are no part of the arithmetic."""
    return pairing.source.part([tap.tensor], {*pairing.cuts, *(t.tensor for t in pairing.taps)})


def _is_elementwise(source: Source, part: Part) -> bool:
    operators = [source.operators[index] for index in part.operators]
    return all(
        op.type in _SOURCE_ELEMENTWISE or all(map(source.is_folded, op.outputs)) for op in operators
    )


def _code_count(info: TensorInfo) -> int:
    return 1 << 8 * info.dtype.numpy.itemsize if info.dtype.is_integer else 2


def _numbered(shape: Shape, axes: Sequence[bool]) -> Array:
    """0, 1, 2 ... over the chosen axes, shaped to broadcast against `shape`."""
    sizes = [size if chosen else 1 for size, chosen in zip(shape, axes, strict=True)]
    return np.arange(prod(sizes)).reshape(sizes)


class Enumeration:
    """Fills one or two broadcasting operands so that the runs bring every combination together.

    Along `fixed` axes a constant or a scale changes, so every place there meets every combination.
    """

    def __init__(self, infos: Sequence[TensorInfo], shape: Shape, fixed: Sequence[bool]) -> None:
        self._infos = infos
        self._shapes = [(1,) * (len(shape) - info.rank) + info.shape for info in infos]
        spans = np.array(self._shapes, int).reshape(len(infos), -1) > 1
        spans &= ~np.array(fixed, bool)
        shared = spans.all(axis=0)
        # Along its own axes an operand counts through a chunk of its codes. Each place along the
        # shared axes takes another combination of chunks.
        self._offsets = [_numbered(shape, list(span & ~shared)) for span in spans]
        self._places = _numbered(shape, list(shared))
        counts = zip(map(_code_count, infos), self._offsets, strict=True)
        self._chunks = [-(-count // offsets.size) for count, offsets in counts]

    def __len__(self) -> int:
        return -(-prod(self._chunks) // self._places.size)

    def __iter__(self) -> Iterator[list[Array]]:
        for run in range(len(self)):
            numbers = (run * self._places.size + self._places) % prod(self._chunks)
            chunks = np.unravel_index(numbers, self._chunks)
            yield [self._operand(position, chunk) for position, chunk in enumerate(chunks)]

    def _operand(self, position: int, chunk: Array) -> Array:
        info, offsets = self._infos[position], self._offsets[position]
        codes = np.asarray((chunk * offsets.size + offsets) % _code_count(info))
        filled = np.broadcast_to(codes.astype(info.dtype.numpy), self._shapes[position])
        return np.array(filled).reshape(info.shape)


class _Search:
    def __init__(
        self, pairing: Pairing, tap: Tap, part: Part, judge: Judge, settings: Settings
    ) -> None:
        self._source, self._tap, self._part = pairing.source, tap, part
        self._judge, self._settings, self._piece = judge, settings, Piece(pairing, tap)
        # A reshaped operand is fed to the graph as the tensor that it shares its elements with.
        values = {t.tensor: t.value for t in (*pairing.taps[::-1], *pairing.cuts.values())}
        self._feeds = {values[tensor]: tensor for tensor in part.inputs}
        self._fixed = self._fixed_axes()

    def run(self, oracle: OracleName, cases: int) -> Proof:
        tap, piece = self._tap, self._piece
        if {t.value for t in piece.inputs} != {*self._feeds} or len(piece.inputs) != len(
            self._part.inputs
        ):
            return Proof(False, "not proved: the graph computes it from other tensors")
        runs = len(self._enumeration(1))
        if runs * tap.info.size > _MOST_ELEMENTS:
            return Proof(False, "not proved: its constant operand is too large")
        batch = max(1, min(runs, _ELEMENTS_PER_RUN // tap.info.size)) if self._can_stack() else 1
        graph = _stacked(piece.graph, batch) if batch > 1 else piece.graph
        probe, output = Probe(graph, [], self._settings), graph.main.outputs[0]
        reference = Reference(self._source, self._part, oracle, batch=batch)
        is_exact = True
        for operands in self._enumeration(batch):
            right = reference.run(dict(zip(self._part.inputs, operands, strict=True)))
            inputs = [
                at_boundary(right[self._feeds[cut.value]]).reshape(value.shape)
                for cut, value in zip(piece.inputs, graph.main.inputs, strict=True)
            ]
            values, _, failures = probe.step(inputs, [output])
            expected = right[tap.tensor]
            actual = values[output].view(np.uint8) if expected.dtype == np.uint8 else values[output]
            difference = self._judge.compare(tap.tensor, actual, right)
            if difference.differing or failures:
                fault = self._fault(right, actual, batch, failures.get(output, ""))
                return Proof(False, "the search of all inputs found a wrong result", fault)
            is_exact &= not difference.largest
        if not is_exact:
            return Proof(False, "not proved equal: on every input it is only within tolerance")
        what = "pairs" if len(self._part.inputs) > 1 else "codes"
        return Proof(True, f"all {cases:,} {what}" + ", in every position" * any(self._fixed))

    def _fixed_axes(self) -> list[bool]:
        source, rank = self._source, self._tap.info.rank
        fixed = [False] * rank
        for op in (source.operators[index] for index in self._part.operators):
            if all(map(source.is_folded, op.outputs)):
                continue
            for tensor in {*op.inputs, *op.outputs} - {ABSENT}:
                info = source.info(tensor)
                for axis, size in enumerate(info.shape):
                    if size > 1 and (source.is_folded(tensor) or axis == info.axis):
                        fixed[axis - info.rank] = True
        return fixed

    def _enumeration(self, batch: int) -> Enumeration:
        infos = [*map(self._source.info, self._part.inputs), self._tap.info]
        if batch > 1:
            infos = [info.with_shape((batch, *info.shape[1:])) for info in infos]
        return Enumeration(infos[:-1], infos[-1].shape, self._fixed)

    def _can_stack(self) -> bool:
        """Whether many runs can be done as one, along a first axis of 1. Small layers need it."""
        infos = [*map(self._source.info, self._part.inputs), self._tap.info]
        if any(info.rank != infos[-1].rank or info.shape[:1] != (1,) for info in infos):
            return False
        main = self._piece.graph.main
        computing = [op for op in main.operators if op.inputs]
        varying = [*main.inputs, *(op.outputs[0] for op in computing)]
        return all(value.shape[:1] == (1,) for value in varying) and all(
            (op.op in ELEMENTWISE or op.op is Op.RESHAPE)
            and any(value.data is None for value in op.inputs)
            for op in computing
        )

    def _fault(self, right: Tensors, actual: Array, batch: int, undefined: str) -> Fault:
        """The run, in the layer's own shape, that has the worst element."""
        tensor = self._tap.tensor
        if batch > 1:
            row = int(gaps(actual, right[tensor]).reshape(batch, -1).max(axis=1).argmax())
            actual, right = actual[row : row + 1], {t: x[row : row + 1] for t, x in right.items()}
        for cut in self._piece.inputs:
            right[cut.tensor] = right[self._feeds[cut.value]].reshape(cut.info.shape)
        difference = self._judge.compare(tensor, actual, right)
        if undefined:
            difference = replace(difference, differing=difference.elements, largest=np.inf)
        return Fault(self._tap, None, 0, [right], right[tensor], actual, difference, undefined)


def _stacked(graph: Graph, batch: int) -> Graph:
    """The same operators and constants, on tensors whose first axis is `batch` instead of 1."""
    block, main = Block(), graph.main
    varying = [*main.inputs, *(op.outputs[0] for op in main.operators if op.inputs)]
    grown = {value: replace(value, shape=(batch, *value.shape[1:])) for value in varying}
    for op in main.operators:
        inputs, outputs = ([grown.get(v, v) for v in side] for side in (op.inputs, op.outputs))
        if op.op is Op.RESHAPE:
            inputs[1] = Value("", inputs[1].dtype, inputs[1].shape, np.array(outputs[0].shape))
            block.operators.append(Operator(Op.CONST_SHAPE, [], inputs[1:]))
        block.operators.append(replace(op, inputs=inputs, outputs=outputs))
    block.inputs, block.outputs = ([grown[v] for v in side] for side in (main.inputs, main.outputs))
    return Graph({"main": block})
