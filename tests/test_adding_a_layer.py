"""Follow the guide to adding a built-in layer, on a copy of the project.

The guide's case holds Softsign to NumPy, on our evaluator and on Arm's reference model.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GUIDE = ROOT / "docs" / "writing-a-mapping.md"
DESCRIPTOR = "tosa_lower/armnn_graph/layers/activation.py"
MAPPING = "tosa_lower/tosa_mappings/ops/activation.py"
CASE = "tests/tosa_mappings/test_activation.py"


def test_softsign_takes_three_edits(tmp_path):
    for folder in ("tosa_lower", "tests/support", "tests/tosa_mappings"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("pyproject.toml", "tests/public_surface.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    edits = re.findall(r"^```py\n# (\S+)\n(.*?)^```", GUIDE.read_text(), re.MULTILINE | re.DOTALL)
    assert [name for name, _ in edits] == [DESCRIPTOR, MAPPING, CASE]
    for name, code in edits:
        (tmp_path / name).write_text(f"{(tmp_path / name).read_text()}\n\n{code}")
    rules = "tests/tosa_mappings/test_built_in_mappings.py"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"{CASE}::test_softsign", rules],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
