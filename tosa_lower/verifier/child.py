"""A reusable child process for native libraries that print, abort or crash on some inputs.

Calls travel as pickles over pipes. Unlike with multiprocessing, the caller's script is never
imported again, so it needs no `__main__` guard.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import IO, Any, TypeVar, cast

from tosa_lower.errors import TosaLowerError, printable

T = TypeVar("T")

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
_KEPT_OUTPUT_BYTES = 8192
_REASON_LINES = 4


class OracleError(TosaLowerError):
    """An outside program refused its input, crashed, or ran out of time."""


class LoadError(OracleError):
    """An outside program refused a model before it was given any input."""


class StoppedError(OracleError):
    """An object was lost with its process, which some other call has crashed."""


class Child:
    """Runs functions in another Python process, started on first use and again after a crash.

    `label` names the program in errors, and `environment` overrides variables of ours.
    Threads may share a Child; their calls take turns.
    """

    def __init__(self, label: str, environment: Mapping[str, str] | None = None) -> None:
        self.label = label
        self.output = ""  # the end of what the last call printed
        self._environment = dict(environment or {})
        self._process: _Process | None = None
        self._lock = threading.RLock()

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        """Return `function(*arguments)`; the child must be able to import the function.

        A TosaLowerError is raised here as it was there. Any other failure is an OracleError.
        """
        with self._lock:
            return cast(T, self._call(self._running(), function, arguments, timeout))

    def create(
        self, factory: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> "Remote":
        """Keep `factory(*arguments)` in the child, for as long as the returned handle lives."""
        with self._lock:
            process = self._running()
            return Remote(
                self, process, self._call(process, _create, (factory, arguments), timeout)
            )

    def close(self) -> None:
        with self._lock:
            if self._process is not None:
                self._process.stop()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _running(self) -> "_Process":
        if self._process is None or not self._process.usable:
            self._process = _Process(self._environment)
        return self._process

    def _call(
        self,
        process: "_Process",
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        timeout: float | None,
    ) -> Any:
        with self._lock:
            if not process.usable:
                raise StoppedError(f"{self.label} has stopped, and its state is lost")
            outcome, value, self.output = process.exchange(function, arguments, timeout)
            if outcome == "returned":
                return value
            if outcome == "raised":
                raise value
            reason = _summary(f"{self.output}\n{value}")
            raise OracleError(f"{self.label} {outcome}" + (f": {reason}" if reason else ""))


class Remote:
    """A handle on an object that lives in a child."""

    def __init__(self, child: Child, process: "_Process", key: int) -> None:
        self._child, self._process, self._key = child, process, key
        weakref.finalize(self, process.released.append, key)

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        return self._child._call(self._process, _invoke, (self._key, method, arguments), timeout)


class _Process:
    """One life of a child."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.released: list[int] = []  # objects to drop at the next call
        self._owner = os.getpid()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `stop`)
        self._popen = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment},
        )
        self.stop = weakref.finalize(self, _stop, self._popen, self._log, self._owner)

    @property
    def usable(self) -> bool:
        # After a fork, the pipes still belong to the parent.
        return self.stop.alive and self._owner == os.getpid() and self._popen.poll() is None

    def exchange(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], timeout: float | None
    ) -> tuple[str, Any, str]:
        """How the call ended, its result or problem, and what it printed."""
        popen, expired = self._popen, threading.Event()
        assert popen.stdin is not None and popen.stdout is not None

        def expire() -> None:
            expired.set()
            popen.kill()

        released = [self.released.pop() for _ in range(len(self.released))]
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        timer = threading.Timer(timeout or 0, expire)
        try:
            if timeout is not None:
                timer.start()
            pickle.dump((released, request), popen.stdin, pickle.HIGHEST_PROTOCOL)
            popen.stdin.flush()
            outcome, value = pickle.load(popen.stdout)
            return outcome, value, self._take_output()
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                popen.wait(5)
            output = self._take_output()
            self.stop()
            if expired.is_set():
                return f"gave no answer in {timeout:g} seconds", "", output
            return f"crashed ({_describe_exit(popen.returncode)})", "", output
        except BaseException:  # such as Ctrl-C: the next reply would answer the wrong call
            self.stop()
            raise
        finally:
            timer.cancel()

    def _take_output(self) -> str:
        size = self._log.seek(0, os.SEEK_END)
        if not size:
            return ""
        self._log.seek(max(0, size - _KEPT_OUTPUT_BYTES))
        text = self._log.read().decode(errors="replace")
        self._log.seek(0)
        self._log.truncate()
        return text


def _stop(popen: "subprocess.Popen[bytes]", log: IO[bytes], owner: int) -> None:
    if owner == os.getpid():
        popen.kill()
        popen.wait()
    for file in (popen.stdin, popen.stdout, log):
        if file is not None:
            with suppress(OSError):
                file.close()


def _describe_exit(status: int) -> str:
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"exit status {status}"


def _summary(output: str) -> str:
    lines = dict.fromkeys(filter(None, map(str.strip, output.splitlines())))
    return printable("; ".join(list(lines)[-_REASON_LINES:]))


# What follows runs in the child.

_objects: dict[int, Any] = {}
_keys = count()


def _create(factory: Callable[..., Any], arguments: tuple[Any, ...]) -> int:
    key = next(_keys)
    _objects[key] = factory(*arguments)
    return key


def _invoke(key: int, method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(_objects[key], method)(*arguments)


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps(("returned", function(*arguments)), pickle.HIGHEST_PROTOCOL)
    except TosaLowerError as problem:
        return pickle.dumps(("raised", problem))
    except Exception as problem:
        return pickle.dumps(("failed", str(problem) or type(problem).__name__))


def _serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a library prints goes to the log, not into a reply
    # The parent gets these too, and stops us when no file is half written.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP"):
            signal.signal(number, signal.SIG_IGN)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while requests.peek(1):
        released, request = pickle.load(requests)
        for key in released:
            del _objects[key]
        reply = _answer(request)
        sys.stdout.flush()
        replies.write(reply)
        replies.flush()
