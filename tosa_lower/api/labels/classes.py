"""The classes that a graph tells apart, by number and perhaps by name."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from tosa_lower.api.arrays import reading
from tosa_lower.errors import InputError, printable

_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{0,30})?(e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_MOST_BYTES = 256 << 20


def whole_number(text: str) -> int | None:
    """7, also as a spreadsheet or NumPy writes it: 7.0, or 7.000e+00."""
    return int(float(text)) if _NUMBER.fullmatch(text) and float(text).is_integer() else None


def text_lines(path: Path, kind: str) -> list[str]:
    with reading(path, kind):
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; save it as such, or as CSV UTF-8")
    return normalize("NFC", text).split("\n")


class Classes:
    """`count` is None where only the graph's answer is seen, and not a score for each class."""

    def __init__(self, count: int | None, names: Sequence[str] = ()) -> None:
        self.count, self.has_names = count, bool(names)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._repeated = {name for name, uses in Counter(names).items() if uses > 1}

    @classmethod
    def from_file(cls, path: Path, count: int | None) -> "Classes":
        """A name on each line, in the order of the scores."""
        names = [line.strip() for line in text_lines(path, "class names") if line.strip()]
        if count not in (None, len(names)):
            raise InputError(
                f"{printable(str(path))}: it names {len(names)} classes, but the graph scores"
                f" {count}; give one name on each line, and no header"
            )
        return cls(count, names)

    def may_be_label(self, text: str) -> bool:
        return text in self._numbers or whole_number(text) is not None

    def number_of(self, label: str) -> int:
        """Raises ValueError if `label` stands for no class. A name wins over a number."""
        label = normalize("NFC", label)
        if label in self._repeated:
            raise ValueError(f'--classes has "{label}" more than once; use the class\'s number')
        number = self._numbers.get(label, whole_number(label))
        if number is None and self.has_names:
            raise ValueError(f'"{label}" is not among the names of --classes')
        if number is None:
            raise ValueError(f'"{label}" is no class number; for names, list them with --classes')
        if number < 0 or (self.count is not None and number >= self.count):
            end = "" if self.count is None else f" to {self.count - 1}"
            raise ValueError(f"there is no class {number}: they are numbered from 0{end}")
        return number
