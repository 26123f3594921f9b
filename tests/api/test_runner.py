import json
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from testkit.evaluation import ENGINES, graph_of, i32
from tosa_lower import Limits, Runner, serializer
from tosa_lower.errors import (
    InputError,
    InvalidGraphError,
    LimitError,
    MissingExtraError,
    UnpredictableError,
)
from tosa_lower.tosa_ir import Builder, DType

X = np.float32([1, 2])


def passthrough(dtype, shape=(2,)):
    b = Builder()
    return b.graph(b.identity(b.input("x", dtype, shape)))


def accumulator():
    """Adds its input to the variable "total", then gives the total as an integer."""
    b = Builder()
    total = b.variable("total", np.zeros(2, np.float32))
    new = b.add(b.read(total), b.input("x", DType.FP32, (2,)))
    new.name = "new total"
    b.write(total, new)
    return b.graph(b.cast(new, DType.INT32))


class Converted:
    def to_bytes(self):
        return serializer.to_bytes(accumulator())


def test_every_kind_of_source(tmp_path):
    data = Converted().to_bytes()
    (path := tmp_path / "g.tosa").write_bytes(data)
    for source in (accumulator(), Converted(), data, bytearray(data), path, str(path)):
        assert Runner(source).run({"x": X})[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [({"graph": 7}, "not int"), ({"engine": "gpu"}, "auto, numpy"), ({"threads": 0}, "from 1")],
)
def test_wrong_options(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        Runner(**{"graph": accumulator(), **arguments})


def test_an_invalid_graph_is_refused_at_once():
    graph = passthrough(DType.INT8)
    graph.main.outputs[0].shape = (3,)
    with pytest.raises(InvalidGraphError, match="IDENTITY"):
        Runner(graph)


@pytest.mark.parametrize(
    ("dtype", "given", "expected"),
    [
        (DType.INT8, np.uint8([255, 1]), [-1, 1]),
        (DType.INT32, np.int64([-(2**31), 5]), [-(2**31), 5]),
        (DType.INT16, np.array([258, -2], ">i2"), [258, -2]),
        (DType.INT8, np.int8([1, 9, 2])[::-2], [2, 1]),
        (DType.INT8, [-128, 127], [-128, 127]),
        (DType.FP16, [0.5, 2], [0.5, 2]),
        (DType.BF16, np.uint16([0x3F80, 0xC000]).view("V2"), [1, -2]),
    ],
)
def test_accepted_inputs(dtype, given, expected):
    (y,) = Runner(passthrough(dtype)).run([given])
    assert y.dtype == dtype.numpy and y.tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "inputs", "complaint"),
    [
        (DType.INT8, [], r'0 inputs were given; the graph takes "x" int8\[2\]'),
        (DType.INT8, np.int8([[1, 2]]), "a list of arrays"),
        (DType.INT8, {"y": 1}, 'no input "y"'),
        (DType.INT8, {}, '"x" is missing'),
        (DType.INT8, [np.int8([[1, 2]])], r'input "x" int8\[2\]: got shape \[1, 2\]'),
        (DType.INT8, [X], "got float32; quantize it first"),
        (DType.INT8, [np.int16([1, 2])], "got int16"),
        (DType.INT8, [[1, 200]], "200 does not fit int8"),
        (DType.INT8, [[1, [2]]], "inhomogeneous"),
        (DType.FP32, [np.float64([1, 2])], "got float64"),
        (DType.INT32, [np.int64([0, 2**31])], "2147483648 does not fit int32"),
        (DType.INT4, [np.int8([0, 8])], "8 does not fit int4"),
    ],
)
def test_refused_inputs(dtype, inputs, complaint):
    with pytest.raises(InputError, match=complaint):
        Runner(passthrough(dtype)).run(inputs)


@pytest.mark.parametrize("engine", ENGINES)
def test_results_share_no_memory(engine):
    x = i32(1, 2)
    graph = graph_of(lambda b, x: [b.identity(x), b.add(x, x), b.const(i32(9))], x)
    runner = Runner(graph, engine=engine)
    first = runner.run([x])
    for y in runner.run([x]):
        y[...] = 0
    assert runner.run([x + 1])[2].tolist() == [9]
    assert [y.tolist() for y in (x, *first)] == [[1, 2], [1, 2], [2, 4], [9]]


def test_unknown_dimensions_follow_each_call():
    graph = graph_of(lambda b, x: b.add(x, x), X[None])
    graph.main.inputs[0].shape = graph.main.outputs[0].shape = (-1, 2)
    runner = Runner(graph)
    for batch in (3, 1):
        assert runner.run([np.tile(X, (batch, 1))])[0].tolist() == [[2, 4]] * batch


@pytest.mark.parametrize("engine", ENGINES)
def test_state_is_kept_saved_loaded_and_reset(engine, tmp_path):
    runner, other = Runner(accumulator(), engine=engine), Runner(accumulator())
    assert [runner.run([X])[0][1] for _ in range(3)] == [2, 4, 6]
    runner.save_state(tmp_path / "state")
    runner.reset()
    other.load_state(tmp_path / "state")
    assert (runner.run([X])[0][1], other.run([X])[0][1]) == (2, 8)


def test_a_failed_run_leaves_the_state():
    runner = Runner(accumulator())
    with pytest.raises(UnpredictableError):
        runner.run([X * np.nan])
    assert runner.state["total"].tolist() == [0, 0]


def test_reading_an_unwritten_variable_is_unpredictable():
    graph = accumulator()
    graph.variables()[0].data = None
    with pytest.raises(UnpredictableError, match='variable "total" has not been written'):
        Runner(graph).run([X])


@pytest.mark.parametrize(
    ("header", "array", "complaint"),
    [
        ({"version": 2}, X, "version 2; this release reads"),
        ({"variables": ["other"]}, X, "no variable 'other'"),
        ({"variables": []}, X, "'total' is missing"),
        ({"variables": 3}, X, "not a state file"),
        ({}, X[:1], r'variable "total" fp32\[2\]: got shape \[1\]'),
        ({}, np.array([print]), "pickled"),
    ],
)
def test_a_wrong_state_file_changes_nothing(header, array, complaint, tmp_path):
    header = {"format": "tosa-lower state", "version": 1, "variables": ["total"], **header}
    np.savez(tmp_path / "s.npz", array, header=json.dumps(header))
    runner = Runner(accumulator())
    with pytest.raises(InputError, match=rf"s\.npz: .*{complaint}"):
        runner.load_state(tmp_path / "s.npz")
    assert runner.state["total"].tolist() == [0, 0]


@pytest.mark.parametrize("engine", ENGINES)
def test_inner_tensors_by_name(engine):
    runner = Runner(Converted(), engine=engine)
    assert runner.run_tensors([X], ["new total"])["new total"].tolist() == [1, 2]
    assert runner.run_tensors([X])["new total"].tolist() == [2, 4]
    with pytest.raises(InputError, match="did you mean 'new total'"):
        runner.run_tensors([X], ["newtotal"])


def test_limits_apply_before_anything_is_allocated():
    graph = graph_of(lambda b, x: b.tile(x, [1 << 40]), X)
    with pytest.raises(LimitError, match="--max-tensor-bytes"):
        Runner(graph)
    graph = graph_of(lambda b, x: b.abs(b.abs(b.abs(b.abs(x)))), X)
    with pytest.raises(LimitError, match="the tensors asked for"):
        Runner(serializer.to_bytes(graph), limits=Limits(memory_bytes=32)).run_tensors([X])


BIG = np.zeros(1 << 20, np.int32)


def engines_used(runner, x):
    return [(runner.run([x]), runner.engine)[1] for _ in range(2)]


def test_auto_compiles_only_where_it_pays():
    large, small = (graph_of(lambda b, x: b.add(x, x), x) for x in (BIG, BIG[:4]))
    assert engines_used(Runner(large), BIG) == ["numpy", "compiled"]
    assert engines_used(Runner(small), BIG[:4]) == ["numpy", "numpy"]
    for count, engine in ((2, "numpy"), (10_000, "compiled")):
        runner = Runner(large)
        runner.expect_runs(count)
        assert engines_used(runner, BIG) == [engine] * 2


def test_auto_keeps_its_first_engine_where_floats_depend_on_it():
    for size, engine in ((1 << 19, "numpy"), (1 << 22, "compiled")):
        x = np.zeros(size, np.float32)
        assert engines_used(Runner(graph_of(lambda b, x: b.exp(x), x)), x) == [engine] * 2


def test_without_llvmlite(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    graph = graph_of(lambda b, x: b.add(x, x), BIG)
    assert engines_used(Runner(graph), BIG) == ["numpy", "numpy"]
    with pytest.raises(MissingExtraError, match=r"\[fast\]"):
        Runner(graph, engine="compiled")


def test_the_numpy_engine_imports_no_compiler():
    code = "import sys; from tosa_lower import Runner; sys.exit('llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_blas_is_limited_only_while_running():
    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]]

    graph = graph_of(lambda b, x: b.custom("count", [x], [(DType.INT32, (1,))]), X)
    before = blas_threads()
    runner = Runner(graph, threads=1, custom={"count": lambda *_: [i32(*blas_threads())]})
    assert runner.run([X])[0].tolist() == [1]
    assert blas_threads() == before
