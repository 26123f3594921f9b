"""Convert models, then have tosa-opt validate each file strictly, and Vela compile it.

python tools/check_backends.py --vela PATH MODEL.tflite...

Needs the `arm` extra, and Vela in an environment of its own (`pip install ethos-u-vela`).
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import tosa_tools

from tosa_lower import convert

ARM = Path(tosa_tools.__path__[0]) / "bin"


def succeeds(folder: Path, *command: object) -> bool:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        print((done.stderr or done.stdout)[-800:], file=sys.stderr)
    return not done.returncode


def verdicts(model: Path, target: str, vela: Path | None, folder: Path) -> dict[str, bool]:
    converted = convert(model, target=target)
    converted.save(folder / "m.tosa")
    profiles = ",".join(name.lower().replace("-", "_") for name in converted.profiles)
    extensions = ",".join(name.lower().removeprefix("ext-") for name in converted.extensions)
    needs = f"profiles={profiles}" + (f" extensions={extensions}" if extensions else "")
    found = {
        f"tosa-opt ({needs})": succeeds(
            folder, ARM / "tosa-translate", "--deserialize", "m.tosa", "-o", "m.mlir"
        )
        and succeeds(
            folder,
            ARM / "tosa-opt",
            "m.mlir",
            "-o",
            "checked.mlir",
            f"--tosa-attach-target=specification_version=1.0 {needs} level=8k",
            "--tosa-validate=strict-op-spec-alignment",
        )
    }
    for npu in ("ethos-u55-128", "ethos-u85-256") if vela else ():
        options = ["--accelerator-config", npu, "--output-format", "raw", "--output-dir", npu]
        compiled = succeeds(folder, vela, "m.tosa", *options)
        found[npu] = compiled and any((folder / npu).glob("*.npz"))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--vela", type=lambda path: Path(path).absolute())
    parser.add_argument("--target", default="all")
    args, failures = parser.parse_args(), 0
    for model in args.models:
        with tempfile.TemporaryDirectory() as scratch:
            found = verdicts(model, args.target, args.vela, Path(scratch))
        failures += not all(found.values())
        words = (f"{name} {'passes' if passed else 'FAILS'}" for name, passed in found.items())
        print(f"{model.stem}: {'; '.join(words)}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
