"""Drawing a valid, predictable graph for a target, one operator at a time."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosa_lower.conformance.case import Case
from tosa_lower.conformance.fuzzing.cutting import assembled
from tosa_lower.conformance.fuzzing.growth import Growth, Habits
from tosa_lower.conformance.fuzzing.predictability import (
    computing_operators,
    is_predictable,
    loose_results,
)
from tosa_lower.conformance.fuzzing.steps import STEPS
from tosa_lower.conformance.stepping import all_elements
from tosa_lower.conformance.tolerance import sums
from tosa_lower.errors import InputError, InvalidGraphError, UnpredictableError
from tosa_lower.tosa_ir import DType, Graph, Op, Target, Value, check
from tosa_lower.tosa_ir.signature import Row
from tosa_lower.tosa_ir.table import OPERATORS

MOST_ELEMENTS = 20_000
_TRIES_PER_OPERATOR = 6
_TRIES_PER_GRAPH = 50

_WINDOWS = (Op.CONV2D, Op.DEPTHWISE_CONV2D, Op.MAX_POOL2D, Op.AVG_POOL2D)
#: How much more often than the others an operator is drawn: networks and rewrites favour these.
_WEIGHTS = {
    Op.MUL: 8,
    **dict.fromkeys((Op.ADD, Op.RESCALE, Op.CAST, Op.CONV2D, Op.MAX_POOL2D), 4),
    **dict.fromkeys((Op.SUB, Op.CLAMP, Op.PAD, Op.DEPTHWISE_CONV2D, Op.AVG_POOL2D, Op.MATMUL), 3),
    **dict.fromkeys((Op.TRANSPOSE, Op.RESHAPE, Op.SLICE, Op.CONCAT, Op.SELECT), 2),
}
_TYPE_WEIGHTS = {DType.INT8: 8, DType.FP32: 6, DType.INT16: 4, DType.INT32: 4, DType.FP16: 2}
#: What compilers merge with the operator before it, besides a second one of the same kind.
_FOLLOWERS: dict[Op, tuple[Op, ...]] = {
    **dict.fromkeys(sums.OPS, (Op.RESCALE, Op.RESCALE, Op.ADD, Op.MUL, Op.CLAMP)),
    **dict.fromkeys((Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL), (Op.SELECT, Op.LOGICAL_NOT)),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL), (Op.ADD, Op.SUB, Op.MUL, Op.RESCALE, Op.CLAMP)),
    **dict.fromkeys((Op.MAXIMUM, Op.MINIMUM), (Op.MAXIMUM, Op.MINIMUM, Op.CLAMP)),
    **dict.fromkeys((Op.CONCAT, Op.TILE), (Op.SLICE,)),
    Op.PAD: (*_WINDOWS, Op.SLICE),
    Op.RESCALE: (Op.CLAMP, Op.TABLE, Op.ADD, Op.CAST),
    Op.CLAMP: (Op.MAX_POOL2D, Op.RESCALE, Op.CAST),
    Op.TRANSPOSE: (Op.RESHAPE, Op.MATMUL, Op.ADD, Op.REDUCE_MAX),
    Op.RESHAPE: (Op.TRANSPOSE,),
    Op.LOGICAL_NOT: (Op.SELECT,),
    Op.EXP: (Op.LOG, Op.RECIPROCAL),
    Op.LOG: (Op.EXP,),
}

Choice = tuple[Op, Row]


class GraphSource:
    """The graphs for a target, of at most `size` operators.

    `operators` and `types`, if not empty, are the only ones that steps are chosen from.
    """

    def __init__(
        self, target: Target, size: int, operators: Collection[Op], types: Collection[DType]
    ) -> None:
        self._target, self._size = target, size
        features = target.profiles | target.extensions
        self._choices: dict[DType, list[Choice]] = {}
        for op in sorted(operators or STEPS):
            for row in OPERATORS[op].rows:
                is_wanted = not types or row.input in types
                if is_wanted and row.needs <= features and target.allows(op, row.input):
                    self._choices.setdefault(row.input, []).append((op, row))
        self._start_types = sorted(self._choices.keys() - {DType.INT4, DType.INT48})
        if not self._start_types:
            raise InputError(f"the target {target} runs none of these operators on these types")

    def draw(self, seed: int, number: int) -> Case:
        """Each graph has its own random generator, so it does not depend on those before it."""
        rng = np.random.default_rng([seed, number])
        for _ in range(_TRIES_PER_GRAPH):
            graph = Growth()
            graph.rng, graph.target, graph.known = rng, self._target, {}
            graph.habits = Habits.drawn(rng)
            with np.errstate(all="ignore"):
                self._grow(graph)
            if graph.block.operators:
                case = _finished(graph)
                if not check(case.graph, self._target).violations:
                    return case
        raise InputError(f"the target {self._target} refuses every graph that was drawn for it")

    def _grow(self, graph: Growth) -> None:
        wanted = graph.integer((self._size + 1) // 2, self._size)
        last: tuple[Op, Value] | None = None
        for _ in range(_TRIES_PER_OPERATOR * wanted):
            if len(computing_operators(graph.graph())) >= wanted:
                return
            operators, inputs = len(graph.block.operators), len(graph.arrays)
            known = dict(graph.known)
            with suppress(InvalidGraphError, UnpredictableError):
                op, result = self._step(graph, last)
                if self._admit(graph):
                    last = op, result
                    continue
            del graph.block.operators[operators:], graph.block.inputs[inputs:]
            del graph.arrays[inputs:]
            graph.known = known

    def _step(self, graph: Growth, last: tuple[Op, Value] | None) -> tuple[Op, Value]:
        """Go on from the last result, branch off an earlier tensor, or start afresh."""
        usable = [value for value in graph.known if value.dtype in self._choices]
        followers: Sequence[Op] = ()
        x: Value | None = None
        if last and last[1] in usable and graph.chance(0.6):
            x = last[1]
            if graph.chance(0.6):
                followers = (last[0], *_FOLLOWERS.get(last[0], ()))
        elif usable and graph.chance(0.3):
            x = graph.one_of(usable)
        weights = [_TYPE_WEIGHTS.get(dtype, 1) for dtype in self._start_types]
        dtype = x.dtype if x else self._start_types[_weighted(graph, weights)]
        op, row = self._choose(graph, dtype, followers)
        declared = OPERATORS[op].inputs[0]
        if x is None:
            rank = declared.rank or max(declared.least_rank, graph.one_of([0, 1, 2, 3, 4, 4, 4, 5]))
            shape = tuple(graph.extent() for _ in range(rank))
            if rank > 3 and graph.chance(0.7):
                shape = (1, *shape[1:])
            if np.prod(shape) > MOST_ELEMENTS:
                raise InvalidGraphError("the tensor is too large")
            x = graph.start(dtype, shape, summed=dtype.is_float and op in sums.OPS)
        elif x.rank < declared.least_rank or declared.rank not in (None, x.rank):
            x = graph.reshape(x, graph.factors(x.size, declared.rank or 1))
        result = STEPS[op](graph, op, row, x)
        if result.size > MOST_ELEMENTS:
            raise InvalidGraphError("the tensor is too large")
        if result.dtype is DType.INT48:  # few backends can hand out an array of this type
            graph.known[result] = all_elements(*_so_far(graph))[result]
            narrow = graph.one_of([DType.INT8, DType.INT16, DType.INT16, DType.INT32])
            row = row._replace(input=DType.INT48, output=narrow)
            op, result = Op.RESCALE, STEPS[Op.RESCALE](graph, Op.RESCALE, row, result)
        return op, result

    def _choose(self, graph: Growth, dtype: DType, preferred: Sequence[Op]) -> Choice:
        choices = self._choices[dtype]
        ops = list(dict.fromkeys(op for op, _ in choices))
        if followers := [op for op in preferred if op in ops]:
            chosen = graph.one_of(followers)
        else:
            chosen = ops[_weighted(graph, [_WEIGHTS.get(op, 1) for op in ops])]
        return graph.one_of([choice for choice in choices if choice[0] is chosen])

    def _admit(self, graph: Growth) -> bool:
        """Whether the graph is still a good test. If so, its new tensors become usable."""
        case = _so_far(graph)
        if not self._fits(case.graph) or not is_predictable(case):
            return False
        loose, known = loose_results(case), all_elements(*case)
        results = [v for o in computing_operators(case.graph) for v in o.outputs]
        if any(value.dtype.is_float for value in loose.intersection(results[-1:])):
            return False  # its limits would allow anything somewhere
        graph.known |= {v: known[v] for v in results if v not in loose}
        graph.known = {v: array for v, array in graph.known.items() if v.dtype is not DType.INT48}
        return True

    def _fits(self, graph: Graph) -> bool:
        return (
            len(computing_operators(graph)) <= self._size
            and all(v.size <= MOST_ELEMENTS for o in graph.main.operators for v in o.outputs)
            and not check(graph, self._target).violations
        )


def _weighted(graph: Growth, weights: Sequence[int]) -> int:
    return int(graph.rng.choice(len(weights), p=np.divide(weights, sum(weights))))


def _unused_results(graph: Growth) -> list[Value]:
    used = {value for operator in graph.block.operators for value in operator.inputs}
    return [v for o in computing_operators(graph.graph()) for v in o.outputs if v not in used]


def _so_far(graph: Growth) -> Case:
    block = replace(graph.block, outputs=_unused_results(graph))
    return Case(Graph({"main": block}), graph.arrays)


def _finished(graph: Growth) -> Case:
    """Now and then an inner result is an output too, which a compiler must not merge away."""
    operators, unused = computing_operators(graph.graph()), _unused_results(graph)
    outputs = [
        value
        for operator in operators
        for value in operator.outputs
        if value in unused or (value in graph.known and graph.chance(0.1))
    ]
    return assembled(operators, outputs, dict(zip(graph.block.inputs, graph.arrays, strict=True)))
