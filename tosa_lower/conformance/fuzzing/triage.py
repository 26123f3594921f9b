"""Sorting failures into groups, and saving a shrunk test for each group."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tosa_lower.conformance import suite
from tosa_lower.conformance.case import Case
from tosa_lower.conformance.diagnosis import mistakes_giving
from tosa_lower.conformance.fuzzing.findings import Finding, Findings
from tosa_lower.conformance.fuzzing.predictability import computing_operators
from tosa_lower.conformance.fuzzing.shrinking import Shrinker, digest_of
from tosa_lower.conformance.fuzzing.trying import BackendUnderTest, Observed, save_case
from tosa_lower.conformance.results import Outcome
from tosa_lower.conformance.tracing import trace
from tosa_lower.errors import InputError, printable
from tosa_lower.files import writing
from tosa_lower.tosa_ir import DType, Op, Operator

_DIGEST_LETTERS = 8
#: A shorter message, such as "compilation failed", may stand for many causes.
_LEAST_TELLING_WORDS = 5


class _Likeness(NamedTuple):
    """Failures are alike if all of this is the same once needless operators are gone."""

    symptom: tuple[Outcome, str]
    operators: frozenset[str]
    has_inputs: bool


def _described(operator: Operator) -> str:
    if not operator.inputs or operator.called_blocks:
        return operator.op.name
    dtype = operator.inputs[-1 if operator.op is Op.SELECT else 0].dtype
    name = f"{operator.op.name} {'float' if dtype.is_float else dtype}"
    return f"{name} by int4" if any(v.dtype is DType.INT4 for v in operator.inputs[1:]) else name


def _operators(case: Case) -> list[str]:
    return [_described(operator) for operator in computing_operators(case.graph)]


def _likeness(failure: Observed) -> _Likeness:
    case = failure.case
    return _Likeness(failure.symptom, frozenset(_operators(case)), bool(case.inputs))


def require_usable(folder: Path, seconds: float) -> None:
    """The folder must be new, empty, or hold earlier findings."""
    if not seconds >= 0:
        raise InputError("the time for shrinking must be 0 or more")
    with writing(folder):
        is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if is_taken and suite.read_record(folder / suite.FINDINGS_FILE, "findings") is None:
        raise InputError(
            f"{printable(str(folder))}: it exists, and holds no earlier findings; "
            "choose a new folder"
        )


class Triage:
    """Each finding is written at once, so that an interrupted run loses none.

    `seconds` is for shrinking one failure, and `tick` is called after each run of the backend.
    """

    def __init__(
        self, backend: BackendUnderTest, folder: Path, seconds: float, tick: Callable[[], None]
    ) -> None:
        require_usable(folder, seconds)
        self.findings = Findings()
        self._backend, self._folder, self._seconds, self._tick = backend, folder, seconds, tick
        self._groups: dict[_Likeness, Finding] = {}

    def add(self, source: str, failure: Observed) -> None:
        finding = self._with_the_same_words(failure) or self._shrunk(failure)
        finding.sources.append(source)
        self.save()

    def save(self) -> None:
        path = self._folder / suite.FINDINGS_FILE
        suite.write_record(path, "findings", **self.findings.to_json())

    def _with_the_same_words(self, failure: Observed) -> Finding | None:
        """A refusal or crash whose message says what is wrong needs no shrinking to be known."""
        words = failure.symptom[1]
        if len(words.split()) < _LEAST_TELLING_WORDS or "exit status" in words:
            return None
        alike = (found for known, found in self._groups.items() if known.symptom == failure.symptom)
        return next(alike, None)

    def _shrunk(self, failure: Observed) -> Finding:
        shrinker = Shrinker(self._backend, failure, self._seconds, self._tick)
        shrinker.drop_operators()
        # Many mistakes would fit the one element that may be left at the end.
        telling, first = shrinker.smallest, _likeness(shrinker.smallest)
        if first not in self._groups:
            shrinker.drop_elements()
            last = _likeness(shrinker.smallest)
            if last not in self._groups:
                self._groups[last] = self._saved(shrinker, telling)
            self._groups[first] = self._groups[last]
        return self._groups[first]

    def _saved(self, shrinker: Shrinker, telling: Observed) -> Finding:
        case, outcome, message, output, _, wrong = shrinker.smallest
        self.save()  # marks the folder as ours
        variant = digest_of(case)[:_DIGEST_LETTERS]
        test = save_case(self._folder, case, variant, self._backend.target)
        case = Case(test.graph(), case.inputs)  # a file has a name for every tensor
        finding = Finding(
            test.name, outcome, _operators(case), message, str(case.graph), [], output
        )
        finding.trace, finding.is_minimal = trace(case, wrong), not shrinker.was_cut_short
        if telling.given and (mistakes := mistakes_giving(telling.given, *telling.case)):
            finding.cause = "{} in {}".format(*mistakes[0])
        self.findings.groups.append(finding)
        return finding
