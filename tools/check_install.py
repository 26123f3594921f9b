"""Install the package with no extras, away from the checkout, and convert and run the example.

python tools/check_install.py [wheel] [git]

`git` installs the last commit from a file:// URL. Needs the `dev` extra.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

from tosa_lower.verifier.oracles import Oracle

ROOT = Path(__file__).resolve().parents[1]
MODEL, SAMPLE = ROOT / "examples" / "digits_int8.tflite", ROOT / "examples" / "digit.npy"


def requirement(kind: str, folder: Path) -> str:
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    return str(next(folder.glob("*.whl")))


def check(kind: str, folder: Path) -> None:
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([programs / "pip", "install", "--quiet", requirement(kind, folder)], check=True)
    command = programs / "tosa-lower"
    subprocess.run([command, "convert", MODEL, "-o", "m.tosa"], check=True, cwd=folder)
    subprocess.run([command, "check", "m.tosa", "--target", "ethos-u85"], check=True, cwd=folder)
    subprocess.run(
        [command, "run", "m.tosa", "--input", SAMPLE, "-o", "out"], check=True, cwd=folder
    )
    (result,) = (folder / "out").glob("*.npy")
    (expected,) = Oracle("micro", MODEL.read_bytes()).run([np.load(SAMPLE)])
    np.testing.assert_array_equal(np.load(result), expected)
    verify = subprocess.run([command, "verify", MODEL], capture_output=True, text=True, cwd=folder)
    if verify.returncode != 2 or "pip install" not in verify.stderr:
        sys.exit(f"without its extras, verify should say how to install them: {verify.stderr}")
    print(f"{kind}: convert and run work with no extras")


if __name__ == "__main__":
    for source in sys.argv[1:] or ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as scratch:
            check(source, Path(scratch))
