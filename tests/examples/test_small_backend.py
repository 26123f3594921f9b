"""The example backend, whose C is judged by the conformance suite."""

import runpy
from pathlib import Path

from tosa_lower import partition
from tosa_lower.conformance import conform, generate

FOLDER = Path(__file__).parents[2] / "examples" / "small_backend"


def test_it_is_small():
    files = [FOLDER / "backend.py", FOLDER / "npu.toml"]
    assert sum(len(path.read_text().splitlines()) for path in files) < 200


def test_it_runs_a_network_and_conforms(capsys):
    assert runpy.run_path(FOLDER / "backend.py")["main"]() == 0
    out = capsys.readouterr().out
    assert "on the target: 100%" in out and "the digit is 6" in out
    assert int(out.splitlines()[-1].removesuffix(" passed, 0 failed")) > 40


def test_it_is_the_c_that_is_judged(tmp_path):
    source = (FOLDER / "backend.py").read_text().replace("+ half)", "+ half - 1)")
    backend = {"__file__": str(FOLDER / "backend.py"), "__name__": "with_a_bug"}
    exec(source, backend)
    generate(tmp_path, target=backend["TARGET"], operators=["conv2d_rescale"], shard=(1, 6))
    for path in tmp_path.rglob("*.tosa"):
        assert [part.on_target for part in partition(path, backend["TARGET"]).parts] == [True]
    assert {test.outcome for test in conform(tmp_path, backend["run_test"]).failures} == {
        "mismatch"
    }
