"""Running a backend on tests, each in a process of its own that can be stopped."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from tosa_lower.conformance.commands import filled_in, split_command, why_not_runnable
from tosa_lower.conformance.suite import GRAPH, Test, save_array
from tosa_lower.errors import InputError, printable
from tosa_lower.tosa_ir.types import Array

# Called with the path of a .tosa file and its inputs. It gives the outputs, or raises to refuse.
Function = Callable[[Path, list[Array]], Sequence[ArrayLike]]
Backend = str | Sequence[str] | Function

_KEPT_OUTPUT_BYTES = 2000
_LOG_BYTES = 16 << 20
_POLL_SECONDS = 0.002


class Ending(NamedTuple):
    """`status` is the exit status, minus the signal that ended it, or None after the time limit."""

    test: Test
    status: int | None
    seconds: float
    output: str


def command_words(command: str | Sequence[str]) -> list[str]:
    """Split once, before any test's name is put in."""
    try:
        words = split_command(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as problem:
        raise InputError(f"cannot read the command: {problem}") from None
    if not words or shutil.which(words[0]) is None:
        raise InputError(
            printable(f"cannot run the command: {why_not_runnable(''.join(words[:1]))}")
        )
    return words


def _save_outputs(outputs: object, files: list[Path]) -> None:
    is_list = isinstance(outputs, Iterable) and not isinstance(outputs, Mapping)
    arrays = list(cast(Iterable[ArrayLike], outputs)) if is_list else []
    if len(arrays) != len(files):
        raise TypeError(f"the backend must return a list of the graph's {len(files)} output(s)")
    for path, array in zip(files, arrays, strict=True):
        save_array(path, np.asarray(array))


def _call(function: Function, test: Test, log: str) -> None:
    if os.name == "posix":
        os.setsid()
    with Path(log).open("a", buffering=1) as sys.stdout:
        sys.stderr = sys.stdout
        for descriptor in (1, 2):
            os.dup2(sys.stdout.fileno(), descriptor)
        try:
            for run in test.runs():
                outputs = function(run.folder / GRAPH, run.inputs())
                if run.is_valid and run.result_files:  # else it is enough that it returned
                    _save_outputs(outputs, run.result_files)
            status = 0
        except Exception:
            traceback.print_exc()
            status = 1
    os._exit(status)  # without waiting for threads that the backend left


class _Attempt:
    def __init__(self, backend: list[str] | Function, test: Test, log: IO[bytes]) -> None:
        self.test, self._log = test, log
        self._process: subprocess.Popen[bytes] | multiprocessing.process.BaseProcess
        if isinstance(backend, list):
            words = [filled_in(word, test.folder) for word in backend]
            self._process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        else:  # a fork can run any callable, even a lambda; elsewhere it must pickle
            context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
            self._process = context.Process(target=_call, args=(backend, test, log.name))  # type: ignore[attr-defined]
            self._process.start()
        self.started = time.monotonic()

    def status(self) -> int | None:
        if os.fstat(self._log.fileno()).st_size > _LOG_BYTES:  # endless output must not fill a disk
            self._log.truncate(0)
        process = self._process
        return process.poll() if isinstance(process, subprocess.Popen) else process.exitcode

    def end(self) -> Ending:
        """Stop the backend and whatever it started."""
        status, process = self.status(), self._process
        if os.name == "posix" and process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        if isinstance(process, subprocess.Popen):
            process.wait()
        else:
            process.join()
            process.close()
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
            output = log.read(_KEPT_OUTPUT_BYTES).decode(errors="replace").strip()
        return Ending(self.test, status, time.monotonic() - self.started, output)


def _start(backend: list[str] | Function, test: Test) -> _Attempt:
    try:
        # What the backend left last time must not count.
        for path in (path for run in test.runs() for path in run.result_files):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        return _Attempt(backend, test, tempfile.NamedTemporaryFile("a+b"))
    except OSError as problem:
        cause = f"{problem.filename}: {problem.strerror}"
        raise InputError(printable(f"cannot run {test.name}: {cause}")) from None


def run_all(
    backend: list[str] | Function, tests: Iterable[Test], jobs: int, timeout: float
) -> Generator[Ending, None, None]:
    """Yield each test as it ends. No process outlives the iteration."""
    waiting, running = iter(tests), list[_Attempt]()
    try:
        while True:
            while len(running) < jobs and (test := next(waiting, None)):
                running.append(_start(backend, test))
            if not running:
                return
            deadline = time.monotonic() - timeout
            ended = [a for a in running if a.status() is not None or a.started < deadline]
            for attempt in ended:
                running.remove(attempt)
                yield attempt.end()
            if not ended:
                time.sleep(_POLL_SECONDS)
    finally:
        for attempt in running:
            attempt.end()
