"""Connects IREE to `tosa-lower conform`.

    pip install iree-base-compiler iree-base-runtime     # in any environment
    tosa-lower conform suite --command 'python examples/iree_backend.py {desc}'

`tosa-translate` (from tosa-tools), `iree-compile` and `iree-run-module` must be on PATH. The script
needs only the standard library. It exits with the status of the first program that fails.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        # The summary shows a backend's last line, so end with the first error.
        errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
        print(
            done.stderr, f"{command[0]}: {errors[0].split('error: ')[-1] if errors else 'failed'}"
        )
        if done.returncode < 0 or "Stack dump" in done.stderr:
            sys.stdout.flush()
            os.abort()  # a crash must not pass for the refusal of an invalid graph
        sys.exit(done.returncode)


def main(descriptor):
    test, folder = json.loads(descriptor.read_text()), descriptor.parent
    with tempfile.TemporaryDirectory() as scratch:
        mlir, module = Path(scratch, "test.mlir"), Path(scratch, "test.vmfb")
        run(
            "tosa-translate",
            "--deserialize",
            folder / test["tosa_file"],
            "--mlir-print-op-generic",
            "-o",
            mlir,
        )
        run(
            "iree-compile",
            mlir,
            "--iree-input-type=tosa",
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            "-o",
            module,
        )
        run(
            "iree-run-module",
            f"--module={module}",
            "--device=local-sync",
            "--function=main",
            *(f"--input=@{folder / name}" for name in test["ifm_file"]),
            *(f"--output=@{folder / name}" for name in test["ofm_file"]),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
