"""What `convert` says when the target cannot take a model. Each suggested command must work."""

import json
import shlex

import numpy as np
import pytest

from testkit.tflite_builder import Model
from tosa_lower import convert, provenance
from tosa_lower.api.refusals import UnsupportedLayersError
from tosa_lower.armnn_graph import DataType, Network, TensorInfo, layers
from tosa_lower.cli import main
from tosa_lower.errors import UnsupportedError
from tosa_lower.tosa_mappings.driver import Refusal


def model(*operators, source="float32"):
    """A chain. QUANTIZE and DEQUANTIZE change the type, and ADD and MUL take a second input."""
    m = Model()

    def tensor(make, dtype, name):
        return make(dtype, (1, 4), *([0.1] if dtype == "int8" else []), name=name)

    x, dtype = tensor(m.input, source, "x"), source
    for i, operator in enumerate(operators):
        dtype = {"QUANTIZE": "int8", "DEQUANTIZE": "float32"}.get(operator, dtype)
        inputs = (
            [x, m.op("REVERSE_V2", [x, m.constant(np.int32([1]))], m.like(x))]
            if operator in ("ADD", "MUL", "POW")
            else [x]
        )
        x = m.op(operator, inputs, tensor(m.tensor, dtype, f"y{i}"))
    m.output(x)
    return m


@pytest.fixture
def refused(tmp_path, capsys):
    """The lines of the error, and the suggested command, which is run."""

    def run(m, *flags, target="ethos-u85"):
        m.save(tmp_path / "m.tflite")
        call = ["convert", str(tmp_path / "m.tflite"), "-o", str(tmp_path / "m.tosa")]
        assert main([*call, "--target", target, "--json", *flags]) == 1
        (entry,) = json.loads(capsys.readouterr().out)["models"]
        assert set(entry) == {"model", "error", "suggested_command"}
        if command := entry["suggested_command"]:
            assert main(shlex.split(command)[1:]) == 0
        return entry["error"].splitlines(), command

    return run


def test_a_float_model_is_told_to_quantize_first(refused):
    lines, command = refused(model(*["ADD", "TANH", "MUL"] * 20))
    assert len(lines) == 5 and command is None
    assert "and 99 more (39 REVERSE_V2, 20 ADD, 20 TANH, 20 MUL): needs PRO-FP" in lines[0]
    assert "float model" in lines[1] and "quantize it first" in lines[1]
    assert "ai-edge-quantizer" in lines[2] and "representative_dataset" in lines[3]
    assert "quantize_static" in lines[4]


def test_floats_at_the_boundary_need_only_integer_io(refused):
    (first, advice), command = refused(model("QUANTIZE", "ADD", "DEQUANTIZE"))
    assert 'operator 0 QUANTIZE "y0" and 1 more (operator 3 DEQUANTIZE): needs PRO-FP' in first
    assert "--io integer" in advice and command.endswith("--io integer")


def test_integer_io_is_no_cure_for_another_fault(refused):
    lines, command = refused(model("QUANTIZE", "ADD", "DEQUANTIZE"), target="ethos-u85-reverse")
    assert any("REVERSE" in line for line in lines) and "--io integer" in lines[-1]
    assert command is None


@pytest.mark.parametrize("flags", [[], ["--io", "integer"]])
def test_floats_inside_are_to_be_quantized(refused, flags):
    chain = ["QUANTIZE", "ADD", "DEQUANTIZE", "POW", "ADD", "MUL", "QUANTIZE"]
    lines, command = refused(model(*chain), *flags)
    assert len(lines) == 5 and "quantize these operators too" in lines[1]
    assert not any("--io" in line for line in lines)
    assert command.endswith("--outputs y1") if flags else command is None


def test_errors_of_one_kind_are_counted(refused):
    (line,), command = refused(model("TANH", *["ADD"] * 9, source="int8"), target="all-reverse")
    assert "operator 1 REVERSE_V2" in line and "and 8 more (8 REVERSE_V2): REVERSE: " in line
    assert command.endswith("--outputs y0")


def test_a_cut_goes_before_all_the_layers_that_were_merged(refused):
    merged = model("ADD", "TANH", "LOGISTIC", source="int8")
    (line,), command = refused(merged, target="pro-int-table")
    assert 'operator 2 TANH "y1" and 1 more (operator 3 LOGISTIC): TABLE: ' in line
    assert command.endswith("--outputs y0")


def test_many_kinds_are_cut_short_and_all_are_kept():
    net = Network()
    net.output("y", net.add(layers.Floor(), net.input("x", TensorInfo((1,), DataType.FLOAT32))))
    refusals = [Refusal(provenance.of_operator(i, "ADD", "y"), "x" * (i + 1)) for i in range(30)]
    error = UnsupportedLayersError(net, refusals)
    heading, *_, last = lines = str(error).splitlines()
    assert (heading, len(lines)) == ("30 operators cannot be converted:", 12)
    assert last == '  for other reasons, operator 10 ADD "y" and 19 more (19 ADD)'
    assert error.refusals == refusals


def test_python_callers_get_the_remedy_too():
    with pytest.raises(UnsupportedError, match="--io integer") as caught:
        convert(model("QUANTIZE", "ADD", "DEQUANTIZE").to_bytes(), target="pro-int")
    assert (caught.value.io, len(caught.value.refusals)) == ("integer", 2)
