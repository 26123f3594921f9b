"""Clean-up, locking and loading that stay sound through Ctrl-C and fork.

Python can raise KeyboardInterrupt between any two bytecodes of the main thread, even within
`finally` or `__exit__`. A fork copies locks and half-done work, but not the threads that would have
finished with them. So the evaluator uses these in place of `with`, `threading` and plain imports.
"""

import atexit
import logging  # noqa: F401 (see the end of this file)
import os
from _thread import RLock, allocate_lock, get_ident, start_new_thread
from collections.abc import Callable
from functools import wraps
from time import sleep
from typing import Any, TypeVar

T = TypeVar("T")

_CLEAN_UP_ATTEMPTS = 4
_PAUSE_SECONDS = 0.0005
_POLL_SECONDS = 0.1  # how soon a waiting thread notices that it is now in a forked child

_forks = 0  # between the first process and this one
_loading: Any = RLock()
_busy_threads: set[int] = set()  # those within `without_fork`
_forking_threads: set[int] = set()


def with_clean_up(work: Callable[[], T], clean_up: Callable[[], object]) -> T:
    """Call `work`, then `clean_up`, which must be safe to repeat and to call before any work.

    Several `finally` clauses are open before the work starts. An interrupt can spoil only one of
    them, so the next one finishes the job.
    """
    return _attempt(work, clean_up, _CLEAN_UP_ATTEMPTS, [])


def _attempt(
    work: Callable[[], T], clean_up: Callable[[], object], remaining: int, cleaned: list[bool]
) -> T:
    """Not a closure, which would be a cycle and keep `work`'s tensors until it is collected."""
    try:
        return _attempt(work, clean_up, remaining - 1, cleaned) if remaining > 1 else work()
    finally:
        if not cleaned:
            clean_up()
            cleaned.append(True)


class Turns:
    """A re-entrant lock that no interrupt leaves held, and that is free in a forked child.

    What it guards must be sound after every bytecode, since its holder can stop at any of them.
    """

    def __init__(self) -> None:
        self._locks: dict[int, Any] = {}  # by the count of forks

    def take(self, work: Callable[[], T]) -> T:
        """Call `work` once no other thread has a turn."""
        if self._lock()._is_owned():
            return work()

        def locked() -> T:
            while not self._lock().acquire(timeout=_POLL_SECONDS):
                pass
            return work()

        return with_clean_up(locked, self._release)

    def _lock(self) -> Any:
        return self._locks.get(_forks) or self._locks.setdefault(_forks, RLock())

    def _release(self) -> None:
        if (lock := self._lock())._is_owned():
            lock.release()


def uninterrupted(load: Callable[[], T]) -> T:
    """Call `load`, which must be safe to repeat, on a thread of its own.

    It is for imports and compilation, which cannot resume once they are cut short. Ctrl-C ends only
    the wait for them, and a fork or an exit waits until they are done.
    """
    results: list[T] = []
    errors: list[BaseException] = []
    done = allocate_lock()
    done.acquire()

    def in_background() -> None:
        with _loading:
            try:
                results.append(load())
            except BaseException as error:
                errors.append(error)
            done.release()

    forks = _forks
    try:
        start_new_thread(in_background, ())
    except RuntimeError:  # no thread can be started
        in_background()
    while not done.acquire(timeout=_POLL_SECONDS):
        if forks != _forks:
            return uninterrupted(load)
    if errors:
        raise errors[0]
    return results[0]


def loaded_once(load: Callable[[], T]) -> Callable[[], T]:
    """As `functools.cache`, for a function that must be `uninterrupted`."""
    loaded: list[T] = []

    def load_if_missing() -> None:
        if not loaded:
            loaded.append(load())

    @wraps(load)
    def get() -> T:
        if not loaded:
            uninterrupted(load_if_missing)
        return loaded[0]

    return get


def without_fork(work: Callable[[], T]) -> T:
    """Call `work`, while a fork on any other thread waits. Many threads may be at such work.

    It is for calls into OpenBLAS, which can hang both parent and child if it is forked during one.
    """
    me = get_ident()

    def announced() -> T:
        _busy_threads.add(me)
        while _forking_threads - {me}:  # stand back until that fork is over
            _busy_threads.discard(me)
            sleep(_PAUSE_SECONDS)
            _busy_threads.add(me)
        return work()

    return with_clean_up(announced, lambda: _busy_threads.discard(me))


def in_forked_child(function: Callable[[], object]) -> None:
    """Have every forked child call `function` first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def _before_fork() -> None:
    _loading.acquire()
    _forking_threads.add(get_ident())
    while _busy_threads - _forking_threads:
        sleep(_PAUSE_SECONDS)


def _start_child() -> None:
    global _forks
    _forks += 1
    _loading._at_fork_reinit()
    _busy_threads.clear()
    _forking_threads.clear()


def _wait_for_loading() -> None:
    with _loading:
        pass


atexit.register(_wait_for_loading)
if hasattr(os, "register_at_fork"):
    # Before a fork, the newest hook runs first. Ours must precede that of `logging`, which takes a
    # lock that loading needs, so `logging` is imported above. The parent's hooks are built-in
    # methods, which no interrupt can split.
    os.register_at_fork(before=_before_fork, after_in_child=_start_child)
    os.register_at_fork(after_in_parent=_forking_threads.clear)
    os.register_at_fork(after_in_parent=_loading.release)
