"""Where a run's time goes, by the source layer that each operator came from."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import NamedTuple

from tosa_lower import provenance
from tosa_lower.reference_runner.evaluator import CustomFunctions, Evaluator, Variables
from tosa_lower.reference_runner.schedule import Fused, Fuser, Record, Step
from tosa_lower.tosa_ir import Graph, Limits, Op, Operator, Value
from tosa_lower.tosa_ir.types import Array

_LEAST_RUNS, _LEAST_SECONDS = 3, 0.3


class LayerTime(NamedTuple):
    """The `seconds` of one run that go to the `layers`, which are done together if several.

    `operators` counts their TOSA operators by name. `engine` is "numpy", "compiled" or "both".
    """

    layers: tuple[str, ...]
    operators: dict[str, int]
    engine: str
    seconds: float


@dataclass
class _TimedStep:
    fused: Fused
    record: Record

    def __post_init__(self) -> None:
        fused = self.fused
        self.operators, self.inputs, self.outputs = fused.operators, fused.inputs, fused.outputs

    def run(self, operands: Sequence[Array]) -> list[Array] | None:
        return self.fused.timed_run(operands, self.record)

    def timed_run(self, operands: Sequence[Array], record: Record) -> list[Array] | None:
        return self.fused.timed_run(operands, record)


class _TimingEvaluator(Evaluator):
    """`seconds` is by engine and by the operators that are done in one pass."""

    def __init__(self, graph: Graph, limits: Limits, custom: CustomFunctions) -> None:
        super().__init__(graph, limits, custom)
        self.seconds: dict[tuple[str, tuple[Operator, ...]], float] = defaultdict(float)

    def use(self, fuse: Fuser) -> None:
        def timed(
            operators: list[Operator], wanted: Collection[Value], constants: dict[Value, Array]
        ) -> list[Step]:
            record = partial(self._record, "compiled")
            steps = fuse(operators, wanted, constants)
            return [s if isinstance(s, Operator) else _TimedStep(s, record) for s in steps]

        super().use(timed)

    def compute(self, operator: Operator, operands: list[Array]) -> Sequence[Array]:
        start = perf_counter()
        results = super().compute(operator, operands)
        if operator.op not in (Op.COND_IF, Op.WHILE_LOOP):  # their blocks' operators are timed
            self._record("numpy", [operator], perf_counter() - start)
        return results

    def _record(self, engine: str, operators: Sequence[Operator], seconds: float) -> None:
        self.seconds[engine, tuple(operators)] += seconds


def _layers_of(operators: Sequence[Operator]) -> tuple[str, ...]:
    """Without a location, an operator stands for itself, and is named by its result."""
    names: list[str] = []
    for op in operators:
        own = f'{op.op.name} "{op.outputs[0].name}"' if op.outputs else op.op.name
        names += [origin.name for origin in provenance.parse(op.location)] or [own]
    return tuple(dict.fromkeys(names))


def layer_times(
    graph: Graph,
    inputs: Sequence[Array],
    variables: Variables,
    fuse: Fuser | None,
    limits: Limits,
    custom: CustomFunctions,
) -> list[LayerTime]:
    """The slowest comes first. Each pass's best time in several runs counts."""
    evaluator = _TimingEvaluator(graph, limits, custom)
    if fuse:
        evaluator.use(fuse)
    best: dict[tuple[str, tuple[Operator, ...]], float] = {}
    runs, end = 0, perf_counter() + _LEAST_SECONDS
    while runs < _LEAST_RUNS or perf_counter() < end:
        evaluator.seconds.clear()
        evaluator.run(inputs, dict(variables), graph.main.outputs)
        best = {key: min(now, best.get(key, now)) for key, now in evaluator.seconds.items()}
        runs += 1
    rows: dict[tuple[str, ...], LayerTime] = {}
    for (engine, operators), seconds in best.items():
        layers, counts = _layers_of(operators), Counter(op.op.name for op in operators)
        if so_far := rows.get(layers):
            counts, seconds = Counter(so_far.operators) + counts, so_far.seconds + seconds
            engine = engine if engine == so_far.engine else "both"
        rows[layers] = LayerTime(layers, dict(counts), engine, seconds)
    return sorted(rows.values(), key=lambda row: -row.seconds)
