"""Where a backend writes: in each test's folder, or in a copy of it outside the suite."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tosa_lower.conformance import suite
from tosa_lower.conformance.results import JUNIT_SUITE_NAME
from tosa_lower.conformance.suite import Test
from tosa_lower.errors import InputError, printable
from tosa_lower.files import staged, writing

_MARK = "copies.json"


def require_apart(output: Path, folder: Path, tests: Iterable[Test]) -> None:
    """Refuse an `output` whose folder for some test would fall among the tests of any suite."""
    place, source = output.resolve(), folder.resolve()
    folders = (place, *place.parents)
    in_suite = any(suite.read_record(f / suite.SUITE_FILE, "suite") for f in folders)
    holds_findings = suite.read_record(place / suite.FINDINGS_FILE, "findings")
    if in_suite or holds_findings or any((place / t.name).is_relative_to(source) for t in tests):
        name = printable(str(output))
        raise InputError(f"{name}: cannot write: it overlaps a suite; choose a folder outside")


def claim(output: Path, tests: Iterable[Test]) -> None:
    """Mark the tests in `output` as copies, which a later run may replace and remove."""
    is_ours = suite.read_record(output / _MARK, "copies") is not None
    needed = [output / _MARK, *(output / test.name for test in tests)]
    if not is_ours and (taken := next((path for path in needed if path.exists()), None)):
        raise _not_ours(taken)
    suite.write_record(output / _MARK, "copies")


def spare_other_reports(output: Path, with_junit: bool) -> None:
    """Other programs call their reports results.json and results.xml too."""
    summary, junit = output / suite.RESULTS_FILE, output / suite.JUNIT_FILE
    with writing(output):
        if _has_contents(summary) and suite.read_record(summary, "results") is None:
            raise _not_ours(summary)
        signature = f'name="{JUNIT_SUITE_NAME}"'.encode()
        if with_junit and _has_contents(junit) and signature not in junit.read_bytes():
            raise _not_ours(junit)


def _has_contents(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _not_ours(path: Path) -> InputError:
    remedy = "give --results another folder"
    return InputError(f"{printable(str(path))}: cannot write: conform did not make it; {remedy}")


def copy_files(test: Test, copy: Test) -> None:
    """Adapters write beside desc.json, and would follow a link back into the suite."""
    for path in test.files():
        with staged(copy.folder / path.name) as partial:
            shutil.copyfile(path, partial)


def remove_copy(copy: Test) -> None:
    """Leave only what the backend wrote."""
    with writing(copy.folder):
        for path in copy.files():
            path.unlink(missing_ok=True)
    with suppress(OSError):  # it wrote something
        copy.folder.rmdir()
