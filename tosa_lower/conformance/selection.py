"""Opening a suite, and choosing among its tests."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

from tosa_lower.conformance import suite
from tosa_lower.conformance.case import Kind
from tosa_lower.conformance.suite import Test
from tosa_lower.errors import InputError, printable
from tosa_lower.files import StrPath
from tosa_lower.tosa_ir import DType, Op, Target, check

_NAME_PARTS = 3  # kind/subject/test


def open_suite(folder: Path) -> list[Test]:
    """The tests in or below a folder. Refuses what would make a run look better than it is."""
    name, place = printable(str(folder)), folder.resolve()
    for root in (place, *place.parents[:_NAME_PARTS]):
        record = suite.read_record(root / suite.SUITE_FILE, "suite")
        if record is not None and not record.get("complete"):
            raise InputError(f"{name}: testgen did not finish this suite; generate it again")
        if record is not None:
            break
    tests = suite.find_tests(folder, strict=True)
    if not tests:
        raise InputError(f"{name}: it holds no tests; make a suite with `tosa-lower testgen`")
    return tests


def matches(name: str, pattern: str) -> bool:
    """Whether a shell's pattern fits a test's name, one of its folders, or its last part."""
    parts = name.split("/")
    spellings = [parts[-1], *("/".join(parts[: end + 1]) for end in range(len(parts)))]
    pattern = pattern.replace("\\", "/").rstrip("/")
    return any(fnmatchcase(spelling, pattern) for spelling in spellings)


def _unknown_name(pattern: str, tests: Sequence[Test]) -> InputError:
    """People give a part of a name, or a path that begins with the suite's folder."""
    parts = re.split(r"[/\\]", pattern.rstrip("/\\"))
    guesses = [*("/".join(parts[start:]) for start in range(1, len(parts))), f"*{pattern}*"]
    meant = next((g for g in guesses if any(matches(test.name, g) for test in tests)), None)
    hint = f"try {meant!r}" if meant else f"one is {tests[0].name!r}"
    return InputError(printable(f"no test is named {pattern!r}; {hint}"))


def _words(given: Iterable[object]) -> list[str]:
    words = [given] if isinstance(given, str) else given
    return [getattr(word, "name", str(word)).lower() for word in words]


def known_words(what: str, given: Iterable[object], known: Iterable[object]) -> set[str]:
    words, choices = _words(given), set(_words(known))
    if unknown := [word for word in words if word not in choices]:
        raise InputError(f"unknown {what} {unknown[0]!r}; choose from {', '.join(sorted(choices))}")
    return set(words)


def _has_operator(test: Test, operators: set[str]) -> bool:
    if test.subject.lower() in operators:
        return True
    if test.subject in Op.__members__:
        return False
    if test.kind in ("size", "compiler"):  # other operators only surround those in its name
        operators = {name for name in operators if name in test.subject.lower()}
    return bool(operators) and not operators.isdisjoint(
        _words(o.op for o in test.graph().main.operators)
    )


def _suits(test: Test, target: Target) -> bool:
    return all(fault.kind == "invalid" for fault in check(test.graph(), target).violations)


def _sampled(tests: Sequence[Test], count: int, seed: int) -> list[Test]:
    """Ranking by a hash keeps most of a sample when the suite or the count grows."""

    def rank(test: Test) -> bytes:
        return hashlib.sha256(ascii((seed, test.name)).encode()).digest()

    return sorted(sorted(tests, key=rank)[:count], key=lambda test: test.name)


def select(
    tests: list[Test],
    *,
    names: Iterable[str] = (),
    kinds: Iterable[str] = (),
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    target: Target | str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> list[Test]:
    """The tests that pass every filter, as `list_tests` describes them."""
    if sample is not None and sample < 1:
        raise InputError("a sample must be of 1 test or more")
    patterns = [names] if isinstance(names, str) else list(names)
    wanted_kinds = known_words("kind", kinds, [*get_args(Kind), *(test.kind for test in tests)])
    wanted_types = known_words("type", types, set(DType) - {DType.SHAPE})
    subjects = known_words("operator", operators, [*Op, *(test.subject for test in tests)])
    for pattern in patterns:
        if not any(matches(test.name, pattern) for test in tests):
            raise _unknown_name(pattern, tests)
    parsed = None if target is None else Target.parse(target)
    chosen = [
        test
        for test in tests
        if (not patterns or any(matches(test.name, pattern) for pattern in patterns))
        and (not wanted_kinds or test.kind in wanted_kinds)
        and (not wanted_types or wanted_types & set(_words(test.input_types + test.output_types)))
        and (not subjects or _has_operator(test, subjects))
        and (parsed is None or _suits(test, parsed))
    ]
    if not chosen:
        raise InputError("no test passes all of these filters")
    return chosen if sample is None else _sampled(chosen, sample, seed)


def list_tests(
    folder: StrPath,
    *,
    names: Iterable[str] = (),
    kinds: Iterable[str] = (),
    operators: Iterable[str | Op] = (),
    types: Iterable[str | DType] = (),
    target: Target | str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> dict[str, Path]:
    """The folder of each test in or below `folder`, by the test's name.

    `names` are shell patterns. `kinds`, `operators`, `types` and `target` filter as they do in
    `generate`. Of what is left, `sample` tests are drawn, the same ones for the same `seed`.
    """
    tests = select(
        open_suite(Path(folder).absolute()),
        names=names,
        kinds=kinds,
        operators=operators,
        types=types,
        target=target,
        sample=sample,
        seed=seed,
    )
    return {test.name: test.folder for test in tests}
