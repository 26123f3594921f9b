"""A plug-in supplies the function of the CUSTOM operator that it lowers to. The oracle is NumPy."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower import Plugin, Runner
from tosa_lower.cli import main
from tosa_lower.conformance import conform
from tosa_lower.errors import InputError, MappingError

SOURCE = """
import numpy as np
from tosa_lower import Plugin
from tosa_lower.armnn_graph import layers

plugin = Plugin("npu")

@plugin.maps(layers.ElementwiseUnary, override=True)
def lower(b, layer, x):
    return b.tosa.custom("floor", [x.value], [(x.dtype, x.shape)], domain_name="npu")

@plugin.evaluates("floor", domain="npu")
def floor(inputs, attributes):
    return [np.floor(inputs[0])]
"""
X = np.float32([[-1.5, 0.25, 7]])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("npu.py").write_text(SOURCE)
    np.save("x.npy", X)
    m = Model()
    x = m.input("float32", X.shape)
    floor = m.op("FLOOR", [x], m.like(x))
    m.output(m.op("ADD", [floor, x], m.like(x, name="y"))).save(Path("m.tflite"))
    assert call("convert m.tflite -o g.tosa --plugin npu.py") == 0


def call(command):
    return main(shlex.split(command))


def test_run_and_verify(capsys):
    assert call("run g.tosa -i x.npy -o out") == 1
    assert "--plugin" in capsys.readouterr().err
    assert call("run g.tosa -i x.npy -o out --plugin npu.py") == 0
    np.testing.assert_array_equal(np.load("out/y.npy"), np.floor(X) + X)
    assert call("verify m.tflite g.tosa --plugin npu.py") == 0


@pytest.mark.parametrize("source", ["m.tflite -j 2", "g.tosa -j 1"])
def test_testgen(source):
    assert call(f"testgen -o suite --from {source} --plugin npu.py") == 0
    (test,) = Path("suite/model/floor").iterdir()
    x, expected = (np.load(test / name) for name in ("input-0.npy", "expected-0.npy"))
    np.testing.assert_array_equal(expected, np.floor(x))
    for function, passes in ((np.floor, True), (np.ceil, False)):
        assert conform(test, lambda _, inputs, f=function: [f(inputs[0])]).passed == passes


def test_a_function_that_fails_is_blamed_and_two_may_not_compete():
    first, second = Plugin("first"), Plugin("second")
    for plugin in (first, second):
        plugin.evaluates("floor")(lambda inputs, attributes: 1 / 0)
    with pytest.raises(MappingError, match=r'plug-in "first".*ZeroDivisionError'):
        Runner("g.tosa", plugins=[first]).run([X])
    with pytest.raises(InputError, match="both evaluate"):
        Runner("g.tosa", plugins=[first, second])
