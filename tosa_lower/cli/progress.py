"""Progress on standard error: one updated line on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tosa_lower.cli.console import remark

T = TypeVar("T")


class Progress:
    """Call it with the work done and the total. Work that ends quickly prints nothing."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._terminal = sys.stderr.isatty()
        self._interval = 0.2 if self._terminal else 5.0
        self._due = time.monotonic() + max(1.0, self._interval)
        self._shown = False

    def __call__(self, done: int, total: int) -> None:
        if done >= total:
            self.clear()
        elif time.monotonic() >= self._due:
            self._due, self._shown = time.monotonic() + self._interval, True
            end = "\x1b[K\r" if self._terminal else "\n"
            remark(f"{self._label}: {done} of {total}", end)

    def clear(self) -> None:
        if self._terminal and self._shown:
            remark("\x1b[K", "")
        self._shown = False


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, showing progress. Give `total` when they have no length."""
    if total is None:
        total = len(items) if isinstance(items, Sized) else 0
    progress = Progress(label)
    try:
        for done, item in enumerate(items):
            progress(done, total)
            yield item
    finally:
        progress.clear()
