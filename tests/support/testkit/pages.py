"""The examples of a docs page: every Python block, and each line that calls one of `PROGRAMS`."""

import os
import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = ("tosa-lower ", "vela ")


def steps(page):
    """The commands of a page, in order. Its Python blocks run together, where the last stands."""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    python = [code for language, code in blocks if language == "python"]
    for language, code in blocks:
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from (["bash", "-c", line] for line in lines if line.startswith(PROGRAMS))
        elif code is python[-1]:
            yield [sys.executable, "page.py"]


def run_examples(page, folder):
    """The first command that fails, with what it printed, or "" if none does."""
    python = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    (folder / "page.py").write_text("\n".join(python))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in steps(page):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        if done.returncode:
            return f"{command[-1]}\n{done.stdout}{done.stderr}"
    return ""
