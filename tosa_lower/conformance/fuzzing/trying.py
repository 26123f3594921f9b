"""Running a backend on tests that exist only in memory."""

import re
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tosa_lower.conformance import suite
from tosa_lower.conformance.backends import Function
from tosa_lower.conformance.case import Case, Recipe
from tosa_lower.conformance.fuzzing.predictability import computing_operators
from tosa_lower.conformance.results import Outcome
from tosa_lower.conformance.tracing import WrongElement, first_wrong_element, given_outputs
from tosa_lower.conformance.verdict import judged
from tosa_lower.tosa_ir import Target
from tosa_lower.tosa_ir.types import Array

_MOST_NAMED_OPERATORS = 3
# Paths, shapes and numbers: what changes in a backend's message as a graph shrinks.
_PARTICULARS = re.compile(r"\S*[/\\]\S*|<[^<>]*>|\[[^][]*\]|\([^()]*\)|0x[0-9a-f]+|-?\d+")


class Observed(NamedTuple):
    """What a backend did with a test. `given` has its outputs, if their elements are wrong."""

    case: Case
    outcome: Outcome
    message: str
    output: str
    given: list[Array | None]
    wrong: WrongElement | None

    @property
    def symptom(self) -> tuple[Outcome, str]:
        """Two failures that differ in this have different causes."""
        if self.outcome not in ("refused", "crash"):
            return self.outcome, ""
        lines = [line for line in self.output.splitlines() if "warning" not in line.lower()]
        return self.outcome, " ".join(re.findall(r"\w+", _PARTICULARS.sub("", "".join(lines[-1:]))))


def save_case(folder: Path, case: Case, variant: str, target: Target) -> suite.Test:
    """Write an ordinary test, named after its first operators."""
    names = [o.op.name for o in computing_operators(case.graph)[:_MOST_NAMED_OPERATORS]]
    recipe = Recipe("shrunk", "_".join(names), variant, lambda _: case)
    return suite.written_test(folder, recipe, case, target)


class BackendUnderTest:
    """`scratch` is an empty folder, which holds each test while it runs."""

    def __init__(
        self,
        backend: list[str] | Function,
        target: Target,
        scratch: Path,
        *,
        timeout: float,
        accept_only: bool,
    ) -> None:
        self.target, self._scratch, self._numbers = target, scratch, count()
        self._judged = partial(judged, backend, timeout=timeout, accept_only=accept_only)

    def run(self, case: Case) -> Observed:
        ((_, observed),) = self.run_all([case], jobs=1)
        return observed

    def run_all(
        self, cases: Iterable[Case], jobs: int
    ) -> Generator[tuple[int, Observed], None, None]:
        """Each as it ends, with its place in `cases`, which are taken only as they are needed."""
        running: dict[str, tuple[int, Case, suite.Test]] = {}

        def written() -> Iterator[suite.Test]:
            for place, case in enumerate(cases):
                test = save_case(self._scratch, case, str(next(self._numbers)), self.target)
                running[test.name] = place, case, test
                yield test

        with closing(self._judged(written(), jobs=jobs)) as results:
            for result in results:
                place, case, test = running.pop(result.name)
                given = given_outputs(test) if result.outcome == "mismatch" else []
                wrong = first_wrong_element(test.expectations(), given) if given else None
                shutil.rmtree(test.folder)
                observed = Observed(
                    case, result.outcome, result.message, result.output, given, wrong
                )
                yield place, observed
