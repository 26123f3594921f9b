"""The results of running a backend over a suite, as text, JSON and JUnit XML."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal
from xml.etree import ElementTree

from tosa_lower.errors import printable

Outcome = Literal[
    "pass", "mismatch", "no output", "refused", "accepted", "crash", "timeout", "error"
]

JUNIT_SUITE_NAME = "tosa-lower conform"

_EXAMPLES = 3


@dataclass
class Result:
    """One test. `output` is the end of what a failing backend printed.

    "refused" is a failure on a valid graph, and "accepted" a success on an invalid one.
    "error" means that the adapter is broken. `cause` names a known wrong implementation that gives
    the very same outputs. `expected` is the reason, perhaps "", for which the test was to fail.
    `trace` has the inputs of the first wrong element, and the steps that give its right value.
    """

    name: str
    subject: str
    outcome: Outcome
    message: str = ""
    seconds: float = 0.0
    output: str = ""
    cause: str | None = None
    expected: str | None = None
    trace: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Results:
    """Every test that ran, by name. `not_run` counts those left after stopping at a failure.

    `strict` makes an unexpected pass count against `passed`.
    """

    tests: list[Result]
    not_run: int = 0
    strict: bool = False

    @property
    def failures(self) -> list[Result]:
        """Those that were not expected."""
        return [test for test in self.tests if test.outcome != "pass" and test.expected is None]

    @property
    def expected_failures(self) -> list[Result]:
        return [test for test in self.tests if test.outcome != "pass" and test.expected is not None]

    @property
    def unexpected_passes(self) -> list[Result]:
        return [test for test in self.tests if test.outcome == "pass" and test.expected is not None]

    @property
    def passed(self) -> bool:
        return not self.failures and not (self.strict and self.unexpected_passes)

    @property
    def _pass_count(self) -> int:
        return sum(test.outcome == "pass" for test in self.tests)

    def groups(self) -> dict[str, list[Result]]:
        """The failures of each operator or layer."""
        groups: dict[str, list[Result]] = {}
        for failure in self.failures:
            groups.setdefault(failure.subject, []).append(failure)
        return dict(sorted(groups.items()))

    def __str__(self) -> str:
        totals, lines = Counter(test.subject for test in self.tests), []
        for subject, failures in self.groups().items():
            outcomes = Counter(failure.outcome for failure in failures)
            counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
            lines.append(f"{subject}: {len(failures)} of {totals[subject]} failed ({counts})")
            lines += [f"  likely cause: {cause}" for cause in _causes(failures)]
            traced = next((failure for failure in failures if failure.trace), None)
            for failure in failures[:_EXAMPLES]:
                lines.append(f"  {failure.name}: {failure.message}")
                lines += [f"    {line}" for line in failure.trace if failure is traced]
        lines += [f"{test.name}: {_surprise(test)}" for test in self.unexpected_passes]
        return "\n".join(map(printable, [*lines, self._totals()]))

    def _totals(self) -> str:
        surprises, known = len(self.unexpected_passes), len(self.expected_failures)
        parts = [
            f"{self._pass_count} passed" + (f" ({surprises} unexpectedly)" if surprises else ""),
            f"{len(self.failures)} failed",
            f"{known} failed as expected" if known else "",
            f"{self.not_run} not run" if self.not_run else "",
        ]
        return ", ".join(filter(None, parts))

    def to_json(self) -> dict[str, Any]:
        return {
            "total": len(self.tests),
            "passed": self._pass_count,
            "failed": len(self.failures),
            "operators": {
                subject: {"failed": len(failures), "likely_causes": _causes(failures)}
                for subject, failures in self.groups().items()
            },
            "failures": [asdict(failure) for failure in self.failures],
            "expected_failures": [asdict(test) for test in self.expected_failures],
            "unexpected_passes": [asdict(test) for test in self.unexpected_passes],
            "not_run": self.not_run,
        }

    def to_junit(self) -> bytes:
        cases = [self._junit_case(test) for test in self.tests]
        counts = {"tests": str(len(cases))}
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            counts[name] = str(sum(case.find(tag) is not None for case in cases))
        root = ElementTree.Element("testsuites", counts)
        ElementTree.SubElement(root, "testsuite", counts, name=JUNIT_SUITE_NAME).extend(cases)
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

    def _junit_case(self, test: Result) -> ElementTree.Element:
        # XML cannot hold control characters, which `printable` spells out.
        names = {"classname": printable(test.subject), "name": printable(test.name)}
        case = ElementTree.Element("testcase", names, time=f"{test.seconds:.3f}")
        if test.outcome == "pass":
            if test.expected is None or not self.strict:
                return case
            tag, kind, message = "failure", "unexpected pass", _surprise(test)
        elif test.expected is not None:
            tag, kind, message = "skipped", test.outcome, test.expected or test.message
        else:
            tag, kind = "error" if test.outcome == "error" else "failure", test.outcome
            message = test.message + (f"; likely cause: {test.cause}" if test.cause else "")
        detail = ElementTree.SubElement(case, tag, message=printable(message), type=kind)
        detail.text = "\n".join(map(printable, [*test.trace, *test.output.splitlines()]))
        return case


def _surprise(test: Result) -> str:
    return "passed, but was expected to fail" + (f" ({test.expected})" if test.expected else "")


def _causes(failures: list[Result]) -> list[str]:
    counts = Counter(failure.cause for failure in failures if failure.cause)
    return [cause for cause, _ in counts.most_common()]
