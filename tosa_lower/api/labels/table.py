"""Labels in a text file: one on each line, or a table that has a column of them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tosa_lower.api.labels.classes import Classes, text_lines, whole_number
from tosa_lower.errors import InputError, printable

_SEPARATORS = "\t;,|"
_LABEL_TITLE = re.compile(
    r"(true|ground.?truth)?.?(label|class|target|category|digit|y)s?.?(id|index|idx|number|true)?",
    re.IGNORECASE,
)

#: The sample that a cell names, if it names one.
SampleFinder = Callable[[str], int | None]


class _LabelRow(NamedTuple):
    line: int
    cells: list[str]


def _rows(path: Path, classes: Classes) -> list[_LabelRow]:
    """The rows that are neither blank nor comments, all of one length."""
    lines = {
        number: line.rstrip()
        for number, line in enumerate(text_lines(path, "labels"), 1)
        if line.strip(f' "{_SEPARATORS}') and not line.lstrip().startswith(("#", "sep="))
    }
    if all(classes.may_be_label(line.strip()) for line in lines.values()):
        return [_LabelRow(number, [line.strip()]) for number, line in lines.items()]
    counts = {mark: sum(mark in line for line in lines.values()) for mark in _SEPARATORS}
    separator = next((mark for mark in counts if 2 * counts[mark] > len(lines)), None)
    rows = []
    for number, line in lines.items():
        if separator:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            cells = _words(line, classes)
        rows.append(_LabelRow(number, [cell.strip().strip("\"'") for cell in cells]))
    width = max(len(row.cells) for row in rows)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return rows


def _words(line: str, classes: Classes) -> list[str]:
    """Cells between spaces. A file's name may have spaces of its own."""
    if classes.may_be_label(line.strip()):
        return [line]
    if named := re.fullmatch(r"\s*(\S.*\.[A-Za-z]{3,4}[\"']?)[\s:]+(\S+)", line):
        return list(named.groups())
    return line.split()


class LabelTable:
    """A header, a title, comments and blank lines are passed over."""

    def __init__(self, path: Path, classes: Classes) -> None:
        self._path, self._classes = path, classes
        try:
            rows = _rows(path, classes)
        except csv.Error as problem:
            raise self._error(f"cannot read as a table: {problem}") from None
        has_label = (any(map(classes.may_be_label, row.cells)) for row in rows)
        start = next((index for index, found in enumerate(has_label) if found), None)
        if start is None:
            raise self._error(
                "it has no label that is a class number; for names, list them with --classes"
            )
        self._rows = rows[start:]
        self._header = rows[start - 1] if start else _LabelRow(0, [])
        self._columns: list[tuple[str, ...]] = list(
            zip(*(row.cells for row in self._rows), strict=True)
        )

    def named(self, find: SampleFinder, names: Sequence[str]) -> list[int] | None:
        """Each sample's label, if a column names the samples. Rows for others are passed over."""
        columns = [index for index in self._filled() if index != self._titled_column()]
        for index in (
            sorted(columns, key=self._counts_rows, reverse=True) if self._filled()[1:] else ()
        ):
            owners = list(map(find, self._columns[index]))
            missing = sorted(set(range(len(names))).difference(owners))
            if not missing:
                return self._by_owner(owners, self._label_column(index), names)
            pairs = zip(self._columns[index], owners, strict=True)
            if any(owner is not None and whole_number(cell) is None for cell, owner in pairs):
                if self._header.cells and find(self._header.cells[index]) in missing:
                    self._number(self._header.line, self._header.cells[self._label_column(index)])
                others = f", nor for {len(missing) - 1} more" if missing[1:] else ""
                raise self._error(f"it has no row for {names[missing[0]]}{others}")
        return None

    def foreign_name(self) -> str | None:
        """The first cell of a column that differs in every row, as the names of samples would."""
        if len(self._rows) == 1 and all(
            map(self._classes.may_be_label, filter(None, self._rows[0].cells))
        ):
            return None
        for index in set(self._filled()) - {self._label_column(None)}:
            column = self._columns[index]
            if len(set(column)) == len(column) and not self._counts_rows(index):
                return column[0]
        return None

    def header_remark(self) -> str:
        """For a message about the count of labels, which a mistyped first one would explain."""
        line, text = self._header.line, " ".join(self._header.cells).strip()
        return f' (line {line}, "{text}", counts as a header)' if line else ""

    def in_order(self, count: int) -> list[int]:
        """The labels in the order of their rows, or of the only row."""
        first = self._rows[0]
        if len(self._rows) == 1 and count > 1:
            return [self._number(first.line, cell) for cell in first.cells if cell]
        column = self._label_column(None)
        return [self._number(row.line, row.cells[column]) for row in self._rows]

    def _by_owner(self, owners: list[int | None], column: int, names: Sequence[str]) -> list[int]:
        labels: dict[int, int] = {}
        for row, owner in zip(self._rows, owners, strict=True):
            if owner is not None:
                label = self._number(row.line, row.cells[column])
                if labels.setdefault(owner, label) != label:
                    raise self._error(f"line {row.line}: {names[owner]} has another label above")
        return [labels[owner] for owner in range(len(names))]

    def _filled(self) -> list[int]:
        return [index for index, column in enumerate(self._columns) if any(column)]

    def _titled_column(self) -> int | None:
        titled = [i for i, title in enumerate(self._header.cells) if _LABEL_TITLE.fullmatch(title)]
        usable = [index for index in titled if self._may_hold_labels(index)] or titled
        return usable[0] if len(usable) == 1 else None

    def _may_hold_labels(self, column: int) -> bool:
        votes = Counter(map(self._classes.may_be_label, self._columns[column]))
        return votes[True] >= votes[False]

    def _label_column(self, names_column: int | None) -> int:
        if (titled := self._titled_column()) is not None:
            return titled
        others = [index for index in self._filled() if index != names_column]
        if len(others) > 1 and self._counts_rows(others[0]):
            del others[0]
        found = [index for index in others if self._may_hold_labels(index)] or others[-1:]
        if len(found) > 1:
            numbers = " and ".join(str(index + 1) for index in found[:2])
            raise self._error(
                f"line {self._rows[0].line}: columns {numbers} could both hold the labels;"
                ' give it a header that calls one of them "label"'
            )
        return found[0]

    def _counts_rows(self, column: int) -> bool:
        numbers = list(map(whole_number, self._columns[column]))
        return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))

    def _number(self, line: int, cell: str) -> int:
        try:
            if not cell:
                raise ValueError("the label is missing")
            return self._classes.number_of(cell)
        except ValueError as problem:
            raise self._error(f"line {line}: {problem}") from None

    def _error(self, reason: str) -> InputError:
        return InputError(printable(f"{self._path}: {reason}"))
