"""Running independent samples on several Runners at once.

A small network has too little in each layer to share out, but its samples can go side by side.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from math import isqrt
from threading import local

from tosa_lower.api.runner import Runner
from tosa_lower.errors import TosaLowerError
from tosa_lower.tosa_ir import Graph, Limits, Op
from tosa_lower.tosa_ir.types import Array

Outcome = list[Array] | TosaLowerError

_RUNS_LIKE_ONE_PLANNING = 64
_BATCH_SAMPLES, _BATCH_BYTES = 16, 4 << 20


def runners_worth_having(graph: Graph, samples: int, cores: int, limits: Limits) -> int:
    """Each one plans the graph again, one at a time, and holds tensors and weights of its own."""
    operators = [op for block in graph.blocks.values() for op in block.operators]
    if any(graph.variables()) or any(op.op is Op.CUSTOM for op in operators):
        return 1
    each = sum(abs(value.nbytes) for op in operators for value in op.outputs)
    fitting = limits.memory_bytes // (4 * each + 1)
    return max(1, min(cores, isqrt(samples // _RUNS_LIKE_ONE_PLANNING), fitting))


def _batches(samples: Iterable[list[Array]]) -> Iterator[list[list[Array]]]:
    """The samples before one that cannot be read come out before its error."""
    batch: list[list[Array]] = []
    try:
        for inputs in samples:
            batch.append(inputs)
            size = len(batch) * sum(x.nbytes for x in inputs)
            if len(batch) == _BATCH_SAMPLES or size >= _BATCH_BYTES:
                yield batch
                batch = []
    except TosaLowerError:
        yield batch
        raise
    yield batch


def side_by_side(
    new_runner: Callable[[], Runner], count: int, samples: Iterable[list[Array]]
) -> Iterator[Outcome]:
    """Each sample's outputs, or the error of its run, in order."""
    own = local()

    def run(inputs: list[Array]) -> Outcome:
        try:
            if not hasattr(own, "runner"):
                own.runner = new_runner()
            return list(own.runner.run(inputs))
        except TosaLowerError as problem:
            return problem

    pool, unreadable = ThreadPoolExecutor(count), None
    pending: deque[Future[list[Outcome]]] = deque()
    try:
        try:
            for batch in _batches(samples):
                pending.append(pool.submit(list, map(run, batch)))
                if len(pending) > 2 * count:
                    yield from pending.popleft().result()
        except TosaLowerError as problem:
            unreadable = problem
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if unreadable:
        raise unreadable
