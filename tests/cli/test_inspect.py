import json
from pathlib import Path

from testkit.tosa_graphs import small_network
from tosa_lower import serializer
from tosa_lower.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "digits_int8.tflite")


def test_a_graph_as_text_and_json(tmp_path, capsys):
    graph, path = small_network(), str(tmp_path / "g.tosa")
    graph.main.inputs[0].name = "in\x1b[0m"
    serializer.write(graph, path)
    assert main(["inspect", path]) == 0
    text = capsys.readouterr().out
    assert "= CONV2D(" in text
    assert 'input: "in\\x1b[0m" int8[1, 6, 6, 32]' in text
    assert "multiply-accumulates: 18,432" in text
    assert main(["inspect", path, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["version"], summary["extensions"]) == ("1.0.0", ["EXT-DOUBLEROUND"])


def test_an_invalid_graph_can_still_be_inspected(tmp_path, capsys):
    graph = small_network()
    graph.main.operators[4].inputs.pop()
    serializer.write(graph, tmp_path / "g.tosa")
    assert main(["inspect", str(tmp_path / "g.tosa")]) == 0
    assert "violations: 1" in capsys.readouterr().out


def test_a_tflite_model(capsys):
    assert main(["inspect", EXAMPLE]) == 0
    assert '= SOFTMAX("logits")' in capsys.readouterr().out
    assert main(["inspect", EXAMPLE, "--summary"]) == 0
    text = capsys.readouterr().out
    assert "int8[1, 8, 8, 1] (scale" in text
    assert "= SOFTMAX" not in text


def test_a_file_of_another_kind(tmp_path, capsys):
    (tmp_path / "notes.tosa").write_text("not a graph")
    assert main(["inspect", str(tmp_path / "notes.tosa")]) == 2
    assert "notes.tosa: this is not a TOSA flatbuffer" in capsys.readouterr().err
