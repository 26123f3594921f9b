"""Finding the elementwise operators that a kernel can do on its results as it ends."""

from collections.abc import Callable, Container, Mapping, Sequence
from heapq import heappop, heappush

from tosa_lower.reference_runner.compiled.families import KernelFamily
from tosa_lower.tosa_ir import Operator, Value


class Followers:
    """For the `operators` of a segment. `original` sees through those that only rename a tensor."""

    def __init__(
        self,
        operators: Sequence[Operator],
        original: Callable[[Value], Value],
        families: Mapping[Operator, KernelFamily],
        most: int,
    ) -> None:
        self._operators, self._original, self._families = operators, original, families
        self._most = most
        self._makers = {op.outputs[0]: place for place, op in enumerate(operators)}
        self._readers: dict[Value, list[int]] = {}
        for place, op in enumerate(operators):
            if op not in families and original(op.outputs[0]) is op.outputs[0]:
                for value in op.inputs:
                    self._readers.setdefault(original(value), []).append(place)

    def of(self, op: Operator, absorbed: Container[Operator]) -> list[Operator]:
        """Those that read nothing from after `op`, but for what it and they make."""
        made, start = {op.outputs[0]}, self._makers[op.outputs[0]]

        def is_ready(value: Value) -> bool:
            place = self._makers.get(value, -1)
            return place < start or value in made or self._operators[place] in absorbed

        found: list[Operator] = []
        waiting = list(self._readers.get(op.outputs[0], ()))
        while waiting and len(found) < self._most:
            follower = self._operators[heappop(waiting)]
            (result,) = follower.outputs
            if result in made or not all(map(is_ready, map(self._original, follower.inputs))):
                continue
            if self._families[op].absorbs(op, follower):
                found.append(follower)
                made.add(result)
                for place in self._readers.get(result, ()):
                    heappush(waiting, place)
        return found
