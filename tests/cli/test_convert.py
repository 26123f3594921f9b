import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.cli import main

EXAMPLE = Path("examples/digits_int8.tflite").resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        status = main(["convert", *map(str, words)])
        return status, *capsys.readouterr()

    return call


def test_it_says_what_it_wrote(cli):
    status, out, err = cli(EXAMPLE, "-o", "m.tosa")
    assert (status, err) == (0, "")
    assert out.startswith("wrote m.tosa: ")
    assert "; needs PRO-INT, EXT-DOUBLEROUND\n" in out
    assert out.endswith('output: "scores" int8[1, 10] (scale 0.00390625, zero point -128)\n')
    assert Path("m.tosa").read_bytes() == convert(EXAMPLE).to_bytes()


def test_one_bad_model_does_not_stop_the_others(cli):
    Path("bad.tflite").write_bytes(b"")
    status, out, err = cli("bad.tflite", EXAMPLE, "-o", "out", "--json", "--target", "pro-int")
    bad, good = json.loads(out)["models"]
    assert (status, err) == (2, "tosa-lower: bad.tflite: the file is empty\n")
    assert bad["error"] == "bad.tflite: the file is empty"
    assert (good["profiles"], good["extensions"]) == (["PRO-INT"], [])
    assert [path.name for path in Path("out").iterdir()] == ["digits_int8.tosa"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04 some archive", "not a TFLite model"),
        (b"\x00\x00\x00\x00TOSA", "a TOSA graph"),
        (EXAMPLE.read_bytes()[:2000], "truncated"),
        (None, "No such file"),
    ],
    ids=["empty", "pointer", "archive", "graph", "truncated", "missing"],
)
def test_a_bad_file_gets_one_line_and_loses_nothing(cli, content, cause):
    if content is not None:
        Path("m.tflite").write_bytes(content)
    Path("m.tosa").write_text("earlier")
    status, out, err = cli("m.tflite", "-o", "m.tosa")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("tosa-lower: m.tflite: ")
    assert cause in err
    assert Path("m.tosa").read_text() == "earlier"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["m.tflite", "-o", "m.tflite"], "it is a model to convert"),
        (["m.tflite", "other/m.tflite", "-o", "out"], "m.tflite goes there"),
        (["m.tflite", "n.tflite", "-o", "out.tosa"], "must name a folder"),
        (["m.tflite", "-o", "m.tflite/m.tosa"], "cannot write"),
        (["m.tflite", "-o", "m.tosa", "--shape", "x=one"], "NAME=1,224,224,3"),
    ],
)
def test_wrong_calls(cli, words, cause):
    Path("m.tflite").write_bytes(EXAMPLE.read_bytes())
    status, _, err = cli(*words)
    assert status == 2
    assert cause in err
    assert [path.name for path in Path().iterdir()] == ["m.tflite"]
    assert Path("m.tflite").read_bytes() == EXAMPLE.read_bytes()


@pytest.mark.parametrize("name", ["a;b $(touch x) 'c'", "-o", "one,two", "line\nbreak\x1b[2J"])
def test_the_suggested_command_converts_the_rest(cli, name):
    m = Model()
    x = m.input("float32", (1, 2))
    y = m.op("NEG", [x], m.like(x, name=name))
    m.output(m.custom("Tail", [y], m.like(x))).save(Path("my model.tflite"))
    status, _, err = cli("my model.tflite", "-o", "m.tosa", "--shape", "3,2")
    assert (status, "\x1b" in err) == (1, False)
    command = err.splitlines()[-1].replace(
        "tosa-lower", f"{shlex.quote(sys.executable)} -m tosa_lower"
    )
    subprocess.run(["bash", "-c", command], check=True)
    assert [(value.name, value.shape) for value in Runner("m.tosa").outputs] == [(name, (3, 2))]
    assert sorted(path.name for path in Path().iterdir()) == ["m.tosa", "my model.tflite"]


def test_first_values_of_state_inputs_are_written_beside_the_graph(cli):
    m = Model()
    setup = m.subgraph()
    setup.op("ASSIGN_VARIABLE", [setup.handle("v"), setup.constant([4.0, 5.0])], [])
    m.op("CALL_ONCE", [], [], init_subgraph_index=setup)
    x, handle = m.input("float32", (2,)), m.handle("v")
    m.output(m.op("READ_VARIABLE", [handle], m.like(x)))
    m.op("ASSIGN_VARIABLE", [handle, x], [])
    status, out, _ = cli(m.save(Path("m.tflite")), "-o", "m.tosa", "--state", "io")
    assert status == 0
    assert "starts as in m.state.npz" in out
    assert np.load("m.state.npz")["v"].tolist() == [4, 5]


def test_it_imports_only_what_it_uses(tmp_path):
    script = "import sys; from tosa_lower.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", script, "convert", EXAMPLE, "-o", tmp_path / "m.tosa"]
    loaded = set(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split())
    assert "tosa_lower.serializer" in loaded
    assert not loaded & {
        *("tflite", "ml_dtypes", "llvmlite", "ai_edge_litert", "tosa_tools", "tflite_micro"),
        *("tosa_lower.reference_runner", "tosa_lower.verifier", "tosa_lower.conformance"),
    }
