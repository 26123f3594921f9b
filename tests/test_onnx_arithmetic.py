"""Each format's presets of `--match`, and uint16 tensors. The oracle is ONNX Runtime."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from testkit.onnx_builder import run_on_onnxruntime, text_model
from tosa_lower import Runner, convert
from tosa_lower.arithmetic import DEFAULT_MATCH
from tosa_lower.cli import main
from tosa_lower.errors import InputError

RELU = text_model("(float[2] x) => (float[2] y) { y = Relu(x) }")
DIGITS = Path(__file__).parents[1] / "examples" / "digits_int8.tflite"


def match_of(model, **options):
    return convert(model, **options).description.conversion["match"]


def test_each_format_has_its_own_default():
    assert (match_of(RELU), match_of(DIGITS)) == ("onnx", "micro")
    assert match_of(RELU, match="onnxruntime") == "onnxruntime"
    assert match_of(RELU, match=pickle.loads(pickle.dumps(DEFAULT_MATCH))) == "onnx"  # in a worker


@pytest.mark.parametrize(
    ("model", "match", "remedy"),
    [(RELU, "micro", "onnx or onnxruntime"), (DIGITS, "onnxruntime", "micro or litert")],
    ids=["onnx", "tflite"],
)
def test_a_preset_of_another_format_is_refused(model, match, remedy):
    with pytest.raises(InputError, match=f"--match {match} does not apply.*choose {remedy}"):
        convert(model, match=match)


def test_the_command_tells_a_given_preset_from_the_default(tmp_path, capsys):
    (tmp_path / "m.onnx").write_bytes(RELU)
    call = ["convert", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "m.tosa")]
    assert main(call) == 0
    assert main([*call, "--match", "micro"]) == 2
    assert "does not apply to this ONNX model" in capsys.readouterr().err


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul"])
def test_uint16_crosses_the_boundary_as_the_same_bytes_and_wraps(operator):
    x = np.uint16([0, 1, 255, 32767, 32768, 65535])
    model = text_model(
        f"(uint16[6] x) => (uint16[6] y) {{ y = {operator}(x, c) }}", weights={"c": x[::-1] // 3}
    )
    (got,) = Runner(convert(model)).run([x])
    assert got.view(np.uint16).tolist() == run_on_onnxruntime(model, [x])[0].tolist()
