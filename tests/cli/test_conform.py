import json
import shlex

import pytest

from testkit.tosa_graphs import arm_program
from tosa_lower.cli import main

ARM = shlex.join(
    ["env", "PATH=", str(arm_program("tosa_reference_model")), "--test_desc", "{desc}"]
)


def test_generate_then_run(tmp_path, capsys):
    suite, junit = str(tmp_path / "suite"), tmp_path / "junit.xml"
    assert main(["testgen", "-o", suite, "--op", "clz,erf", "--kind", "operator", "-j", "1"]) == 0
    assert capsys.readouterr().out == f"{suite}: 12 tests (12 operator)\n"
    assert main(["conform", suite, "--command", ARM, "--junit", str(junit)]) == 0
    assert capsys.readouterr().out == "12 passed, 0 failed\n"
    assert 'tests="12"' in junit.read_text()
    assert main(["conform", suite, "--command", "false", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["operators"]["ERF"]["failed"] == 9


@pytest.mark.parametrize(
    "flags", [["--op", "conv9d"], ["--type", "int5"], ["--seed", "-1"], ["-j", "0"]]
)
def test_a_wrong_call_writes_nothing(flags, tmp_path):
    assert main(["testgen", "-o", str(tmp_path / "suite"), *flags]) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shard", ["0/2", "3/2", "half"])
def test_shards_count_from_one(shard, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["testgen", "-o", str(tmp_path), "--shard", shard])
    assert "from 1 to N" in capsys.readouterr().err
