"""The results of running a backend over a suite, as text, JSON and JUnit XML."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal
from xml.etree import ElementTree

from tosa_lower.errors import printable

Outcome = Literal["pass", "mismatch", "no output", "refused", "accepted", "crash", "timeout"]

_EXAMPLES = 3


@dataclass
class Result:
    """One test. `output` is the end of what a failing backend printed.

    "refused" is a failure on a valid graph, and "accepted" a success on an invalid one.
    `cause` names a known wrong implementation that gives the very same outputs.
    """

    name: str
    subject: str
    outcome: Outcome
    message: str = ""
    seconds: float = 0.0
    output: str = ""
    cause: str | None = None


@dataclass(frozen=True)
class Results:
    """Every test that ran, by name."""

    tests: list[Result]

    @property
    def failures(self) -> list[Result]:
        return [test for test in self.tests if test.outcome != "pass"]

    @property
    def passed(self) -> bool:
        return not self.failures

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
            lines += [f"  {failure.name}: {failure.message}" for failure in failures[:_EXAMPLES]]
        failed = len(self.failures)
        lines.append(f"{len(self.tests) - failed} passed, {failed} failed")
        return "\n".join(map(printable, lines))

    def to_json(self) -> dict[str, Any]:
        return {
            "total": len(self.tests),
            "passed": len(self.tests) - len(self.failures),
            "failed": len(self.failures),
            "operators": {
                subject: {"failed": len(failures), "likely_causes": _causes(failures)}
                for subject, failures in self.groups().items()
            },
            "failures": [asdict(failure) for failure in self.failures],
        }

    def to_junit(self) -> bytes:
        counts = {"tests": str(len(self.tests)), "failures": str(len(self.failures)), "errors": "0"}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name="tosa-lower conform")
        for test in self.tests:
            # XML cannot hold control characters, which `printable` spells out.
            names = {"classname": printable(test.subject), "name": printable(test.name)}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{test.seconds:.3f}")
            if test.outcome != "pass":
                message = test.message + (f"; likely cause: {test.cause}" if test.cause else "")
                failure = ElementTree.SubElement(case, "failure", message=printable(message))
                failure.set("type", test.outcome)
                failure.text = "\n".join(map(printable, test.output.splitlines()))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _causes(failures: list[Result]) -> list[str]:
    counts = Counter(failure.cause for failure in failures if failure.cause)
    return [cause for cause, _ in counts.most_common()]
