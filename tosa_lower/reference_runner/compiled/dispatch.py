"""Running a list of tasks on several threads, without Python between the tasks.

Threads claim chunks through shared counters. A helper that starts late, or never, only leaves more
for the others. Numba's own thread pools are not used: some cannot be entered from two threads, and
others do not survive a fork.

Helpers work only while the caller is inside the native call, which no interrupt can cut short and
which ends only when every chunk is done. So wherever Python is interrupted, nobody is writing to
the tensors, and there is nothing to clean up.
"""

import zlib
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from queue import SimpleQueue

import numba
import numpy as np

from tosa_lower.reference_runner.compiled.elementwise_kernel import elementwise
from tosa_lower.reference_runner.compiled.llvm import (
    OPTIONS,
    counted,
    increment,
    native,
    record,
    yield_core,
)
from tosa_lower.reference_runner.compiled.pooling import pool, reduce
from tosa_lower.reference_runner.compiled.product_kernels import depthwise, pack, product
from tosa_lower.reference_runner.compiled.program import Kind, Task, address_of
from tosa_lower.reference_runner.compiled.resize import resize
from tosa_lower.reference_runner.interrupts import in_forked_child, loaded_once
from tosa_lower.tosa_ir.types import Array

_SPINS_BEFORE_YIELDING = 20_000
_YIELDS_BEFORE_GIVING_UP = 200
_COUNTER_BYTES = 8
_CALLER = 0  # the helpers are threads 1 and up


@native
def _do_chunk(task: Task, chunk: int, scratch: int) -> bool:
    """Gives whether a REQUIRE failed."""
    if task.kind == Kind.ELEMENTWISE:
        return elementwise(task.details, chunk, scratch)
    if task.kind == Kind.REDUCE:
        return reduce(task.details, chunk)
    if task.kind == Kind.PRODUCT:
        product(task.details, chunk, scratch)
    elif task.kind == Kind.DEPTHWISE:
        depthwise(task.details, chunk, scratch)
    elif task.kind == Kind.PACK:
        pack(task.details, chunk)
    elif task.kind == Kind.POOL:
        pool(task.details, chunk)
    else:
        resize(task.details, chunk, scratch)
    return False


@native
def _has_caller_arrived(arrived: int) -> bool:
    """Waits only briefly, since an interrupted caller never comes."""
    for spins in range(_SPINS_BEFORE_YIELDING + _YIELDS_BEFORE_GIVING_UP):
        if counted(arrived):
            return True
        if spins >= _SPINS_BEFORE_YIELDING:
            yield_core()
    return False


def _work(tasks: int, count: int, counters: int, threads: int, me: int, scratch: int) -> None:
    """`counters` is a matrix with a column for each task, after one for the whole call.

    A task's first row counts finished chunks, and each other row the claims on one thread's share.
    A thread starts with its own share, whose inputs it is likely to have in its cache. The call's
    first row counts failures, and its second says that the caller has arrived.
    """
    row_bytes = (count + 1) * _COUNTER_BYTES
    arrived = counters + row_bytes
    if me == _CALLER:
        increment(arrived)
    elif not _has_caller_arrived(arrived):
        return
    for number in range(count):
        task = record(tasks, number, Task)
        finished = counters + (number + 1) * _COUNTER_BYTES
        for turn in range(threads):
            owner = (me + turn) % threads
            first, end = task.chunks * owner // threads, task.chunks * (owner + 1) // threads
            claims = finished + (owner + 1) * row_bytes
            chunk = first + increment(claims)
            while chunk < end:
                if _do_chunk(task, chunk, scratch):
                    increment(counters)
                increment(finished)
                chunk = first + increment(claims)
        spins = 0
        while counted(finished) < task.chunks:
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                yield_core()


@loaded_once
def entry_point() -> Callable[..., None]:
    """Load the machine code from Numba's cache on disk, or compile it."""
    # Numba notices changes only in this file, so the cache is named after all of the sources.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    _work.__qualname__ = f"work_{zlib.crc32(sources):08x}"
    signature = numba.void(*[numba.int64] * 6)
    try:
        return numba.njit(signature, cache=True, **OPTIONS)(_work)  # type: ignore[no-any-return]
    except (RuntimeError, OSError, EOFError, UnpicklingError):  # no usable place for the cache
        return numba.njit(signature, **OPTIONS)(_work)  # type: ignore[no-any-return]


class _Helpers:
    """Threads that wait for jobs.

    `threading` and `concurrent.futures` take locks in Python code, which an interrupt can leave
    held. Starting a bare thread and adding to a `SimpleQueue` are each a single step.
    """

    def __init__(self) -> None:
        self.forget_threads()
        in_forked_child(self.forget_threads)

    def forget_threads(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._started = 0

    def offer(self, jobs: list[Callable[[], None]]) -> None:
        """Each job may be done at any later time, or never."""
        with suppress(RuntimeError):  # no thread can be started
            while self._started < len(jobs):
                start_new_thread(self._serve, ())
                self._started += 1
        for job in jobs[: self._started]:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_helpers = _Helpers()


def run_tasks(tasks: Array, scratches: list[Array]) -> bool:
    """Do the tasks in order, with a thread for each scratch; gives whether every REQUIRE held."""
    work, threads = entry_point(), len(scratches)
    counters = np.zeros((threads + 1, len(tasks) + 1), np.int64)

    # A helper that starts after the end finds every chunk claimed. It touches only the tasks and
    # the counters, which this closure keeps alive.
    def take_part(me: int) -> None:
        shared = address_of(tasks), len(tasks), address_of(counters), threads
        work(*shared, me, address_of(scratches[me]))

    if threads > 1:
        _helpers.offer([partial(take_part, me) for me in range(1, threads)])
    take_part(_CALLER)
    return not counters[0, 0]
