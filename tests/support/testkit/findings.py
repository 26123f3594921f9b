"""What the fuzzers of the importers share: odd numbers, limits, and what counts as a finding."""

import resource
import signal
import traceback
import warnings
from contextlib import contextmanager
from pathlib import Path

import tosa_lower
from tosa_lower.errors import InvalidGraphError, MappingError, TosaLowerError

SECONDS = 20  # of processor time
MEMORY_BYTES = 4 << 30  # beyond what the process already has

INTEGERS = (0, 0, 1, 1, 2, 3, 4, 7, -1, -1, -2, 127, 255, 8193, 65536, 1 << 24, 2**31 - 1, -(2**31))
FLOATS = (0.0, -1.0, 1e-45, 1e-30, 1e-9, 0.5, 1.0, 1e9, 3e38, float("inf"), float("nan"))


class _OutOfTime(Exception):
    pass


def _expire(*_):
    raise _OutOfTime


@contextmanager
def limits(seconds, memory_bytes):
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    old_memory = resource.getrlimit(resource.RLIMIT_AS)
    old_handler = signal.signal(signal.SIGVTALRM, _expire)
    resource.setrlimit(resource.RLIMIT_AS, (in_use + memory_bytes, old_memory[1]))
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_AS, old_memory)
        signal.signal(signal.SIGVTALRM, old_handler)


def finding(data, seconds=SECONDS, **options):
    """What went wrong as (place, message), or None if it converted or gave a clear error."""
    try:
        with limits(seconds, MEMORY_BYTES), warnings.catch_warnings(action="error"):
            tosa_lower.convert(data, **options).to_bytes()
    except Exception as problem:
        is_bug = isinstance(problem, MappingError | InvalidGraphError)
        if isinstance(problem, TosaLowerError) and not is_bug and str(problem):
            return None
        return _place(problem), f"{options}: {problem!r}"
    return None


def _place(problem):
    while problem.__cause__:
        problem = problem.__cause__
    package = Path(tosa_lower.__file__).parent
    frames = [
        f
        for f in traceback.extract_tb(problem.__traceback__)
        if package in Path(f.filename).parents
    ]
    # The builder is shared, so the frame that says most is the last one outside it.
    last = [f for f in frames if "tosa_ir" not in f.filename][-1]
    return f"{type(problem).__name__} in {Path(last.filename).relative_to(package)} {last.name}"
