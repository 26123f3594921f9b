"""Vela's estimate of a layer's cycles from our file, against its estimate from the .tflite."""

import subprocess
import sys

import numpy as np
import pytest

from testkit.cheap_forms import random_codes
from testkit.tflite_builder import Model
from testkit.vela import NPUS, compiled
from tosa_lower import convert

IMAGE = (1, 8, 8, 64)


def layer(operator, shapes, result, *constants, **options):
    m = Model()
    inputs = [m.input("int8", shape, 0.05 / (1 + 0.61 * i), 3) for i, shape in enumerate(shapes)]
    inputs += [m.constant(c, None, 0.01 if c.dtype == np.int8 else None) for c in constants]
    return m.output(m.op(operator, inputs, m.tensor("int8", *result), **options)).to_bytes()


WEIGHTS = random_codes(np.random.default_rng(0), "int8", (64, 64))
PLAIN = {"fused_activation_function": "NONE"}
#: Each model, with the most that it may cost as a multiple of the .tflite's cycles.
MODELS = {
    "add": (layer("ADD", [IMAGE] * 2, (IMAGE, 0.09), **PLAIN), 1),
    "squared difference": (layer("SQUARED_DIFFERENCE", [IMAGE] * 2, (IMAGE, 0.09)), 1),
    "mean": (layer("MEAN", [IMAGE], ((1, 64), 0.03), np.int32([1, 2]), keep_dims=False), 0.5),
    "dense": (layer("FULLY_CONNECTED", [(64, 64)], ((64, 64), 0.5), WEIGHTS, **PLAIN), 1),
    "matmul": (layer("BATCH_MATMUL", [(64, 64)], ((64, 64), 0.5), WEIGHTS, adj_x=False), 1),
    "softmax": (layer("SOFTMAX", [(4, 64, 64)], ((4, 64, 64), 2**-8, -128), beta=1.0), 1.5),
}


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("name", MODELS)
def test_cycles(name, npu):
    model, most = MODELS[name]
    ours = compiled(convert(model, target=npu).to_bytes(), npu)
    direct = compiled(model, npu, ".tflite")
    assert (ours.problem, direct.problem) == ("", "")
    assert 0 < ours.cycles <= most * direct.cycles


def test_the_benchmark_prints_a_row(tmp_path):
    path = tmp_path / "sum.tflite"
    path.write_bytes(MODELS["add"][0])
    command = [sys.executable, "benchmarks/npu.py", path]
    row = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[2]
    name, *cells = row.strip("| ").split(" | ")
    assert name == "sum"
    assert cells[1:3] == cells[4:6] == ["1.00", "1.00"]
