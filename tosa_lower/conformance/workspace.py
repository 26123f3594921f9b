"""Where a backend writes: in each test's folder, or in a copy of it outside the suite."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from tosa_lower.conformance import suite
from tosa_lower.conformance.suite import Test
from tosa_lower.errors import InputError, printable
from tosa_lower.files import staged, writing

_MARK = "copies.json"


def require_apart(output: Path, folder: Path, tests: Iterable[Test]) -> None:
    """Refuse an `output` whose folder for some test would fall among the tests of any suite."""
    place, source = output.resolve(), folder.resolve()
    folders = (place, *place.parents)
    in_suite = any(suite.read_record(f / suite.SUITE_FILE, "suite") for f in folders)
    if in_suite or any((place / test.name).is_relative_to(source) for test in tests):
        name = printable(str(output))
        raise InputError(f"{name}: cannot write: it overlaps a suite; choose a folder outside")


def claim(output: Path, tests: Iterable[Test]) -> None:
    """Mark the tests in `output` as copies, which a later run may replace and remove."""
    is_ours = suite.read_record(output / _MARK, "copies") is not None
    needed = [output / _MARK, *(output / test.name for test in tests)]
    if not is_ours and (taken := next((path for path in needed if path.exists()), None)):
        name = printable(str(taken))
        raise InputError(f"{name}: cannot write: conform did not make it; choose another folder")
    suite.write_record(output / _MARK, "copies")


def copied(test: Test, output: Path) -> Test:
    """Adapters write beside desc.json, and would follow a link back into the suite."""
    copy = test._replace(folder=output / test.name)
    for path in test.files():
        with staged(copy.folder / path.name) as partial:
            shutil.copyfile(path, partial)
    return copy


def remove_copy(copy: Test) -> None:
    """Leave only what the backend wrote."""
    with writing(copy.folder):
        for path in copy.files():
            path.unlink(missing_ok=True)
