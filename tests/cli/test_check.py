import json

import pytest

from testkit.tosa_graphs import seed_files, small_network
from tosa_lower import serializer
from tosa_lower.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = small_network()
    serializer.write(graph, "good.tosa")
    graph.main.operators[10].attributes["min_val"] = 101
    serializer.write(graph, "bad.tosa")
    graph.main.operators[10].inputs = graph.main.outputs
    serializer.write(graph, "cycle.tosa")


def test_a_valid_graph_says_what_it_needs(capsys):
    assert main(["check", "good.tosa"]) == 0
    assert (
        capsys.readouterr().out
        == "good.tosa: valid for target all (level 8K); needs PRO-INT, EXT-DOUBLEROUND\n"
    )


def test_violations_as_json(capsys):
    assert main(["check", "bad.tosa", "--target", "pro-int", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert not report["valid"]
    assert [(v["operator"], v["op"], v["kind"]) for v in report["violations"]] == [
        (9, "RESCALE", "target"),
        (10, "CLAMP", "invalid"),
    ]
    assert report["violations"][1]["values"] == {"min_val": 101, "max_val": 100}


def test_a_cycle_is_a_violation_too(capsys):
    assert main(["check", "cycle.tosa", "--json"]) == 1
    assert "cycle" in json.loads(capsys.readouterr().out)["violations"][0]["rule"]


def test_an_unknown_dimension_names_its_remedy(tmp_path, capsys):
    (tmp_path / "batch.tosa").write_bytes(seed_files()[1])
    assert main(["check", "batch.tosa"]) == 1
    assert "--shape" in capsys.readouterr().out
    assert main(["check", "batch.tosa", "--shape", "x=4,6,6,32"]) == 0
    assert main(["check", "batch.tosa", "--shape", "4,6,6,32"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.tosa"], "absent.tosa: cannot read"),
        (["good.tosa", "--target", "npu"], '"npu" is unknown'),
        (["good.tosa", "--max-tensor-bytes", "1K"], "past the limit of 1,024"),
        (
            ["good.tosa", "--max-memory-bytes", "2K"],
            "good.tosa: the bytes of the tensors held at once",
        ),
    ],
)
def test_wrong_calls_exit_2(arguments, message, capsys):
    assert main(["check", *arguments]) == 2
    assert message in capsys.readouterr().err
