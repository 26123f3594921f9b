"""Running a list of tasks on several threads, without Python between the tasks.

Threads claim chunks through shared counters. A helper that starts late, or never, only leaves more
for the others.

Helpers work only while the caller is inside the native call, which no interrupt can cut short and
which ends only when every chunk is done. So wherever Python is interrupted, nobody is writing to
the tensors, and there is nothing to clean up.
"""

import sys
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import CFUNCTYPE, c_int64
from functools import partial
from queue import SimpleQueue

import numpy as np

from tosa_lower.reference_runner.compiled.language import (
    Expr,
    Local,
    call,
    instruction,
    load,
    loop,
    pointer,
    record,
    repeat_while,
    when,
)
from tosa_lower.reference_runner.compiled.machine_code import kernel, machine_code
from tosa_lower.reference_runner.compiled.processors import Processor
from tosa_lower.reference_runner.compiled.program import Task, address_of
from tosa_lower.reference_runner.interrupts import in_forked_child

_SPINS_BEFORE_YIELDING = 20_000
_YIELDS_BEFORE_GIVING_UP = 200
_CALLER = 0  # the helpers are threads 1 and up
# A team's memory starts with these int64s. Then each thread has a row, and so has the whole team.
_TASKS, _COUNT, _THREADS, _FAILURES, _ARRIVED, _ROWS = range(6)

_NativeFunction = CFUNCTYPE(c_int64, c_int64, c_int64, c_int64)


def _do_chunk(task: Task, chunk: Expr, scratch: Expr) -> Expr:
    code = pointer(task.code).removeprefix("ptr ")  # type: ignore[arg-type]
    return instruction(f"call i64 {code}({task.details}, {chunk}, {scratch})", np.int64)


def _increment(counter: Expr) -> Expr:
    """Add one to a counter that threads share, and give its earlier value."""
    return instruction(f"atomicrmw add {pointer(counter)}, i64 1 acq_rel", np.int64)


def _counted(counter: Expr) -> Expr:
    """Read such a counter. What threads wrote before they incremented it is then visible."""
    return instruction(f"load atomic i64, {pointer(counter)} acquire, align 8", np.int64)


def _wait_while(condition: Callable[[Expr], Expr]) -> None:
    """The condition is given the number of spins so far."""
    spins = Local(0)
    with repeat_while(lambda: condition(spins.value)):
        spins.value += 1
        with when(spins.value > _SPINS_BEFORE_YIELDING):
            call("SwitchToThread" if sys.platform == "win32" else "sched_yield", np.int32, 1)


@kernel
def _work_alone(tasks: Expr, count: Expr, scratch: Expr) -> Expr:
    failed = Local(0)
    for number in loop(0, count):
        task = record(tasks, Task, number)
        for chunk in loop(0, task.chunks):
            failed.value |= _do_chunk(task, chunk, scratch)
    return failed.value


@kernel
def _work_in_team(team: Expr, me: Expr, scratch: Expr) -> None:
    """For each task, a thread's row counts the claims on its share, and the last row what is done.

    A thread starts with its own share, whose inputs it is likely to have in its cache.
    """
    tasks, count, threads = (load(team + 8 * i, np.int64) for i in (_TASKS, _COUNT, _THREADS))
    arrived = team + 8 * _ARRIVED

    def take_part(number: Expr) -> None:
        task, column = record(tasks, Task, number), team + 8 * (_ROWS + number)
        finished = column + 8 * count * threads
        for turn in loop(0, threads):
            owner = (me + turn) % threads
            first, end = task.chunks * owner // threads, task.chunks * (owner + 1) // threads
            claims = column + 8 * count * owner
            chunk = Local(first + _increment(claims))
            with repeat_while(lambda: chunk.value < end):  # noqa: B023 (it is called at once)
                with when(_do_chunk(task, chunk.value, scratch) != 0):
                    _increment(team + 8 * _FAILURES)
                _increment(finished)
                chunk.value = first + _increment(claims)
        _wait_while(lambda _: _counted(finished) < task.chunks)

    with when(me == _CALLER):
        _increment(arrived)
    # A helper waits only briefly, since an interrupted caller never comes.
    patience = _SPINS_BEFORE_YIELDING + _YIELDS_BEFORE_GIVING_UP
    _wait_while(lambda spins: (_counted(arrived) == 0) & (spins < patience))
    with when(_counted(arrived) != 0):
        for number in loop(0, count):
            take_part(number)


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


class TaskList:
    """Tasks that are done in order, by `threads` threads."""

    def __init__(self, tasks: Sequence[Task], processor: Processor, threads: int) -> None:
        self._records = np.array(tasks, np.int64)
        self._tasks = address_of(self._records), len(tasks)
        self.threads = threads
        work = _work_in_team() if threads > 1 else _work_alone()
        self._code = machine_code(work, processor)
        self._work = _NativeFunction(self._code.address)

    def run(self, scratches: Sequence[int]) -> bool:
        """Each thread has scratch memory at one address. Gives whether every REQUIRE held."""
        if self.threads == 1:
            return not self._work(*self._tasks, scratches[_CALLER])
        team = np.zeros(_ROWS + (self.threads + 1) * len(self._records), np.int64)
        team[:_FAILURES] = *self._tasks, self.threads

        # A helper that starts after the end finds every chunk claimed. It touches only the tasks
        # and the counters, which this closure keeps alive.
        def take_part(me: int) -> None:
            self._work(address_of(team), me, scratches[me])

        _helpers.offer([partial(take_part, me) for me in range(1, self.threads)])
        take_part(_CALLER)
        return not team[_FAILURES]
