"""`io="integer"`. The oracle is LiteRT, on the model with float inputs and outputs."""

import json

import numpy as np
import pytest

from testkit.differential import oracle_stream
from testkit.tflite_builder import Model
from tosa_lower import Runner, convert
from tosa_lower.cli import main
from tosa_lower.errors import InputError, UnsupportedError


def quantized(m, x, dtype="int8", scale=0.25):
    return m.op("QUANTIZE", [x], m.tensor(dtype, x.shape, scale, 0 if dtype == "int16" else 5))


def dequantized(m, x):
    return m.op("DEQUANTIZE", [x], m.tensor("float32", x.shape))


def float_boundary(dtype):
    """Its floats are transposed before they are quantized, and reshaped once dequantized."""
    m = Model()
    x = m.input("float32", (2, 3), name="x")
    x = quantized(m, m.op("TRANSPOSE", [x, m.constant([1, 0])], m.like(x, (3, 2))), dtype)
    y = dequantized(m, m.op("RELU", [x], m.tensor(dtype, x.shape, 0.5)))
    return m.output(m.op("RESHAPE", [y, m.constant([6])], m.like(y, (6,), name="y"))).to_bytes()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("optimize", [True, False])
def test_the_caller_quantizes_with_the_described_scales(dtype, optimize):
    model = float_boundary(dtype)
    converted = convert(model, io="integer", target="ethos-u55", optimize=optimize)
    (x,), (y,) = converted.description.inputs, converted.description.outputs
    assert (x.name, x.source_type, y.name, y.source_type) == ("x", dtype, "y", dtype)
    real = np.float32([[-1, 0, 0.5], [1.25, 7, 20]])
    (codes,) = Runner(converted).run([(real / x.scale + x.zero_point).astype(dtype)])
    ((expected,),) = oracle_stream("litert", model, [[real]])
    np.testing.assert_array_equal((codes.view(dtype) * 1.0 - y.zero_point) * y.scale, expected)


def test_without_it_an_integer_target_refuses():
    with pytest.raises(UnsupportedError):
        convert(float_boundary("int8"), target="ethos-u55")


def test_what_must_stay_float_is_named_with_the_reason():
    m = Model()
    twice, direct = (m.input("float32", (4,), name=name) for name in ("twice", "direct"))
    m.output(quantized(m, twice), quantized(m, twice, scale=0.1))
    m.output(m.op("NEG", [direct], m.like(direct, name="y")))
    notes = convert(m.to_bytes(), io="integer").notes
    assert [note.partition(" stays float, as ")[::2] for note in notes] == [
        ('input "twice"', "it is quantized with more than one scale"),
        ('input "direct"', 'operator 2 NEG "y" reads it as floats'),
        ('output "y"', "it is not dequantized from codes with one scale"),
    ]


def test_an_input_that_goes_straight_to_two_outputs():
    m = Model()
    codes = quantized(m, m.input("float32", (4,)))
    model = m.output(dequantized(m, codes), codes).to_bytes()
    outputs = Runner(convert(model, io="integer")).run([np.int8([1, 2, 3, 4])])
    assert [output.tolist() for output in outputs] == [[1, 2, 3, 4]] * 2


def test_the_command_prints_the_scales(tmp_path, capsys):
    (model := tmp_path / "m.tflite").write_bytes(float_boundary("int8"))
    command = ["convert", str(model), "-o", str(tmp_path / "m.tosa"), "--io", "integer"]
    assert main(command) == 0
    assert "scale 0.25" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    (x,) = json.loads(capsys.readouterr().out)["models"][0]["inputs"]
    assert (x["scale"], x["zero_point"]) == (0.25, 5)


def test_another_value_is_refused():
    with pytest.raises(InputError, match="io must be"):
        convert(float_boundary("int8"), io="int8")


@pytest.mark.parametrize("target", ["all", "pro-int"])
def test_outputs_that_are_tiled_or_split_as_floats_become_codes(target):
    m = Model()
    y = dequantized(m, m.input("int8", (2, 3), 0.25, 5))
    tiled = m.op("TILE", [y, m.constant([2, 1])], m.like(y, (4, 3)))
    rows = m.op("UNPACK", [y], [m.like(y, (3,)), m.like(y, (3,))], num=2, axis=0)
    model, x = m.output(tiled, *rows).to_bytes(), np.int8([[-128, 0, 5], [7, 20, 127]])
    results = Runner(convert(model, io="integer", target=target)).run([x])
    for codes, expected in zip(results, oracle_stream("litert", model, [[x]])[0], strict=True):
        np.testing.assert_array_equal((codes - 5.0) * 0.25, expected)
