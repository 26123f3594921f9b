"""examples/test_backend.py, as a user would run it. The oracle is pytest's own summary."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tosa_lower.conformance import generate

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "test_backend.py"


def test_pytest_reports_passes_failures_and_known_failures(tmp_path):
    suite = tmp_path / "tests"
    names = generate(suite, operators=["clz"], kinds=["operator"])
    for name in names[:2]:
        np.save(suite / name / "expected-0.npy", ~np.load(suite / name / "expected-0.npy"))
    (tmp_path / "known_failures.txt").write_text(f"{names[0]} mismatch")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", shutil.copy(EXAMPLE, tmp_path)],
        cwd=tmp_path,
        env=os.environ | {"TOSA_SUITE": str(suite), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed, 1 xfailed" in done.stdout
    assert f"FAILED test_backend.py::test_conforms[{names[1]}]" in done.stdout
