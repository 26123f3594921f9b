"""The file of `--expect`. Each line is `PATTERN [OUTCOME, ...] [# reason]`."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, get_args

from tosa_lower.api.arrays import reading
from tosa_lower.conformance.results import Outcome, Result, Results
from tosa_lower.conformance.selection import matches
from tosa_lower.errors import InputError, printable, shortened
from tosa_lower.files import StrPath, atomic_write

# A broken adapter is never expected.
_OUTCOMES = tuple(outcome for outcome in get_args(Outcome) if outcome not in ("pass", "error"))
_HEADING = "# Known failures, for `tosa-lower conform --expect`: PATTERN [OUTCOME, ...] [# reason]"


class KnownFailure(NamedTuple):
    """One line, as `text`. A comment or a blank line has no `pattern`."""

    text: str
    pattern: str = ""
    outcomes: tuple[str, ...] = _OUTCOMES
    reason: str = ""


def _parse(text: str, place: str) -> KnownFailure:
    rule, _, reason = text.partition("#")
    pattern, *words = rule.split() or [""]
    outcomes = tuple(filter(None, map(str.strip, " ".join(words).lower().split(","))))
    if unknown := [outcome for outcome in outcomes if outcome not in _OUTCOMES]:
        raise InputError(
            f"{place}: {shortened(unknown[0])!r} is not one of {', '.join(_OUTCOMES)}; "
            "put # before a reason"
        )
    return KnownFailure(text, pattern.replace("\\", "/"), outcomes or _OUTCOMES, reason.strip())


def read_known_failures(path: StrPath) -> list[KnownFailure]:
    with reading(path, "a list of known failures"):
        data = Path(path).read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as from PowerShell
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        if "\0" in text:
            raise ValueError("it is not text; save it as UTF-8")
    name = printable(str(path))
    return [_parse(line, f"{name}, line {n}") for n, line in enumerate(text.splitlines(), 1)]


def expected_reason(known: Iterable[KnownFailure], result: Result) -> str | None:
    """The reason on the first line that foresees this failure, or any failure of a passed test."""
    for line in known:
        fits = result.outcome == "pass" or result.outcome in line.outcomes
        if line.pattern and fits and matches(result.name, line.pattern):
            return line.reason
    return None


def _pattern_for(name: str) -> str:
    return re.sub(r"[\s#*\[]", "?", name)


def write_known_failures(path: StrPath, known: list[KnownFailure], results: Results) -> None:
    """Add a line for each failure that none foresees, and drop those that name a passed test."""
    passed = {_pattern_for(test.name) for test in results.tests if test.outcome == "pass"}
    lines = [line.text for line in known if line.pattern not in passed] if known else [_HEADING]
    for test in results.tests:
        if test.outcome in _OUTCOMES and expected_reason(known, test) is None:
            reason = printable(test.cause or test.message)
            lines.append(f"{_pattern_for(test.name)} {test.outcome}  # {reason}")
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
