"""How many threads the evaluator and BLAS use."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, TypeVar

from tosa_lower.errors import import_extra
from tosa_lower.reference_runner.interrupts import (
    Turns,
    in_forked_child,
    loaded_once,
    with_clean_up,
    without_fork,
)

T = TypeVar("T")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@loaded_once
def _blas_libraries() -> list[Any]:
    controller = import_extra("threadpoolctl", "fast").ThreadpoolController()
    return list(controller.select(user_api="blas").lib_controllers)


class _BlasLimit:
    """One run's limit. BLAS has one setting for the process, so the least of them applies."""

    def __init__(self, threads: int) -> None:
        self.threads, self.owner = threads, get_ident()

    def impose(self) -> None:
        _blas_libraries()  # may fail or take long, so it comes before any change
        _limits.add(self)
        _turns.take(lambda: without_fork(_apply_limits))

    def lift(self) -> None:
        _limits.discard(self)
        _turns.take(lambda: without_fork(_apply_limits))


_turns = Turns()
_limits: set[_BlasLimit] = set()
_original_threads: dict[Any, int] = {}  # of each library that is limited now


def _apply_limits() -> None:
    """Bring BLAS into line with `_limits`, from wherever an earlier call stopped."""
    if limits := [limit.threads for limit in _limits.copy()]:
        for library in _blas_libraries():
            _original_threads.setdefault(library, library.num_threads)
            library.set_num_threads(min(limits))
    else:
        for library, threads in _original_threads.copy().items():
            library.set_num_threads(threads)
        _original_threads.clear()


def _lift_limits_of_lost_threads() -> None:
    _limits.difference_update([limit for limit in _limits if limit.owner != get_ident()])
    if _original_threads:
        _apply_limits()


in_forked_child(_lift_limits_of_lost_threads)


def with_blas_threads(threads: int | None, work: Callable[[], T]) -> T:
    """Call `work` with BLAS held to that many threads. The last run to end restores it."""
    if threads is None:
        return work()
    limit = _BlasLimit(threads)

    def limited() -> T:
        limit.impose()
        return work()

    return with_clean_up(limited, limit.lift)


@contextmanager
def blas_threads(threads: int | None) -> Iterator[None]:
    """`with_blas_threads` for a `with` statement. An interrupt at its very end can defeat it."""
    if threads is None:
        yield
        return
    limit = _BlasLimit(threads)
    try:
        limit.impose()
        yield
    finally:
        limit.lift()
