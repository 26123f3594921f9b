"""The standard streams, and the signals that end a command."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, NoReturn, TextIO

from tosa_lower.errors import InputError, abridged, printable


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. Whatever cleans up after Ctrl-C does so after this."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def remark(text: str, end: str = "\n") -> None:
    """Print on standard error. If that fails there is nobody to tell, and the work goes on."""
    try:
        print(text, end=end, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def complain(message: str) -> None:
    """Print an error on standard error."""
    remark("tosa-lower: " + "\n".join(printable(abridged(x)) for x in message.split("\n")))


def warn(message: str) -> None:
    complain(f"warning: {message}")


def _discard(stream: TextIO) -> None:
    """Drop what a failed stream still holds, or the interpreter's last flush would fail too."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


class _CheckedStream:
    """Standard output, whose faults become errors of ours."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.has_escapes = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            return self._stream.write(text)
        except UnicodeEncodeError:
            self.has_escapes, encoding = True, self._stream.encoding
            return self.write(text.encode(encoding, "backslashreplace").decode(encoding))
        except OSError as problem:
            self._fail(problem)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as problem:
            self._fail(problem)

    def _fail(self, problem: OSError) -> NoReturn:
        _discard(self._stream)
        if isinstance(problem, BrokenPipeError):  # as under `| head`, which is no fault
            raise problem
        raise InputError(f"standard output: cannot write: {problem.strerror}") from None


@contextmanager
def checked_output() -> Iterator[None]:
    """Raise InputError unless all that is printed arrives as it was meant."""
    # Python has None for a stream that was closed when it started.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115
    if not sys.stdout:
        raise InputError(f"standard output is closed; to discard it, send it to {os.devnull}")
    stream: Any = _CheckedStream(sys.stdout)
    try:
        with redirect_stdout(stream):
            yield
    finally:
        stream.flush()
    if stream.has_escapes:
        raise InputError(
            f"standard output's encoding, {stream.encoding}, lacks characters of the report, which"
            " are shown as escapes; set PYTHONIOENCODING=utf-8, or use --json"
        )


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise Terminated, unless the caller has its own use for them."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    taken = [number for number in known if is_main and signal.getsignal(number) is signal.SIG_DFL]
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends two, and the second must not stop the cleaning
            raise Terminated(number)

    try:
        for number in taken:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
