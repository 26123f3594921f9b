"""Putting a file's operators in an order in which they can run."""

from heapq import heappop, heappush

from tosa_lower.errors import InvalidGraphError
from tosa_lower.tosa_ir import Operator


def in_execution_order(operators: list[Operator]) -> list[Operator]:
    """Delay each operator only until its operands exist. A variable's uses keep their order."""
    producers = {
        value: index
        for index, operator in reversed(list(enumerate(operators)))
        for value in operator.outputs
        if value.variable is None
    }
    needs = [{producers[v] for v in operator.inputs if v in producers} for operator in operators]
    if all(max(earlier) < index for index, earlier in enumerate(needs) if earlier):
        return operators
    last_use: dict[str, int] = {}
    followers: list[list[int]] = [[] for _ in operators]
    for index, operator in enumerate(operators):
        for variable in {v.variable for v in operator.inputs + operator.outputs if v.variable}:
            if variable in last_use:
                needs[index].add(last_use[variable])
            last_use[variable] = index
        for earlier in needs[index]:
            followers[earlier].append(index)
    ready = [index for index, earlier in enumerate(needs) if not earlier]
    ordered = []
    while ready:
        index = heappop(ready)
        ordered.append(operators[index])
        for follower in followers[index]:
            needs[follower].remove(index)
            if not needs[follower]:
                heappush(ready, follower)
    if len(ordered) < len(operators):
        index, seen = next(index for index, earlier in enumerate(needs) if earlier), set()
        while index not in seen:
            seen.add(index)
            index = min(needs[index])
        raise InvalidGraphError(
            f"operator {index} {operators[index].op.name} is in a cycle: it needs its own result"
        )
    return ordered
