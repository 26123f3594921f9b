"""`fuzz` and `shrink`: where failures come from, on their way to triage."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tosa_lower.conformance.backends import Backend, command_words
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.control import HAS_RUN, control_tests
from tosa_lower.conformance.fuzzing.drawing import GraphSource
from tosa_lower.conformance.fuzzing.findings import Findings
from tosa_lower.conformance.fuzzing.steps import STEPS
from tosa_lower.conformance.fuzzing.triage import Triage
from tosa_lower.conformance.fuzzing.trying import BackendUnderTest, Observed
from tosa_lower.conformance.generator import ProgressCallback, chosen_names
from tosa_lower.conformance.selection import open_suite
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath
from tosa_lower.tosa_ir import DType, Op, Target, check

_DEFAULT_SECONDS = 60.0
_MOST_OPERATORS = 64
#: A backend that gives no output for so many graphs in a row, from the first, is taken as broken.
_MOST_FALSE_STARTS = 20


@contextmanager
def _under_test(
    backend: Backend, target: Target, timeout: float, accept_only: bool
) -> Iterator[BackendUnderTest]:
    if not timeout > 0:
        raise InputError("the time limit must be above 0")
    runnable = backend if callable(backend) else command_words(backend)
    with TemporaryDirectory(prefix="tosa-lower-") as scratch:
        yield BackendUnderTest(
            runnable, target, Path(scratch), timeout=timeout, accept_only=accept_only
        )


class _Allowance:
    """How long a run goes on: until either limit is reached."""

    def __init__(self, count: int | None, seconds: float | None) -> None:
        self._count, self._started = count, time.monotonic()
        self._seconds = _DEFAULT_SECONDS if count is None and seconds is None else seconds

    def numbers(self) -> Iterator[int]:
        """Those of the graphs to draw. There is always a first."""
        number = 0
        while not number or (number != self._count and not self._is_late()):
            yield number
            number += 1

    def _is_late(self) -> bool:
        return self._seconds is not None and time.monotonic() - self._started >= self._seconds

    def progress(self, graphs: int) -> tuple[int, int]:
        if self._count is not None or self._seconds is None:
            return graphs, self._count or 0
        return int(time.monotonic() - self._started), int(min(self._seconds, 2**31))


def _fails_controls(tested: BackendUnderTest) -> bool:
    cases = [case for _, case in control_tests() if not check(case.graph, tested.target).violations]
    return bool(cases) and not any(tested.run(case).outcome in HAS_RUN for case in cases)


def _once_it_works(
    tested: BackendUnderTest, results: Iterable[tuple[int, Observed]]
) -> Iterator[tuple[int, Observed]]:
    """Hold failures back until the backend has given an output: a wrong command is no finding."""
    held, remaining = [], iter(results)
    for number, observed in islice(remaining, _MOST_FALSE_STARTS):
        held.append((number, observed))
        if observed.outcome in HAS_RUN:
            break
    else:  # a few failures in a short run may all be real
        if len(held) == _MOST_FALSE_STARTS or _fails_controls(tested):
            raise InputError(
                f"the backend ran none of the first {len(held)} graphs "
                f"({observed.outcome}: {printable(observed.message)}); "
                "check the command, and give --target what the backend supports"
            )
    yield from held
    yield from remaining


def fuzz(
    output: StrPath,
    backend: Backend,
    *,
    seed: int = 0,
    count: int | None = None,
    seconds: float | None = None,
    target: Target | str = "all",
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    size: int = 8,
    timeout: float = 60.0,
    accept_only: bool = False,
    shrink_seconds: float = 60.0,
    jobs: int = 1,
    progress: ProgressCallback | None = None,
) -> Findings:
    """Run a backend on random graphs, and save a shrunk test in `output` for each kind of failure.

    No graph is begun after `count` graphs or `seconds`; with neither, after a minute. A graph has
    at most `size` operators, all of which `target` runs. `operators` and `types` narrow the choice.
    `backend`, `timeout` and `accept_only` are as for `conform`, and `shrink_seconds` is for one
    failure. `output` must be new, empty, or hold earlier findings, whose tests stay. `progress`
    counts graphs if `count` is given, and else seconds.
    """
    if seed < 0 or jobs < 1 or not 1 <= size <= _MOST_OPERATORS:
        raise InputError(
            f"the seed must be 0 or more, jobs 1 or more, and the size 1 to {_MOST_OPERATORS}"
        )
    if (count is not None and count < 1) or (seconds is not None and not seconds > 0):
        raise InputError("the count and the time must be above 0")
    target, folder = Target.parse(target), Path(output).absolute()
    ops = chosen_names("operator", operators, (op.name for op in STEPS))
    dtypes = chosen_names("type", types, (t.name for t in DType if t is not DType.SHAPE))
    source = GraphSource(target, size, [Op[name] for name in ops], [DType[name] for name in dtypes])
    allowance = _Allowance(count, seconds)

    def tick() -> None:
        if progress:
            progress(*allowance.progress(triage.findings.total))

    with _under_test(backend, target, timeout, accept_only) as tested:
        triage = Triage(tested, folder, shrink_seconds, tick)
        cases = (source.draw(seed, number) for number in allowance.numbers())
        with closing(tested.run_all(cases, jobs)) as results:
            for number, observed in _once_it_works(tested, results):
                triage.findings.total += 1
                if observed.outcome != "pass":
                    triage.add(f"graph {number}", observed)
                tick()
    triage.save()
    return triage.findings


def _has_custom_operator(case: Case) -> bool:
    return any(o.op is Op.CUSTOM for block in case.graph.blocks.values() for o in block.operators)


def shrink(
    folder: StrPath,
    backend: Backend,
    output: StrPath,
    *,
    names: Collection[str] | None = None,
    timeout: float = 60.0,
    accept_only: bool = False,
    shrink_seconds: float = 60.0,
    progress: ProgressCallback | None = None,
) -> Findings:
    """Run the tests in or below `folder`, and treat those that fail as `fuzz` would.

    `names` keeps only some, such as those of `conform`'s failures. Invalid graphs are left out, as
    are those with CUSTOM operators, whose results on other data are not known.
    """
    found, place = open_suite(Path(folder).absolute()), Path(output).absolute()
    tests = [test for test in found if test.is_valid and (names is None or test.name in names)]

    def tick() -> None:
        if progress:
            progress(triage.findings.total, len(tests))

    with _under_test(backend, Target(level="none"), timeout, accept_only) as tested:
        triage = Triage(tested, place, shrink_seconds, tick)
        for test in tests:
            case = Case(test.graph(), test.inputs())
            if _has_custom_operator(case):
                continue
            triage.findings.total += 1
            if (observed := tested.run(case)).outcome != "pass":
                triage.add(test.name, observed)
            tick()
    triage.save()
    return triage.findings
