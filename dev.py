#!/usr/bin/env python3
"""Set up .venv in this checkout, then run a task. Needs only Python 3.11 or later.

python3 dev.py demo           convert the example network, and verify the result
python3 dev.py test [ARGS]    run the tests; ARGS go to pytest
python3 dev.py lint           run ruff, mypy and import-linter
"""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
MODEL, GRAPH = "examples/digits_int8.tflite", "build/digits.tosa"

# The extras that each task needs, and its commands.
TASKS = {
    "demo": (
        "litert,micro",
        [["tosa-lower", "convert", MODEL, "-o", GRAPH], ["tosa-lower", "verify", MODEL, GRAPH]],
    ),
    "test": ("dev", [["pytest", "-n", "auto"]]),
    "lint": ("dev", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}


def run(program: str, *arguments: str) -> None:
    print("$", shlex.join([program, *arguments]), flush=True)
    path = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    done = subprocess.run(
        [PROGRAMS / program, *arguments], cwd=ROOT, env=os.environ | {"PATH": path}
    )
    if done.returncode:
        sys.exit(done.returncode)


def install(extras: str) -> None:
    """Install the checkout with these extras, unless that was done since they last changed."""
    stamp, requirements = (
        ENVIRONMENT / f"{extras}.installed",
        (ROOT / "pyproject.toml").read_bytes(),
    )
    if stamp.exists() and stamp.read_bytes() == requirements:
        return
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]")
    stamp.write_bytes(requirements)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tosa-lower needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    install(extras)
    for command in commands:
        run(*command, *(sys.argv[2:] if sys.argv[1] == "test" else ()))


if __name__ == "__main__":
    main()
