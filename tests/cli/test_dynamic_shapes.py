"""What `convert` suggests when a dynamic dimension's default is at fault."""

import json
import shlex

import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower.cli import main

NAME = "the $image's"


def convolving(signature=(-1, -1, -1, 1), tail=None):
    m = Model()
    x = m.input("float32", (1, 1, 1, 1), name=NAME, signature=signature)
    weights, bias = m.constant(np.ones((1, 3, 3, 1), np.float32)), m.constant([0.0])
    options = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
    y = m.op("CONV_2D", [x, weights, bias], m.like(x, name="y"), **options)
    return m.output(m.custom(tail, [y], m.like(y)) if tail else y)


def slicing():
    m = Model()
    x = m.input("float32", (1, 1), name=NAME, signature=(1, -1))
    bounds = [m.constant(bound) for bound in ([0, 2], [1, 5], [1, 1])]
    return m.output(m.op("STRIDED_SLICE", [x, *bounds], m.like(x), begin_mask=0))


def refused(m, tmp_path, capsys, *flags):
    path = m.save(tmp_path / "a model.tflite")
    assert main(["convert", str(path), "-o", str(tmp_path / "a.tosa"), "--json", *flags]) == 1
    printed = capsys.readouterr()
    return printed.err, json.loads(printed.out)["models"][0]["suggested_command"]


@pytest.mark.parametrize(("build", "axes"), [(convolving, "axes 0, 1, 2"), (slicing, "axis 1")])
def test_the_suggested_shape_converts(build, axes, tmp_path, capsys):
    message, command = refused(build(), tmp_path, capsys, "--match", "litert")
    assert f'input "{NAME}" is dynamic in {axes}' in message
    assert command in message
    assert "--shape" in command and "--match litert" in command
    assert main(shlex.split(command)[1:]) == 0


def test_a_fixed_shape_gets_no_such_advice(tmp_path, capsys):
    message, command = refused(convolving(signature=None), tmp_path, capsys)
    assert "--shape" not in message
    assert command is None


def test_json_carries_the_command_that_cuts(tmp_path, capsys):
    model = convolving(tail="Mystery")
    message, command = refused(model, tmp_path, capsys, "--shape", "1,5,5,1")
    assert "dynamic" not in message
    assert command.endswith("--outputs y")
    assert main(shlex.split(command)[1:]) == 0
