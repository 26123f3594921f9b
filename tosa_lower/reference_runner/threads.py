"""How many threads the evaluator and BLAS use."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tosa_lower.errors import import_extra

_lock = threading.Lock()
_limits: list[int] = []  # one for each run in progress; BLAS has one setting for the process


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas() -> Any:
    return import_extra("threadpoolctl", "fast").ThreadpoolController().select(user_api="blas")


_original: list[Any] = []


@contextmanager
def blas_threads(limit: int | None) -> Iterator[None]:
    """Hold BLAS to the least limit of the runs in progress, and restore it after the last."""
    if limit is None:
        yield
        return
    with _lock:
        change = _blas().limit(limits=min([limit, *_limits]))
        if not _limits:
            _original.append(change)
        _limits.append(limit)
    try:
        yield
    finally:
        with _lock:
            _limits.remove(limit)
            if _limits:
                _blas().limit(limits=min(_limits))
            else:
                _original.pop().restore_original_limits()
