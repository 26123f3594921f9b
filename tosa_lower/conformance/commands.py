"""A backend's command line: splitting it into words, and putting a test's paths in."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from tosa_lower.conformance.suite import DESCRIPTOR, GRAPH

# `{graph}` or `{folder}` would also match the variables of a script given on the command line.
_PLACEHOLDERS = {"{desc}": DESCRIPTOR, "{test.tosa}": GRAPH, "{test.folder}": ""}
_PLACEHOLDER = re.compile("|".join(map(re.escape, _PLACEHOLDERS)))

_SHELL_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+(?!\S)""", re.DOTALL)
_WINDOWS_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+(?!\S)""")
_QUOTED = re.compile(r"""(['"])(.*?)\1""", re.DOTALL)
_WINDOWS_PATH = re.compile(
    r"""(?:["']?[-\w]+=)?["']?  # perhaps an option's value, perhaps quoted
    (?: (?:-\w)?[A-Za-z]:\\     # C:\tools
      | \\\\[\w.$?-]+\\         # \\server\share
      | [\w.{}%~-]+\\[\w.{]     # tools\run.py, where a shell would have nothing to escape
    )""",
    re.VERBOSE,
)


def split_command(command: str) -> list[str]:
    """As a shell would, but a backslash is no escape on Windows, nor anywhere in a Windows path."""
    words, rest = [], command
    while rest := rest.lstrip():
        keeps_backslashes = os.name == "nt" or _WINDOWS_PATH.match(rest)
        if keeps_backslashes and (found := _WINDOWS_WORD.match(rest)):
            words.append(_QUOTED.sub(r"\2", found[0]))
        elif found := _SHELL_WORD.match(rest):
            words += shlex.split(found[0])
        else:
            raise ValueError("a quotation is not closed, or it ends in a backslash")
        rest = rest[found.end() :]
    return words


def names_the_test(words: Iterable[str]) -> bool:
    return any(map(_PLACEHOLDER.search, words))


def why_not_runnable(program: str) -> str:
    """For a first word that `shutil.which` does not find."""
    is_file = os.path.isfile(program)  # noqa: PTH113 (it never raises)
    if is_file and Path(program).name != program:
        return f"{program} is not executable; put its interpreter, such as python, before it"
    if re.match(r"\w+=", program):
        return f"there is no shell to set {program}; put `env` before it"
    if program.startswith(("~", "$")):
        return f"there is no shell to expand {program}; give the whole path"
    remedy = f"; for the file in this folder, give ./{program}" if is_file else ""
    return f"no program is named '{program}'{remedy}"


def filled_in(word: str, folder: Path) -> str:
    return _PLACEHOLDER.sub(lambda found: str(folder / _PLACEHOLDERS[found[0]]), word)
