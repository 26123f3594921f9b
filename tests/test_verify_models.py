import subprocess
import sys
from pathlib import Path

from testkit.verifying import adder

TOOL = Path(__file__).resolve().parents[1] / "tools" / "verify_models.py"


def test_a_manifest_counts_the_models_that_pass(tmp_path):
    (tmp_path / "good.tflite").write_bytes(adder())
    (tmp_path / "bad.tflite").write_bytes(b"no model")
    (tmp_path / "m.tsv").write_text("name\toracles\ngood\tmicro\nbad\tlitert\nleft_out\t-\n")
    done = subprocess.run(
        [sys.executable, TOOL, tmp_path / "m.tsv"], capture_output=True, text=True
    )
    good, bad, total = done.stdout.splitlines()
    assert good.startswith("pass good") and "equals TFLite Micro" in good
    assert bad.startswith("FAIL bad")
    assert (total, done.returncode) == ("1 of 2 models pass", 1)
