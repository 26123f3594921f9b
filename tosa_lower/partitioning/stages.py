"""Grouping operators into as few stages as can be, which alternate between host and target.

Each operator first takes the earliest stage of its side that its operands allow. No order needs
fewer, since some path through the graph then changes sides at every stage.
"""

from collections.abc import Container, Mapping
from itertools import groupby, pairwise

from tosa_lower.partitioning.layers import SourceLayers
from tosa_lower.tosa_ir import Graph, Op, Operator, Value
from tosa_lower.tosa_ir.edit import called_blocks


class Stages:
    """The operators of each of `spans` must share a stage, and so must be on one side."""

    def __init__(self, graph: Graph, layers: SourceLayers, spans: list[list[Operator]]) -> None:
        self._layers, operators = layers, layers.operators
        made = {x: op for op in operators for x in op.outputs if x.variable is None}
        self._needs = {op: [made[x] for x in op.inputs if x in made] for op in operators}
        self._fixed = {operator for span in spans for operator in span}
        for earlier, later in pairwise(_with_effects(graph, operators)):
            self._needs[later].append(earlier)
        for span in spans:
            members = set(span)
            self._needs[span[0]] = [x for op in span for x in self._needs[op] if x not in members]
            for earlier, later in pairwise(span):
                self._needs[later].append(earlier)

    def of(self, on_host: Container[Operator]) -> list[list[Operator]]:
        """With the fewest stages for the target, and then the fewest in all."""
        tried = [self._earliest(on_host, first_host_stage) for first_host_stage in (0, 2)]
        stages = min(tried, key=_counts)
        self._delay(stages)
        ordered = sorted(stages, key=stages.__getitem__)
        return [list(stage) for _, stage in groupby(ordered, key=on_host.__contains__)]

    def _earliest(self, on_host: Container[Operator], first_host_stage: int) -> dict[Operator, int]:
        """The host has the even stages."""
        stages: dict[Operator, int] = {}
        for operator, needs in self._needs.items():
            first = first_host_stage if operator in on_host else 1
            ready = max([first, *map(stages.__getitem__, needs)])
            stages[operator] = ready + (ready - first) % 2
        return stages

    def _delay(self, stages: dict[Operator, int]) -> None:
        """Move an operator up to its users if it is inside their layer, or widens its operands."""
        users: dict[Operator, list[Operator]] = {}
        for operator in reversed(self._needs):
            following = users.get(operator, [])
            is_inner = all(self._layers.are_together(operator, user) for user in following)
            is_better_late = is_inner or _bytes(operator.outputs) > _bytes(operator.inputs)
            if following and is_better_late and operator not in self._fixed:
                needed = min(map(stages.__getitem__, following))
                stages[operator] = needed - (needed - stages[operator]) % 2
            for earlier in self._needs[operator]:
                users.setdefault(earlier, []).append(operator)


def _with_effects(graph: Graph, operators: list[Operator]) -> list[Operator]:
    """A CUSTOM operator may do anything, so those that may run one keep their order."""
    nested = called_blocks(operators, graph.blocks).values()
    is_nested = any(x.op is Op.CUSTOM for block in nested for x in block.operators)
    return [x for x in operators if x.op is Op.CUSTOM or (is_nested and x.called_blocks)]


def _counts(stages: Mapping[Operator, int]) -> tuple[int, int]:
    used = set(stages.values())
    return sum(stage % 2 for stage in used), len(used)


def _bytes(values: list[Value]) -> int:
    return sum(value.nbytes for value in values if not value.is_constant)
