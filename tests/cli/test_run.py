import json
from pathlib import Path

import numpy as np
import pytest

from testkit.evaluation import assert_same, i32
from tosa_lower import serializer
from tosa_lower.api.arrays import read_dump
from tosa_lower.cli import main
from tosa_lower.tosa_ir import Builder, DType


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """sub.tosa gives "../out" = "a" - "b=c"; sum.tosa adds its input to a variable."""
    monkeypatch.chdir(tmp_path)
    b = Builder()
    out = b.sub(b.input("a", DType.INT32, (1, 2)), b.input("b=c", DType.INT32, (1, 2)))
    out.name = "../out"
    serializer.write(b.graph(out), "sub.tosa")
    b = Builder()
    total = b.variable("total", np.zeros(1, np.float32))
    new = b.add(b.read(total), b.input("x", DType.FP32, (1,)))
    b.write(total, new)
    out = b.negate(new)
    new.name, out.name = "inner/sum", "y"
    serializer.write(b.graph(out), "sum.tosa")
    np.save("a.npy", i32(10, 20)[None])
    np.save("b.npy", i32(1, 2)[None])
    np.save("steps.npy", np.float32([[1], [2], [4]]))
    np.savez("named.npz", **{"b=c": i32(1, 2)[None], "a": i32(10, 20)[None]})
    np.savez("ordered.npz", i32(10, 20)[None], i32(1, 2)[None])


def run(arguments):
    return main(["run", *arguments.split()])


@pytest.mark.parametrize(
    "inputs",
    ["a.npy --input b.npy", "b=c=b.npy -i a=a.npy", "b.npy -i a=a.npy", "named.npz", "ordered.npz"],
)
def test_ways_to_give_inputs(inputs, capsys):
    assert run(f"sub.tosa --input {inputs} -o out") == 0
    assert np.load("out/_out.npy").tolist() == [[9, 18]]
    assert capsys.readouterr().out == 'out/_out.npy: "../out" int32[1, 2]\n'


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
@pytest.mark.parametrize("shape", [(3, 2), (3, 1, 2)])
def test_a_stack_gives_a_stack(shape, engine, capsys):
    stack = np.arange(6, dtype=np.int32).reshape(shape)
    np.save("stack.npy", stack)
    assert run(f"sub.tosa -i stack.npy -i b.npy -o out --json --engine {engine} --threads 1") == 0
    np.testing.assert_array_equal(np.load("out/_out.npy"), stack - i32(1, 2), strict=True)
    report = json.loads(capsys.readouterr().out)
    assert (report["samples"], report["engine"]) == (3, engine)
    assert report["outputs"] == [
        {"name": "../out", "dtype": "int32", "shape": list(shape), "file": "_out.npy"}
    ]


def test_a_folder_runs_in_natural_order():
    Path("in").mkdir()
    for step in (1, 2, 10):
        np.save(f"in/step{step}.npy", np.float32([step]))
    assert run("sum.tosa -i in -o out") == 0
    assert [np.load(f"out/step{step}/y.npy").item() for step in (1, 2, 10)] == [-1, -3, -13]


def test_state_between_calls_and_between_samples():
    assert run("sum.tosa -i steps.npy -o out --save-state state") == 0
    assert np.load("out/y.npy").ravel().tolist() == [-1, -3, -7]
    assert run("sum.tosa -i steps.npy -o out --load-state state --independent") == 0
    assert np.load("out/y.npy").ravel().tolist() == [-8, -9, -11]


def test_dump():
    np.save("x.npy", np.float32([5]))
    assert run("sum.tosa -i x.npy --dump dump") == 0
    assert [read_dump("dump")[name].item() for name in ("x", "inner/sum", "y")] == [5, 5, -5]
    assert run("sum.tosa -i steps.npy --dump many") == 0
    assert read_dump("many/2")["inner/sum"].item() == 7


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("sub.tosa -i a.npy", 'no --input is given for "b=c" int32[1, 2]'),
        ("sub.tosa -i a.npy -i a.npy -i b.npy", "b.npy: no input is left for it"),
        ("sub.tosa -i a=a.npy -i a=b.npy", "is given twice"),
        ("sub.tosa -i z=a.npy", 'there is no input "z"'),
        ("sub.tosa -i a=named.npz -i nowhere.npy", "nowhere.npy: cannot read"),
        ("sub.tosa -i b=c=ordered.npz", "ordered.npz: it holds the arrays"),
        ("sub.tosa -i a.npy -i steps.npy", 'steps.npy: input "b=c" int32[1, 2]: got shape [3, 1]'),
        ("sub.tosa -i three.npy -i mixed", "the same number of samples"),
        ("sub.tosa -i a.npy -i mixed", 'mixed/2.npy: input "b=c" int32[1, 2]: got float32'),
        ("sum.tosa -i empty", "no .npy or .npz file"),
        ("sum.tosa -i steps.npy --load-state named.npz", "not a state file"),
        ("sum.tosa -i steps.npy --max-tensor-bytes 1", "--max-tensor-bytes"),
        ("a.npy", "a.npy"),
    ],
)
def test_a_wrong_call_writes_nothing(arguments, complaint, capsys):
    for folder in ("empty", "mixed"):
        Path(folder).mkdir()
    np.save("three.npy", np.zeros((3, 2), np.int32))
    np.save("mixed/1.npy", np.zeros((1, 2), np.int32))
    np.save("mixed/2.npy", np.zeros((1, 2), np.float32))
    assert run(f"{arguments} -o out") == 2
    assert complaint in capsys.readouterr().err
    assert not Path("out").exists()


def test_an_unpredictable_sample_is_named_and_leaves_no_partial_stack(capsys):
    np.save("stack.npy", np.stack([i32(0, 0), i32(0, -(2**31))]))
    assert run("sub.tosa -i stack.npy -i b.npy -o out") == 1
    assert (
        "sub.tosa: sample 1: operator 0 SUB: the result is unpredictable" in capsys.readouterr().err
    )
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_a_profile_is_by_source_layer_and_leaves_the_state_alone(engine, capsys):
    b = Builder(location='operator 0 LOGISTIC "gate\x1b"')
    total = b.variable("total", np.zeros(1, np.float32))
    gate = b.sigmoid(b.abs(b.input("x", DType.FP32, (1,))))
    b.location = 'operator 1 SIN "y"'
    b.write(total, new := b.add(b.read(total), b.sin(gate)))
    serializer.write(b.graph(new), "g.tosa")
    flags = f"g.tosa -i steps.npy --engine {engine} --save-state"
    assert run(f"{flags} plain.npz -o out") == run(f"{flags} profiled.npz --profile") == 0
    assert 'operator 0 LOGISTIC "gate\\x1b"' in capsys.readouterr().out
    assert_same(np.load("profiled.npz").values(), np.load("plain.npz").values())
    assert run(f"{flags} profiled.npz --profile --json") == 0
    rows = json.loads(capsys.readouterr().out)["profile"]
    sine, logistic = sorted(rows, key=lambda row: row["layers"], reverse=True)
    assert (logistic["operators"], logistic["engine"]) == ({"ABS": 1, "SIGMOID": 1}, engine)
    assert (sine["layers"], sine["operators"]["SIN"]) == (['operator 1 SIN "y"'], 1)
    assert rows[0]["seconds"] >= rows[1]["seconds"] > 0
