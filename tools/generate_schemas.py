"""Rewrite the two generated schema modules from the pinned LiteRT and tosa-tools.

    python tools/generate_schemas.py

Run it when either pin moves. The tests then name every new field that nothing accounts for.
"""

import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests" / "support"))

from testkit import schemas  # noqa: E402

_HEAD = '''"""{title}

Written by tools/generate_schemas.py. `Schema` explains the notation.
"""

from tosa_lower.flatbuffer import Schema
'''


def _entries(mapping):
    lines = []
    for name, words in mapping.items():
        parts = textwrap.wrap(words, 88, break_long_words=False, break_on_hyphens=False) or [""]
        text = "\n".join([*(f'"{part} "' for part in parts[:-1]), f'"{parts[-1]}"'])
        lines.append(f'"{name}": ({text}),' if len(name + words) > 88 else f'"{name}": {text},')
    return "{\n" + "\n".join(lines) + "\n}"


def _write(path, title, tables, enums, tail):
    text = _HEAD.format(title=title)
    text += f"\n_TABLES = {_entries(tables)}\n\n_ENUMS = {_entries(enums)}\n"
    text += f"\nSCHEMA = Schema(_TABLES, _ENUMS)\n{tail}"
    (ROOT / path).write_text(text)
    subprocess.run([sys.executable, "-m", "ruff", "format", "-q", ROOT / path], check=True)


def main():
    versions = "".join(f'"{name}": {n},' for name, n in schemas.litert_versions().items())
    _write(
        "tosa_lower/importers/tflite/schema.py",
        "The schema of .tflite files, as the pinned LiteRT has it.",
        *schemas.tflite(),
        'IDENTIFIER = b"TFL3"\n\n'
        "#: The newest version of each operator that LiteRT runs, where that is not 1.\n"
        f"NEWEST_VERSIONS = {{{versions}}}\n",
    )
    _write(
        "tosa_lower/serializer/schema.py",
        "The schema of .tosa files, as the pinned tosa-tools has it. That is a draft of TOSA 1.1.",
        *schemas.tosa(),
        'IDENTIFIER = b"TOSA"\n',
    )


if __name__ == "__main__":
    main()
